#include "api/backends.hpp"

#include <algorithm>
#include <array>

#include "backends/cpu/cpu.hpp"
#include "backends/reference/reference.hpp"

namespace dunnock {
namespace {

struct Entry {
  std::string_view name;
  std::unique_ptr<backend::Backend> (*make)(const SessionOptions&);
  DeviceInfo (*device)();
};

constexpr std::array kBackends{
    Entry{"cpu", cpu::make_backend, cpu::device},
    Entry{"reference", reference::make_backend, reference::device},
};

}  // namespace

std::vector<std::unique_ptr<backend::Backend>> api::make_backends(const SessionOptions& options) {
  require<InputError>(!options.backends.empty(), "the list of backends is empty");
  require<InputError>(options.threads >= 0, "there cannot be {} threads", options.threads);
  std::vector<std::unique_ptr<backend::Backend>> backends;
  for (const std::string& name : options.backends) {
    const auto* entry =
        std::find_if(kBackends.begin(), kBackends.end(), [&](const Entry& e) { return e.name == name; });
    require<InputError>(entry != kBackends.end(), "there is no backend '{}'; the backends are {}", name,
                        join(kBackends, ", ", [](const Entry& e) { return e.name; }));
    backends.push_back(entry->make(options));
  }
  backends.push_back(reference::make_backend(options));
  return backends;
}

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> found;
  found.reserve(kBackends.size());
  for (const Entry& entry : kBackends) found.push_back(entry.device());
  return found;
}

std::string version() { return DUNNOCK_VERSION; }

}  // namespace dunnock
