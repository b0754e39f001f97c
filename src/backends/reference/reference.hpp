#pragma once

#include "backend/backend.hpp"

namespace dunnock::reference {

/// Runs every primitive by its plain evaluation, a node at a time, on one thread.
std::unique_ptr<backend::Backend> make_backend(const SessionOptions& options);

DeviceInfo device();

}  // namespace dunnock::reference
