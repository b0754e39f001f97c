// Loading a plug-in.
#include <dlfcn.h>

#include "backends/plugin/plugin.hpp"

namespace dunnock::plugin {

Library open(const std::filesystem::path& path) try {
  // For a bare name the loader would search its folders, which may include the working one.
  require<InputError>(path.has_parent_path(), "no folder is searched for it, so give its path");
  std::error_code error;
  const std::filesystem::path file = canonical(path, error);
  require<InputError>(!error, "{}", error.message());
  void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail<InputError>("{}", dlerror());

  const auto entry = reinterpret_cast<decltype(&dunnock_plugin_entry)>(dlsym(handle, "dunnock_plugin_entry"));
  const dunnock_plugin* calls = entry != nullptr ? entry() : nullptr;
  require<InputError>(calls != nullptr, "it has no dunnock_plugin_entry that returns a plug-in");
  require<InputError>(calls->version == DUNNOCK_PLUGIN_VERSION,
                      "it was built for version {} of the plug-in interface, and this is version {}", calls->version,
                      DUNNOCK_PLUGIN_VERSION);
  require<InputError>(calls->name && calls->refusal && calls->compile && calls->run && calls->release,
                      "it lacks its name, or one of refusal, compile, run and release");
  return {file, calls};
} catch (const Error&) {
  rethrow_within("cannot load the plug-in " + path.string());
}

DeviceInfo device(const Library& library) {
  const dunnock_plugin& calls = *library.calls;
  const char* reason = calls.unavailable != nullptr ? calls.unavailable() : nullptr;
  return {calls.name,
          calls.description != nullptr ? calls.description : "a plug-in",
          reason == nullptr,
          reason != nullptr ? reason : "",
          {{"plug-in", library.path.string()}}};
}

}  // namespace dunnock::plugin
