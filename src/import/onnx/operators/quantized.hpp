// Putting a scale and zero point on integers, and taking them off.
//
// Constant ones become the value's element, so that the rewrites can make integer kernels. Any others are arithmetic.
#pragma once

#include "import/onnx/call.hpp"

namespace dunnock::import::onnx {

/// Where several scales go: one for each index of `axis`, or for each `block` of them.
struct Spread {
  int64_t axis = -1;
  int64_t block = 0;
};

struct Scaled {
  Value raw, scale;
  Value zero{};
};

/// The real numbers that `given` stands for. `key` is the input that it comes from, and tells it from the call's
/// others.
Value dequantized(const Call& c, size_t key, const Scaled& given, Spread spread = {});
/// The same, for the integers in input `i`, which its scale and zero point follow.
inline Value dequantized(const Call& c, size_t i, Spread spread = {}) {
  return dequantized(c, i, {c.in(i), c.in(i + 1), c.maybe(i + 2)}, spread);
}

/// The int32 input `bias`, whose scale is the product of the inputs `x_scale` and `w_scale`. No value if it is absent.
Value dequantized_bias(const Call& c, size_t bias, size_t x_scale, size_t w_scale);

/// x as plain integers of the call's result type, by the inputs `scale` and `scale + 1`.
Value quantized(const Call& c, Value x, size_t scale, Spread spread = {});

/// An operand of MatMulInteger or ConvInteger.
struct Centered {
  Value value;  ///< Quantized with a scale of 1, and with its zero point if that is one constant.
  Value rest;   ///< Otherwise the zero point as int32, which the sums must be corrected for.
};
/// Input `i` with the zero point in input `i + 2`. Several zero points may run along `axis`, if there is one.
Centered centered(const Call& c, size_t i, std::optional<int64_t> axis);

}  // namespace dunnock::import::onnx
