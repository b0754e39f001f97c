#pragma once

#include "backend/backend.hpp"
#include "kernels/table.hpp"

namespace dunnock::cpu {

/// On the best instruction-set level, or on the one given.
std::unique_ptr<backend::Backend> make_backend(const SessionOptions& options);
std::unique_ptr<backend::Backend> make_backend(const kernels::Kernels& kernels, int threads);

DeviceInfo device();

}  // namespace dunnock::cpu
