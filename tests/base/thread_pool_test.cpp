#include "base/thread_pool.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <numeric>
#include <thread>
#include <vector>

#include "base/processor.hpp"

namespace dunnock {
namespace {

/// Each task adds up what the phase before it left, so a task that is early, lost or run twice changes the result.
class Relay final : public Job {
 public:
  explicit Relay(int threads) {
    for (int phase = 0; phase < 40; ++phase) phases_.push_back(1 + phase * 7 % threads);
    for (const int tasks : phases_) totals_.emplace_back(tasks);
  }

  std::span<const int> phases() const override { return phases_; }
  void run(size_t phase, int task) const noexcept override {
    totals_[phase][task] +=
        task + (phase == 0 ? 1 : std::accumulate(totals_[phase - 1].begin(), totals_[phase - 1].end(), 0U));
  }

  static bool works_on(int threads) {
    const Relay serial(threads);
    const Relay shared(threads);
    for (size_t phase = 0; phase < serial.phases_.size(); ++phase) {
      for (int task = 0; task < serial.phases_[phase]; ++task) serial.run(phase, task);
    }
    run_job(shared, threads);
    return shared.totals_ == serial.totals_;
  }

 private:
  std::vector<int> phases_;
  mutable std::vector<std::vector<unsigned>> totals_;
};

TEST(ThreadPool, RunsEveryTaskOnceAndPhasesInOrder) {
  for (int round = 0; round < 200; ++round) ASSERT_TRUE(Relay::works_on(1 + round % 9));
}

TEST(ThreadPool, TakesSeveralCallersAtOnce) {
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      for (int round = 0; round < 100; ++round) ASSERT_TRUE(Relay::works_on(3));
    });
  }
}

TEST(ThreadPool, PutsTheCallersFloatModeBack) {
  constexpr auto kBits = processor::kFlushBits;
  const auto before = processor::float_mode() & kBits;
  ASSERT_TRUE(Relay::works_on(2));
  EXPECT_EQ(processor::float_mode() & kBits, before);
}

// Neither qemu nor the thread sanitizer lets the child of a threaded process start threads.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
TEST(ThreadPool, SurvivesFork) {
  ASSERT_TRUE(Relay::works_on(3));
  const pid_t child = fork();
  if (child == 0) _exit(Relay::works_on(3) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}
#endif

}  // namespace
}  // namespace dunnock
