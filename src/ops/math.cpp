#include "ops/math.hpp"

#include <algorithm>

#include "ops/channels.hpp"
#include "ops/composite.hpp"

namespace dunnock::ops {
namespace {

Value elementwise(const ir::Elementwise& op, std::initializer_list<Value> operands) {
  int64_t rank = 0;
  for (const Value operand : operands) rank = std::max(rank, operand.rank());
  std::array<Value, 3> raised;
  std::transform(operands.begin(), operands.end(), raised.begin(),
                 [&](Value x) { return with_rank(uniform(x), rank); });
  return raised[0].graph().add(op, std::span(raised).first(operands.size()));
}

/// Composites have no evaluation of their own, so a constant one is folded through its expansion.
Value composite(const ir::Op& op, Value x) {
  x = uniform(x);
  const ir::Type result = ir::infer(op, std::array{&x.type()})[0];
  return x.constant() ? convert(expand(op, std::array{x}), result.element) : x.graph().add(op, {x});
}

}  // namespace

Value convert(Value x, const Element& element) {
  return x.element() == element ? x : x.graph().add(ir::Elementwise{Fn::convert}, {x}, element);
}

Value dequantize(Value x) { return x.element().quantized() ? convert(x, DType::f32) : x; }

Value scalar_like(Value x, double value) {
  const bool as_float = x.element().quantized() || is_half(x.dtype());  // a half would round the number
  return scalar(x.graph(), value, as_float ? DType::f32 : x.dtype());
}

Value unary(Fn fn, Value x, double a, double b) { return elementwise({fn, a, b}, {x}); }
Value binary(Fn fn, Value x, Value y) { return elementwise({fn}, {x, y}); }
Value binary(Fn fn, Value x, double y) { return binary(fn, x, scalar_like(x, y)); }

Value ternary(Fn fn, Value x, Value y, Value z) {
  if (fn == Fn::select && y.element() == DType::c64) {
    return bitcast(select(x, bitcast(y, DType::i64), bitcast(z, DType::i64)), DType::c64);
  }
  return elementwise({fn}, {x, y, z});
}

Value select(Value condition, Value if_true, Value if_false) {
  return ternary(Fn::select, condition, if_true, if_false);
}

Value log1p(Value x) {
  // The quotient makes up for the rounding of the sum.
  const Value sum = x + 1;
  const Value is_exact = binary(Fn::bit_or, binary(Fn::equal, sum, 1.0), binary(Fn::equal, sum, kInfinity));
  return select(is_exact, x, unary(Fn::log, sum) * (x / (sum - 1)));
}

Value reduce(Reduction kind, Value x, const Shape& axes, bool keep_dims) {
  ir::Reduce op{kind};
  for (const int64_t axis : axes) {
    const auto at = static_cast<int64_t>(wrap_axis(axis, x.rank()));
    if (!std::ranges::contains(op.axes, at)) op.axes.push_back(at);
  }
  if (op.axes.empty()) return x;
  std::sort(op.axes.begin(), op.axes.end());
  const Value reduced = x.graph().add(op, {uniform(x)});
  return keep_dims ? reduced : squeeze(reduced, op.axes);
}

Value scan(Reduction kind, Value x, int64_t axis, bool exclusive, bool reverse) {
  return x.graph().add(ir::Scan{kind, wrap_axis(axis, x.rank()), exclusive, reverse}, {uniform(x)});
}

Value matmul(Value a, Value b, const MatMulOptions& options) {
  require(a.rank() >= 1 && b.rank() >= 1, "a matrix product cannot take a scalar");
  if (a.rank() == 1) {
    MatMulOptions plain = options;
    plain.transpose_a = false;
    return squeeze(matmul(unsqueeze(a, {0}), b, plain), {b.rank() == 1 ? -1 : -2});
  }
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, {options.transpose_b ? 0 : 1}), options), {-1});
  if (options.transpose_a) a = swap_axes(a, -1, -2);
  a = with_rank(a, b.rank());
  const bool one_matrix = b.shape().sub(0, b.rank() - 2).elements() == 1;
  b = one_matrix ? reshape(b, b.shape().sub(b.rank() - 2)) : with_rank(b, a.rank());
  return product(ir::MatMul{options.transpose_b}, a, b, options.bias, options.raw_sums);
}

Value softmax(Value x, int64_t axis, bool log) {
  return move_axis(composite(ir::Softmax{log}, move_axis(x, axis, -1)), -1, axis);
}

Value normalize(Value x, int64_t first, int64_t last, double epsilon, bool center) {
  return composite(
      ir::Normalize{wrap_axis(first, x.rank()), wrap_axis(last, x.rank()), static_cast<float>(epsilon), center}, x);
}

Value fft(Value x, bool inverse) { return x.graph().add(ir::Fft{inverse}, {uniform(x)}); }

}  // namespace dunnock::ops
