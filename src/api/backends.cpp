#include "api/backends.hpp"

#include <algorithm>
#include <array>

#include "backends/cpu/cpu.hpp"
#include "backends/opencl/opencl.hpp"
#include "backends/reference/reference.hpp"
#include "dunnock/spelling.hpp"

namespace dunnock {
namespace {

struct Entry {
  std::string_view name;
  std::unique_ptr<backend::Backend> (*make)(const SessionOptions&);
  std::vector<DeviceInfo> (*devices)(const SessionOptions&);
};

template <DeviceInfo (*kDevice)()>
std::vector<DeviceInfo> only(const SessionOptions& /*options*/) {
  return {kDevice()};
}

constexpr std::array kBackends{
    Entry{"cpu", cpu::make_backend, only<cpu::device>},
    Entry{"opencl", opencl::make_backend, opencl::devices},
    Entry{"reference", reference::make_backend, only<reference::device>},
};

/// Keeps the place of a backend that could not be started, so that the plan says why it is not used.
class Absent final : public backend::Backend {
 public:
  Absent(std::string name, std::string cause) : name_(std::move(name)), cause_(std::move(cause)) {}

  std::string name() const override { return name_; }
  std::optional<std::string> absence() const override { return cause_; }
  std::optional<std::string> refusal(const ir::Graph& /*graph*/, const ir::Node& /*node*/) const override {
    return cause_;
  }
  std::unique_ptr<backend::Program> compile(ir::Graph /*graph*/, const backend::Edges& /*edges*/,
                                            backend::WeightStore& /*weights*/) const override {
    throw RunError(cause_);
  }

 private:
  std::string name_, cause_;
};

/// What Arm NN and ONE call them.
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kSpellings{
    {{"CpuRef", "reference"}, {"CpuAcc", "cpu"}, {"GpuAcc", "opencl"}, {"acl_neon", "cpu"}, {"acl_cl", "opencl"}}};

const Entry* find_built_in(std::string_view name) {
  for (const auto& [theirs, ours] : kSpellings) name = name == theirs ? ours : name;
  const auto* entry = std::ranges::find(kBackends, name, &Entry::name);
  return entry != kBackends.end() ? entry : nullptr;
}

std::unique_ptr<backend::Backend> make_backend(const std::string& name, const SessionOptions& options) {
  if (const Entry* entry = find_built_in(name)) return entry->make(options);
  std::vector<std::string> names;
  for (const Entry& entry : kBackends) names.emplace_back(entry.name);
  for (const plugin::Library& library : api::plugins()) {
    if (library.calls->name == name) return plugin::make_backend(library, options);
    names.emplace_back(library.calls->name);
  }
  const std::string listed = join(names);
  for (const auto& spelling : kSpellings) names.emplace_back(spelling.first);
  fail<InputError>("there is no backend '{}'{}; the backends are {}", name, did_you_mean(name, names), listed);
}

}  // namespace

bool api::is_built_in(std::string_view name) { return find_built_in(name) != nullptr; }

std::vector<std::unique_ptr<backend::Backend>> api::make_backends(const SessionOptions& options) {
  require<InputError>(!options.backends.empty(), "the list of backends is empty");
  require<InputError>(options.threads >= 0, "there cannot be {} threads", options.threads);
  std::vector<std::unique_ptr<backend::Backend>> backends;
  for (const std::string& name : options.backends) {
    try {
      backends.push_back(make_backend(name, options));
    } catch (const CancelledError&) {
      throw;
    } catch (const RunError& error) {
      const auto is_absent = [](const auto& earlier) { return earlier->absence().has_value(); };
      if (&name == &options.backends.back() && std::ranges::all_of(backends, is_absent)) throw;
      backends.push_back(std::make_unique<Absent>(name, error.what()));
    }
  }
  backends.push_back(reference::make_backend(options));
  return backends;
}

std::vector<DeviceInfo> devices(const SessionOptions& options) {
  std::vector<DeviceInfo> found;
  for (const Entry& entry : kBackends) std::ranges::move(entry.devices(options), std::back_inserter(found));
  try {
    for (const plugin::Library& library : api::plugins()) found.push_back(plugin::device(library));
  } catch (const Error& error) {
    found.push_back({"plug-ins", "from DUNNOCK_PLUGINS", false, error.what()});
  }
  return found;
}

std::vector<DeviceInfo> devices() { return devices({}); }

std::string version() { return DUNNOCK_VERSION; }

}  // namespace dunnock
