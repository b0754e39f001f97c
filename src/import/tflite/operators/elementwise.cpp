// Operators that work on each element apart: arithmetic, activations, comparisons, conversions and complex numbers.
#include <algorithm>
#include <array>
#include <cmath>

#include "import/tflite/fixed_point.hpp"
#include "import/tflite/operators/table.hpp"

namespace dunnock::import::tflite {
namespace {

template <Fn kFn>
Results unary(const Call& op) {
  if (const Value interpolated = int16_function(kFn, op[0], op.element())) return interpolated;
  return ops::unary(kFn, op[0]);
}

template <Fn kFn>
Results binary(const Call& op) {
  return ops::binary(kFn, op[0], op[1]);
}

template <Fn kFn, class Options>
Results activated(const Call& op) {
  return activate(ops::binary(kFn, op[0], op[1]), op.options<Options>().activation);
}

template <int kLow, int kHigh>
Results clamp(const Call& op) {
  return ops::clamp(op[0], kLow, kHigh);
}

Results add_all(const Call& op) {
  Value sum = op[0];
  for (size_t i = 1; op.has(i); ++i) sum = sum + op[i];
  return sum;
}

Results gelu(const Call& op) {
  return ops::unary(op.options<fb::Gelu>().approximate ? Fn::gelu_tanh : Fn::gelu, op[0]);
}

Results shift_right(const Call& op) {
  const auto widest = static_cast<double>(8 * size_of(op[0].dtype()) - 1);
  return ops::binary(Fn::shift_right, op[0], ops::clamp(op[1], 0, widest));
}

/// A condition of rank 1 picks whole rows.
Results select_rows(const Call& op) {
  Value condition = op[0];
  while (op[0].rank() == 1 && condition.rank() < op[1].rank()) condition = ops::unsqueeze(condition, {-1});
  return ops::select(condition, op[1], op[2]);
}

/// How many boundaries are at or below each element.
Results bucketize(const Call& op) {
  const Value boundaries = ops::constant(op.graph(), op.options<fb::Bucketize>().boundaries);
  const DType common = op[0].dtype() == DType::f64 ? DType::f64 : DType::f32;
  const Value passed =
      ops::greater_equal(ops::unsqueeze(ops::convert(op[0], common), {-1}), ops::convert(boundaries, common));
  return ops::reduce(Reduction::sum, ops::convert(passed, DType::i32), {-1}, false);
}

/// Rounds to a grid over [min, max], which is first shifted so that zero lies on it.
Results fake_quantize(const Call& op) {
  const auto& options = op.options<fb::FakeQuant>();
  require(options.bits >= 2 && options.bits <= 16 && options.min < options.max,
          "it cannot quantize [{}, {}] to {} bits", options.min, options.max, options.bits);
  const auto steps = static_cast<float>((1 << options.bits) - (options.narrow_range ? 2 : 1));
  const float scale = (options.max - options.min) / steps;
  const float zero = std::clamp(std::round(-options.min / scale), 0.0F, steps);
  const float low = -zero * scale;
  const Value levels = (ops::clamp(op[0], low, (steps - zero) * scale) - low) / scale;
  return ops::unary(Fn::floor, levels + 0.5) * scale + low;
}

Value real_part(Value x) { return ops::index(ops::bitcast(x, DType::f32), -1, 0); }
Value imaginary_part(Value x) { return ops::index(ops::bitcast(x, DType::f32), -1, 1); }
Value complex(Value re, Value im) { return ops::bitcast(ops::stack(std::array{re, im}, -1), DType::c64); }

Results magnitude(const Call& op) {
  return ops::unary(Fn::sqrt, ops::square(real_part(op[0])) + ops::square(imaginary_part(op[0])));
}

Results multiply(const Call& op) {
  if (op[0].dtype() != DType::c64) return activated<Fn::mul, fb::Mul>(op);
  const Value a = real_part(op[0]);
  const Value b = imaginary_part(op[0]);
  const Value c = real_part(op[1]);
  const Value d = imaginary_part(op[1]);
  return complex(a * c - b * d, a * d + b * c);
}

/// It takes the stored numbers, whatever they stand for.
Results cast(const Call& op) {
  const DType to = op.element().dtype();
  if (op[0].dtype() == to) return op[0];
  const Value x = op[0].dtype() == DType::c64 ? real_part(op[0]) : op.raw(0);
  if (to == DType::c64) return complex(ops::convert(x, DType::f32), ops::full(op.graph(), x.shape(), 0));
  return ops::convert(x, to);
}

Results convert(const Call& op) { return ops::convert(op[0], op.element()); }

}  // namespace

Value activate(Value x, fb::Activation activation) {
  switch (activation) {
    case fb::Activation::none: return x;
    case fb::Activation::relu: return ops::relu(x);
    case fb::Activation::relu_n1_to_1: return ops::clamp(x, -1, 1);
    case fb::Activation::relu6: return ops::clamp(x, 0, 6);
    case fb::Activation::tanh: return ops::unary(Fn::tanh, x);
    case fb::Activation::sign_bit: return ops::convert(ops::binary(Fn::less, x, 0.0), ops::dequantize(x).element());
  }
  fail("there is no activation {}", static_cast<int>(activation));
}

Rows elementwise_operators() {
  return {
      {Code::ABS, unary<Fn::abs>},
      {Code::ADD, activated<Fn::add, fb::Add>},
      {Code::ADD_N, add_all},
      {Code::ATAN2, binary<Fn::atan2>},
      {Code::BITWISE_XOR, binary<Fn::bit_xor>},
      {Code::BUCKETIZE, bucketize},
      {Code::CAST, cast},
      {Code::CEIL, unary<Fn::ceil>},
      {Code::COMPLEX_ABS, magnitude},
      {Code::COS, unary<Fn::cos>},
      {Code::DEQUANTIZE, convert},
      {Code::DIV, activated<Fn::div, fb::Div>},
      {Code::ELU, [](const Call& op) -> Results { return ops::unary(Fn::elu, op[0], 1); }},
      {Code::EQUAL, binary<Fn::equal>},
      {Code::EXP, unary<Fn::exp>},
      {Code::FAKE_QUANT, fake_quantize},
      {Code::FLOOR, unary<Fn::floor>},
      {Code::FLOOR_DIV, binary<Fn::floor_div>},
      {Code::FLOOR_MOD, binary<Fn::floor_mod>},
      {Code::GELU, gelu},
      {Code::GREATER, [](const Call& op) -> Results { return ops::greater(op[0], op[1]); }},
      {Code::GREATER_EQUAL, [](const Call& op) -> Results { return ops::greater_equal(op[0], op[1]); }},
      {Code::HARD_SWISH, unary<Fn::hard_swish>},
      {Code::IMAG, [](const Call& op) -> Results { return imaginary_part(op[0]); }},
      {Code::LEAKY_RELU,
       [](const Call& op) -> Results { return ops::leaky_relu(op[0], op.options<fb::LeakyRelu>().slope); }},
      {Code::LESS, binary<Fn::less>},
      {Code::LESS_EQUAL, binary<Fn::less_equal>},
      {Code::LOG, unary<Fn::log>},
      {Code::LOGICAL_AND, binary<Fn::bit_and>},
      {Code::LOGICAL_NOT, [](const Call& op) -> Results { return ops::logical_not(op[0]); }},
      {Code::LOGICAL_OR, binary<Fn::bit_or>},
      {Code::LOGISTIC, unary<Fn::sigmoid>},
      {Code::MAXIMUM, binary<Fn::max>},
      {Code::MINIMUM, binary<Fn::min>},
      {Code::MUL, multiply},
      {Code::NEG, unary<Fn::neg>},
      {Code::NOT_EQUAL, binary<Fn::not_equal>},
      {Code::POW, binary<Fn::pow>},
      {Code::PRELU, binary<Fn::prelu>},
      {Code::QUANTIZE, convert},
      {Code::REAL, [](const Call& op) -> Results { return real_part(op[0]); }},
      {Code::RELU, [](const Call& op) -> Results { return ops::relu(op[0]); }},
      {Code::RELU6, clamp<0, 6>},
      {Code::RELU_0_TO_1, clamp<0, 1>},
      {Code::RELU_N1_TO_1, clamp<-1, 1>},
      {Code::RIGHT_SHIFT, shift_right},
      {Code::ROUND, unary<Fn::round>},
      {Code::RSQRT, unary<Fn::rsqrt>},
      {Code::SELECT, select_rows},
      {Code::SELECT_V2, [](const Call& op) -> Results { return ops::select(op[0], op[1], op[2]); }},
      {Code::SIGN, unary<Fn::sign>},
      {Code::SIN, unary<Fn::sin>},
      {Code::SQRT, unary<Fn::sqrt>},
      {Code::SQUARE, [](const Call& op) -> Results { return ops::square(op[0]); }},
      {Code::SQUARED_DIFFERENCE, [](const Call& op) -> Results { return ops::square(op[0] - op[1]); }},
      {Code::SUB, activated<Fn::sub, fb::Sub>},
      {Code::TANH, unary<Fn::tanh>},
      {"AddV2", binary<Fn::add>},
      {"Erf", unary<Fn::erf>},
  };
}

}  // namespace dunnock::import::tflite
