// Walking over arrays that have strides.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "dunnock/tensor.hpp"

namespace dunnock {

/// Row-major strides, in units of which an element takes `unit`.
Shape dense_strides(const Shape& shape, int64_t unit = 1);

/// `strides`, with 0 for each dimension that is 1, which is how an operand is broadcast.
Shape broadcast_strides(const Shape& shape, Shape strides);

/// Drops the dimensions that are 1, and merges neighbours that every one of `strides` walks as one. It leaves at least
/// `min_rank` dimensions, by putting 1s in front.
void simplify(Shape& shape, std::span<Shape> strides, size_t min_rank = 1);

/// The strides that show the same elements, in the same order, with the shape `to`; if there are any.
std::optional<Shape> reshape_strides(Shape from, Shape strides, const Shape& to);

/// How far the last element is from the first, in the strides' unit. The shape is not empty.
inline int64_t last_offset(const Shape& shape, const Shape& strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset += (shape[axis] - 1) * strides[axis];
  return offset;
}

/// Where the element that is `position`th in row-major order lies.
inline int64_t offset_of(int64_t position, const Shape& shape, const Shape& strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 1 && position > 0; position /= shape[axis]) {
    offset += position % shape[axis] * strides[axis];
  }
  return shape.empty() ? 0 : offset + position * strides[0];
}

/// Calls `f(offsets, count, steps)` for each run of elements of N operands, in row-major order.
template <size_t N, class F>
void for_each_run(Shape shape, std::array<Shape, N> strides, F f) {
  if (shape.elements() == 0) return;
  simplify(shape, strides);
  const size_t last = shape.size() - 1;
  std::array<int64_t, N> offsets{};
  std::array<int64_t, N> steps{};
  for (size_t i = 0; i < N; ++i) steps[i] = strides[i][last];
  Shape at = Shape::filled(last, 0);
  for (size_t axis = 1; axis > 0;) {
    f(offsets, shape[last], steps);
    for (axis = last; axis > 0; --axis) {
      const bool wraps = ++at[axis - 1] == shape[axis - 1];
      for (size_t i = 0; i < N; ++i) offsets[i] += strides[i][axis - 1] * (wraps ? 1 - shape[axis - 1] : 1);
      if (!wraps) break;
      at[axis - 1] = 0;
    }
  }
}

/// The plain way to copy between two strided arrays. Strides count elements.
void copy_strided(void* to, const Shape& to_strides, const void* from, const Shape& from_strides, const Shape& shape,
                  size_t element_size);

}  // namespace dunnock
