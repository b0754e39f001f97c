// The positions that an elementwise operator or a copy goes through, as rows, parts and planes.
#pragma once

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "kernels/operator.hpp"

namespace dunnock::kernels {

/// How many leading axes of a tensor count as its rows: all but the last two of an image, and all but the last of
/// anything smaller. Operators agree on this, so that they can run in the same bands.
inline size_t row_axes(size_t rank) { return rank >= 4 ? rank - 2 : rank >= 1 ? rank - 1 : 0; }

class Space {
 public:
  /// Each operand has a stride in bytes for each axis of `shape`, and an element size.
  Space(const Shape& shape, std::vector<Shape> strides, const std::vector<int64_t>& sizes);

  /// Sets the operator's rows, parts and accesses.
  void describe(Operator& op) const;

  /// It has two axes at least. The first is the rows, and the parts split the second.
  const Shape& shape() const { return shape_; }
  int64_t stride(size_t operand, size_t axis) const { return strides_[operand][axis]; }
  /// Drops the last axis.
  void pop_axis();

  using Pointers = std::array<std::byte*, kMostOperands>;

  /// Calls `f(pointers, extents)` for each box, along these axes, of a call's share.
  template <size_t kAxes, class F>
  void for_each_box(const Call& call, std::array<size_t, kAxes> axes, F f) const {
    std::array<int64_t, Shape::kMaxRank> extent;
    std::array<int64_t, Shape::kMaxRank> at;
    std::copy(shape_.begin(), shape_.end(), extent.begin());
    std::fill_n(at.begin(), shape_.size(), 0);
    const int64_t start = call.parts.first * chunk_;
    extent[0] = call.rows.size();
    extent[1] = std::min(call.parts.end * chunk_, shape_[1]) - start;
    if (rows_merge_ && extent[1] == shape_[1]) extent[1] *= std::exchange(extent[0], 1);
    Pointers pointers;
    for (size_t i = 0; i < strides_.size(); ++i) {
      pointers[i] = call.operands[i].row(call.rows.first, strides_[i][0]) + start * strides_[i][1];
    }
    std::array<int64_t, kAxes> box;
    for (size_t i = 0; i < kAxes; ++i) box[i] = std::exchange(extent[axes[i]], 1);
    for (size_t axis = 1; axis > 0;) {
      f(pointers, box);
      for (axis = shape_.size(); axis > 0; --axis) {
        if (extent[axis - 1] == 1) continue;
        const bool wraps = ++at[axis - 1] == extent[axis - 1];
        for (size_t i = 0; i < strides_.size(); ++i)
          pointers[i] += strides_[i][axis - 1] * (wraps ? 1 - extent[axis - 1] : 1);
        if (!wraps) break;
        at[axis - 1] = 0;
      }
    }
  }

 private:
  Shape shape_;
  std::vector<Shape> strides_;
  std::vector<Access> access_;
  int64_t chunk_ = 1;
  bool rows_merge_ = false;
};

}  // namespace dunnock::kernels
