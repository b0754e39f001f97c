// Operators that take positions from data, or give them.
#include "ops/indexing.hpp"

#include <limits>

#include "import/tflite/operators/table.hpp"
#include "ops/ordering.hpp"

namespace dunnock::import::tflite {
namespace {

Results gather(const Call& op) {
  const auto& options = op.options<fb::Gather>();
  return ops::gather(op[0], op.raw(1), options.axis, options.batch_dims);
}

/// Updates to one place add up.
Results scatter(const Call& op) {
  const Value updates = op.raw(1);
  const Value zeros = ops::full(op.graph(), op.dims(2), 0, updates.element());
  return ops::scatter_nd(zeros, op.raw(0), updates, updates.dtype() == DType::boolean ? Fn::max : Fn::add);
}

Results sparse_to_dense(const Call& op) {
  const Value indices = op[0].rank() < 2 ? ops::reshape(op.raw(0), {-1, 1}) : op.raw(0);
  const Value background = ops::broadcast_to(ops::reshape(op.raw(3), {}), op.dims(1));
  return ops::scatter_nd(background, indices, ops::broadcast_to(op.raw(2), {indices.dim(0)}));
}

/// What a segment with no members gives.
double empty_segment(Fn combine, DType dtype) {
  if (combine == Fn::add || combine == Fn::mul) return combine == Fn::mul ? 1 : 0;
  if (is_float(dtype)) return (combine == Fn::min ? 1.0 : -1.0) * std::numeric_limits<float>::max();
  return static_cast<double>(combine == Fn::min ? range_of(dtype).hi : range_of(dtype).lo);
}

/// Members with a negative segment are dropped: they go to a spare one in front.
Value combine_segments(const Call& op, int64_t count, Fn combine) {
  const Value data = ops::dequantize(op[0]);
  require(count >= 0 && count < std::numeric_limits<int32_t>::max(), "there cannot be {} segments", count);
  const Shape shape = Shape{count + 1} + data.shape().sub(op[1].shape().size());
  const Value start = ops::full(op.graph(), shape, empty_segment(combine, data.dtype()), data.element());
  const Value segments = ops::relu(ops::convert(op.raw(1), DType::i64) + 1);
  return ops::slice(ops::scatter_nd(start, ops::unsqueeze(segments, {-1}), data, combine), 0, {.start = 1});
}

template <Fn kCombine>
Results unsorted_segments(const Call& op) {
  return combine_segments(op, op.integer(2), kCombine);
}

Results sorted_segments(const Call& op) {
  const Value segments = ops::convert(op.raw(1), DType::i32);
  return combine_segments(op, segments.elements() == 0 ? 0 : ops::index(segments, 0, -1).ints().at(0) + 1, Fn::add);
}

Results top_k(const Call& op) {
  const auto [values, indices] = ops::top_k(op[0], op.integer(1));
  return {values, indices};
}

Results unique(const Call& op) {
  const ops::Unique found = ops::unique(op[0], 0, false);
  return {found.values, found.inverse};
}

Results one_hot(const Call& op) {
  return ops::one_hot(op.raw(0), op.integer(1), op.raw(2), op.raw(3), op.options<fb::OneHot>().axis);
}

/// Matrices [..., rows, columns] with their diagonals replaced.
Value with_diagonal(Value matrices, Value diagonal) {
  Graph& graph = matrices.graph();
  const int64_t rows = matrices.dim(-2);
  const int64_t columns = matrices.dim(-1);
  const Value on = ops::binary(Fn::equal, ops::unsqueeze(ops::iota(graph, rows), {1}), ops::iota(graph, columns));
  require(diagonal.dim(-1) == std::min(rows, columns), "a diagonal of {} does not fit {}", diagonal.shape(),
          matrices.shape());
  return ops::select(on, ops::unsqueeze(diagonal, {rows <= columns ? -1 : -2}), matrices);
}

Results diagonal_matrices(const Call& op) {
  const Value x = op.raw(0);
  return with_diagonal(ops::full(op.graph(), x.shape() + Shape{x.dim(-1)}, 0, x.element()), x);
}

}  // namespace

Rows indexing_operators() {
  return {
      {Code::EMBEDDING_LOOKUP, [](const Call& op) -> Results { return ops::gather(op[1], op.raw(0), 0); }},
      {Code::GATHER, gather},
      {Code::GATHER_ND, [](const Call& op) -> Results { return ops::gather_nd(op[0], op.raw(1)); }},
      {Code::MATRIX_DIAG, diagonal_matrices},
      {Code::MATRIX_SET_DIAG, [](const Call& op) -> Results { return with_diagonal(op.raw(0), op.raw(1)); }},
      {Code::ONE_HOT, one_hot},
      {Code::SCATTER_ND, scatter},
      {Code::SEGMENT_SUM, sorted_segments},
      {Code::SPARSE_TO_DENSE, sparse_to_dense},
      {Code::TOPK_V2, top_k},
      {Code::UNIQUE, unique},
      {Code::UNSORTED_SEGMENT_MAX, unsorted_segments<Fn::max>},
      {Code::UNSORTED_SEGMENT_MIN, unsorted_segments<Fn::min>},
      {Code::UNSORTED_SEGMENT_PROD, unsorted_segments<Fn::mul>},
      {Code::UNSORTED_SEGMENT_SUM, unsorted_segments<Fn::add>},
      {Code::WHERE, [](const Call& op) -> Results { return ops::nonzero(op.raw(0)); }},
  };
}

}  // namespace dunnock::import::tflite
