#include "ops/channels.hpp"

#include "ops/math.hpp"

namespace dunnock::ops {

Value uniform(Value x) { return x.element().varies() ? dequantize(x) : x; }

std::optional<size_t> channel_axis(Value x) {
  if (!x.element().varies()) return {};
  const Quantization& q = *x.element().quantization();
  const auto& zeros = q.zero_points;
  if (q.block > 0 || std::adjacent_find(zeros.begin(), zeros.end(), std::not_equal_to<>()) != zeros.end()) return {};
  return q.axis;
}

Value move_channels(Value x, const std::function<Value(Value)>& move, size_t axis,
                    const std::function<int64_t(int64_t)>& source) {
  if (!channel_axis(x)) return move(uniform(x));
  const Element& element = x.element();
  const Value moved = move(bitcast(x, Element(x.dtype(), 1, element.zero_point())));
  if (moved.elements() == 0) return moved;
  if (!source) return bitcast(moved, element.along(static_cast<int>(axis)));
  Quantization picked{{}, {element.zero_point()}, static_cast<int>(axis)};
  for (int64_t i = 0; i < moved.shape()[axis]; ++i) picked.scales.push_back(element.quantization()->scales[source(i)]);
  return bitcast(moved, Element(x.dtype(), std::move(picked)));
}

}  // namespace dunnock::ops
