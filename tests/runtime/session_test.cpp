// Plans, stages, state and the caller's memory, through a session on a model that is just a function.
#include "dunnock/session.hpp"

#include "ops/custom.hpp"
#include "runtime/loaded.hpp"
#include "support/allocations.hpp"

namespace dunnock::testing {
namespace {

TEST(Plans, AreMadeOncePerShapeAndReadTheWeightsOnce) {
  int reads = 0;
  const ir::ConstantPtr weights = ir::Constant::lazy(Digest::unique(), 4000, [&] {
    ++reads;
    return Tensor::zeros(DType::f32, {1000});
  });
  Loaded f([&](Value x) {
    return ops::matmul(ops::unsqueeze(x, {1}), x.graph().add_constant({DType::f32, {1, 1000}}, weights)) * 2.0;
  });
  for (const size_t length : {1, 2, 3, 2, 1}) EXPECT_EQ(f(std::vector<float>(length)).size(), length * 1000);
  EXPECT_EQ(f.model->builds, 3);
  for (size_t length = 4; length < 100; ++length) f(std::vector<float>(length));
  f({0});
  EXPECT_EQ(f.model->builds, 100) << "the cache is bounded, so the first plan has gone";
  EXPECT_EQ(reads, 1);
}

TEST(Plans, AreFreedOutsideTheLockSoThatAKernelsDestructorMayUseTheSession) {
  Session* session = nullptr;
  int freed = 0;
  register_operator("Held", [&](CustomNode&) {
    const std::shared_ptr<void> held(nullptr,
                                     [&](void*) { freed += session != nullptr && !session->plan().steps.empty(); });
    return
        [held](std::span<const Tensor>, std::span<const Tensor> out) { std::ranges::fill(out[0].values<float>(), 0); };
  });
  Loaded f(
      [](Value x) { return ops::custom(x.graph(), *ops::registered("Held"), {}, {x}, std::array{x.element()})[0]; });
  f({1});
  session = &f.session;
  for (size_t length = 2; length < 40; ++length) f(std::vector<float>(length));
  session = nullptr;
  register_operator("Held", nullptr);
  EXPECT_GT(freed, 0);
}

TEST(Stages, EachBranchIsPlannedOnce) {
  Loaded f([](Value x) {
    const Value doubled = x * 2.0;
    return ops::holds(ops::greater(total(doubled), ops::scalar(x.graph(), 0))) ? doubled + 1.0 : ops::slice(x, 0, {1});
  });
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(f({1, 2}), (Numbers{3, 5}));
    EXPECT_EQ(f({1, -2}), (Numbers{-2}));
  }
  EXPECT_EQ(f.model->builds, 2);
}

TEST(Stages, AShapeFromTheDataIsPlannedOncePerSize) {
  Loaded f([](Value x) { return ops::gather_nd(x, ops::nonzero(x)); });
  EXPECT_EQ(f({0, 5, 7}), (Numbers{5, 7}));
  EXPECT_EQ(f({3, 4, 0}), (Numbers{3, 4}));
  EXPECT_EQ(f({0, 0, 0}), Numbers{});
  EXPECT_EQ(f({9, 0, 8}), (Numbers{9, 8}));
  EXPECT_EQ(f.model->builds, 2);
}

TEST(Stages, ALoopMayGrowWhatItCarries) {
  Loaded f([](Value x) {
    const auto short_of_ten = [](Value v) { return ops::binary(Fn::less, total(v), 10.0); };
    return ops::while_loop(short_of_ten(x), {x}, {}, [=](ir::Graph&, std::span<const Value> carried) {
      const Value longer = ops::concat(std::array{carried[0], carried[0]}, 0);
      return Values{short_of_ten(longer), longer};
    })[0];
  });
  EXPECT_EQ(f({3}), Numbers(4, 3));
  EXPECT_EQ(f({11}), Numbers{11});
  EXPECT_EQ(f({1}), Numbers(16, 1));
  EXPECT_EQ(f({4}), Numbers(4, 4));
}

TEST(State, BelongsToEachStreamAndSurvivesAFailedRun) {
  Loaded f(running_total);
  Stream other = f.session.stream();
  EXPECT_EQ(f({1}), Numbers{1});
  EXPECT_EQ(f({2, 3}), (Numbers{6, 6}));
  EXPECT_EQ(Loaded::call(other, {4}), Numbers{4});
  EXPECT_THROW(f({99}), RunError);
  EXPECT_EQ(f({1}), Numbers{7});
  f.session.reset();
  EXPECT_EQ(f({1}), Numbers{1});
  EXPECT_EQ(Loaded::call(other, {1}), Numbers{5});
}

TEST(CallersMemory, MayBeMisalignedOrOverlap) {
  Loaded f([](Value x) { return ops::reverse(x, {0}) + x * 10.0; });
  const std::array<float, 3> x{1, 2, 3};
  for (const size_t in : {0, 1, 4}) {
    for (const size_t out : {0, 3, 8, 32, 33}) {
      alignas(float) std::array<char, 64> memory{};
      std::memcpy(&memory[in], x.data(), sizeof x);
      std::array outputs{Tensor(DType::f32, {3}, &memory[out])};
      f.session.run(std::array{Tensor(DType::f32, {3}, &memory[in])}, outputs);
      EXPECT_EQ(numbers(outputs[0]), (Numbers{13, 22, 31})) << in << " " << out;
    }
  }
}

TEST(CallersMemory, ASteadyRunAllocatesNothing) {
  Loaded f([](Value x) {
    const Value image = ops::reshape(x, {1, 64, 64, 8});
    const Value y = ops::conv(image, ops::full(x.graph(), {16, 3, 3, 8}, 1), {}, {{3}, {3}});
    const Value best = ops::top_k(ops::softmax(ops::reduce(Reduction::mean, y, {1, 2}, false), -1), 3).first;
    return running_total(ops::scan(Reduction::sum, ops::reshape(best, {3}), 0));
  });
  const std::array inputs{Tensor::zeros(DType::f32, {64 * 64 * 8})};
  std::array outputs{Tensor(DType::f32, {3})};
  f.session.run(inputs, outputs);
  const int64_t before = allocations;
  for (int round = 0; round < 5; ++round) f.session.run(inputs, outputs);
  if (before == 0) GTEST_SKIP() << "allocations are not counted";
  EXPECT_EQ(allocations, before);
}

TEST(CallersMemory, PackingWeightsInARunAllocatesNothing) {
  Loaded f([](Value x) {
    const Value bytes = ops::convert(ops::reshape(x, {64, 64}), {DType::i8, 0.5F, 0});
    return ops::matmul(bytes, bytes);
  });
  const std::array inputs{Tensor::zeros(DType::f32, {64 * 64})};
  std::array outputs{Tensor(DType::f32, {64, 64})};
  f.session.run(inputs, outputs);
  const int64_t before = allocations;
  f.session.run(inputs, outputs);
  if (before == 0) GTEST_SKIP() << "allocations are not counted";
  EXPECT_EQ(allocations, before);
}

}  // namespace
}  // namespace dunnock::testing
