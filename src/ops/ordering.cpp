#include "ops/ordering.hpp"

namespace dunnock::ops {
namespace {

/// The positions that sort a vector, keeping equal elements in order.
Value sort_order(Value x) { return top_k(x, x.dim(0), 0, false).second; }

/// The permutation that undoes `order`.
Value invert(Value order) {
  const Value positions = iota(order.graph(), order.dim(0));
  return scatter_nd(positions, unsqueeze(order, {1}), positions);
}

}  // namespace

Value reverse_sequence(Value x, Value lengths, int64_t time_axis, int64_t batch_axis) {
  const auto time = static_cast<int64_t>(wrap_axis(time_axis, x.rank()));
  const auto batch = static_cast<int64_t>(wrap_axis(batch_axis, x.rank()));
  require(time != batch, "the time and batch axes are both {}", time);
  Shape order{batch, time};
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (axis != batch && axis != time) order.push_back(axis);
  }

  const Value steps = iota(x.graph(), x.dim(time), DType::i32);
  const Value ends = reshape(convert(lengths, DType::i32), {x.dim(batch), 1});
  const Value sources = select(binary(Fn::less, steps, ends), ends - 1 - steps, steps);
  return transpose(gather(transpose(x, order), sources, 1, 1), inverse_of(order));
}

Value update_slice(Value x, Value update, Value starts) {
  require(update.rank() == x.rank() && starts.elements() == x.rank(), "an update of {} at {} positions does not fit {}",
          update.shape(), starts.elements(), x.shape());
  // The axes from `depth` on are replaced whole, so only those before it need coordinates.
  int64_t depth = 0;
  std::vector<int64_t> room;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    room.push_back(x.dim(axis) - update.dim(axis));
    require(room.back() >= 0, "an update of {} does not fit {}", update.shape(), x.shape());
    if (room.back() > 0) depth = axis + 1;
  }
  if (depth == 0) return convert(update, x.element());
  room.resize(static_cast<size_t>(depth));

  Graph& graph = x.graph();
  const Value wanted = slice(convert(reshape(starts, {-1}), DType::i64), 0, {0, depth});
  const Value corner = binary(Fn::min, binary(Fn::max, wanted, 0.0), constant(graph, room));
  const Values coordinates = coordinates_in(graph, update.shape().sub(0, room.size()), DType::i64);
  return scatter_nd(x, stack(coordinates, -1) + corner, convert(update, x.element()));
}

Unique unique(Value x, int64_t axis, bool sorted) {
  Graph& graph = x.graph();
  const int64_t count = x.dim(axis);
  Value order = iota(graph, count);
  if (count == 0) return {x, order, order, order};

  // Stable sorts by each column, from the last to the first, put equal slices side by side.
  const Value rows = reshape(move_axis(x, axis, 0), {count, x.elements() / count});
  for (int64_t column = rows.dim(1) - 1; column >= 0; --column) {
    order = gather(order, sort_order(gather(index(rows, 1, column), order, 0)), 0);
  }
  const Value ranked = gather(rows, order, 0);
  const Value differs = binary(Fn::not_equal, slice(ranked, 0, {.start = 1}), slice(ranked, 0, {.stop = count - 1}));
  const Value is_new = reduce(Reduction::max, differs, {1}, false);
  const Value group = pad_axis(scan(Reduction::sum, convert(is_new, DType::i64), 0), 0, 1, 0);
  const Value starts = pad_axis(index(nonzero(is_new), 1, 0) + 1, 0, 1, 0);
  const Value ends = pad_axis(starts, 0, -1, 1, scalar(graph, static_cast<double>(count), DType::i64));

  Unique result{.first = gather(order, starts, 0), .inverse = gather(group, invert(order), 0), .counts = ends - starts};
  if (!sorted) {
    const Value by_occurrence = sort_order(result.first);
    result.first = gather(result.first, by_occurrence, 0);
    result.counts = gather(result.counts, by_occurrence, 0);
    result.inverse = gather(invert(by_occurrence), result.inverse, 0);
  }
  result.values = gather(x, result.first, axis);
  return result;
}

}  // namespace dunnock::ops
