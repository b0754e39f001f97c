#include "base/numbers.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "base/portable_math.hpp"
#include "dunnock/limits.hpp"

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

}  // namespace
}  // namespace dunnock
