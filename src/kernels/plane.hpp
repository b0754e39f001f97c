// Copying a rectangle of elements between any two sets of strides.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dunnock::kernels {

/// Strides are in bytes, and may be zero or negative on the source.
struct Plane {
  std::byte* data;
  int64_t row_stride, column_stride;
};

/// An element is `size` bytes, which may be any number.
void copy_plane(Plane to, Plane from, int64_t rows, int64_t columns, int64_t size);

/// Writes `count` copies of a 32-bit pattern.
void fill_lanes(std::byte* to, int64_t count, uint32_t pattern);

}  // namespace dunnock::kernels
