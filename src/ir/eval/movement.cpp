#include <cstring>

#include "base/strided.hpp"
#include "ir/eval/rules.hpp"

namespace dunnock::ir::eval {
namespace {

std::byte* element_at(const Array& array, int64_t position) {
  return static_cast<std::byte*>(array.data) + position * static_cast<int64_t>(size_of(array.type.dtype()));
}

/// Fills `out` from the view of `in` that starts at `first` and has these strides.
void gather_view(const Array& in, int64_t first, const Shape& strides, const Array& out) {
  copy_strided(out.data, dense_strides(out.shape()), element_at(in, first), strides, out.shape(),
               size_of(out.type.dtype()));
}

}  // namespace

void run(const Transpose& op, Arrays in, Arrays out) {
  const Shape dense = dense_strides(in[0].shape());
  Shape strides;
  for (const int64_t axis : op.order) strides.push_back(dense[axis]);
  gather_view(in[0], 0, strides, out[0]);
}

void run(const Slice& op, Arrays in, Arrays out) {
  Shape strides = dense_strides(in[0].shape());
  int64_t first = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    first += op.start[axis] * strides[axis];
    if (op.size[axis] > 1) strides[axis] *= op.step[axis];
  }
  gather_view(in[0], first, strides, out[0]);
}

void run(const Broadcast& /*op*/, Arrays in, Arrays out) {
  gather_view(in[0], 0, broadcast_strides(in[0].shape(), dense_strides(in[0].shape())), out[0]);
}

void run(const Pad& op, Arrays in, Arrays out) {
  const Shape& shape = out[0].shape();
  const Shape strides = dense_strides(in[0].shape());
  for (int64_t position = 0, size = out[0].size(); position < size; ++position) {
    int64_t source = 0;
    int64_t rest = position;
    for (size_t axis = shape.size(); axis-- > 0 && source >= 0; rest /= shape[axis]) {
      const int64_t at = padded_source(rest % shape[axis] - op.before[axis], in[0].shape()[axis], op.mode);
      source = at < 0 ? -1 : source + at * strides[axis];
    }
    std::memcpy(element_at(out[0], position), source < 0 ? in[1].data : element_at(in[0], source),
                size_of(out[0].type.dtype()));
  }
}

void run(const Concat& op, Arrays in, Arrays out) {
  const Shape strides = dense_strides(out[0].shape());
  int64_t first = 0;
  for (const Array& part : in) {
    copy_strided(element_at(out[0], first), strides, part.data, dense_strides(part.shape()), part.shape(),
                 size_of(part.type.dtype()));
    first += part.shape()[op.axis] * strides[op.axis];
  }
}

}  // namespace dunnock::ir::eval
