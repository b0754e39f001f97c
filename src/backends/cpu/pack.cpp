#include "backends/cpu/pack.hpp"

#include <algorithm>

#include "base/numbers.hpp"
#include "base/pages.hpp"
#include "base/thread_pool.hpp"

namespace dunnock::cpu {
namespace {

/// About 50 microseconds of work, which pays for waking a thread.
constexpr int64_t kLeastShare = 128 << 10;

template <class Task>
class Tasks final : public Job {
 public:
  Tasks(int count, Task task) : count_(count), task_(task) {}
  std::span<const int> phases() const override { return {&count_, 1}; }
  void run(size_t /*phase*/, int task) const noexcept override { task_(task); }

 private:
  int count_;
  Task task_;
};

}  // namespace

Tensor pack_in_parts(const PackingWork& work, const Team& team,
                     const std::function<void(int64_t, std::byte*, std::byte*)>& pack) {
  const auto tasks =
      static_cast<int>(std::clamp<int64_t>(std::min(work.bytes / kLeastShare, work.parts), 1, team.size()));
  const auto scratch_bytes = round_up(static_cast<int64_t>(work.scratch_bytes), kernels::kOverread);
  const Tensor scratch(DType::u8, {tasks * scratch_bytes});
  Tensor packed = allocate_large(work.bytes);
  auto* const start = static_cast<std::byte*>(packed.data());
  const auto pack_share = [&](int task) {
    const kernels::Range bytes = team.share(work.bytes, tasks, task);
    fill_pages({start + bytes.first, start + bytes.end});
    const kernels::Range parts = team.share(work.parts, tasks, task);
    for (int64_t part = parts.first; part < parts.end; ++part)
      pack(part, start, static_cast<std::byte*>(scratch.data()) + task * scratch_bytes);
  };
  tasks == 1 ? pack_share(0) : run_job(Tasks(tasks, pack_share), tasks);
  return packed;
}

}  // namespace dunnock::cpu
