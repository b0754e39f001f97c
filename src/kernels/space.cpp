#include "kernels/space.hpp"

#include "base/numbers.hpp"
#include "base/strided.hpp"

namespace dunnock::kernels {
namespace {

/// Elements in a part: enough to hide the cost of a call, and whole cache lines of any type.
constexpr int64_t kPartElements = 1024;

}  // namespace

Space::Space(const Shape& shape, std::vector<Shape> strides, const std::vector<int64_t>& sizes) {
  const size_t leading = row_axes(shape.size());
  Shape outer = shape.sub(0, leading);
  std::vector<Shape> inner_strides;
  for (Shape& all : strides) {
    inner_strides.push_back(all.sub(leading));
    all = all.sub(0, leading);
  }
  simplify(outer, strides);
  // If the leading axes are not evenly spaced in every operand, only the first of them is the rows.
  Shape inner = outer.sub(1) + shape.sub(leading);
  for (size_t i = 0; i < strides.size(); ++i) inner_strides[i] = strides[i].sub(1) + inner_strides[i];
  simplify(inner, inner_strides);
  shape_ = outer.sub(0, 1) + inner;
  for (size_t i = 0; i < strides.size(); ++i) strides_.push_back(strides[i].sub(0, 1) + inner_strides[i]);

  chunk_ = ceil_div(kPartElements, shape_.sub(2).elements());
  rows_merge_ = true;
  for (size_t i = 0; i < strides_.size(); ++i) {
    Shape& all = strides_[i];
    if (shape_[1] == 1) all[1] = all[0];
    rows_merge_ = rows_merge_ && all[0] == all[1] * shape_[1];
    Access access{all[0] > 0 ? shape_[0] : 0, all[0], sizes[i]};
    for (size_t axis = 1; axis < shape_.size(); ++axis) {
      access.bytes += (shape_[axis] - 1) * all[axis];
      if (all[axis] < 0) access.rows = 0;
    }
    access_.push_back(access);
  }
}

void Space::describe(Operator& op) const {
  op.rows = shape_[0];
  op.parts = ceil_div(shape_[1], chunk_);
  op.access = access_;
  op.efficient_rows = ceil_div(4 * kPartElements, shape_.sub(1).elements());
}

void Space::pop_axis() {
  shape_.pop_back();
  for (Shape& strides : strides_) strides.pop_back();
}

}  // namespace dunnock::kernels
