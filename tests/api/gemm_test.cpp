// The compute library from C++, against plain loops. The Python tests go through all its options.
#include <gtest/gtest.h>

#include <dunnock/dunnock.hpp>
#include <random>

namespace dunnock {
namespace {

/// Small whole numbers, so that sums of floats are exact too.
template <class T>
std::vector<T> numbers(size_t count) {
  std::mt19937 random(count);
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(random() % 100);
  return values;
}

/// Takes 4 planes of 6 rows to 3 planes of 8, with gaps after each row and each plane of both.
template <class T, class Sum>
void check_planes(GemmOptions options) {
  constexpr int64_t kDepth = 19, kChannels = 35, kGap = -1;  // NOLINT(readability-isolate-declaration)
  const Shape in_strides{200, 23, 1};
  const Shape out_strides{400, 41, 1};
  const std::vector<T> a = numbers<T>(3 * in_strides[0] + 5 * in_strides[1] + kDepth);
  const std::vector<T> b = numbers<T>(kDepth * kChannels);
  const std::vector<Sum> bias = numbers<Sum>(kChannels);
  std::vector<Sum> expected(3 * out_strides[0], kGap);
  for (int64_t m = 0; m < 24; ++m) {
    for (int64_t n = 0; n < kChannels; ++n) {
      Sum& sum = expected[m / 8 * out_strides[0] + m % 8 * out_strides[1] + n] = bias[n];
      for (int64_t k = 0; k < kDepth; ++k)
        sum += (a[m / 6 * in_strides[0] + m % 6 * in_strides[1] + k] - options.a_zero_point) * b[n * kDepth + k];
    }
  }
  options.transpose_b = options.input_3d = true;
  options.output_planes = 3;
  for (const bool packed : {false, true}) {
    std::vector<Sum> out(expected.size(), kGap);
    const GemmOperands all{.a = {a.data(), {4, 6, kDepth}, in_strides},
                           .b = {b.data(), {kChannels, kDepth}},
                           .bias = {bias.data(), {kChannels}},
                           .out = {out.data(), {3, 8, kChannels}, out_strides}};
    EXPECT_FALSE(packed ? Gemm(all.b, all.bias, options).run({.a = all.a, .out = all.out}) : gemm(all, options));
    EXPECT_EQ(out, expected);
  }
}

TEST(Gemm, TakesFloatPlanesWithGaps) { check_planes<float, float>({}); }

TEST(Gemm, TakesQuantizedPlanesWithGaps) {
  check_planes<int8_t, int32_t>({.a_zero_point = -5});
  check_planes<uint8_t, int32_t>({.a_zero_point = 120});
}

TEST(Gemm, InfersTheShapeOfANewResult) {
  const std::array<float, 4> x{1, 2, 3, 4};
  const Tensor y = gemm({Tensor(x.data(), {2, 1, 2}), Tensor(x.data(), {2, 2})}, {.alpha = 2});
  EXPECT_EQ(y.shape(), (Shape{2, 1, 2}));
  EXPECT_TRUE(std::ranges::equal(y.values<float>(), std::array<float, 4>{14, 20, 30, 44}));
}

TEST(Gemm, RefusesUnsoundViewsEvenAfterASoundOne) {
  const std::array<float, 8> x{};
  const TensorView good(x.data(), {2, 2});
  EXPECT_TRUE(gemm({good, good}));
  for (const TensorView& bad :
       {TensorView(DType::f32, {2, 2}, reinterpret_cast<const char*>(x.data()) + 1),
        TensorView(DType::f32, {2, 2}, nullptr), TensorView(x.data(), {-2, 2}), TensorView(x.data(), {2, 2}, {1}),
        TensorView(x.data(), {2, 2}, {-2, 1}), TensorView(x.data(), {2, 2}, {INT64_MAX, 1})}) {
    EXPECT_THROW(gemm({bad, good}), InputError);
  }
}

}  // namespace
}  // namespace dunnock
