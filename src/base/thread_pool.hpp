// The process's worker threads. Any number of callers may use them at once, and they survive `fork`.
#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <span>

#include "base/cores.hpp"

namespace dunnock {

/// Keeps what the first of a job's tasks to fail threw, for the caller.
class FirstError {
 public:
  bool happened() const { return failed_.load(std::memory_order_relaxed); }
  /// Calls `f`, unless a task has failed.
  template <class F>
  void guard(F f) noexcept {
    try {
      if (!happened()) f();
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }
  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
};

/// Work in phases. A phase starts when every task of the one before it has ended.
///
/// Task `t` of a phase is meant for thread `t`, which so finds its last phase's data still in its cache. But any thread
/// takes a task that is left waiting, so a thread that is late, or never comes, holds nobody up.
///
/// Where cores differ, thread `t` stays on the kind that `usable_cores` has in place `t`, and takes no task that was
/// meant for a quicker kind.
class Job {
 public:
  /// The number of tasks in each phase, which is at least 1 and at most the number of threads.
  virtual std::span<const int> phases() const = 0;
  virtual void run(size_t phase, int task) const noexcept = 0;
  /// What a task will read that no earlier phase writes. Its thread fetches that while it waits for the phase before.
  virtual std::span<const std::byte> constants(size_t /*phase*/, int /*task*/) const noexcept { return {}; }

 protected:
  ~Job() = default;
};

/// Runs the job on the calling thread and on up to `threads - 1` workers, which are woken once for the whole of it.
/// Denormal numbers are taken as zero meanwhile, because they are many times slower.
void run_job(const Job& job, int threads);

}  // namespace dunnock
