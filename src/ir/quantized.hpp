// The formulas of quantized arithmetic. Every backend follows these, which is why all give the same bits.
//
// Dequantizing is float(stored - zero point) * scale. Quantizing multiplies by `step_factor` and ends in `to_steps`.
// An operator with integer sums converts its exact sum to float, multiplies it once, and ends in `to_steps` too. Any
// other operator dequantizes, computes in float32 with no fused multiply-add, and quantizes.
#pragma once

#include <cmath>
#include <vector>

#include "ir/primitives.hpp"

namespace dunnock::ir {

inline float step_factor(float scale) { return 1.0F / scale; }

/// Rounds halves to even, adds the zero point and clamps. NaN gives the least value.
inline int64_t to_steps(float scaled, int32_t zero_point, IntegerRange range) {
  if (std::isnan(scaled)) return range.lo;
  return saturate<int64_t>(std::clamp(static_cast<double>(std::nearbyint(scaled)) + zero_point,
                                      static_cast<double>(range.lo), static_cast<double>(range.hi)));
}

/// The stored value for a real number, in an element that is quantized per tensor.
inline int64_t quantize(float real, const Element& element) {
  return to_steps(real * step_factor(element.scale()), element.zero_point(), range_of(element.dtype()));
}

/// Whether the elements can be summed exactly, as the integers that they are stored as.
inline bool is_summable(const Element& element) { return element.per_tensor() && size_of(element.dtype()) <= 2; }

/// Whether a Conv or MatMul on these operands has integer sums: the data is summable, the weights have one scale or one
/// per output channel, and any bias is an integer in the unit of the sums.
bool has_integer_sums(const Op& op, std::span<const Type* const> operands);

/// What one channel's sum is multiplied by, in such an operator.
float product_multiplier(const Element& data, const Element& weights, int64_t channel, const Element& result);

/// What a sum over summable `data` is multiplied by, to give its mean over `count` elements.
float sum_multiplier(const Element& data, int64_t count, const Element& result);

}  // namespace dunnock::ir
