// Locks that the child of a `fork` never finds taken, whatever its parent's other threads were doing.
#pragma once

#include <atomic>
#include <mutex>

namespace dunnock {

/// For brief work that calls nothing of the user's. A fork waits until no thread holds one.
class Mutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

/// For long work that threads take turns at, to spare them doing it twice. It guards no data, so a fork frees it.
/// A thread that waits for it can be cancelled.
class Turn {
 public:
  void lock();
  void unlock() { holder_.store(0, std::memory_order_release); }

 private:
  std::atomic<int> holder_{0};  // the process whose thread has it
};

}  // namespace dunnock
