#include "base/watch.hpp"

#include <unistd.h>

#include <fstream>

#include "base/text.hpp"

namespace dunnock {
namespace {

/// Subgraphs are read, built and run by recursion. This many levels fit in a stack of 1 MiB.
constexpr int64_t kDeepestNesting = 128;
/// Python's answer takes the interpreter's lock, which another thread may keep for 5 ms.
constexpr double kSecondsBetweenAsks = 0.05;

constinit thread_local Watch* current = nullptr;

int64_t default_memory() {
  static const int64_t bytes = [] {
    int64_t most = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
    for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
      if (int64_t quota = 0; std::ifstream(path) >> quota && quota > 0) most = std::min(most, quota);
    }
    return most / 4 * 3;
  }();
  return bytes;
}

void take(Allowance& allowance, const char* what, uint64_t bytes) {
  require_size_within_memory(what, bytes);
  const auto more = static_cast<int64_t>(bytes);
  const int64_t held = allowance.bytes_held.fetch_add(more, std::memory_order_relaxed);
  if (more <= allowance.limits.memory - held) return;
  allowance.bytes_held.fetch_sub(more, std::memory_order_relaxed);
  fail<LimitError>("{} needs {} bytes beside the {} in use, and the memory limit is {}", what, bytes, held,
                   allowance.limits.memory);
}

class WorkingMemory final : public std::pmr::memory_resource {
  void* do_allocate(size_t bytes, size_t alignment) override {
    if (current != nullptr) take(*current->allowance(), "a computation", bytes);
    try {
      return std::pmr::new_delete_resource()->allocate(bytes, alignment);
    } catch (const std::bad_alloc&) {
      give_back(bytes);
      throw;
    }
  }
  void do_deallocate(void* data, size_t bytes, size_t alignment) override {
    std::pmr::new_delete_resource()->deallocate(data, bytes, alignment);
    give_back(bytes);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  static void give_back(size_t bytes) {
    if (current != nullptr) current->allowance()->bytes_held -= static_cast<int64_t>(bytes);
  }
};

}  // namespace

Allowance::Allowance(const Limits& wanted, Cancelled asked) : limits(wanted), cancelled(std::move(asked)) {
  const auto check = [](const char* name, int64_t value, int64_t most) {
    require<InputError>(value >= 0 && value <= most, "the {} limit is {}, and must be from 0 to {}", name, value, most);
  };
  check("rank", limits.rank, Shape::kMaxRank);
  check("operators", limits.operators, INT32_MAX / 8);  // a graph numbers its values in 32 bits
  check("nesting", limits.nesting, kDeepestNesting);
  check("memory", limits.memory, INT64_MAX / 8);
  require<InputError>(limits.seconds >= 0, "the seconds limit is {}, and must be 0 or more", limits.seconds);
  if (limits.memory == 0) limits.memory = default_memory();
}

Watch::Watch(const std::shared_ptr<Allowance>& allowance, const RunOptions* options,
             const std::atomic<uint32_t>* cancels)
    : allowance_(allowance),
      options_(options),
      cancels_(cancels),
      cancels_before_(cancels != nullptr ? cancels->load(std::memory_order_relaxed) : 0) {
  require<InputError>(timeout() >= 0, "the timeout is {}, and must be 0 or more", timeout());
  if (timeout() > 0 || allowance->limits.seconds > 0) start_ = Clock::now();
  outer_ = std::exchange(current, this);
}

Watch::~Watch() { current = outer_; }

Watch::Pause::Pause() : paused_(std::exchange(current, nullptr)) {}
Watch::Pause::~Pause() { current = paused_; }

void Watch::poll(int64_t work) {
  work_ += std::min(work, kWorkPerLook);
  if (work_ < kWorkPerLook) return;
  work_ = 0;
  require<CancelledError>(cancels_ == nullptr || cancels_->load(std::memory_order_relaxed) == cancels_before_,
                          "it was cancelled");
  const Clock::time_point now = Clock::now();
  if (!start_) start_ = now;
  const double elapsed = std::chrono::duration<double>(now - *start_).count();
  const double most = allowance_->limits.seconds;
  require<CancelledError>(timeout() == 0 || elapsed < timeout(), "it did not finish within its timeout of {} s",
                          timeout());
  require<LimitError>(most == 0 || elapsed < most, "it did not finish in time: the seconds limit is {}", most);
  if (elapsed < asked_at_ + kSecondsBetweenAsks) return;
  asked_at_ = elapsed;
  require<CancelledError>(!is_asked_to_stop(), "it was cancelled");
}

bool Watch::is_asked_to_stop() const {
  const Pause pause;
  return (allowance_->cancelled && allowance_->cancelled()) ||
         (options_ != nullptr && options_->cancelled && options_->cancelled());
}

void poll(int64_t work) {
  if (current != nullptr) current->poll(work);
}

const Limits& limits() {
  static constexpr Limits kDefaults;
  return current != nullptr ? current->allowance()->limits : kDefaults;
}

void require_rank(const Shape& shape) {
  require<LimitError>(std::ssize(shape) <= limits().rank, "the shape {} has {} dimensions, and the rank limit is {}",
                      shape, shape.size(), limits().rank);
}

void require_operators(uint64_t count) {
  require<LimitError>(std::cmp_less_equal(count, limits().operators),
                      "with its calls, the model has too many operators: the operators limit is {}",
                      limits().operators);
}

void require_nesting(int64_t depth) {
  require<LimitError>(depth <= limits().nesting,
                      "subgraphs or functions call themselves, or are nested too deep: the nesting limit is {}",
                      limits().nesting);
}

void require_size_within_memory(const char* what, uint64_t bytes) {
  const int64_t most = limits().memory;
  require<LimitError>(most == 0 || std::cmp_less_equal(bytes, most), "{} needs {} bytes, and the memory limit is {}",
                      what, bytes, most);
}

Charge& Charge::operator=(Charge&& other) noexcept {
  std::swap(allowance_, other.allowance_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Charge::~Charge() {
  if (allowance_) allowance_->bytes_held.fetch_sub(bytes_, std::memory_order_relaxed);
}

void Charge::add(const char* what, uint64_t bytes) {
  if (current == nullptr) return;
  if (!allowance_) allowance_ = current->allowance();
  take(*allowance_, what, bytes);
  bytes_ += static_cast<int64_t>(bytes);
}

std::pmr::memory_resource* working_memory() {
  static WorkingMemory* const memory = new WorkingMemory;  // threads may still use it while the process exits
  return memory;
}

}  // namespace dunnock
