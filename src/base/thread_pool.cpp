#include "base/thread_pool.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdint>

#include <system_error>
#include <thread>

#include "base/processor.hpp"

namespace dunnock {
namespace {

constexpr size_t kCacheLine = 64;
/// A worker waits this long for the next job before it sleeps. Waking takes tens of microseconds, which is as long as a
/// whole small model, and a program that runs one in a loop comes back sooner than this.
constexpr std::chrono::microseconds kIdleSpin{500};
/// Spins before a thread takes another's task: a few microseconds, in which an owner that is running would have come.
constexpr int kSpinsBeforeStealing = 64;
/// Spins between offers of the core to another thread, which may be the one that is being waited for.
constexpr int kSpinsBeforeYielding = 512;

void spin(int& spins) {
  if (++spins % kSpinsBeforeYielding == 0) std::this_thread::yield();
  processor::pause();
}

/// About as much as arrives during one spin, as far as the second-level cache.
void fetch_some(std::span<const std::byte>& bytes) {
  constexpr size_t kEachSpin = 8 * kCacheLine;
  if (bytes.size() < kEachSpin) return;
  for (size_t at = 0; at < kEachSpin; at += kCacheLine) __builtin_prefetch(&bytes[at], 0, 2);
  bytes = bytes.subspan(kEachSpin);
}

/// As they were when threads were first needed. It is never destroyed, because workers outlive `main`.
const std::vector<Core>& first_cores() {
  static const auto* const cores = new std::vector<Core>(usable_cores());
  return *cores;
}

/// Keeps this thread on the kind of core that is in a place of the list, and returns the first place of that kind.
int settle_on_kind(size_t place) {
  const std::vector<Core>& cores = first_cores();
  if (place >= cores.size() || cores.back().speed == 1) return 0;
  cpu_set_t kind;
  CPU_ZERO(&kind);
  for (const Core& core : cores) {
    if (core.speed == cores[place].speed) CPU_SET(core.id, &kind);
  }
  sched_setaffinity(0, sizeof kind, &kind);
  return static_cast<int>(std::ranges::find(cores, cores[place].speed, &Core::speed) - cores.begin());
}

/// One run of a job.
class Run {
 public:
  Run(const Job& job, int threads) : job_(job), phases_(job.phases()) {
    for (int thread = 0; thread < threads; ++thread) claims_[thread].phases.store(0, std::memory_order_relaxed);
  }

  /// It takes none of the tasks before `first_task` from others.
  void work(int thread, int first_task = 0) {
    const processor::FlushDenormals flush;
    for (size_t phase = 0; phase < phases_.size(); ++phase) {
      const int tasks = phases_[phase];
      if (thread < tasks) try_task(phase, thread);
      std::span<const std::byte> next;
      if (phase + 1 < phases_.size() && thread < phases_[phase + 1]) next = job_.constants(phase + 1, thread);
      for (int spins = 0; phases_done_.load(std::memory_order_acquire) <= phase; spin(spins)) {
        fetch_some(next);
        if (spins < kSpinsBeforeStealing && !behind_.load(std::memory_order_relaxed)) continue;
        for (int task = first_task; task < tasks && spins <= kSpinsBeforeStealing; ++task) try_task(phase, task);
      }
    }
  }

  /// Tells the threads not to wait for owners: some will not come.
  void note_missing_threads() { behind_.store(true, std::memory_order_relaxed); }

 private:
  void try_task(size_t phase, int task) {
    std::atomic<size_t>& claimed = claims_[task].phases;
    size_t seen = claimed.load(std::memory_order_relaxed);
    if (seen > phase || !claimed.compare_exchange_strong(seen, phase + 1, std::memory_order_relaxed)) return;
    job_.run(phase, task);
    if (phases_[phase] > 1) {
      if (tasks_done_.fetch_add(1, std::memory_order_acq_rel) + 1 < phases_[phase]) return;
      tasks_done_.store(0, std::memory_order_relaxed);
    }
    phases_done_.store(phase + 1, std::memory_order_release);
  }

  struct alignas(kCacheLine) Claim {
    // Only those of the threads in use are set, and a union keeps the rest from being written on every run.
    union {
      std::atomic<size_t> phases;  ///< In how many phases this task has been taken.
    };
    Claim() {}  // NOLINT(modernize-use-equals-default): that would be deleted
  };

  const Job& job_;
  std::span<const int> phases_;
  std::atomic<bool> behind_{false};
  // On lines of their own, so that the threads which wait do not slow those which finish.
  alignas(kCacheLine) std::atomic<int> tasks_done_{0};
  alignas(kCacheLine) std::atomic<size_t> phases_done_{0};
  std::array<Claim, kMostThreads> claims_;
};

class alignas(kCacheLine) Worker {
 public:
  /// False if another caller has it, or it cannot be started. `place` is always the same.
  bool offer(Run& run, int thread, size_t place) {
    if (taken_.exchange(true, std::memory_order_acquire)) return false;
    if (!started_ && !start(place)) {
      taken_.store(false, std::memory_order_release);
      return false;
    }
    run_ = &run;
    thread_ = thread;
    if (state_.exchange(kOffered) == kAsleep) state_.notify_one();
    return true;
  }

  /// Takes the offer back if it has not been taken up, and otherwise waits for the worker to leave the run.
  void release() {
    if (int offered = kOffered; !state_.compare_exchange_strong(offered, kIdle)) {
      for (int spins = 0; state_.load(std::memory_order_acquire) == kWorking;) spin(spins);
    }
    taken_.store(false, std::memory_order_release);
  }

  /// For the child of a fork, which has none of the threads.
  void forget() {
    started_ = false;
    taken_ = false;
    state_ = kIdle;
  }

 private:
  enum : int { kIdle, kAsleep, kOffered, kWorking };

  bool start(size_t place) {
    sigset_t all;  // signals are for the program's own threads
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
      std::thread([this, place] { serve(settle_on_kind(place)); }).detach();
      started_ = true;
    } catch (const std::system_error&) {
      started_ = false;  // the callers do the work themselves
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return started_;
  }

  [[noreturn]] void serve(int first_task) {
    using Clock = std::chrono::steady_clock;
    for (;;) {
      const Clock::time_point bedtime = Clock::now() + kIdleSpin;
      for (int spins = 0; state_.load(std::memory_order_relaxed) != kOffered; spin(spins)) {
        if (spins % kSpinsBeforeStealing != 0 || Clock::now() < bedtime) continue;
        if (int idle = kIdle; state_.compare_exchange_strong(idle, kAsleep)) state_.wait(kAsleep);
        break;
      }
      if (int offered = kOffered; state_.compare_exchange_strong(offered, kWorking)) {
        run_->work(thread_, first_task);
        state_.store(kIdle, std::memory_order_release);
      }
    }
  }

  std::atomic<int> state_{kIdle};
  std::atomic<bool> taken_{false};
  bool started_ = false;
  Run* run_ = nullptr;
  int thread_ = 0;
};

/// Workers are never destroyed, so sessions may end in any order, and at exit.
std::array<Worker, kMostThreads - 1> workers;

[[maybe_unused]] const int registered = pthread_atfork(nullptr, nullptr, [] {
  for (Worker& worker : workers) worker.forget();
});

}  // namespace

void run_job(const Job& job, int threads) {
  const auto cores = static_cast<int>(first_cores().size());
  Run run(job, threads);
  std::array<Worker*, kMostThreads> team;
  int size = 1;
  // Callers share the workers that one of them would use, so that together they do not run more threads than cores.
  for (Worker& worker : std::span(workers).first(std::max(threads, cores) - 1)) {
    if (size < threads && worker.offer(run, size, &worker - workers.data() + 1)) team[size++] = &worker;
  }
  if (size < threads) run.note_missing_threads();
  run.work(0);
  for (Worker* worker : std::span(team).subspan(1, size - 1)) worker->release();
}

}  // namespace dunnock
