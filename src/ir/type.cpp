#include "ir/type.hpp"

#include <cmath>

namespace dunnock::ir {

Element::Element(DType dtype, Quantization quantization) : dtype_(dtype) {
  auto& [scales, zero_points, axis, block] = quantization;
  require(is_integer(dtype), "{} values cannot be quantized", dtype);
  require(!scales.empty(), "quantization needs at least one scale");
  if (zero_points.size() <= 1) zero_points.assign(scales.size(), zero_points.empty() ? 0 : int32_t{zero_points[0]});
  require(zero_points.size() == scales.size(), "there are {} scales and {} zero points", scales.size(),
          zero_points.size());
  for (const float scale : scales)
    require(scale > 0 && std::isfinite(scale), "a scale is {}, and must be positive", scale);
  const auto [lo, hi] = range_of(dtype);
  for (const int32_t zero : zero_points)
    require(zero >= lo && zero <= hi, "the zero point {} does not fit {}", zero, dtype);
  if (quantization.per_tensor()) {
    axis = 0;
    block = 0;
  }
  require(axis >= 0 && block >= 0, "the quantized axis {} or block size {} is negative", axis, block);
  const Digest digest = Digest::of(dtype, scales, zero_points, axis, block);
  shared_ = std::make_shared<const Shared>(Shared{std::move(quantization), digest});
}

Element Element::along(int axis) const {
  if (!varies() || quantization()->axis == axis) return *this;
  Quantization moved = *quantization();
  moved.axis = axis;
  return {dtype_, std::move(moved)};
}

void Type::validate() const {
  shape.elements();
  if (!element.varies()) return;
  const Quantization& q = *element.quantization();
  const auto axis = static_cast<size_t>(q.axis);
  require(axis < shape.size(), "the quantized axis {} is not in the shape {}", axis, shape);
  Shape scales{shape[axis]};
  if (q.block > 0) {
    scales = shape;
    scales[axis] = shape[axis] == 0 ? 0 : (shape[axis] - 1) / q.block + 1;
  }
  require(std::cmp_equal(scales.elements(), q.scales.size()), "{} scales do not fit axis {} of the shape {}",
          q.scales.size(), axis, shape);
}

std::string to_string(const Element& element) {
  if (!element.quantized()) return to_string(element.dtype());
  if (element.per_tensor()) return text("{}({:g}, {})", element.dtype(), element.scale(), element.zero_point());
  const Quantization& q = *element.quantization();
  return text("{}(per {} on axis {})", element.dtype(), q.block > 0 ? text("{}", q.block) : "channel", q.axis);
}

std::string to_string(const Type& type) { return text("{} {}", type.element, type.shape); }

}  // namespace dunnock::ir
