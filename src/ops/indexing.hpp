// Builder functions that take positions from data. Indices are of any integer type. A negative one counts from the
// end, and one out of range fails the run.
#pragma once

#include <utility>

#include "ops/math.hpp"

namespace dunnock::ops {

/// A position along an axis of `size`, as one that is not negative.
Value from_front(Value position, int64_t size);
/// For each axis of `shape`, an array of that shape whose elements are their own positions along the axis.
Values coordinates_in(Graph& graph, const Shape& shape, DType dtype);

/// As NumPy's `take`, within the first `batch_dims` axes of both.
Value gather(Value data, Value indices, int64_t axis, int64_t batch_dims = 0);
/// The last axis of `indices` holds coordinates into the axes of `data` that follow the batch axes.
Value gather_nd(Value data, Value indices, int64_t batch_dims = 0);
/// As NumPy's `take_along_axis`. The other axes of `indices` may be shorter than those of `data`.
Value gather_elements(Value data, Value indices, int64_t axis);

/// The inverses of those. `combine` is add, mul, min, max, or convert to replace. Updates are applied in order.
Value scatter_nd(Value data, Value indices, Value updates, Fn combine = Fn::convert);
Value scatter_elements(Value data, Value indices, Value updates, int64_t axis, Fn combine = Fn::convert);

/// (values, int64 indices), sorted. Ties go to the lower index.
std::pair<Value, Value> top_k(Value x, int64_t k, int64_t axis = -1, bool largest = true);

/// The int64 coordinates [count, rank] of the elements that are not zero, in row-major order.
Value nonzero(Value x);

/// A new axis of size `depth` that is `on` at each index and `off` elsewhere. An index outside [0, depth) is all off.
Value one_hot(Value indices, int64_t depth, Value on, Value off, int64_t axis);

/// Evenly spaced values from `start` up to, and not including, `limit`, in the type of `start`.
Value arange(Value start, Value limit, Value step);

}  // namespace dunnock::ops
