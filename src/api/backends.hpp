// The list of backends.
#pragma once

#include "backend/backend.hpp"
#include "backends/plugin/plugin.hpp"

namespace dunnock::api {

/// Those that the options ask for, and then "reference".
std::vector<std::unique_ptr<backend::Backend>> make_backends(const SessionOptions& options);

/// Whether that is the name of a built-in backend, in any spelling.
bool is_built_in(std::string_view name);

/// Those that DUNNOCK_PLUGINS names, and those that the program has loaded.
std::vector<plugin::Library> plugins();

}  // namespace dunnock::api
