// The operator table and the random graphs, on OpenCL.
// Each seed is a build, so there are few unless DUNNOCK_SEEDS asks.
#include <cmath>

#include "backends/opencl/setups.hpp"
#include "backends/operator_table.hpp"
#include "backends/random_graphs.hpp"

namespace dunnock::testing {
namespace {

opencl::Overrides setup_for(int64_t turn) {
  return turn % 3 == 0 ? like_desktop(turn) : turn % 3 == 1 ? like_mali(turn) : as_found();
}

/// Only float64, which few GPUs have, may be left to another backend.
::testing::AssertionResult is_on_the_device(const Outcome& outcome) {
  for (const StepInfo& step : outcome.plan.steps) {
    if (step.backend != "opencl" && !step.reason.contains("float64"))
      return ::testing::AssertionFailure() << step.kernel << " is not on the device: " << step.reason;
  }
  return ::testing::AssertionSuccess();
}

std::string kernels_of(const Outcome& outcome) {
  return join(outcome.plan.steps, "; ", [](const StepInfo& step) { return step.kernel; });
}

class OpenclOperators : public ::testing::TestWithParam<Case> {};

TEST_P(OpenclOperators, MatchTheReference) {
  const Case& c = GetParam();
  int64_t turn = std::ssize(std::string_view(c.name));
  for (const DType dtype : c.types) {
    for (int64_t seed = 0; seed < seed_count(c.types.size() > 2 ? 1 : 3); ++seed, ++turn) {
      Sketch sketch(seed * 16 + static_cast<int>(dtype));
      const Value result = c.make(sketch, dtype);
      const Outcome actual = run_on(sketch, {result}, make_opencl(setup_for(turn)));
      const auto context = [&] {
        return text("{}, seed {}, setup {}: {}\n{}", dtype, seed, turn % 3, kernels_of(actual), sketch.graph);
      };
      ASSERT_TRUE(matches(actual.outputs[0], run(sketch, {result}, {}).outputs[0], c.tolerance,
                          dtype == DType::i16 ? c.steps_of_int16 : c.steps))
          << context();
      ASSERT_TRUE(is_on_the_device(actual)) << context();
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Table, OpenclOperators, ::testing::ValuesIn(operator_cases()),
                         ::testing::PrintToStringParamName());

/// Few distinct numbers, so that there are many ties.
Values top_k(Sketch& s) {
  const DType dtype = s.one_of({DType::f32, DType::f32, DType::i8, DType::u32});
  const Tensor data = s.steps({s.between(1, 3), s.one_of({5, 70, 700})}, dtype, -20, 20);
  if (dtype == DType::f32) std::ranges::copy(std::array{0.0F, -0.0F, NAN, -INFINITY}, data.values<float>().begin());
  const Value best = s.graph.add(ir::TopK{s.between(1, 5), s.chance()}, {s.input(data, dtype)});
  return {best, best.result(1)};
}

Values suppression(Sketch& s) {
  const int64_t count = s.one_of({3, 90, 600});
  const Value boxes = s.input(s.steps({2, count, 4}, DType::f32, 0, 8), DType::f32);
  const Value scores = s.input(s.steps({2, s.between(1, 3), count}, DType::f32, 0, 16, 1.0 / 16), DType::f32);
  const Value kept = s.graph.add(ir::Suppress{s.between(1, 12), s.chance(), s.chance()},
                                 {boxes, scores, ops::constant(s.graph, std::vector{0.25F, 0.5F, 0.0F})});
  return {kept, kept.result(1), kept.result(2)};
}

Values scan(Sketch& s) {
  const DType dtype = s.one_of({DType::f32, DType::i32});
  const Value x = s.input(s.steps({3, s.between(1, 9), 5}, dtype, -2, 2), dtype);
  return {ops::scan(s.one_of({Reduction::sum, Reduction::product}), x, s.between(0, 2), s.chance(), s.chance())};
}

// The operator table has none of these.
TEST(OpenclAlgorithms, MatchTheReference) {
  for (int64_t seed = 0; seed < seed_count(2); ++seed) {
    for (const auto make : {top_k, suppression, scan}) {
      Sketch sketch(seed);
      const Values outputs = make(sketch);
      const Outcome expected = run(sketch, outputs, {});
      const Outcome actual = run_on(sketch, outputs, make_opencl(setup_for(seed)));
      for (size_t i = 0; i < outputs.size(); ++i)
        ASSERT_TRUE(matches(actual.outputs[i], expected.outputs[i], 0)) << "seed " << seed << "\n"
                                                                        << to_string(sketch.graph);
      ASSERT_TRUE(is_on_the_device(actual));
    }
  }
}

/// Each way to gather, with one index that is `wrong`. Under Oclgrind this also shows that nothing strays.
Values gathers(Sketch& s, DType dtype, int64_t wrong) {
  const auto indices = [&](const Shape& shape) {
    const Tensor picks = s.steps(shape, dtype, -5, 4);
    if (dtype == DType::i64) picks.values<int64_t>().back() = wrong;
    if (dtype == DType::i32) picks.values<int32_t>().back() = static_cast<int32_t>(wrong);
    return s.input(picks, dtype);
  };
  const Value data = s.input({5, 5, 5});
  return {ops::gather(data, indices({3}), 0), ops::gather(data, indices({5, 2}), 2, 1),
          ops::gather_nd(data, indices({4, 2})), ops::gather_elements(data, indices({2, 5, 5}), 0)};
}

TEST(OpenclIndices, OneOutOfRangeFailsTheRunAsOnTheReference) {
  const auto message = [](const std::function<Outcome()>& attempt) -> std::string {
    try {
      attempt();
    } catch (const RunError& error) {
      return error.what();
    }
    return {};
  };
  for (const auto& [dtype, wrong] : std::initializer_list<std::pair<DType, int64_t>>{
           {DType::i32, 5}, {DType::i32, INT32_MIN}, {DType::i64, -6}, {DType::i64, int64_t{1} << 32}}) {
    Sketch sketch;
    for (const Value& result : gathers(sketch, dtype, wrong)) {
      const std::string expected = message([&] { return run(sketch, {result}, {}); });
      EXPECT_NE(expected.find("out of range"), std::string::npos);
      EXPECT_EQ(message([&] { return run_on(sketch, {result}, make_opencl(as_found())); }), expected);
    }
  }
}

TEST(OpenclRandomGraphs, AgreeWithTheUnoptimizedReference) {
  for (int64_t seed = 0; seed < 9 * seed_count(1); ++seed) {
    Sketch sketch(seed);
    const Values outputs = random_graph(sketch, seed % 8 == 7);
    const Outcome expected = run(sketch, outputs, kPlain);
    const Outcome actual = run_on(sketch, outputs, make_opencl(setup_for(seed)));
    const auto context = [&] { return text("seed {}: {}\n{}", seed, kernels_of(actual), sketch.graph); };
    for (size_t i = 0; i < outputs.size(); ++i)
      ASSERT_TRUE(matches(actual.outputs[i], expected.outputs[i], 0)) << "output " << i << ", " << context();
    ASSERT_TRUE(is_on_the_device(actual)) << context();
  }
}

}  // namespace
}  // namespace dunnock::testing
