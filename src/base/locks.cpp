#include "base/locks.hpp"

#include <pthread.h>
#include <unistd.h>

#include <thread>

#include "base/watch.hpp"

namespace dunnock {
namespace {

constexpr int kForking = -1;
/// How many threads hold or wait for a Mutex or the guard of a static variable, or else kForking.
constinit std::atomic<int> holders{0};

void before_fork() {
  for (int none = 0; !holders.compare_exchange_weak(none, kForking); none = 0) std::this_thread::yield();
}

void after_fork() { holders = 0; }

void hold_off_forks() {
  for (int seen = holders; seen == kForking || !holders.compare_exchange_weak(seen, seen + 1); seen = holders) {
    if (seen == kForking) std::this_thread::yield();
  }
}

[[maybe_unused]] const int registered = pthread_atfork(before_fork, after_fork, after_fork);

}  // namespace

// The compiler takes a lock while it initializes a function's static variable, and the child of a fork at that moment
// would wait for it for ever. So the linker sends those calls here.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern "C" {
int __real___cxa_guard_acquire(void* guard);
void __real___cxa_guard_release(void* guard) noexcept;
void __real___cxa_guard_abort(void* guard) noexcept;

int __wrap___cxa_guard_acquire(void* guard) {
  hold_off_forks();
  const int acquired = __real___cxa_guard_acquire(guard);
  if (acquired == 0) --holders;
  return acquired;
}

void __wrap___cxa_guard_release(void* guard) noexcept {
  __real___cxa_guard_release(guard);
  --holders;
}

void __wrap___cxa_guard_abort(void* guard) noexcept {
  __real___cxa_guard_abort(guard);
  --holders;
}
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

void Mutex::lock() {
  hold_off_forks();
  mutex_.lock();
}

void Mutex::unlock() {
  mutex_.unlock();
  --holders;
}

void Turn::lock() {
  constexpr std::chrono::microseconds kNap{200};
  const int process = getpid();
  while (holder_.exchange(process, std::memory_order_acquire) == process) {
    poll();
    std::this_thread::sleep_for(kNap);
  }
}

}  // namespace dunnock
