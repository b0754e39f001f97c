#include "kernels/plane.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/zip.hpp"

namespace dunnock::kernels {
namespace {

/// Each element in turn, by `move(to, from)`.
template <class Move>
void copy_each(Plane to, Plane from, int64_t rows, int64_t columns, Move move) {
  if (columns < 4 && rows > columns) {  // the longer loop goes inside
    std::swap(rows, columns);
    std::swap(to.row_stride, to.column_stride);
    std::swap(from.row_stride, from.column_stride);
  }
  for (int64_t row = 0; row < rows; ++row) {
    std::byte* out = to.data + row * to.row_stride;
    const std::byte* in = from.data + row * from.row_stride;
#pragma GCC unroll 4
    for (int64_t i = 0; i < columns; ++i) move(out + i * to.column_stride, in + i * from.column_stride);
  }
}

/// For a size from kChunk up to twice that: two moves, which overlap.
template <int64_t kChunk>
void copy_short(Plane to, Plane from, int64_t rows, int64_t columns, int64_t size) {
  if (size == kChunk)
    return copy_each(to, from, rows, columns, [](auto* out, const auto* in) { std::memcpy(out, in, kChunk); });
  copy_each(to, from, rows, columns, [last = size - kChunk](std::byte* out, const std::byte* in) {
    std::memcpy(out, in, kChunk);
    std::memcpy(out + last, in + last, kChunk);
  });
}

template <class T>
void repeat(Plane to, Plane from, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    T value;
    std::memcpy(&value, from.data + row * from.row_stride, sizeof value);
    std::fill_n(reinterpret_cast<T*>(to.data + row * to.row_stride), columns, value);
  }
}

// In all of these, the result is dense along its columns, and the source along its rows. A last block that is too large
// reaches back over what is done.

template <class T>
void transpose_squares(Plane to, Plane from, int64_t rows, int64_t columns) {
  using Z = Zip<T>;
  constexpr int64_t kLine = 64 / Z::kSize;
  for (int64_t line = 0; line < rows; line += kLine) {
    for (int64_t next = 0; next < columns; next += Z::kLanes) {
      const int64_t column = std::min(next, columns - Z::kLanes);
      for (int64_t i = line; i < std::min(line + kLine, rows); i += Z::kLanes) {
        const int64_t row = std::min(i, rows - Z::kLanes);
        typename Z::template Block<Z::kLanes> block;
        block.load(from.data + row * Z::kSize + column * from.column_stride, from.column_stride);
        block.template transpose<Z::kLanes>();
        block.store(to.data + row * to.row_stride + column * Z::kSize, to.row_stride);
      }
    }
  }
}

/// A few long columns into dense rows; or, with `kApart`, dense columns into a few long rows.
template <class T, int64_t kFew, bool kApart>
void interleave(Plane to, Plane from, int64_t length) {
  using Z = Zip<T>;
  for (int64_t next = 0; next < length; next += Z::kLanes) {
    const int64_t at = std::min(next, length - Z::kLanes) * Z::kSize;
    typename Z::template Block<kFew> block;
    block.load(from.data + (kApart ? at * kFew : at), kApart ? 16 : from.column_stride);
    block.template transpose<kApart ? Z::kLanes : kFew>();
    block.store(to.data + (kApart ? at : at * kFew), kApart ? to.row_stride : 16);
  }
}

/// Three columns, which is how a channels-first photograph comes in. Each row is stored with a fourth element, which
/// spills into the next row and is then covered.
template <class T>
void interleave_three(Plane to, Plane from, int64_t rows) {
  using Z = Zip<T>;
  int64_t row = 0;
  for (; row + Z::kLanes < rows; row += Z::kLanes) {
    typename Z::template Block<4> block{};
    block.load(from.data + row * Z::kSize, from.column_stride, 3);
    block.template transpose<4>();
#pragma GCC unroll 16
    for (int64_t i = 0; i < Z::kLanes; ++i) {
      std::memcpy(to.data + (row + i) * 3 * Z::kSize, reinterpret_cast<const std::byte*>(&block) + i * 4 * Z::kSize,
                  4 * Z::kSize);
    }
  }
  to.data += row * to.row_stride;
  from.data += row * Z::kSize;
  copy_short<Z::kSize>(to, from, rows - row, 3, Z::kSize);
}

template <class T>
void transpose(Plane to, Plane from, int64_t rows, int64_t columns) {
  using Z = Zip<T>;
  if (std::min(rows, columns) >= Z::kLanes) return transpose_squares<T>(to, from, rows, columns);
  if (rows >= Z::kLanes && to.row_stride == columns * Z::kSize) {
    if (columns == 2) return interleave<T, 2, false>(to, from, rows);
    if (columns == 3) return interleave_three<T>(to, from, rows);
    if (columns == 4) return interleave<T, 4, false>(to, from, rows);
    if (columns == 8) return interleave<T, 8, false>(to, from, rows);
  }
  if (columns >= Z::kLanes && from.column_stride == rows * Z::kSize) {
    if (rows == 2) return interleave<T, 2, true>(to, from, columns);
    if (rows == 4) return interleave<T, 4, true>(to, from, columns);
    if (rows == 8) return interleave<T, 8, true>(to, from, columns);
  }
  copy_short<Z::kSize>(to, from, rows, columns, Z::kSize);
}

}  // namespace

void copy_plane(Plane to, Plane from, int64_t rows, int64_t columns, int64_t size) {
  if (to.column_stride == size && from.column_stride == size && columns > 1) {
    return copy_plane({to.data, 0, to.row_stride}, {from.data, 0, from.row_stride}, 1, rows, columns * size);
  }
  if (to.column_stride == size && from.column_stride == 0 && (size == 1 || size == 4)) {
    return (size == 1 ? repeat<uint8_t> : repeat<uint32_t>)(to, from, rows, columns);
  }
  if (to.column_stride == size && from.row_stride == size && (size == 1 || size == 2 || size == 4 || size == 8)) {
    return (size == 1   ? transpose<uint8_t>
            : size == 2 ? transpose<uint16_t>
            : size == 4 ? transpose<uint32_t>
                        : transpose<uint64_t>)(to, from, rows, columns);
  }
  if (size > 128)
    return copy_each(to, from, rows, columns, [=](auto* out, const auto* in) { std::memcpy(out, in, size); });
  const auto copy = size >= 64   ? copy_short<64>
                    : size >= 32 ? copy_short<32>
                    : size >= 16 ? copy_short<16>
                    : size >= 8  ? copy_short<8>
                    : size >= 4  ? copy_short<4>
                    : size >= 2  ? copy_short<2>
                                 : copy_short<1>;
  if (size > 0) copy(to, from, rows, columns, size);
}

void fill_lanes(std::byte* to, int64_t count, uint32_t pattern) {
  constexpr int64_t kWorthACall = 64;
  if (count >= kWorthACall && pattern == (pattern & 0xFFU) * 0x1010101U) {
    std::memset(to, static_cast<int>(pattern & 0xFFU), count * sizeof pattern);
    return;
  }
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * sizeof pattern, &pattern, sizeof pattern);
}

}  // namespace dunnock::kernels
