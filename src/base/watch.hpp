// Limits and cancellation. While a thread loads or runs a model it has a Watch, which any layer consults from here.
// A thread that has none counts no memory, is never stopped, and sees the default limits.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <memory_resource>
#include <optional>

#include "dunnock/limits.hpp"

namespace dunnock {

/// What one session may use, and how much memory it holds.
struct Allowance {
  /// Throws an InputError if a limit is out of range.
  Allowance(const Limits& wanted, Cancelled asked);

  Limits limits;
  Cancelled cancelled;
  std::atomic<int64_t> bytes_held{0};
};

/// Holds the calling thread to a session's allowance, for as long as it lives.
class Watch {
 public:
  /// The work stops if `cancels` changes. All the arguments must outlive it.
  explicit Watch(const std::shared_ptr<Allowance>& allowance, const RunOptions* options = nullptr,
                 const std::atomic<uint32_t>* cancels = nullptr);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  /// Sets the thread's watch aside, for what is the caller's own affair.
  class Pause {
   public:
    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

   private:
    Watch* paused_;
  };

  const std::shared_ptr<Allowance>& allowance() const { return allowance_; }
  void poll(int64_t work);

 private:
  using Clock = std::chrono::steady_clock;

  double timeout() const { return options_ != nullptr ? options_->timeout : 0; }
  bool is_asked_to_stop() const;

  const std::shared_ptr<Allowance>& allowance_;
  const RunOptions* options_;
  const std::atomic<uint32_t>* cancels_;
  uint32_t cancels_before_;
  Watch* outer_;
  int64_t work_ = 0;
  std::optional<Clock::time_point> start_;  // a short run with no time limit never reads the clock
  double asked_at_ = 0;
};

/// Work is counted in arithmetic operations, roughly. This much is worth a look at the clock.
constexpr int64_t kWorkPerLook = 1 << 16;
/// The work of reading or adding one operator.
constexpr int64_t kWorkPerOperator = 1 << 11;

/// Throws if the thread should stop. Anything that may take long calls it now and then, with the work done since.
void poll(int64_t work = kWorkPerLook);

/// Those of the thread's watch.
const Limits& limits();

// Each throws a LimitError that names its limit.
void require_rank(const Shape& shape);
void require_operators(uint64_t count);
void require_nesting(int64_t depth);
/// For something that may never be held whole, or is the caller's to hold.
void require_size_within_memory(const char* what, uint64_t bytes);

/// Memory that counts against the allowance of the thread which takes it, until this is destroyed.
class Charge {
 public:
  Charge() = default;
  Charge(const char* what, uint64_t bytes) { add(what, bytes); }
  Charge(Charge&& other) noexcept = default;
  Charge& operator=(Charge&& other) noexcept;
  ~Charge();

  /// Throws a LimitError if there is no room. Call it before taking the memory.
  void add(const char* what, uint64_t bytes);

 private:
  std::shared_ptr<Allowance> allowance_;
  int64_t bytes_ = 0;
};

/// Memory that counts likewise. It must be given back under the watch that it was taken under.
std::pmr::memory_resource* working_memory();

}  // namespace dunnock
