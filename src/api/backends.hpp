// The list of backends.
#pragma once

#include "backend/backend.hpp"

namespace dunnock::api {

/// Those that the options ask for, and then "reference".
std::vector<std::unique_ptr<backend::Backend>> make_backends(const SessionOptions& options);

}  // namespace dunnock::api
