// Quantizing and dequantizing, and the QOperator forms of elementwise and other simple operators.
#include "import/onnx/operators.hpp"
#include "import/onnx/operators/functions.hpp"
#include "import/onnx/operators/quantized.hpp"

namespace dunnock::import::onnx {
namespace {

using ops::binary;
using ops::unary;

Spread spread_of(const Call& c) {
  return {c.integer("axis", 1), checked_size("block_size", c.integer("block_size", 0), 0)};
}

Values quantize_linear(const Call& c) { return {quantized(c, c.in(0), 1, spread_of(c))}; }
Values dequantize_linear(const Call& c) { return {dequantized(c, 0, spread_of(c))}; }

Values dynamic_quantize_linear(const Call& c) {
  constexpr double kSteps = 255;
  const Value x = c.in(0);
  const auto extreme = [&](Reduction kind, Fn with_zero) {
    return binary(with_zero, ops::reduce(kind, x, axis_range(0, x.rank()), true), 0.0);
  };
  const Value least = extreme(Reduction::min, Fn::min);
  const Value range = extreme(Reduction::max, Fn::max) - least;
  const Value scale = keep_where(binary(Fn::not_equal, range, 0.0), range / kSteps, 1);
  const Value zero = unary(Fn::round, -least / scale);
  // As a quantized element, the conversion joins the arithmetic before it.
  const Value steps = ops::convert(unary(Fn::round, x / scale) + zero, Element(DType::u8, 1, 0));
  return {ops::bitcast(steps, DType::u8), ops::squeeze(scale), ops::squeeze(zero)};
}

template <Fn kFn>
Values quantized_binary(const Call& c) {
  return {quantized(c, binary(kFn, dequantized(c, 0), dequantized(c, 3)), 6)};
}

Values quantized_sigmoid(const Call& c) { return {quantized(c, unary(Fn::sigmoid, dequantized(c, 0)), 3)}; }

Values quantized_leaky_relu(const Call& c) {
  return {quantized(c, ops::leaky_relu(dequantized(c, 0), c.real("alpha", 0.01F)), 3)};
}

Values quantized_softmax(const Call& c) {
  const auto softmax = [](Value x, int64_t axis) { return ops::softmax(x, axis); };
  return {quantized(c, apply_softmax_like(c, dequantized(c, 0), c.integer("opset"), softmax), 3)};
}

Values quantized_reduce_mean(const Call& c) {
  const Value mean = ops::reduce(Reduction::mean, dequantized(c, 0), to_shape(c.list("axes").ints), c.flag("keepdims"));
  return {quantized(c, mean, 3)};
}

Values quantized_concat(const Call& c) {
  Values parts;
  for (size_t i = 2; i < c.input_count(); i += 3) parts.push_back(quantized(c, dequantized(c, i), 0));
  return {ops::concat(parts, c.integer("axis"))};
}

Values quantized_where(const Call& c) {
  return {ops::select(c.in(0), quantized(c, dequantized(c, 1), 7), quantized(c, dequantized(c, 4), 7))};
}

}  // namespace

Operators quantization_operators() {
  const ResultType integers{.attribute = "output_dtype", .input = 2, .dtype = DType::u8, .may_be_narrow = true};
  const ResultType reals{.attribute = "output_dtype", .input = 1};
  return {
      {"DequantizeLinear", dequantize_linear, {reals}},
      {"DynamicQuantizeLinear", dynamic_quantize_linear, {always(DType::u8), always(DType::f32), always(DType::u8)}},
      {"QuantizeLinear", quantize_linear, {integers}},
      {"com.microsoft.DequantizeLinear", dequantize_linear, {reals}},
      {"com.microsoft.QLinearAdd", quantized_binary<Fn::add>},
      {"com.microsoft.QLinearConcat", quantized_concat, {like(1)}},
      {"com.microsoft.QLinearLeakyRelu", quantized_leaky_relu},
      {"com.microsoft.QLinearMul", quantized_binary<Fn::mul>},
      {"com.microsoft.QLinearReduceMean", quantized_reduce_mean},
      {"com.microsoft.QLinearSigmoid", quantized_sigmoid},
      {"com.microsoft.QLinearSoftmax", quantized_softmax},
      {"com.microsoft.QLinearWhere", quantized_where, {like(1)}},
      {"com.microsoft.QuantizeLinear", quantize_linear, {integers}},
  };
}

}  // namespace dunnock::import::onnx
