// Running a model on the caller's memory.
#include <algorithm>

#include "api/engine.hpp"

namespace dunnock {
namespace {

bool is_aligned(const Tensor& tensor) {
  return (reinterpret_cast<uintptr_t>(tensor.data()) & (size_of(tensor.dtype()) - 1)) == 0;
}

bool overlaps(const Tensor& tensor, std::span<const Tensor> others) {
  const auto start = reinterpret_cast<uintptr_t>(tensor.data());
  return std::any_of(others.begin(), others.end(), [&](const Tensor& other) {
    const auto other_start = reinterpret_cast<uintptr_t>(other.data());
    return start < other_start ? other_start < start + tensor.bytes() : start < other_start + other.bytes();
  });
}

/// One run's view of the caller's tensors.
struct Call {
  api::Engine& engine;
  std::span<const Tensor> inputs;
  std::span<Tensor> outputs;
  std::vector<std::pair<size_t, Tensor>> detours{};  ///< Outputs that cannot be written in place.

  void place_outputs(std::span<const ir::Type> types, std::vector<void*>& pointers) {
    for (size_t i = 0; i < types.size(); ++i) {
      Tensor& output = outputs[i];
      const ir::Type& type = types[i];
      if (!output) {
        const Watch::Pause pause;  // it is the caller's, and does not count against the session
        output = Tensor(type.dtype(), type.shape);
        pointers.push_back(output.data());
        continue;
      }
      require<InputError>(output.dtype() == type.dtype() && output.shape() == type.shape,
                          "the buffer for the output '{}' must be {} {}, not {} {}", engine.info().outputs[i].name,
                          type.dtype(), type.shape, output.dtype(), output.shape());
      require<InputError>(output.data() != nullptr || type.bytes() == 0, "the buffer for the output '{}' is null",
                          engine.info().outputs[i].name);
      const bool in_place = is_aligned(output) && !overlaps(output, inputs) && !overlaps(output, outputs.first(i));
      pointers.push_back(in_place ? output.data()
                                  : detours.emplace_back(i, Tensor(type.dtype(), type.shape)).second.data());
    }
  }

  void run(runtime::Workspace& workspace, runtime::State& state, PlanInfo* report) {
    engine.executable().run(
        inputs, [this](auto types, auto& pointers) { place_outputs(types, pointers); }, workspace, &state, report);
    for (const auto& [index, result] : detours) {
      std::copy_n(static_cast<const char*>(result.data()), result.bytes(), static_cast<char*>(outputs[index].data()));
    }
  }
};

/// Has the stream's own workspace and state for as long as it lives, unless another thread has them.
class Claim {
 public:
  explicit Claim(std::atomic_flag& busy) : busy_(busy), held_(!busy.test_and_set(std::memory_order_acquire)) {}
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() {
    if (held_) busy_.clear(std::memory_order_release);
  }
  explicit operator bool() const { return held_; }

 private:
  std::atomic_flag& busy_;
  bool held_;
};

}  // namespace

void Stream::Impl::run(std::span<const Tensor> inputs, std::span<Tensor> outputs, const RunOptions& options,
                       PlanInfo* report) {
  api::naming_errors(engine->name(), [&] {
    const Watch watch(engine->allowance(), &options, &cancels);
    const ModelInfo& info = engine->info();
    require<InputError>(inputs.size() == info.inputs.size(), "it takes {} input(s), not {}", info.inputs.size(),
                        inputs.size());
    require<InputError>(outputs.size() == info.outputs.size(), "it gives {} output(s), not {}", info.outputs.size(),
                        outputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) engine->check_input(i, inputs[i]);
    std::vector<Tensor> aligned;
    if (!std::all_of(inputs.begin(), inputs.end(), is_aligned)) {
      for (const Tensor& input : inputs) aligned.push_back(is_aligned(input) ? input : input.clone());
      inputs = aligned;
    }
    Call call{*engine, inputs, outputs};
    if (const Claim claim(busy); claim) return call.run(workspace, state, report);

    runtime::Workspace spare;
    if (const std::lock_guard lock(mutex); !spares.empty()) {
      spare = std::move(spares.back());
      spares.pop_back();
    }
    runtime::State taken{.in_use = true};
    call.run(spare, taken, report);
    const std::lock_guard lock(mutex);
    spares.push_back(std::move(spare));
  });
}

Stream::Stream(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

Stream::Impl& Stream::impl() const {
  require<InputError>(impl_ != nullptr, "the stream or session has been moved from");
  return *impl_;
}

void Stream::run(std::span<const Tensor> inputs, std::span<Tensor> outputs, const RunOptions& options) {
  impl().run(inputs, outputs, options, nullptr);
}

void Stream::cancel() noexcept {
  if (impl_) ++impl_->cancels;
}

std::vector<Tensor> Stream::run(std::span<const Tensor> inputs, const RunOptions& options) {
  std::vector<Tensor> results(outputs().size());
  run(inputs, results, options);
  return results;
}

std::vector<Tensor> Stream::run(const std::map<std::string, Tensor>& inputs, const RunOptions& options) {
  std::vector<Tensor> ordered(info().inputs.size());
  for (const auto& [name, tensor] : inputs) ordered[input_index(name)] = tensor;
  return run(ordered, options);
}

PlanInfo Stream::profile(std::span<const Tensor> inputs) {
  std::vector<Tensor> results(outputs().size());
  PlanInfo report;
  impl().run(inputs, results, {}, &report);
  return report;
}

void Stream::reset() {
  const Claim claim(impl().busy);
  require<InputError>(static_cast<bool>(claim), "{}: the stream cannot be reset while it runs", impl_->engine->name());
  impl_->state = {};
}

std::map<std::string, Tensor> Stream::state() const {
  return api::naming_errors(impl().engine->name(), [&] {
    const Claim claim(impl_->busy);
    require<InputError>(static_cast<bool>(claim), "the stream's state cannot be read while it runs");
    return impl_->engine->executable().export_state(impl_->state);
  });
}

void Stream::set_state(const std::map<std::string, Tensor>& state) {
  api::naming_errors(impl().engine->name(), [&] {
    const Claim claim(impl_->busy);
    require<InputError>(static_cast<bool>(claim), "the stream's state cannot be set while it runs");
    impl_->state = impl_->engine->executable().import_state(state);
  });
}

const ModelInfo& Stream::info() const { return impl().engine->info(); }

size_t Stream::input_index(std::string_view name) const {
  return api::naming_errors(impl().engine->name(), [&] { return api::index_by_name(inputs(), name, "input"); });
}

size_t Stream::output_index(std::string_view name) const {
  return api::naming_errors(impl().engine->name(), [&] { return api::index_by_name(outputs(), name, "output"); });
}

}  // namespace dunnock
