// Cutting an elementwise operator's planes into blocks, so that an operand with any strides can be made dense.
#pragma once

#include "kernels/plane.hpp"
#include "kernels/space.hpp"

namespace dunnock::kernels {

/// The elements in a block that has such copies. A few of them fit the smallest first-level cache.
constexpr int64_t kBlock = 1024;
/// A row of this many elements pays for a call of its own.
constexpr int64_t kLongRow = 256;

struct Block {
  int64_t rows, columns;

  int64_t size() const { return rows * columns; }
  bool is_dense_in(const Plane& plane, int64_t element_size) const {
    return (columns == 1 || plane.column_stride == element_size) &&
           (rows == 1 || plane.row_stride == columns * element_size);
  }
  /// The elements with no gaps: where they are, or else in `spare`.
  std::byte* gather(const Plane& from, int64_t element_size, std::byte* spare) const {
    if (is_dense_in(from, element_size)) return from.data;
    copy_plane({spare, columns * element_size, element_size}, from, rows, columns, element_size);
    return spare;
  }
  /// Where to write them with no gaps, for `scatter`.
  std::byte* place(const Plane& to, int64_t element_size, std::byte* spare) const {
    return is_dense_in(to, element_size) ? to.data : spare;
  }
  void scatter(const Plane& to, int64_t element_size, std::byte* dense) const {
    if (dense != to.data) copy_plane(to, {dense, columns * element_size, element_size}, rows, columns, element_size);
  }
};

/// Calls `f(plane_of, block)` for blocks of at most `most` elements of the planes along the last two axes, where
/// `plane_of(operand)` is the block's place in an operand. Short rows go several to a block.
template <class F>
void for_each_block(const Space& space, const Call& call, int64_t most, F f) {
  const size_t last = space.shape().size() - 1;
  space.for_each_box(call, std::array{last - 1, last}, [&](const Space::Pointers& origin, auto extents) {
    const int64_t rows = extents[0];
    const int64_t columns = extents[1];
    const int64_t height = rows * columns <= most ? rows : std::max<int64_t>(most / columns, 1);
    for (int64_t row = 0; row < rows; row += height) {
      for (int64_t column = 0; column < columns; column += std::min(most, columns)) {
        const auto plane_of = [&](size_t i) {
          const int64_t down = space.stride(i, last - 1);
          const int64_t across = space.stride(i, last);
          return Plane{origin[i] + row * down + column * across, down, across};
        };
        f(plane_of, Block{std::min(height, rows - row), std::min(most, columns - column)});
      }
    }
  });
}

}  // namespace dunnock::kernels
