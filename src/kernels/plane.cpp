#include "kernels/plane.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

namespace dunnock::kernels {
namespace {

/// Four elements, in the compiler's own vectors: every processor has these shuffles, and wider ones gain little.
using Quad = uint32_t __attribute__((vector_size(16)));
constexpr int64_t kQuadElement = sizeof(uint32_t);

Quad load_quad(const std::byte* from) {
  Quad quad;
  std::memcpy(&quad, from, sizeof quad);
  return quad;
}

/// Writes the transpose of four quads.
inline void store_transposed(Quad a, Quad b, Quad c, Quad d, std::byte* to, int64_t stride) {
  const Quad ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
  const Quad ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
  const Quad cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5);
  const Quad cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
  const auto store = [&](int64_t row, Quad quad) { std::memcpy(to + row * stride, &quad, sizeof quad); };
  store(0, __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5));
  store(1, __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7));
  store(2, __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5));
  store(3, __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7));
}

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

/// The result is dense along its columns, and the source along its rows.
void transpose(Plane to, Plane from, int64_t rows, int64_t columns) {
  constexpr int64_t kBlock = 16;  // a cache line of elements
  const int64_t step = from.column_stride;
  for (int64_t block = 0; block < rows; block += kBlock) {
    for (int64_t next = 0; next < columns; next += 4) {
      const int64_t column = std::min(next, columns - 4);  // the last ones reach back over what is done
      for (int64_t i = block; i < std::min(block + kBlock, rows); i += 4) {
        const int64_t row = std::min(i, rows - 4);
        const std::byte* in = from.data + row * kQuadElement + column * step;
        store_transposed(load_quad(in), load_quad(in + step), load_quad(in + 2 * step), load_quad(in + 3 * step),
                         to.data + row * to.row_stride + column * kQuadElement, to.row_stride);
      }
    }
  }
}

/// Three planes into dense pixels, which is how a channels-first photograph comes in. Each store spills one element
/// into the next pixel, which the next store then covers.
void interleave_three(Plane to, Plane from, int64_t rows) {
  int64_t row = 0;
  for (; row + 4 < rows; row += 4) {
    const std::byte* in = from.data + row * kQuadElement;
    store_transposed(load_quad(in), load_quad(in + from.column_stride), load_quad(in + 2 * from.column_stride), Quad{},
                     to.data + row * to.row_stride, to.row_stride);
  }
  to.data += row * to.row_stride;
  from.data += row * kQuadElement;
  copy_short<kQuadElement>(to, from, rows - row, 3, kQuadElement);
}

/// The same for bytes.
void interleave_three_bytes(Plane to, Plane from, int64_t rows) {
  using Bytes = uint8_t __attribute__((vector_size(16)));
  int64_t row = 0;
  for (; row + 16 < rows; row += 16) {
    const auto plane = [&](int64_t i) {
      return std::bit_cast<Bytes>(load_quad(from.data + row + i * from.column_stride));
    };
    const auto low = [](Bytes a, Bytes b) {
      return __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    };
    const auto high = [](Bytes a, Bytes b) {
      return __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    };
    const Bytes first = low(plane(0), plane(2));
    const Bytes second = low(plane(1), Bytes{});
    const Bytes third = high(plane(0), plane(2));
    const Bytes fourth = high(plane(1), Bytes{});
    const auto pairs = std::bit_cast<std::array<uint64_t, 8>>(
        std::array{low(first, second), high(first, second), low(third, fourth), high(third, fourth)});
    for (int64_t i = 0; i < 8; ++i) {
      const uint64_t packed = (pairs[i] & 0xFFFFFFU) | pairs[i] >> 32U << 24U;
      std::memcpy(to.data + 3 * (row + 2 * i), &packed, sizeof packed);
    }
  }
  to.data += 3 * row;
  from.data += row;
  copy_short<1>(to, from, rows - row, 3, 1);
}

}  // namespace

void copy_plane(Plane to, Plane from, int64_t rows, int64_t columns, int64_t size) {
  if (to.column_stride == size && from.column_stride == size && columns > 1) {
    return copy_plane({to.data, 0, to.row_stride}, {from.data, 0, from.row_stride}, 1, rows, columns * size);
  }
  if (to.column_stride == size && from.column_stride == 0 && (size == 1 || size == 4)) {
    return (size == 1 ? repeat<uint8_t> : repeat<uint32_t>)(to, from, rows, columns);
  }
  if (size == kQuadElement && to.column_stride == size && from.row_stride == size && rows >= 4) {
    if (columns >= 4) return transpose(to, from, rows, columns);
    if (columns == 3 && to.row_stride == 3 * size) return interleave_three(to, from, rows);
  }
  if (size == 1 && columns == 3 && to.column_stride == 1 && to.row_stride == 3 && from.row_stride == 1)
    return interleave_three_bytes(to, from, rows);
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
