#include "backends/opencl/program.hpp"

#include <map>

#include "backend/arena.hpp"

namespace dunnock::opencl {
namespace {

Traits adjusted(Traits traits, const Overrides& overrides) {
  if (overrides.adjust) overrides.adjust(traits);
  return traits;
}

/// Lets the queue finish, whatever happens, before the memory that its commands use goes away.
class Drain {
 public:
  Drain(const Device& device, cl_command_queue queue) : device_(device), queue_(queue) {}
  Drain(const Drain&) = delete;
  Drain& operator=(const Drain&) = delete;
  ~Drain() {
    if (queue_ != nullptr) device_.driver->Finish(queue_);
  }
  void finish() { device_.finish(std::exchange(queue_, nullptr)); }

 private:
  const Device& device_;
  cl_command_queue queue_;
};

/// Each step's phase, after putting them in the order of those. Where chains run, steps that do not depend on each
/// other share a phase.
std::vector<int> order_in_phases(std::vector<Step>& steps, size_t storages, bool chains) {
  std::vector<int> ready(storages);
  std::multimap<std::pair<int, int>, Step> ordered;
  for (Step& step : steps) {
    int phase = chains ? 0 : static_cast<int>(ordered.size());
    for (const auto& [place, access] : step.kernel.pointers()) {
      if (access == Access::read) phase = std::max(phase, ready[place.storage]);
    }
    for (const auto& [place, access] : step.kernel.pointers()) {
      if (access == Access::write) ready[place.storage] = std::max(ready[place.storage], phase + 1);
    }
    ordered.emplace(std::pair(phase, step.tiling.choice.chained), std::move(step));
  }
  steps.clear();
  std::vector<int> phases;
  for (auto& [key, step] : ordered) {
    phases.push_back(key.first);
    steps.push_back(std::move(step));
  }
  return phases;
}

class Program final : public backend::Program {
 public:
  Program(std::shared_ptr<Workshop> workshop, Steps steps, Baking baking, std::vector<Edge> edges)
      : workshop_(std::move(workshop)), device_(*workshop_->device), edges_(std::move(edges)), status_(steps.status) {
    const std::vector<int> phases = order_in_phases(steps.list, steps.storages.size(), workshop_->traits.chains);
    place(steps, phases);
    const auto locate = [&](const Place& place) {
      if (place.storage == kStaging) return Address{buffers_.size(), 0};
      return Address{homes_[place.storage].buffer, homes_[place.storage].offset + static_cast<size_t>(place.offset)};
    };
    std::vector<Sequence::Item> items;
    for (const Step& step : steps.list) items.push_back({&step.kernel, step.tiling, phases[items.size()]});
    sequence_.emplace(workshop_->traits, baking, items, locate);

    Traits unchained = workshop_->traits;
    unchained.chains = false;
    items.clear();
    for (const Upload& upload : steps.uploads) {
      if (upload.transform) items.push_back({&*upload.transform, best_tiling(*upload.transform, unchained), 0});
    }
    Sequence transforms(unchained, baking, items, locate);
    Sequence::build(device_, workshop_->compiler, workshop_->queue.get(), std::array{&*sequence_, &transforms});
    upload(steps.uploads, transforms);
    describe(steps);
    residents_ = std::move(steps.residents);
  }

  size_t arena_bytes() const override { return 0; }
  size_t device_bytes() const override { return arena_bytes_; }
  std::vector<backend::Step> steps() const override { return reports_; }

  void run(void* const* inputs, void* const* outputs, const backend::RunContext& context) const override {
    const auto turn = workshop_->enter();
    Run(*this, context.seconds).perform(inputs, outputs);
  }

 private:
  /// An input or output that has some bytes.
  struct Transfer {
    int32_t storage;
    size_t index, bytes;
  };

  class Run {
   public:
    Run(const Program& program, double* seconds)
        : program_(program),
          device_(program.device_),
          sequence_(*program.sequence_),
          seconds_(seconds),
          queue_(seconds ? program.workshop_->profiling_queue() : program.workshop_->queue.get()),
          buffers_(program.current_buffers()) {}

    void perform(void* const* inputs, void* const* outputs) {
      Drain drain(device_, queue_);
      for (const Transfer& input : program_.inputs_) send(input, inputs[input.index]);
      for (const Transfer& output : program_.outputs_) import(output, outputs[output.index], true);
      static constexpr IndexError kNoError{};
      if (program_.status_ != ir::kNone) write(program_.status_, &kNoError, sizeof kNoError, nullptr);
      // A new buffer may have the address of one that was released.
      if (!imported_.empty() || std::exchange(program_.bound_arena_bytes_, program_.workshop_->arena_bytes) !=
                                    program_.workshop_->arena_bytes)
        sequence_.unbind();
      for (size_t i = 0; i < sequence_.launches(); ++i) sequence_.launch(i, queue_, buffers_, next_event());
      if (program_.status_ != ir::kNone) read(program_.status_, &error_, sizeof error_, nullptr);
      for (const Transfer& output : program_.outputs_) receive(output, outputs[output.index]);
      drain.finish();
      if (error_.happened != 0) checked_index(error_.index, error_.limit);
      for (const auto& [output, copy] : detours_) scatter(*output, copy, outputs[output->index]);
      if (seconds_ != nullptr) measure();
    }

    Run(const Run&) = delete;
    Run& operator=(const Run&) = delete;
    ~Run() {
      for (cl_event event : events_) {
        if (event != nullptr) device_.driver->ReleaseEvent(event);
      }
    }

   private:
    cl_event* next_event() { return seconds_ ? &events_.emplace_back() : nullptr; }
    const Address& home(int32_t storage) const { return program_.homes_[storage]; }

    void write(int32_t storage, const void* data, size_t bytes, cl_event* event) {
      device_.write(queue_, buffers_[home(storage).buffer], home(storage).offset, data, bytes, false, event);
    }
    void read(int32_t storage, void* data, size_t bytes, cl_event* event) {
      device_.read(queue_, buffers_[home(storage).buffer], home(storage).offset, data, bytes, event);
    }

    bool import(const Transfer& transfer, void* data, bool written) {
      if (program_.workshop_->traits.import_alignment == 0) return false;
      Owned<cl_mem> buffer = device_.import(data, transfer.bytes, written);
      if (!buffer) return false;
      buffers_[home(transfer.storage).buffer] = buffer.get();
      imported_.emplace(transfer.storage, std::move(buffer));
      return true;
    }

    void send(const Transfer& input, void* data) {
      cl_event* event = next_event();
      if (!import(input, data, false)) write(input.storage, data, input.bytes, event);
    }

    void receive(const Transfer& output, void* data) {
      cl_event* event = next_event();
      if (imported_.contains(output.storage))
        return device_.publish(queue_, imported_[output.storage].get(), output.bytes);
      if (output.bytes != program_.edges_[output.storage].type.bytes())  // its gaps must stay as they are
        data = detours_.emplace_back(&output, Tensor(DType::u8, {static_cast<int64_t>(output.bytes)})).second.data();
      read(output.storage, data, output.bytes, event);
    }

    void scatter(const Transfer& output, const Tensor& copy, void* data) const {
      const Edge& edge = program_.edges_[output.storage];
      const size_t size = size_of(edge.type.dtype());
      Shape strides = edge.strides;
      for (int64_t& stride : strides) stride /= static_cast<int64_t>(size);
      copy_strided(data, strides, copy.data(), strides, edge.type.shape, size);
    }

    // A launch also has the time since the one before it, and within a chain a step ends when its last share does.
    void measure() const {
      const std::vector<uint32_t> stamps = sequence_.read_stamps(queue_);
      const cl_event* event = events_.data();
      double* seconds = seconds_;
      const auto transfers = [&](const std::vector<Transfer>& list) {
        for (const cl_event* end = event + list.size(); event != end; ++event, ++seconds) {
          if (*event != nullptr) *seconds = interval_of(device_, *event).end - interval_of(device_, *event).start;
        }
      };
      transfers(program_.inputs_);
      std::optional<double> previous;
      for (size_t launch = 0; launch < sequence_.launches(); ++launch) {
        const Interval interval = interval_of(device_, *event++);
        const auto [first, end] = sequence_.items_of(launch);
        uint32_t latest = stamps[first];
        for (size_t i = first + 1; i < end; ++i) {
          const auto later = std::max(static_cast<int32_t>(stamps[i] - latest), 0);
          seconds[i] = later * 1e-9;
          latest += later;
        }
        seconds[first] =
            std::max(interval.end - previous.value_or(interval.start) - (latest - stamps[first]) * 1e-9, 0.0);
        previous = interval.end;
      }
      seconds += stamps.size();
      transfers(program_.outputs_);
    }

    const Program& program_;
    const Device& device_;
    Sequence& sequence_;
    double* seconds_;
    cl_command_queue queue_;
    std::vector<cl_mem> buffers_;
    std::map<int32_t, Owned<cl_mem>> imported_;
    std::vector<std::pair<const Transfer*, Tensor>> detours_;
    std::vector<cl_event> events_;
    IndexError error_{};
  };

  size_t add_buffer(Owned<cl_mem> buffer) {
    const size_t index = std::ranges::find(buffers_, buffer) - buffers_.begin();
    if (index == buffers_.size()) buffers_.push_back(std::move(buffer));
    return index;
  }

  std::vector<cl_mem> current_buffers() const {
    std::vector<cl_mem> buffers;
    for (const Owned<cl_mem>& buffer : buffers_) buffers.push_back(buffer ? buffer.get() : workshop_->arena.get());
    return buffers;
  }

  /// An input or output that may be imported has a buffer of its own, for when it is not.
  void place(const Steps& steps, const std::vector<int>& phases) {
    std::vector<backend::Block> blocks(steps.storages.size());
    for (size_t i = 0; i < steps.list.size(); ++i) {
      for (const Pointer& pointer : steps.list[i].kernel.pointers()) blocks[pointer.place.storage].touch(phases[i]);
    }
    homes_.resize(blocks.size());
    for (int32_t i = 0; i < std::ssize(blocks); ++i) {
      const Storage& storage = steps.storages[i];
      const bool is_edge = i < std::ssize(edges_);
      if (const auto& resident = steps.residents[i]) homes_[i] = {add_buffer(resident->slab->buffer), resident->offset};
      if (storage.kind == Storage::Kind::constant || blocks[i].last < 0) continue;
      if (is_edge)
        (storage.kind == Storage::Kind::input ? inputs_ : outputs_)
            .push_back({i, static_cast<size_t>(storage.index), storage.bytes});
      if (workshop_->overrides.separate_buffers || (is_edge && workshop_->traits.import_alignment != 0)) {
        homes_[i].buffer = add_buffer(device_.allocate(storage.bytes));
        continue;
      }
      blocks[i].bytes = storage.bytes;
      if (storage.kind == Storage::Kind::input || i == status_) blocks[i].touch(0);
      if (storage.kind == Storage::Kind::output) blocks[i].touch(phases.back());
    }
    arena_bytes_ = backend::place_blocks(blocks);
    for (size_t i = 0; i < blocks.size(); ++i) homes_[i].offset += blocks[i].offset;
    workshop_->reserve_arena(arena_bytes_);
  }

  void upload(const std::vector<Upload>& uploads, Sequence& transforms) const {
    size_t staged_bytes = 0;
    for (const Upload& upload : uploads) staged_bytes = std::max(staged_bytes, upload.staged_bytes);
    const Owned<cl_mem> staging = staged_bytes > 0 ? device_.allocate(staged_bytes) : nullptr;
    std::vector<cl_mem> buffers = current_buffers();
    buffers.push_back(staging.get());
    cl_command_queue queue = workshop_->queue.get();
    Drain drain(device_, queue);
    size_t launch = 0;
    for (const Upload& upload : uploads) {
      const Tensor data = upload.load();
      const Address to = upload.transform ? Address{buffers_.size(), 0} : homes_[upload.storage];
      device_.write(queue, buffers[to.buffer], to.offset, data.data(), data.bytes(), true);
      if (upload.transform) transforms.launch(launch++, queue, buffers, nullptr);
    }
    drain.finish();
  }

  void describe(Steps& steps) {
    std::vector<std::vector<size_t>> writers(steps.storages.size());
    const auto add_transfer = [&](const Transfer& transfer, bool is_input) {
      const ir::Type& type = edges_[transfer.storage].type;
      const char* way = workshop_->traits.import_alignment != 0 ? "import or copy" : "copy";
      reports_.push_back({{.kind = "transfer",
                           .kernel = text("{} {} {}", way, is_input ? "to" : "from", device_.name),
                           .output = text("{} {}", type.dtype(), type.shape),
                           .after = writers[transfer.storage],
                           .bytes = static_cast<int64_t>(transfer.bytes)},
                          {},
                          is_input});
      writers[transfer.storage].push_back(reports_.size() - 1);
    };
    for (const Transfer& input : inputs_) add_transfer(input, true);
    for (size_t launch = 0; launch < sequence_->launches(); ++launch) {
      const auto [first, end] = sequence_->items_of(launch);
      for (Step& step : std::span(steps.list).subspan(first, end - first)) {
        StepInfo& info = step.report.info;
        const Choice& choice = step.tiling.choice;
        info.kernel +=
            text(" [{}/{}]", join(std::span(choice.knobs).first(step.kernel.knobs.size()), " "), choice.items);
        if (end - first > 1) info.chain = static_cast<int64_t>(inputs_.size() + first);
        for (const auto& [place, access] : step.kernel.pointers()) {
          if (access == Access::read)
            info.after.insert(info.after.end(), writers[place.storage].begin(), writers[place.storage].end());
        }
        for (const auto& [place, access] : step.kernel.pointers()) {
          if (access == Access::write) writers[place.storage].push_back(reports_.size());
        }
        reports_.push_back(std::move(step.report));
      }
    }
    for (const Transfer& output : outputs_) add_transfer(output, false);
  }

  std::shared_ptr<Workshop> workshop_;
  const Device& device_;
  std::vector<Edge> edges_;
  int32_t status_;
  std::vector<Owned<cl_mem>> buffers_{nullptr};  // the first stands for the arena, which may be replaced
  std::vector<Address> homes_;                   // by storage
  std::vector<Transfer> inputs_, outputs_;
  size_t arena_bytes_ = 0;
  std::vector<std::shared_ptr<const Resident>> residents_;
  std::vector<backend::Step> reports_;
  // A run sets the kernels' arguments, in the workshop's turn.
  mutable std::optional<Sequence> sequence_;
  mutable size_t bound_arena_bytes_ = 0;
};

}  // namespace

Workshop::Workshop(const SessionOptions& options, const Overrides& changes)
    : device(Device::open(options.opencl_library, options.device)),
      overrides(changes),
      traits(adjusted(device->traits, changes)),
      cache(options.cache_dir, Digest::lasting(device->name, device->version)),
      compiler(*device, traits, cache, changes.prelude),
      queue(device->make_queue(false)) {}

std::unique_lock<Turn> Workshop::enter() {
  require_unforked();
  return std::unique_lock(turn_);
}

cl_command_queue Workshop::profiling_queue() {
  if (!profiling_queue_) profiling_queue_ = device->make_queue(true);
  return profiling_queue_.get();
}

void Workshop::reserve_arena(size_t bytes) {
  if (bytes <= arena_bytes) return;
  // Growing inputs would otherwise ask for a new one each time.
  bytes = std::max(bytes, std::min(arena_bytes + arena_bytes / 4, traits.largest_buffer));
  Owned<cl_mem> larger = device->allocate(bytes);
  device->write(queue.get(), larger.get(), 0, "", 1, true);  // drivers find the memory only when it is used
  arena = std::move(larger);
  arena_bytes = bytes;
}

Tiling best_tiling(const Kernel& kernel, const Traits& traits) {
  Offers offers(traits, 1);
  kernel.offer(offers);
  require<RunError>(!offers.list().empty(), "the device has too little local memory for {}", kernel.name);
  return offers.list()[0];
}

std::unique_ptr<backend::Program> make_program(std::shared_ptr<Workshop> workshop, Steps steps, Baking baking,
                                               std::vector<Edge> edges) {
  return std::make_unique<Program>(std::move(workshop), std::move(steps), baking, std::move(edges));
}

}  // namespace dunnock::opencl
