// The operator table, on every instruction-set level.
#include "backends/operator_table.hpp"
#include "ir/nodes.hpp"
#include "support/harness.hpp"

namespace dunnock::testing {
namespace {

class Operators : public ::testing::TestWithParam<Case> {};

TEST_P(Operators, MatchTheReferenceOnEveryLevel) {
  const Case& c = GetParam();
  std::vector<std::string> unreached = c.reaches;
  for (const DType dtype : c.types) {
    for (int64_t seed = 0; seed < seed_count(c.seeds); ++seed) {
      Sketch sketch(seed * 16 + static_cast<int>(dtype));
      const Value result = c.make(sketch, dtype);
      const Outcome expected = run(sketch, {result}, {});
      for (const kernels::Kernels& level : kernels::available_levels()) {
        const Target target{&level, static_cast<int>(1 + seed % 3)};
        const Outcome actual = run(sketch, {result}, target);
        const auto context = [&] { return text("{}, seed {}, {}\n{}", dtype, seed, target.name(), sketch.graph); };
        ASSERT_TRUE(matches(actual.outputs[0], expected.outputs[0], c.tolerance,
                            dtype == DType::i16 ? c.steps_of_int16 : c.steps))
            << context();
        ASSERT_TRUE(actual.all_on("cpu")) << context();
        for (const StepInfo& step : actual.plan.steps)
          std::erase_if(unreached, [&](const std::string& name) { return step.kernel.starts_with(name); });
      }
    }
  }
  EXPECT_EQ(unreached, std::vector<std::string>());
}

TEST_P(Operators, StayNearTheReferenceInFloat16AndSayWhereItRuns) {
  const Case& c = GetParam();
  const bool has_floats = std::ranges::contains(c.types, DType::f32);
  for (int64_t seed = 0; has_floats && seed < seed_count(c.seeds); ++seed) {
    Sketch sketch(seed);
    const Value result = c.make(sketch, DType::f32);
    if (std::ranges::none_of(sketch.graph.nodes(), ir::is_product, &ir::Node::op)) return;
    const kernels::Kernels& level = kernels::best_level();
    const Outcome actual = run(sketch, {result}, {&level, static_cast<int>(1 + seed % 3), true, Precision::fp16});
    ASSERT_LE(relative_error(actual.outputs[0], run(sketch, {result}, {}).outputs[0]), 1e-2)
        << text("seed {}\n{}", seed, sketch.graph);
    for (const StepInfo& step : actual.plan.steps) {
      const bool in_float32 = (step.kind == "conv" || step.kind == "matmul") && step.kernel.contains(" f32");
      EXPECT_TRUE(!in_float32 || level.has(kernels::Arithmetic::halves) || step.kernel.contains("has no fp16"))
          << step.kernel;
    }
  }
}

TEST(Float16, IsNativeWhereTheCoreHasItAndItsLongSumsStayFinite) {
  Sketch s;
  const Value x = s.input(s.steps({9, 30000}, DType::f32, 3, 3), DType::f32);
  const Value y = ops::matmul(x, s.constant(s.steps({30000, 20}, DType::f32, 2, 2), DType::f32));
  for (const kernels::Kernels& level : kernels::available_levels()) {
    const Outcome outcome = run(s, {y}, {&level, 1, true, Precision::fp16});
    EXPECT_EQ(outcome.plan.steps.back().kernel,
              level.has(kernels::Arithmetic::halves) ? "gemm f16" : "gemm f32 (this CPU has no fp16)");
    EXPECT_EQ(numbers(outcome.outputs[0]), std::vector<double>(180, 180000));
  }
}

INSTANTIATE_TEST_SUITE_P(Table, Operators, ::testing::ValuesIn(operator_cases()), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace dunnock::testing
