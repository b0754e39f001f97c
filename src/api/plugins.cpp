// The plug-ins that this process has loaded.
#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <sstream>

#include "api/backends.hpp"
#include "base/locks.hpp"
#include "dunnock/extend.hpp"

namespace dunnock {
namespace {

Mutex mutex;
std::vector<plugin::Library> loaded;

}  // namespace

std::string load_plugin(const std::filesystem::path& path) {
  const plugin::Library library = plugin::open(path);
  const std::string_view name = library.calls->name;
  const std::lock_guard lock(mutex);
  const auto namesake = std::ranges::find_if(loaded, [&](const auto& other) { return other.calls->name == name; });
  require<InputError>(!api::is_built_in(name) && (namesake == loaded.end() || namesake->calls == library.calls),
                      "cannot load the plug-in {}: there is a backend '{}' already", path.string(), name);
  if (namesake == loaded.end()) loaded.push_back(library);
  return std::string(name);
}

std::vector<plugin::Library> api::plugins() {
  const char* listed = secure_getenv("DUNNOCK_PLUGINS");
  std::istringstream paths(listed != nullptr ? listed : "");
  for (std::string path; std::getline(paths, path, ':');) {
    if (path.empty()) continue;
    // The variable follows its user into every folder.
    require<InputError>(path.starts_with('/'), "DUNNOCK_PLUGINS must hold absolute paths, and not '{}'", path);
    load_plugin(path);
  }
  const std::lock_guard lock(mutex);
  return loaded;
}

}  // namespace dunnock
