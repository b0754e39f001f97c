// Stopping a run, running out of memory, and sharing a session between threads and processes.
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "api/backends.hpp"
#include "dunnock/extend.hpp"
#include "dunnock/gemm.hpp"
#include "runtime/loaded.hpp"
#include "support/allocations.hpp"

namespace dunnock::testing {
namespace {

/// Doubles x until its total is 10 or more, which from zero is never.
Value doubled_to_ten(Value x) {
  const auto short_of_ten = [](Value v) { return ops::binary(Fn::less, total(v), 10.0); };
  return ops::while_loop(short_of_ten(x), {x}, {}, [=](ir::Graph&, std::span<const Value> carried) {
    return Values{short_of_ten(carried[0] * 2.0), carried[0] * 2.0};
  })[0];
}

/// A branch, a loop, packed weights and state: all that a failed run could leave half made.
Value a_bit_of_everything(Value x) {
  if (ops::holds(ops::binary(Fn::less, total(x), 5.0))) x = doubled_to_ten(x);
  const Value spread = ops::matmul(ops::unsqueeze(x, {1}), ops::full(x.graph(), {1, 128}, 0.5));
  return running_total(ops::reduce(Reduction::mean, spread, {1}, false));
}

/// Enough work for the pool's threads, at any length.
Value convolved(Value x) {
  const Value image = ops::broadcast_to(ops::reshape(x, {1, -1, 1, 1}), {1, x.dim(0), 32, 16});
  const Value y = ops::conv(image, ops::full(x.graph(), {16, 3, 3, 16}, 0.25), {}, {{3}, {3}});
  return doubled_to_ten(ops::reduce(Reduction::mean, y, {0, 2, 3}, false) * 0.001);
}

std::vector<float> ramp(size_t length) {
  std::vector<float> x(length);
  for (size_t i = 0; i < length; ++i) x[i] = 1 + static_cast<float>(i) / 8;
  return x;
}

void on_threads(size_t count, const std::function<void(size_t)>& work) {
  std::vector<std::jthread> threads;
  for (size_t i = 0; i < count; ++i) threads.emplace_back(work, i);
}

TEST(AnEndlessLoop, StopsInEachWayAndLeavesTheSessionWorking) {
  // The first run of a shape meets its loop while it is being planned, and later ones in the plan.
  for (const bool planned : {false, true}) {
    Loaded f(doubled_to_ten);
    if (planned) f({1});
    EXPECT_THROW(Loaded::call(f.session, {0}, {.timeout = 0.01}), CancelledError);
    EXPECT_THROW(Loaded::call(f.session, {0}, {.cancelled = [] { return true; }}), CancelledError);
    const auto cancel_from_afar = [&] {
      std::jthread([&] { f.session.cancel(); }).join();
      return false;
    };
    EXPECT_THROW(Loaded::call(f.session, {0}, {.cancelled = cancel_from_afar}), CancelledError);
    EXPECT_EQ(f({3}), Numbers{12});
  }
  EXPECT_THROW(Loaded(doubled_to_ten, {.limits = {.seconds = 0.01}})({0}), LimitError);
  EXPECT_THROW(Loaded(doubled_to_ten, {.cancelled = [] { return true; }})({0}), CancelledError);
}

TEST(AnEndlessLoop, DoesNotTrapAThreadThatWaitsToPlan) {
  Loaded f(doubled_to_ten);
  const auto try_another_shape = [&] {
    std::jthread([&] { EXPECT_THROW(Loaded::call(f.session, {1, 2}, {.timeout = 0.01}), CancelledError); }).join();
    return true;
  };
  EXPECT_THROW(Loaded::call(f.session, {0}, {.cancelled = try_another_shape}), CancelledError);
  EXPECT_EQ(f({1, 2}), (Numbers{4, 8}));
}

TEST(OutOfMemory, AtAnyAllocationLeavesTheSessionAndItsStateWhole) {
  if (allocations == 0) GTEST_SKIP() << "allocations are not counted";
  const std::vector<float> x{1, 2};
  const std::array inputs{Tensor(x.data(), {2})};
  int failures = 0;
  // The steps lengthen, because planning makes thousands of allocations of the same few kinds.
  for (int64_t nth = 1;; nth += 1 + nth / 32) {
    Loaded f(a_bit_of_everything);
    ASSERT_EQ(f({6}), Numbers{3});
    std::array<Tensor, 1> outputs;
    bool failed = false;
    failing_allocation = allocations + nth;
    try {
      f.session.run(inputs, outputs);
    } catch (const RunError&) {
      failed = true;
    }
    if (failing_allocation.exchange(0) > allocations) break;
    failures += failed ? 1 : 0;
    ASSERT_EQ(f(x), Numbers(2, failed ? 9 : 15)) << "after allocation " << nth;
  }
  EXPECT_GT(failures, 100);
}

TEST(TheMemoryLimit, GetsBackAllThatARefusedRunTook) {
  Loaded f(a_bit_of_everything, {.limits = {.memory = 1 << 20}});
  for (size_t length = 1; length < 30; ++length) {
    EXPECT_THROW(f(std::vector<float>(3000 + length, 1)), LimitError);
    f.session.reset();
    ASSERT_EQ(f({6}), Numbers{3});
  }
}

TEST(TheMemoryLimit, LeavesOutWhatTheCallerKeeps) {
  Loaded f([](Value x) { return ops::broadcast_to(x, {100'000}); }, {.limits = {.memory = 1 << 20}});
  const float x = 1;
  std::vector<Tensor> kept;
  while (kept.size() < 10) ASSERT_NO_THROW(kept.push_back(f.session.run({Tensor(&x, {1})})[0]));
}

TEST(EightThreads, OnOneSessionGiveTheSerialResults) {
  constexpr size_t kShapes = 40;  // more than the cache holds, so plans come and go under the runs
  Loaded serial(convolved);
  std::vector<Numbers> expected;
  for (size_t i = 0; i < kShapes; ++i) expected.push_back(serial(ramp(8 + i)));
  Loaded shared(convolved);
  on_threads(8, [&](size_t thread) {
    for (size_t round = 0; round < 20; ++round) {
      const size_t i = round % 2 == 0 ? round : (thread * 5 + round / 2) % kShapes;
      ASSERT_EQ(shared(ramp(8 + i)), expected[i]);
      if (round % 8 == thread) shared.session.plan();
    }
  });
}

TEST(EightThreads, KeepTheStateOfTheirStreamsApart) {
  const Loaded f(running_total);
  on_threads(8, [&](size_t thread) {
    Stream stream = f.session.stream();
    for (size_t round = 1; round <= 100; ++round)
      ASSERT_EQ(Loaded::call(stream, {static_cast<float>(thread)}), Numbers{static_cast<double>(round * thread)});
  });
}

TEST(AStreamWithState, RefusesASecondRunAtOnce) {
  Loaded f([](Value x) { return doubled_to_ten(running_total(x)); });
  ASSERT_EQ(f({1}), Numbers{16});
  const auto intrude = [&] {
    std::jthread([&] {
      EXPECT_THROW(f({1}), InputError);
      EXPECT_THROW(f.session.reset(), InputError);
    }).join();
    return true;
  };
  EXPECT_THROW(Loaded::call(f.session, {-1}, {.cancelled = intrude}), CancelledError);
  EXPECT_EQ(f({2}), Numbers{12});
}

TEST(SessionsStreamsAndResults, MayEndInAnyOrder) {
  std::array order{0, 1, 2, 3};
  do {
    auto first = std::make_unique<Loaded>(convolved);
    auto second = std::make_unique<Loaded>(convolved);
    auto stream = std::make_unique<Stream>(first->session.stream());
    const std::vector<float> x = ramp(8);
    Tensor result = stream->run({Tensor(x.data(), {8})})[0];
    const Numbers expected = numbers(result);
    for (const int ending : order) {
      if (ending == 0) first.reset();
      if (ending == 1) second.reset();
      if (ending == 2) stream.reset();
      if (ending == 3) result = {};
      ASSERT_TRUE(!stream || Loaded::call(*stream, x) == expected);
      ASSERT_TRUE(!second || (*second)(x) == expected);
      ASSERT_TRUE(!result || numbers(result) == expected);
    }
  } while (std::ranges::next_permutation(order).found);
}

TEST(AMovedSession, RefusesToRun) {
  Loaded f(total);
  Session moved = std::move(f.session);
  EXPECT_THROW(f({1}), InputError);
  EXPECT_EQ(Loaded::call(moved, {1, 2}), Numbers{3});
}

// Neither qemu nor the sanitizers' allocators let the child of a busy threaded process go on.
#if defined(__x86_64__) && !defined(DUNNOCK_SANITIZED)
bool holds_in_a_child(const std::function<bool()>& check) {
  constexpr unsigned kSecondsOfADeadlock = 120;
  const pid_t child = fork();
  if (child == 0) {
    alarm(kSecondsOfADeadlock);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

/// Forks many times while two threads keep doing `work`.
void fork_amid(const std::function<void(size_t round)>& work, const std::function<bool()>& check) {
  std::vector<std::jthread> busy;
  for (size_t i = 0; i < 2; ++i) {
    busy.emplace_back([&](const std::stop_token& stop) {
      for (size_t round = 0; !stop.stop_requested(); ++round) work(round);
    });
  }
  for (int round = 0; round < 20; ++round) ASSERT_TRUE(holds_in_a_child(check));
}

TEST(AFork, WaitsForAStaticVariableThatIsBeingMade) {
  static std::atomic_flag begun;
  const auto use = [] {
    static const bool made = [] {
      begun.test_and_set();
      begun.notify_one();
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      return true;
    }();
    return made;
  };
  const std::jthread first(use);
  begun.wait(false);
  EXPECT_TRUE(holds_in_a_child(use));
}

TEST(AFork, FindsTheSessionWorkingWhateverOtherThreadsWereDoing) {
  Loaded f(convolved);
  const Numbers expected = Loaded(convolved)(ramp(100));
  fork_amid([&](size_t round) { f(ramp(4 + round % 50)); }, [&] { return f(ramp(100)) == expected; });
}

TEST(AFork, FindsGemmWorkingWhileOtherThreadsPlan) {
  const std::vector<float> ones(100, 1);
  const auto sum = [&](int64_t count) {
    return gemm({Tensor(ones.data(), {1, count}), Tensor(ones.data(), {count, 1})}).values<float>()[0];
  };
  fork_amid([&](size_t round) { sum(1 + static_cast<int64_t>(round % 50)); }, [&] { return sum(100) == 100; });
}

TEST(AFork, FindsTheListsOfPlugInsAndOperatorsFree) {
  const auto use_both = [] {
    register_operator("Forgotten", nullptr);
    return api::plugins().size();
  };
  const size_t plugins = use_both();
  fork_amid([&](size_t) { use_both(); }, [&] { return use_both() == plugins; });
}
#endif

}  // namespace
}  // namespace dunnock::testing
