// Backends that live in shared libraries, behind <dunnock/plugin.h>.
#pragma once

#include <filesystem>

#include "backend/backend.hpp"
#include "dunnock/plugin.h"

namespace dunnock::plugin {

/// One that has been loaded and checked. It is never unloaded.
struct Library {
  std::filesystem::path path;
  const dunnock_plugin* calls = nullptr;
};

/// Throws an InputError that names the path and the cause.
Library open(const std::filesystem::path& path);

DeviceInfo device(const Library& library);
std::unique_ptr<backend::Backend> make_backend(const Library& library, const SessionOptions& options);

}  // namespace dunnock::plugin
