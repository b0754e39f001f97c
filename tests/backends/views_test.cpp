// What the layout and the fusion make free, as counts of the steps in a plan.
#include <algorithm>

#include "support/harness.hpp"

namespace dunnock::testing {
namespace {

using namespace ops;  // NOLINT(google-build-using-namespace)

class Plans : public ::testing::Test {
 protected:
  /// The CPU's plan, once its results have been checked.
  Outcome plan(const Values& outputs) const {
    Outcome actual = run(s, outputs, {&kernels::best_level()});
    const Outcome expected = run(s, outputs, kPlain);
    for (size_t i = 0; i < outputs.size(); ++i) EXPECT_TRUE(matches(actual.outputs[i], expected.outputs[i], 1e-5, 1));
    EXPECT_TRUE(actual.all_on("cpu"));
    return actual;
  }
  int copies(const Values& outputs) const { return plan(outputs).count("copy"); }
  size_t steps(const Values& outputs) const { return plan(outputs).plan.steps.size(); }

  Value pointwise(Value x, int64_t channels) { return conv(x, s.constant({channels, 1, 1, x.dim(3)}), {}, {{}, {}}); }
  Value depthwise(Value x, Window window) {
    return conv(x, s.constant({x.dim(3), 3, 3, 1}), {}, {window, window}, x.dim(3));
  }

  Sketch s;
};

TEST_F(Plans, ReshapesAreFreeAtTheEdgesAtRankFiveAndForBooleans) {
  const Value flags = reshape(s.input({2, 3, 4, 5, 2}, DType::boolean), {6, 1, 40});
  EXPECT_EQ(steps({unsqueeze(logical_not(squeeze(flags)), {0, 2, 4})}), 1);
  EXPECT_EQ(steps({reshape(pointwise(reshape(s.input({96}), {1, 3, 4, 8}), 16), {2, 96})}), 1);
}

TEST_F(Plans, AReshapeIsFreeBeforeASplitAndBesideAChannelsFirstLayer) {
  const Values halves = split_evenly(reshape(pointwise(s.input({1, 4, 4, 8}), 16), {16, 16}), 1, 2);
  EXPECT_EQ(copies({halves[0] * halves[1]}), 0);
  const Value first = transpose(pointwise(s.input({1, 4, 4, 8}), 16), {0, 3, 1, 2});
  const Value again = reshape(relu(reshape(first, {1, 16, 16})), {1, 16, 2, 8});
  EXPECT_EQ(copies({pointwise(transpose(again, {0, 2, 3, 1}), 4)}), 0);
}

TEST_F(Plans, UnstackingIsFreeOnAnyAxis) {
  for (const int64_t axis : {0, 1, 2, -1, -2}) {
    const Values parts = unstack(s.input({1, 2, 3, 4}), axis);
    EXPECT_EQ(copies({parts[0] * parts.back()}), 0) << axis;
  }
}

TEST_F(Plans, ConvolutionsReadSlicesAndWriteIntoConcatenations) {
  const Values parts = split_evenly(s.input({1, 9, 9, 32}), 3, 2);
  for (const int64_t axis : {0, 1, 2, 3}) {
    const std::array made{pointwise(parts[0], 16), depthwise(parts[1], {3, 1, 1, 1, 1})};
    EXPECT_EQ(steps({concat(made, axis)}), 2) << axis;
    EXPECT_EQ(steps({stack(made, axis)}), 2) << axis;
  }
}

TEST_F(Plans, TransposesFoldIntoMatrixProducts) {
  const Value a = swap_axes(s.input({1, 5, 3, 8}), 1, 2);
  EXPECT_EQ(copies({swap_axes(matmul(a, transpose(s.input({1, 7, 3, 8}), {0, 2, 3, 1})), 1, 2)}), 0);
}

TEST_F(Plans, HeadsAreWrittenStraightIntoTheNextLayersInput) {
  const Value heads = matmul(s.input({1, 3, 5, 7}), s.input({1, 3, 7, 8}));
  EXPECT_EQ(copies({matmul(reshape(swap_axes(heads, 1, 2), {1, 5, 24}), s.constant({24, 4}))}), 0);
}

TEST_F(Plans, AShuffleIsOneCopy) {
  const Value x = pointwise(s.input({1, 12, 12, 8}), 16);
  EXPECT_EQ(copies({pointwise(reshape(swap_axes(reshape(x, {1, 12, 12, 2, 8}), 3, 4), {1, 12, 12, 16}), 4)}), 1);
  EXPECT_EQ(copies({depth_to_space(x, 2)}), 1);
  EXPECT_EQ(copies({depth_to_space(x, 2, true)}), 1);
  EXPECT_EQ(copies({depth_to_space(depth_to_space(x, 2), 2)}), 1);
}

TEST_F(Plans, AMirrorPadBeforeAConvolutionMakesNoPaddedCopy) {
  const Value x = s.input({1, 200, 100, 8});
  const Value padded = pad(x, {0, 1, 1, 0}, {0, 1, 1, 0}, PadMode::reflect);
  for (const Value y : {conv(padded, s.constant({4, 3, 3, 8}), {}, {{3, 2}, {3, 2}}), depthwise(padded, {3})}) {
    const Outcome outcome = plan({y});
    EXPECT_EQ(outcome.count("copy"), 0);
    EXPECT_LT(outcome.plan.arena_bytes, x.type().bytes() / 4);
  }
}

TEST_F(Plans, AResidualAndAnActivationAreTheConvolutionsEpilogue) {
  const Value x = s.input({1, 5, 5, 16});
  EXPECT_EQ(steps({relu(pointwise(x, 16) + x)}), 1);
  EXPECT_EQ(steps({binary(Fn::prelu, pointwise(x, 24) + pad_axis(x, 3, 0, 8), s.constant({24}))}), 1);
}

TEST_F(Plans, AChainOfFunctionsIsOneStepAndOneTableForBytes) {
  const Value x = s.input({100});
  EXPECT_EQ(steps({unary(Fn::tanh, x * x + 1.0) - x}), 1);
  const Element element(kernels::best_level().byte_type, 0.02F, 100);
  const Value bytes = convert(unary(Fn::sigmoid, s.input({100}, element)), element);
  const Outcome outcome = plan({convert(bytes * bytes + 0.25, element)});
  ASSERT_EQ(outcome.plan.steps.size(), 1);
  EXPECT_EQ(outcome.plan.steps[0].kernel, "table");
}

TEST_F(Plans, AValueThatIsAlsoAnOutputOrViewedIsNotOverwritten) {
  const Value x = s.input({1, 8, 8, 16});
  const Value y = pointwise(x, 16);
  const Value view = slice(y, 1, {2});
  EXPECT_EQ(plan({relu(y + x) * 2.0, y, view * 3.0, x, y}).outputs.size(), 5);
}

TEST_F(Plans, LargeIntermediatesNeverExistWhole) {
  const Value wide = relu(pointwise(s.input({1, 160, 80, 8}), 96));
  const Outcome outcome = plan({pointwise(relu(depthwise(wide, {3, 2, 1, 0, 1})), 8)});
  EXPECT_LT(outcome.plan.arena_bytes, wide.type().bytes() / 8);
  EXPECT_GE(outcome.plan.steps[0].band_group, 0);
}

TEST_F(Plans, WhatTheCpuCannotRunFallsBackWithItsReason) {
  const Value sums = matmul(convert(s.input({3, 4}) * 2.0, DType::f64), s.constant({4, 4}, DType::f64));
  const Values outputs{convert(sums, DType::f32) + 1.0};
  const Outcome outcome = run(s, outputs, {&kernels::best_level()});
  EXPECT_TRUE(matches(outcome.outputs[0], run(s, outputs, kPlain).outputs[0]));
  for (const StepInfo& step : outcome.plan.steps) {
    EXPECT_EQ(step.backend, step.kind == "matmul" ? "reference" : "cpu");
    EXPECT_EQ(step.reason.contains("float64"), step.kind == "matmul");
  }
}

}  // namespace
}  // namespace dunnock::testing
