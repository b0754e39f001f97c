// The Builder as a C++ program uses it. The Python tests compare each of its operations with NumPy.
#include <gtest/gtest.h>

#include "dunnock/dunnock.hpp"

namespace dunnock {
namespace {

template <class T>
std::vector<T> run(const Builder& builder, const std::vector<T>& input, const Shape& shape) {
  const Tensor output = Session(builder.model()).run({Tensor(input.data(), shape)})[0];
  return {output.values<T>().begin(), output.values<T>().end()};
}

TEST(Builder, OperatorsTakeNumbersOnEitherSide) {
  Builder b;
  const Expr x = b.input("x", DType::f32, {-1});
  b.output("y", -(10 - x) * 2 + 12 / x);
  EXPECT_EQ(run<float>(b, {1, 2, 3}, {3}), (std::vector<float>{-6, -10, -10}));
  EXPECT_EQ(run<float>(b, {4}, {1}), (std::vector<float>{-9}));
}

TEST(Builder, ConvolvesChannelsFirstWithoutABias) {
  const std::vector<float> weights{1, 0, 0, 0, 0, 100};  // one output, two inputs, three taps
  Builder b;
  const Expr x = b.input("x", DType::f32, {1, 2, 3});
  const WindowOptions window{.same = true, .layout = Layout::channels_first};
  b.output("y", b.conv(x, b.constant(Tensor(weights.data(), {1, 2, 3})), {}, window));
  EXPECT_EQ(run<float>(b, {1, 2, 3, 4, 5, 6}, {1, 2, 3}), (std::vector<float>{500, 601, 2}));
}

TEST(Builder, PadsAQuantizedTensorWithARealNumber) {
  Builder b;
  const Expr padded = b.pad(b.input("x", DType::u8, {-1}, Quantization{{0.5F}, {10}}), {1}, {0}, "constant", 3);
  b.output("y", padded);
  EXPECT_EQ(padded.info().shape, Shape{-1});
  EXPECT_EQ(padded.info().quantization, (Quantization{{0.5F}, {10}}));
  EXPECT_EQ(run<uint8_t>(b, {1, 2}, {2}), (std::vector<uint8_t>{16, 1, 2}));
}

TEST(Builder, ModelOutlivesItsBuilderAndItsConstants) {
  std::shared_ptr<const Model> model;
  {
    const std::vector<float> offsets{1, 2};
    Builder b;
    b.output("y", b.input("x", DType::f32, {2}) + b.constant(Tensor(offsets.data(), {2})));
    model = b.model();
  }
  const Tensor sum = Session(model).run({Tensor::zeros(DType::f32, {2})})[0];
  EXPECT_EQ(sum.values<float>()[1], 2);
}

TEST(Builder, RefusesWhatIsNotThere) {
  Builder b;
  const Expr x = b.input("x", DType::f32, {1, 4, 2});
  EXPECT_THROW(x + Expr(), ModelError);
  EXPECT_THROW(-Expr(), ModelError);
  EXPECT_THROW(b.constant(Tensor()), ModelError);
  EXPECT_THROW(b.max_pool(x, {2}, {.before = {1}, .same = true}), ModelError);
}

}  // namespace
}  // namespace dunnock
