// Builder functions for arithmetic. Operands broadcast as in NumPy.
//
// Quantized operands count as real numbers and give float32. To get a quantized operator, `convert` its result: the
// rewrites then make one node of the two, with exact integer sums where the numerical contract has them.
#pragma once

#include <limits>

#include "ops/movement.hpp"

namespace dunnock::ops {

using ir::Reduction;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The same numbers as `element`: a cast, a quantization or a dequantization. Quantizing rounds halves to even and
/// saturates. A float goes to a plain integer towards zero, saturating; integers wrap; all but zero is true.
Value convert(Value x, const Element& element);
/// Float32 if x is quantized, and otherwise x.
Value dequantize(Value x);
/// A scalar that can be combined with x: of its type, or float32 if it is quantized or a 16-bit float.
Value scalar_like(Value x, double value);

/// Any function of base/function.hpp, with its parameters.
Value unary(Fn fn, Value x, double a = 0, double b = 0);
Value binary(Fn fn, Value x, Value y);
Value binary(Fn fn, Value x, double y);
Value ternary(Fn fn, Value x, Value y, Value z);
Value select(Value condition, Value if_true, Value if_false);

inline Value clamp(Value x, double lo, double hi) { return unary(Fn::clamp, x, lo, hi); }
inline Value relu(Value x) { return clamp(x, 0, kInfinity); }
inline Value leaky_relu(Value x, double slope) { return binary(Fn::prelu, x, slope); }
inline Value greater(Value x, Value y) { return binary(Fn::less, y, x); }
inline Value greater_equal(Value x, Value y) { return binary(Fn::less_equal, y, x); }
inline Value logical_not(Value x) { return binary(Fn::equal, x, 0.0); }
inline Value square(Value x) { return binary(Fn::mul, x, x); }
/// A sum in which either term may be no value.
inline Value plus(Value x, Value y) { return x && y ? binary(Fn::add, x, y) : (x ? x : y); }
/// log(1 + x), which is accurate for a small x too.
Value log1p(Value x);

/// Over no axes, it is x. On booleans, max is "any" and min is "all". The arg kinds take one axis and give int64.
Value reduce(Reduction kind, Value x, const Shape& axes, bool keep_dims);
/// Running sums or products.
Value scan(Reduction kind, Value x, int64_t axis, bool exclusive = false, bool reverse = false);

struct MatMulOptions {
  bool transpose_a = false, transpose_b = false;
  Value bias{};           ///< One per column of the result.
  bool raw_sums = false;  ///< Gives the exact int32 sums of two quantized operands, less their zero points.
};
/// As NumPy's, vectors included.
Value matmul(Value a, Value b, const MatMulOptions& options = {});
/// x [..., inputs] by weights [outputs, inputs].
inline Value linear(Value x, Value weights, Value bias = {}) {
  return matmul(x, weights, {.transpose_b = true, .bias = bias});
}

Value softmax(Value x, int64_t axis, bool log = false);
/// (x - mean) / sqrt(variance + epsilon) over the axes from `first` to `last` inclusive. Without `center` it is RMS
/// normalisation. Layer, instance and group norms are this, times a scale, plus a shift.
Value normalize(Value x, int64_t first, int64_t last, double epsilon, bool center = true);

/// The Fourier transform of [..., n, 2], where the last axis is (real, imaginary). The inverse divides by n.
Value fft(Value x, bool inverse = false);

}  // namespace dunnock::ops

namespace dunnock::ir {

#define DUNNOCK_OPERATOR(symbol, fn)                                                    \
  inline Value operator symbol(Value x, Value y) { return ops::binary(Fn::fn, x, y); }  \
  inline Value operator symbol(Value x, double y) { return ops::binary(Fn::fn, x, y); } \
  inline Value operator symbol(double x, Value y) { return ops::binary(Fn::fn, ops::scalar_like(y, x), y); }
DUNNOCK_OPERATOR(+, add)
DUNNOCK_OPERATOR(-, sub)
DUNNOCK_OPERATOR(*, mul)
DUNNOCK_OPERATOR(/, div)
#undef DUNNOCK_OPERATOR

inline Value operator-(Value x) { return ops::unary(Fn::neg, x); }

}  // namespace dunnock::ir
