// The operator table, on every instruction-set level.
#include "backends/operator_table.hpp"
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

INSTANTIATE_TEST_SUITE_P(Table, Operators, ::testing::ValuesIn(operator_cases()), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace dunnock::testing
