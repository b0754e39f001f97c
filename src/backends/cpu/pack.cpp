#include "backends/cpu/pack.hpp"

#include <algorithm>

#include "base/numbers.hpp"
#include "base/pages.hpp"
#include "base/thread_pool.hpp"

namespace dunnock::cpu {
namespace {

/// About 50 microseconds of work, which pays for waking a thread.
constexpr int64_t kLeastShare = 128 << 10;
/// More weights than this are read from their file a part at a time, which needs few new pages and stays in cache.
constexpr size_t kMostReadWhole = 64 << 10;

template <class Task>
class Tasks final : public Job {
 public:
  Tasks(int count, Task task) : count_(count), task_(task) {}
  std::span<const int> phases() const override { return {&count_, 1}; }
  void run(size_t /*phase*/, int task) const noexcept override {
    error_.guard([&] { task_(task); });
  }
  void rethrow() const { error_.rethrow(); }

 private:
  int count_;
  Task task_;
  mutable FirstError error_;
};

}  // namespace

Tensor pack_in_parts(const ir::Constant& weights, const PackingWork& work, const Team& team, const PackPart& pack) {
  const auto tasks =
      static_cast<int>(std::clamp<int64_t>(std::min(work.bytes / kLeastShare, work.parts), 1, team.size()));
  const bool by_parts = work.source_of && weights.is_on_disk() && weights.bytes() > kMostReadWhole;
  const Tensor whole = by_parts ? Tensor() : weights.load(DType::u8, {static_cast<int64_t>(weights.bytes())});
  const int64_t source_bytes = by_parts ? round_up(work.source_of(0).size(), kernels::kOverread) : 0;
  const int64_t own_bytes = source_bytes + round_up(static_cast<int64_t>(work.scratch_bytes), kernels::kOverread);
  const Tensor scratch(DType::u8, {tasks * own_bytes});
  Tensor packed = allocate_large(work.bytes);
  auto* const start = static_cast<std::byte*>(packed.data());
  const auto pack_share = [&](int task) {
    const kernels::Range bytes = team.share(work.bytes, tasks, task);
    fill_pages({start + bytes.first, start + bytes.end});
    std::byte* const own = static_cast<std::byte*>(scratch.data()) + task * own_bytes;
    const kernels::Range parts = team.share(work.parts, tasks, task);
    for (int64_t part = parts.first; part < parts.end; ++part) {
      const kernels::Range source = by_parts ? work.source_of(part) : kernels::Range{};
      if (by_parts) weights.read({static_cast<size_t>(source.first), static_cast<size_t>(source.size())}, own);
      pack(by_parts ? own - source.first : static_cast<const std::byte*>(whole.data()), part, start,
           own + source_bytes);
    }
  };
  if (tasks == 1) {
    pack_share(0);
  } else {
    const Tasks job(tasks, pack_share);
    run_job(job, tasks);
    job.rethrow();
  }
  return packed;
}

}  // namespace dunnock::cpu
