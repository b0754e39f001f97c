#include "base/numbers.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "base/portable_math.hpp"
#include "dunnock/limits.hpp"
#include "kernels/table.hpp"

namespace dunnock {
namespace {

TEST(Half, EveryValueSurvivesARoundTripAndTiesGoToEven) {
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const auto value = static_cast<float>(Half{bits});
    ASSERT_EQ(Half::from(value).bits, bits);
    ASSERT_EQ(Half::from((value + static_cast<float>(Half{static_cast<uint16_t>(bits + 1)})) / 2).bits,
              bits + bits % 2);
  }
  EXPECT_EQ(static_cast<float>(Half{0x3C00}), 1);
  EXPECT_EQ(static_cast<float>(Half{0x8001}), -0x1p-24F);
  EXPECT_EQ(static_cast<float>(Half::from(65520)), INFINITY);
  EXPECT_TRUE(std::isnan(static_cast<float>(Half::from(NAN))));
}

TEST(Cast, SaturatesFloatsAndWrapsIntegers) {
  EXPECT_EQ(cast<int8_t>(-300.5F), -128);
  EXPECT_EQ(cast<int32_t>(-2.9), -2);
  EXPECT_EQ(cast<int64_t>(1e30F), INT64_MAX);
  EXPECT_EQ(cast<int32_t>(NAN), 0);
  EXPECT_EQ(cast<uint8_t>(300), 44);
}

TEST(Shape, RefusesSizesThatOverflow) {
  EXPECT_THROW((Shape{1 << 30, 0, 1 << 30, 1 << 30}.elements()), ModelError);
  EXPECT_THROW((Shape{2, -1}.elements()), ModelError);
  EXPECT_THROW(Shape::filled(Shape::kMaxRank + 1, 1), LimitError);
}

TEST(PortableMath, AgreesWithTheSystemsLibrary) {
  for (int i = -3000; i <= 3000; ++i) {
    const double x = i * 0.0137;
    EXPECT_NEAR(portable::exp(x) / std::exp(x), 1, 1e-14);
    EXPECT_NEAR(portable::log(std::exp(x)), x, 1e-13);
    EXPECT_NEAR(portable::tanh(x), std::tanh(x), 1e-15);
    EXPECT_NEAR(portable::erf(x), std::erf(x), 1e-14);
    EXPECT_NEAR(portable::sin(x), std::sin(x), 1e-14);
    EXPECT_NEAR(portable::cos(x), std::cos(x), 1e-14);
  }
}

TEST(VectorFunctions, MatchTheirDefinitionsOverTheWholeRange) {
  std::vector<float> x{0.0F, INFINITY, -INFINITY, NAN, 88.5F, -100, 1e30F, -1e30F};
  for (int i = -200; i <= 130; ++i)
    x.insert(x.end(), {std::exp2(static_cast<float>(i) / 20), -std::exp2(static_cast<float>(i) / 20)});
  const auto count = static_cast<int64_t>(x.size());
  std::vector<float> expected(count);
  std::vector<float> actual(count);
  for (const kernels::Kernels& level : kernels::available_levels()) {
    for (auto fn = Fn::convert; fn <= Fn::elu; fn = static_cast<Fn>(static_cast<int>(fn) + 1)) {
      apply<float>(fn, -0.25, 0.75, {x.data(), 1}, {}, {}, expected.data(), count);
      level.apply(fn, -0.25, 0.75, x.data(), nullptr, nullptr, count, actual.data());
      // GELU's tail is a difference from one, and is only good absolutely.
      const double floor = fn == Fn::gelu || fn == Fn::gelu_tanh ? 1e-6 : 1e-37;
      for (int64_t i = 0; i < count; ++i) {
        const bool same = actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]));
        EXPECT_TRUE(same || std::abs(actual[i] - expected[i]) <= 2e-6 * std::abs(expected[i]) + floor)
            << text("{} of {} is {} on {}, not {}", fn, x[i], actual[i], level.name, expected[i]);
      }
    }
  }
}

}  // namespace
}  // namespace dunnock
