#include "ops/indexing.hpp"

#include <cmath>

#include "base/strided.hpp"
#include "ops/channels.hpp"

namespace dunnock::ops {
namespace {

Value as_indices(Value indices) {
  require(is_integer(indices.dtype()), "indices must be integers, not {}", indices.element());
  indices = bitcast(indices, indices.dtype());
  return indices.dtype() == DType::i32 ? indices : convert(indices, DType::i64);
}

/// 0, 1, ... along `axis`, with the rank of `shape`.
Value positions_along(Graph& graph, const Shape& shape, size_t axis, DType dtype) {
  Shape line = Shape::filled(shape.size(), 1);
  line[axis] = shape[axis];
  return reshape(iota(graph, shape[axis], dtype), line);
}

/// One of the table's lists of parameters, as [rows, blocks, 1].
template <class T>
Value parameters_of(Value table, std::vector<T> Quantization::* list) {
  const Element& element = table.element();
  const ir::Type type{dtype_of<T>(), {table.dim(0), std::ssize(element.quantization()->scales) / table.dim(0), 1}};
  const auto make = [=] { return Tensor((element.quantization()->*list).data(), type.shape).clone(); };
  return table.graph().add_constant(type, ir::Constant::lazy(Digest::of(element, type), type.bytes(), make));
}

/// Whether it is a matrix of bytes with a scale for each row, or for each block of a row.
bool has_row_scales(Value table) {
  const Quantization* q = table.element().quantization();
  return table.element().varies() && table.rank() == 2 && size_of(table.dtype()) == 1 && table.elements() > 0 &&
         (q->block == 0 ? q->axis == 0 : q->axis == 1 && table.dim(1) % q->block == 0);
}

/// Only the rows that are picked become float32, so a large table stays small.
Value look_up_rows(Value table, Value indices) {
  const auto picked = [&](Value all) { return convert(gather(all, indices, 0), DType::f32); };
  const Value scales = parameters_of(table, &Quantization::scales);
  const Value steps = reshape(bitcast(table, table.dtype()), {table.dim(0), scales.dim(1), -1});
  const Value rows = (picked(steps) - picked(parameters_of(table, &Quantization::zero_points))) * picked(scales);
  return reshape(rows, indices.shape() + Shape{table.dim(1)});
}

}  // namespace

Value from_front(Value position, int64_t size) {
  return select(binary(Fn::less, position, 0.0), position + static_cast<double>(size), position);
}

Values coordinates_in(Graph& graph, const Shape& shape, DType dtype) {
  Values coordinates;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    coordinates.push_back(broadcast_to(positions_along(graph, shape, axis, dtype), shape));
  return coordinates;
}

Value gather(Value data, Value indices, int64_t axis, int64_t batch_dims) {
  const size_t at = wrap_axis(axis, data.rank());
  if (batch_dims < 0) batch_dims += indices.rank();
  require(batch_dims >= 0, "there are too few axes in indices of {} for the batch", indices.shape());
  indices = as_indices(indices);
  if (indices.constant() && indices.elements() == 1 && batch_dims == 0) {
    return reshape(index(data, axis, indices.ints()[0]),
                   data.shape().sub(0, at) + indices.shape() + data.shape().sub(at + 1));
  }
  if (at == 0 && batch_dims == 0 && has_row_scales(data)) return look_up_rows(data, indices);
  return data.graph().add(ir::Gather{at, static_cast<size_t>(batch_dims)}, {uniform(data), unsqueeze(indices, {-1})});
}

Value gather_nd(Value data, Value indices, int64_t batch_dims) {
  require(batch_dims >= 0, "there cannot be {} batch axes", batch_dims);
  const auto axis = static_cast<size_t>(batch_dims);
  return data.graph().add(ir::Gather{axis, axis}, {uniform(data), as_indices(indices)});
}

Value gather_elements(Value data, Value indices, int64_t axis) {
  require(data.rank() == indices.rank(), "indices of {} do not fit {}", indices.shape(), data.shape());
  std::vector<Range> used;
  for (const int64_t dim : indices.shape()) used.push_back({0, dim});
  used[wrap_axis(axis, data.rank())] = {};
  const Value picked =
      gather(move_axis(slice(data, used), axis, -1), move_axis(indices, axis, -1), -1, data.rank() - 1);
  return move_axis(picked, -1, axis);
}

Value scatter_nd(Value data, Value indices, Value updates, Fn combine) {
  if (data.element() != updates.element() && data.element().real()) data = dequantize(data);
  data = uniform(data);
  return data.graph().add(ir::Scatter{combine}, {data, as_indices(indices), convert(updates, data.element())});
}

Value scatter_elements(Value data, Value indices, Value updates, int64_t axis, Fn combine) {
  require(data.rank() == indices.rank(), "indices of {} do not fit {}", indices.shape(), data.shape());
  indices = as_indices(indices);
  Values coordinates = coordinates_in(data.graph(), indices.shape(), indices.dtype());
  coordinates[wrap_axis(axis, data.rank())] = indices;
  return scatter_nd(data, stack(coordinates, -1), updates, combine);
}

std::pair<Value, Value> top_k(Value x, int64_t k, int64_t axis, bool largest) {
  const Value values = x.graph().add(ir::TopK{k, largest}, {move_axis(uniform(x), axis, -1)});
  return {move_axis(values, -1, axis), move_axis(values.result(1), -1, axis)};
}

Value nonzero(Value x) {
  Graph& graph = x.graph();
  const Value mask = reshape(convert(x, DType::boolean), {x.elements()});
  const Value ones = convert(mask, DType::i64);
  const int64_t count = reduce(Reduction::sum, ones, {0}, false).ints()[0];
  // Each position goes to its place among those that count. All the others go to a spare place at the end.
  const Value places =
      select(mask, scan(Reduction::sum, ones, 0, true), scalar(graph, static_cast<double>(count), DType::i64));
  const Value packed =
      scatter_nd(full(graph, {count + 1}, 0, DType::i64), unsqueeze(places, {-1}), iota(graph, x.elements()));
  return binary(Fn::rem, unsqueeze(slice(packed, 0, {0, count}), {-1}) / list(graph, dense_strides(x.shape())),
                list(graph, x.shape()));
}

Value one_hot(Value indices, int64_t depth, Value on, Value off, int64_t axis) {
  const Value raised = unsqueeze(as_indices(indices), {axis});
  Shape shape = raised.shape();
  const size_t at = wrap_axis(axis, raised.rank());
  shape[at] = depth;
  const Value hit = binary(Fn::equal, raised, positions_along(indices.graph(), shape, at, raised.dtype()));
  return select(hit, reshape(on, {}), reshape(off, {}));
}

Value arange(Value start, Value limit, Value step) {
  start = reshape(start, {});
  step = reshape(step, {});
  // Only the count is resolved, so ranges of one length share a plan.
  const auto wide = [&](Value x) { return start.element().real() ? dequantize(x) : convert(x, DType::i64); };
  const Value steps = binary(Fn::floor_div, wide(start) - wide(reshape(limit, {})), wide(step));
  const Value valid = binary(Fn::not_equal, step, 0.0);
  const std::vector<double> known =
      stack(std::array{convert(steps, DType::f64), convert(valid, DType::f64)}, 0).reals();
  require(known[1] != 0, "a range's step is 0");
  const int64_t count = saturate<int64_t>(std::max(-known[0], 0.0));
  return convert(start + iota(start.graph(), count, start.element().quantized() ? DType::f32 : start.dtype()) * step,
                 start.element());
}

}  // namespace dunnock::ops
