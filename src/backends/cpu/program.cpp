#include "backends/cpu/program.hpp"

#include <algorithm>

#include "backend/arena.hpp"
#include "backends/cpu/schedule.hpp"
#include "base/processor.hpp"
#include "base/stopwatch.hpp"
#include "base/thread_pool.hpp"
#include "base/watch.hpp"

namespace dunnock::cpu {
namespace {

using kernels::Range;

/// Where an operand is found in a run.
struct Address {
  Storage::Kind kind;
  int32_t index;  ///< Of an input or output; until the arena is placed, of a block.
  uint32_t origin, ring;
  intptr_t offset;  ///< For a constant, its address.
};

struct Call {
  const kernels::Operator* op;
  Range rows, parts;
  uint32_t step;
  uint32_t addresses;  ///< Those of its operands, and then that of its scratch.
  bool polls;          ///< Whether the run may be stopped before it.
};

// In the estimates' nanoseconds: how often a run looks whether it should stop, and the longest call that is left whole.
constexpr double kBetweenPolls = 1e6;
constexpr double kLongestCall = 2.5e8;
constexpr int64_t kMostPieces = 1 << 14;

using Task = std::vector<Call>;

class Program final : public backend::Program {
 public:
  Program(Steps steps, const Team& team, const Caches& caches)
      : steps_(std::move(steps)), blocks_(steps_.storages.size()) {
    const std::vector<Usage> usage = usage_of(steps_);
    int time = 0;
    for (const Group& group : schedule(steps_, usage, team, caches)) {
      // What one thread does alone needs no barrier within it.
      if (group.tasks() > 1 || phases_.empty() || phases_.back() > 1) {
        first_tasks_.push_back(tasks_.size());
        phases_.push_back(group.tasks());
        tasks_.resize(tasks_.size() + group.tasks());
      }
      for (int task = 0; task < group.tasks(); ++task) add_task(group, team, task, usage, time);
      for (size_t step = group.first; step <= group.last && group.first < group.last; ++step) {
        steps_.list[step].report.info.band_group = static_cast<int64_t>(group.first);
      }
      threads_ = std::max(threads_, group.tasks());
      ++time;
    }
    if (threads_ > 1) {
      for (const Task& task : tasks_) first_weights_.push_back(first_weights(task, caches.second / 2));
    }
    arena_bytes_ = backend::place_blocks(blocks_);
    if (arena_bytes_ > 0) arena_bytes_ += kernels::kOverread;
    for (Address& address : addresses_) {
      if (address.kind == Storage::Kind::arena) address.offset += static_cast<intptr_t>(blocks_[address.index].offset);
    }
    blocks_ = {};
  }

  size_t arena_bytes() const override { return arena_bytes_; }
  int threads() const override { return threads_; }

  std::vector<backend::Step> steps() const override {
    constexpr std::ptrdiff_t kMostWriters = 256;  // or many readers of a wide concatenation make a huge report
    std::vector<backend::Step> reports;
    std::vector<std::vector<size_t>> writers(steps_.storages.size());
    for (const Step& step : steps_.list) {
      backend::Step report = step.report;
      for (const Binding& operand : std::span(step.operands).subspan(step.results)) {
        const std::vector<size_t>& all = writers[operand.storage];
        report.info.after.insert(report.info.after.end(), all.end() - std::min(std::ssize(all), kMostWriters),
                                 all.end());
        report.reads_input |= steps_.storages[operand.storage].kind == Storage::Kind::input;
      }
      for (const Binding& result : std::span(step.operands).first(step.results))
        writers[result.storage].push_back(reports.size());
      reports.push_back(std::move(report));
    }
    return reports;
  }

  void run(void* const* inputs, void* const* outputs, const backend::RunContext& context) const override {
    const Run run(*this, inputs, outputs, context);
    if (threads_ == 1) {
      const processor::FlushDenormals flush;
      if (!tasks_.empty()) run.follow(tasks_[0], context.seconds);
      return;
    }
    run_job(run, threads_);
    run.rethrow();
  }

 private:
  class Run final : public Job {
   public:
    Run(const Program& program, void* const* inputs, void* const* outputs, const backend::RunContext& context)
        : program_(program), inputs_(inputs), outputs_(outputs), context_(context) {}

    std::span<const int> phases() const override { return program_.phases_; }

    void run(size_t phase, int task) const noexcept override {
      // A step's time is that of the first task's share of it.
      error_.guard([&] {
        follow(program_.tasks_[program_.first_tasks_[phase] + task], task == 0 ? context_.seconds : nullptr);
      });
    }

    std::span<const std::byte> constants(size_t phase, int task) const noexcept override {
      return program_.first_weights_[program_.first_tasks_[phase] + task];
    }

    void follow(const Task& task, double* seconds) const {
      std::array<kernels::Operand, kernels::kMostOperands + 1> operands;
      for (const Call& call : task) {
        if (call.polls) {
          poll();
          if (error_.happened()) return;
        }
        const Stopwatch stopwatch(seconds ? seconds + call.step : nullptr);
        const size_t count = call.op->access.size();
        for (size_t i = 0; i <= count; ++i) operands[i] = resolve(program_.addresses_[call.addresses + i]);
        call.op->run({call.rows, call.parts, operands.data(), operands[count].data});
      }
    }

    void rethrow() const { error_.rethrow(); }

   private:
    kernels::Operand resolve(const Address& address) const {
      const void* base = address.kind == Storage::Kind::arena    ? context_.arena
                         : address.kind == Storage::Kind::input  ? inputs_[address.index]
                         : address.kind == Storage::Kind::output ? outputs_[address.index]
                                                                 : nullptr;
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      return {reinterpret_cast<std::byte*>(reinterpret_cast<intptr_t>(base) + address.offset), address.origin,
              address.ring};
    }

    const Program& program_;
    void* const* inputs_;
    void* const* outputs_;
    const backend::RunContext& context_;
    mutable FirstError error_;
  };

  /// About where the packed weights are that the task reads first, up to `most` bytes of them.
  std::span<const std::byte> first_weights(const Task& task, int64_t most) const {
    constexpr size_t kWeights = 2;  // among the operands of a product
    for (const Call& call : task) {
      if (call.op->weight_bytes == 0 || call.op->access.size() <= kWeights) continue;
      const Binding& binding = steps_.list[call.step].operands[kWeights];
      const Storage& storage = steps_.storages[binding.storage];
      if (storage.kind != Storage::Kind::constant || storage.index != ir::kNone) break;  // not packed ahead of time
      const auto* const start = static_cast<const std::byte*>(steps_.constants[binding.storage].get());
      const int64_t each = call.op->weight_bytes / call.op->parts;
      return {start + call.parts.first * each, static_cast<size_t>(std::min(call.parts.size() * each, most))};
    }
    return {};
  }

  int32_t add_block(size_t bytes, int time) {
    blocks_.push_back({bytes, time, time});
    return static_cast<int32_t>(blocks_.size() - 1);
  }

  Address address_of(const Binding& binding, int time) {
    const Storage& storage = steps_.storages[binding.storage];
    if (storage.kind == Storage::Kind::arena) {
      blocks_[binding.storage].bytes = storage.bytes;
      blocks_[binding.storage].touch(time);
    }
    return {
        storage.kind, storage.kind == Storage::Kind::arena ? binding.storage : storage.index, 0, 0,
        static_cast<intptr_t>(reinterpret_cast<intptr_t>(steps_.constants[binding.storage].get()) + binding.offset)};
  }

  void add_task(const Group& group, const Team& team, int task, const std::vector<Usage>& usage, int time) {
    const kernels::Operator& last = *steps_.list[group.last].op;
    const Range strip = team.share(last.rows, group.strips, task / group.shares);
    const auto parts_of = [&](const kernels::Operator& op) {
      return team.share(op.parts, group.shares, task % group.shares);
    };
    if (strip.size() == 0 || parts_of(last).size() == 0) return;
    const Bands bands = walk_bands(steps_, group, strip);
    // The task's own memory: its rings, and then scratch for whichever step is running.
    std::vector<intptr_t> ring_offsets;
    size_t bytes = 0;
    for (const Bands::Ring& ring : bands.rings) {
      ring_offsets.push_back(static_cast<intptr_t>(bytes));
      bytes += round_up<size_t>(ring.rows * usage[ring.storage].stride, backend::kArenaAlignment);
    }
    size_t scratch = 0;
    for (size_t step = group.first; step <= group.last; ++step)
      scratch = std::max(scratch, steps_.list[step].op->scratch_bytes);
    const int32_t own = add_block(bytes + scratch, time);

    std::vector<uint32_t> firsts;
    for (size_t step = group.first; step <= group.last; ++step) {
      firsts.push_back(static_cast<uint32_t>(addresses_.size()));
      for (const Binding& binding : steps_.list[step].operands) {
        const auto ring = std::ranges::find(bands.rings, binding.storage, &Bands::Ring::storage);
        addresses_.push_back(
            ring == bands.rings.end()
                ? address_of(binding, time)
                : Address{Storage::Kind::arena, own, static_cast<uint32_t>(ring->origin),
                          static_cast<uint32_t>(ring->rows),
                          static_cast<intptr_t>(ring_offsets[ring - bands.rings.begin()] + binding.offset)});
      }
      addresses_.push_back({Storage::Kind::arena, own, 0, 0, static_cast<intptr_t>(bytes)});
    }
    for (const auto& [step, rows] : bands.calls) {
      const kernels::Operator* op = steps_.list[step].op.get();
      add_calls(task, {op, rows, parts_of(*op), static_cast<uint32_t>(step), firsts[step - group.first]});
    }
  }

  /// A long call is cut into pieces, so that the run can be stopped between them.
  void add_calls(int task, Call call) {
    const Range all = call.rows;
    const double per_row = call.op->nanoseconds / static_cast<double>(call.op->rows);
    const int64_t affordable = saturate<int32_t>(kLongestCall / per_row);
    const int64_t piece = round_up(std::max(affordable, all.size() / kMostPieces + 1), call.op->efficient_rows);
    for (int64_t first = all.first; first < all.end; first += piece) {
      call.rows = {first, std::min(first + piece, all.end)};
      call.polls = since_poll_[task] >= kBetweenPolls;
      since_poll_[task] = (call.polls ? 0 : since_poll_[task]) + per_row * static_cast<double>(call.rows.size());
      tasks_[first_tasks_.back() + task].push_back(call);
    }
  }

  Steps steps_;
  std::vector<backend::Block> blocks_;  // one for each storage, and then each task's own
  std::vector<Address> addresses_;
  std::vector<Task> tasks_;
  std::vector<std::span<const std::byte>> first_weights_;  // by task
  std::vector<size_t> first_tasks_;
  std::vector<int> phases_;
  std::array<double, kMostThreads> since_poll_{};
  size_t arena_bytes_ = 0;
  int threads_ = 1;
};

}  // namespace

std::unique_ptr<backend::Program> make_program(Steps steps, const Team& team, const Caches& caches) {
  return std::make_unique<Program>(std::move(steps), team, caches);
}

}  // namespace dunnock::cpu
