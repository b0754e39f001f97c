// Operators that work on each element apart.
#include "import/onnx/operators.hpp"
#include "import/onnx/operators/functions.hpp"

namespace dunnock::import::onnx {
namespace {

using ops::binary;
using ops::kInfinity;
using ops::select;
using ops::unary;

template <Fn kFn>
Values map(const Call& c) {
  return {unary(kFn, c.in(0))};
}

/// Before opset 7, `axis` says where the second operand lines up with the first.
Value second_operand(const Call& c) {
  const Value y = c.in(1);
  if (!c.flag("broadcast") || !c.has("axis") || y.elements() == 1) return y;
  return align_at(y, static_cast<int64_t>(ops::wrap_axis(c.integer("axis"), c.in(0).rank())), c.in(0).rank());
}

template <Fn kFn>
Values zip(const Call& c) {
  return {binary(kFn, c.in(0), second_operand(c))};
}

template <Fn kFn>
Values zip_swapped(const Call& c) {
  return {binary(kFn, second_operand(c), c.in(0))};
}

template <Fn kFn>
Values fold(const Call& c) {
  Value result = c.in(0);
  for (const Value x : c.inputs(1)) result = binary(kFn, result, x);
  return {result};
}

Values mean(const Call& c) { return {fold<Fn::add>(c)[0] / static_cast<double>(c.input_count())}; }

/// The conversion to the row's type does all the work.
Values cast(const Call& c) { return {ops::dequantize(c.in(0))}; }

Values pow(const Call& c) {
  const Value x = ops::dequantize(c.in(0));
  const Value exponent = second_operand(c);
  const DType dtype = is_integer(x.dtype()) && exponent.element().real() ? DType::f64 : x.dtype();
  return {binary(Fn::pow, ops::convert(x, dtype), ops::convert(exponent, dtype))};
}

Values mod(const Call& c) { return {binary(c.flag("fmod") ? Fn::rem : Fn::floor_mod, c.in(0), c.in(1))}; }

Values bit_shift(const Call& c) {
  const Value x = c.in(0);
  const Value by = c.in(1);
  const bool right = c.choice("direction", {"LEFT", "RIGHT"}) == 1;
  const auto bits = static_cast<double>(8 * size_of(x.dtype()));
  const Value in_range = binary(Fn::equal, by, ops::clamp(by, 0, bits - 1));
  const Value fill = right && !is_unsigned(x.dtype()) ? binary(Fn::shift_right, x, bits - 1) : ops::scalar_like(x, 0);
  return {select(in_range, binary(right ? Fn::shift_right : Fn::shift_left, x, by), fill)};
}

Values clip(const Call& c) {
  Value x = c.in(0);
  const auto is_known = [&](Value bound) {
    return !bound || (bound.constant() && bound.elements() == 1 && x.element().real());
  };
  const Value low = c.maybe(1);
  const Value high = c.maybe(2);
  if (is_known(low) && is_known(high)) {
    const double hi = high ? high.reals()[0] : c.real("max", kInfinity);
    const double lo = low ? low.reals()[0] : c.real("min", -kInfinity);
    return {ops::clamp(x, std::min(lo, hi), hi)};
  }
  if (low) x = binary(Fn::max, x, low);
  return {high ? binary(Fn::min, x, high) : x};
}

Values is_inf(const Call& c) {
  const Value x = c.in(0);
  const auto equals = [&](const char* side, double infinity) {
    return c.flag(side, true) ? binary(Fn::equal, x, infinity) : ops::full(c.graph(), x.shape(), 0, DType::boolean);
  };
  return {binary(Fn::bit_or, equals("detect_positive", kInfinity), equals("detect_negative", -kInfinity))};
}

/// Unlike exp(x) - 1, this loses nothing near zero.
Values expm1(const Call& c) { return {unary(Fn::tanh, c.in(0) * 0.5) * (unary(Fn::exp, c.in(0)) + 1)}; }

Values prelu(const Call& c) {
  const Value x = c.in(0);
  const Value slope = c.in(1);
  const bool per_channel = c.opset() < 7 && slope.rank() == 1 && x.rank() > 1;
  return {binary(Fn::prelu, x, per_channel ? align_at(slope, 1, x.rank()) : slope)};
}

Values selu(const Call& c) {
  return {unary(Fn::elu, c.in(0), c.real("alpha", 1.67326319F)) * c.real("gamma", 1.05070102F)};
}

Values celu(const Call& c) {
  const float alpha = c.real("alpha", 1);
  const Value below = (unary(Fn::exp, c.in(0) / alpha) - 1) * alpha;
  return {ops::relu(c.in(0)) + ops::clamp(below, -kInfinity, 0)};
}

Values shrink(const Call& c) {
  const Value x = as_real(c.in(0));
  const Value is_small = binary(Fn::less_equal, unary(Fn::abs, x), c.real("lambd", 0.5F));
  return {select(is_small, ops::scalar_like(x, 0), x - unary(Fn::sign, x) * c.real("bias", 0))};
}

Values swish(const Call& c) {
  const Value x = c.in(0);
  const float alpha = c.real("alpha", 1);
  return {alpha == 1 ? unary(Fn::silu, x) : x * unary(Fn::sigmoid, x * alpha)};
}

Values gelu(const Call& c) {
  return {unary(c.choice("approximate", {"none", "tanh"}) == 0 ? Fn::gelu : Fn::gelu_tanh, c.in(0))};
}

template <Lowering kActivation>
Values gated(const Call& c) {
  require(c.in(0).shape() == c.in(1).shape(), "the shapes {} and {} differ", c.in(0).shape(), c.in(1).shape());
  return {kActivation(c)[0] * c.in(1)};
}

Values dropout(const Call& c) {
  const bool drops = c.maybe(2) && c.scalar_in(2) != 0 && (!c.maybe(1) || c.in(1).reals() != std::vector{0.0});
  require<UnsupportedError>(!drops, "training mode needs random numbers, which are not supported");
  return {c.in(0), c.wants(1) ? ops::full(c.graph(), c.in(0).shape(), 1, DType::boolean) : Value()};
}

Values relu(const Call& c) { return {ops::relu(c.in(0))}; }
Values leaky_relu(const Call& c) { return {ops::leaky_relu(c.in(0), c.real("alpha", 0.01F))}; }
Values elu(const Call& c) { return {unary(Fn::elu, c.in(0), c.real("alpha", 1))}; }
Values hard_sigmoid(const Call& c) {
  return {unary(Fn::hard_sigmoid, c.in(0), c.real("alpha", 0.2F), c.real("beta", 0.5F))};
}
Values thresholded(const Call& c) { return {thresholded_relu(c.in(0), c.real("alpha", 1))}; }
Values mish(const Call& c) {
  // tanh(softplus(x)) with one exponential. It is 1 long before the bound.
  const Value e = unary(Fn::exp, ops::clamp(c.in(0), -ops::kInfinity, 20));
  const Value n = e * (e + 2);
  return {c.in(0) * (n / (n + 2))};
}
Values reciprocal(const Call& c) { return {1.0 / c.in(0)}; }
Values bitwise_not(const Call& c) { return {-c.in(0) - 1}; }
Values is_nan(const Call& c) { return {binary(Fn::not_equal, c.in(0), c.in(0))}; }
Values where(const Call& c) { return {select(c.in(0), c.in(1), c.in(2))}; }

template <Value (*kFunction)(Value)>
Values of_input(const Call& c) {
  return {kFunction(c.in(0))};
}

}  // namespace

Operators elementwise_operators() {
  const ResultType boolean = always(DType::boolean);
  return {
      {"Abs", map<Fn::abs>},
      {"Acos", map<Fn::acos>},
      {"Acosh", map<Fn::acosh>},
      {"Add", zip<Fn::add>},
      {"And", zip<Fn::bit_and>},
      {"Asin", map<Fn::asin>},
      {"Asinh", map<Fn::asinh>},
      {"Atan", map<Fn::atan>},
      {"Atanh", map<Fn::atanh>},
      {"BitShift", bit_shift},
      {"BitwiseAnd", zip<Fn::bit_and>},
      {"BitwiseNot", bitwise_not},
      {"BitwiseOr", zip<Fn::bit_or>},
      {"BitwiseXor", zip<Fn::bit_xor>},
      {"Cast", cast, {{.attribute = "to", .input = 0}}},
      {"CastLike", cast, {like(1)}},
      {"Ceil", map<Fn::ceil>},
      {"Celu", widened<celu>},
      {"Clip", clip},
      {"Cos", map<Fn::cos>},
      {"Cosh", map<Fn::cosh>},
      {"Div", zip<Fn::div>},
      {"Dropout", dropout, {like(0), boolean}},
      {"Elu", elu},
      {"Equal", zip<Fn::equal>, {boolean}},
      {"Erf", map<Fn::erf>},
      {"Exp", map<Fn::exp>},
      {"Expm1", widened<expm1>},
      {"Floor", map<Fn::floor>},
      {"GeGLU", widened<gated<gelu>>},
      {"Gelu", gelu},
      {"Greater", zip_swapped<Fn::less>, {boolean}},
      {"GreaterOrEqual", zip_swapped<Fn::less_equal>, {boolean}},
      {"HardSigmoid", hard_sigmoid},
      {"HardSwish", map<Fn::hard_swish>},
      {"IsInf", is_inf, {boolean}},
      {"IsNaN", is_nan, {boolean}},
      {"LeakyRelu", leaky_relu},
      {"Less", zip<Fn::less>, {boolean}},
      {"LessOrEqual", zip<Fn::less_equal>, {boolean}},
      {"Log", map<Fn::log>},
      {"Log1p", widened<of_input<ops::log1p>>},
      {"Max", fold<Fn::max>},
      {"Mean", widened<mean>},
      {"Min", fold<Fn::min>},
      {"Mish", widened<mish>},
      {"Mod", mod},
      {"Mul", zip<Fn::mul>},
      {"Neg", map<Fn::neg>},
      {"Not", of_input<ops::logical_not>},
      {"Or", zip<Fn::bit_or>},
      {"PRelu", prelu},
      {"Pow", widened<pow>},
      {"Reciprocal", reciprocal},
      {"Relu", relu},
      {"Round", map<Fn::round>},
      {"Selu", widened<selu>},
      {"Shrink", widened<shrink>},
      {"Sigmoid", map<Fn::sigmoid>},
      {"Sign", map<Fn::sign>},
      {"Sin", map<Fn::sin>},
      {"Sinh", map<Fn::sinh>},
      {"Softplus", map<Fn::softplus>},
      {"Softsign", widened<of_input<softsign>>},
      {"Sqrt", map<Fn::sqrt>},
      {"Sub", zip<Fn::sub>},
      {"Sum", fold<Fn::add>},
      {"SwiGLU", widened<gated<swish>>},
      {"Swish", widened<swish>},
      {"Tan", map<Fn::tan>},
      {"Tanh", map<Fn::tanh>},
      {"ThresholdedRelu", widened<thresholded>},
      {"Where", where, {like(1)}},
      {"Xor", zip<Fn::bit_xor>},
  };
}

}  // namespace dunnock::import::onnx
