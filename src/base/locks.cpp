#include "base/locks.hpp"

#include <pthread.h>
#include <unistd.h>

#include <thread>

#include "base/watch.hpp"

namespace dunnock {
namespace {

constexpr int kForking = -1;
/// How many threads hold or wait for a Mutex, or else kForking.
constinit std::atomic<int> holders{0};

void before_fork() {
  for (int none = 0; !holders.compare_exchange_weak(none, kForking); none = 0) std::this_thread::yield();
}

void after_fork() { holders = 0; }

[[maybe_unused]] const int registered = pthread_atfork(before_fork, after_fork, after_fork);

}  // namespace

void Mutex::lock() {
  for (int seen = holders; seen == kForking || !holders.compare_exchange_weak(seen, seen + 1); seen = holders) {
    if (seen == kForking) std::this_thread::yield();
  }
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
