// Random graphs, optimized and run on the CPU, against the reference with no rewrites.
#include "backends/random_graphs.hpp"
#include "support/harness.hpp"

namespace dunnock::testing {
namespace {

using ops::Window;

void check(int64_t seed, bool large) {
  Sketch sketch(seed);
  const Values outputs = random_graph(sketch, large);
  const Outcome expected = run(sketch, outputs, kPlain);
  const std::span<const kernels::Kernels> levels = kernels::available_levels();
  const Target target{&levels[seed % levels.size()], static_cast<int>(1 + seed % 7 % 4)};
  const Outcome actual = run(sketch, outputs, target);
  const auto context = [&] { return text("seed {}, {}\n{}", seed, target.name(), sketch.graph); };
  for (size_t i = 0; i < outputs.size(); ++i)
    ASSERT_TRUE(matches(actual.outputs[i], expected.outputs[i], 0)) << "output " << i << ", " << context();
  ASSERT_TRUE(actual.all_on("cpu")) << context();
}

TEST(RandomGraphs, AgreeWithTheUnoptimizedReference) {
  for (int64_t seed = 0; seed < seed_count(600); ++seed) ASSERT_NO_FATAL_FAILURE(check(seed, false));
}

TEST(RandomGraphs, ChainsOfWinogradConvolutionsAreWithinTheContract) {
  for (int64_t seed = 0; seed < seed_count(600) / 100; ++seed) {
    Sketch s(seed);
    const int64_t channels = s.one_of({16, 20});
    Value x = s.input({s.between(1, 2), s.between(20, 50), s.between(10, 40), channels});
    for (int layer = 0; layer < 3; ++layer) {
      const Window same{3, 1, 1, 1, 1};
      const Value y = ops::conv(x, s.constant({channels, 3, 3, channels}) * 0.1, s.constant({channels}), {same, same});
      x = ops::relu(s.chance() ? y + x : y);
    }
    const std::span<const kernels::Kernels> levels = kernels::available_levels();
    const Outcome actual = run(s, {x}, {&levels[seed % levels.size()], static_cast<int>(1 + seed % 4)});
    EXPECT_NE(actual.plan.steps.back().kernel.find("winograd"), std::string::npos) << "seed " << seed;
    ASSERT_TRUE(matches(actual.outputs[0], run(s, {x}, kPlain).outputs[0], 1e-4)) << "seed " << seed;
  }
}

TEST(RandomGraphs, AgreeWhenLargeEnoughForBandsAndThreads) {
  for (int64_t seed = 0; seed < seed_count(600) / 20; ++seed) ASSERT_NO_FATAL_FAILURE(check(seed, true));
}

}  // namespace
}  // namespace dunnock::testing
