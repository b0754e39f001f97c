// The OpenCL backend.
#pragma once

#include "backend/backend.hpp"

namespace dunnock::opencl {

/// Throws a RunError if there is no device, and an InputError if the one that was named is not there.
std::unique_ptr<backend::Backend> make_backend(const SessionOptions& options);

std::vector<DeviceInfo> devices(const SessionOptions& options);

}  // namespace dunnock::opencl
