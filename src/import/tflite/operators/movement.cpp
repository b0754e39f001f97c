// Operators that rearrange data, or make it from shapes.
#include "import/tflite/operators/table.hpp"
#include "ops/indexing.hpp"
#include "ops/ordering.hpp"

namespace dunnock::import::tflite {
namespace {

Results reshape(const Call& op) {
  if (op.has(1) && op[1].rank() == 1 && is_integer(op[1].dtype())) return ops::reshape(op[0], op.dims(1));
  const Shape shape = to_shape(op.options<fb::Reshape>().shape);
  // Early converters wrote a scalar's shape as [0], and some writers give none but the output's.
  if (shape == Shape{0} && op[0].elements() == 1) return ops::reshape(op[0], {});
  return ops::reshape(op[0], shape.empty() ? op.output().type.shape : shape);
}

Results squeeze(const Call& op) {
  const Shape axes = to_shape(op.options<fb::Squeeze>().axes);
  return axes.empty() ? ops::squeeze(op[0]) : ops::squeeze(op[0], axes);
}

Results concatenate(const Call& op) {
  const auto& options = op.options<fb::Concat>();
  return activate(ops::convert(ops::concat(op.inputs(), options.axis, op.element()), op.element()), options.activation);
}

Results pack(const Call& op) { return ops::stack(op.inputs(), op.options<fb::Stack>().axis, op.element()); }

Results unpack(const Call& op) {
  const int64_t axis = op.options<fb::Unstack>().axis;
  require(std::cmp_equal(op[0].dim(axis), op.output_count()), "axis {} of {} does not give {} outputs", axis,
          op[0].shape(), op.output_count());
  return ops::unstack(op[0], axis);
}

Results split(const Call& op) {
  return ops::split_evenly(op[1], op.integer(0), static_cast<int64_t>(op.output_count()));
}

/// Input i has a row (before, after) for each of `axes` axes.
std::pair<Shape, Shape> margins(const Call& op, size_t i, int64_t axes) {
  require(op[i].elements() == 2 * axes, "margins of shape {} do not fit {} axes", op[i].shape(), axes);
  const std::vector<int64_t> amounts = op.ints(i);
  std::pair<Shape, Shape> both;
  for (size_t at = 0; at < amounts.size(); ++at) {
    require(amounts[at] >= 0, "a margin of {} is negative", amounts[at]);
    (at % 2 == 0 ? both.first : both.second).push_back(amounts[at]);
  }
  return both;
}

Results pad(const Call& op) {
  const auto [before, after] = margins(op, 1, op[0].rank());
  return ops::pad(op[0], before, after, ir::PadMode::constant, op.optional(2));
}

Results mirror_pad(const Call& op) {
  const auto [before, after] = margins(op, 1, op[0].rank());
  const bool symmetric = op.options<fb::MirrorPad>().symmetric;
  return ops::pad(op[0], before, after, symmetric ? ir::PadMode::symmetric : ir::PadMode::reflect);
}

Results dilate(const Call& op) {
  Value x = op[0];
  int64_t axis = 0;
  for (const int64_t factor : op.dims(1, x.rank())) x = ops::dilate(x, axis++, factor, op[2]);
  return x;
}

/// The block sizes of the axes after the batch. Any axes after those are left alone.
Shape block_of(const Call& op) {
  const Shape block = op.dims(1);
  require(std::ssize(block) < op[0].rank() && block.elements() > 0, "blocks of {} do not fit {}", block, op[0].shape());
  return block;
}

/// Amounts for the blocked axes, as amounts for all the axes of x.
Shape on_all_axes(Value x, const Shape& amounts) {
  return Shape{0} + amounts + Shape::filled(x.shape().size() - 1 - amounts.size(), 0);
}

Results space_to_batch(const Call& op) {
  const Shape block = block_of(op);
  const int64_t axes = std::ssize(block);
  const auto [before, after] = margins(op, 2, axes);
  const Value x = ops::pad(op[0], on_all_axes(op[0], before), on_all_axes(op[0], after));
  // [batch, outer, block, outer, block, rest] becomes [block, block, batch, outer, outer, rest].
  const Shape rest = x.shape().sub(block.size() + 1);
  Shape divided{x.dim(0)};
  Shape outer;
  Shape block_axes;
  Shape other_axes{0};
  for (int64_t i = 0; i < axes; ++i) {
    const int64_t size = block[static_cast<size_t>(i)];
    require(x.dim(i + 1) % size == 0, "blocks of {} do not divide the padded shape {}", block, x.shape());
    outer.push_back(x.dim(i + 1) / size);
    divided = divided + Shape{outer.back(), size};
    other_axes.push_back(2 * i + 1);
    block_axes.push_back(2 * i + 2);
  }
  const Value moved =
      ops::transpose(ops::reshape(x, divided + Shape{rest.elements()}), block_axes + other_axes + Shape{2 * axes + 1});
  return ops::reshape(moved, Shape{(block + Shape{x.dim(0)}).elements()} + outer + rest);
}

Results batch_to_space(const Call& op) {
  const Value x = op[0];
  const Shape block = block_of(op);
  const int64_t axes = std::ssize(block);
  require(x.dim(0) % block.elements() == 0, "blocks of {} do not divide a batch of {}", block, x.dim(0));
  const auto [before, after] = margins(op, 2, axes);
  const Shape batch{x.dim(0) / block.elements()};
  const Shape outer = x.shape().sub(1, block.size() + 1);
  const Shape rest = x.shape().sub(block.size() + 1);
  Shape order{axes};
  Shape joined = batch;
  std::vector<ops::Range> kept(1);
  for (size_t i = 0; i < block.size(); ++i) {
    order = order + Shape{axes + 1 + static_cast<int64_t>(i), static_cast<int64_t>(i)};
    joined.push_back(Shape{outer[i], block[i]}.elements());
    require(before[i] <= joined.back() - after[i], "the crops are larger than an axis of {}", joined.back());
    kept.push_back({before[i], joined.back() - after[i]});
  }
  const Value divided = ops::reshape(x, block + batch + outer + Shape{rest.elements()});
  return ops::slice(ops::reshape(ops::transpose(divided, order + Shape{2 * axes + 1}), joined + rest), kept);
}

Results reverse_sequence(const Call& op) {
  const auto& options = op.options<fb::ReverseSequence>();
  return ops::reverse_sequence(op[0], op.raw(1), options.time_axis, options.batch_axis);
}

Results broadcast_to(const Call& op) { return ops::broadcast_to(op[0], op.dims(1)); }

Results broadcast_shapes(const Call& op) {
  return ops::list(op.graph(), ops::broadcast_shapes(op.dims(0), op.dims(1)));
}

Results rank(const Call& op) { return ops::scalar(op.graph(), static_cast<double>(op[0].rank()), DType::i32); }

Results depth_to_space(const Call& op) { return ops::depth_to_space(op[0], op.options<fb::DepthToSpace>().block); }
Results space_to_depth(const Call& op) { return ops::space_to_depth(op[0], op.options<fb::SpaceToDepth>().block); }

}  // namespace

Rows movement_operators() {
  return {
      {Code::BATCH_TO_SPACE_ND, batch_to_space},
      {Code::BITCAST, [](const Call& op) -> Results { return ops::bitcast(op[0], op.element()); }},
      {Code::BROADCAST_ARGS, broadcast_shapes},
      {Code::BROADCAST_TO, broadcast_to},
      {Code::CONCATENATION, concatenate},
      {Code::DENSIFY, [](const Call& op) -> Results { return op[0]; }},
      {Code::DEPTH_TO_SPACE, depth_to_space},
      {Code::DILATE, dilate},
      {Code::EXPAND_DIMS, [](const Call& op) -> Results { return ops::unsqueeze(op[0], {op.integer(1)}); }},
      {Code::FILL, [](const Call& op) -> Results { return ops::broadcast_to(ops::reshape(op[1], {}), op.dims(0)); }},
      {Code::MIRROR_PAD, mirror_pad},
      {Code::PACK, pack},
      {Code::PAD, pad},
      {Code::PADV2, pad},
      {Code::RANGE, [](const Call& op) -> Results { return ops::arange(op[0], op[1], op[2]); }},
      {Code::RANK, rank},
      {Code::RESHAPE, reshape},
      {Code::REVERSE_SEQUENCE, reverse_sequence},
      {Code::REVERSE_V2, [](const Call& op) -> Results { return ops::reverse(op[0], op.dims(1)); }},
      {Code::SHAPE, [](const Call& op) -> Results { return ops::list(op.graph(), op[0].shape()); }},
      {Code::SPACE_TO_BATCH_ND, space_to_batch},
      {Code::SPACE_TO_DEPTH, space_to_depth},
      {Code::SPLIT, split},
      {Code::SPLIT_V, [](const Call& op) -> Results { return ops::split(op[0], op.integer(2), op.ints(1)); }},
      {Code::SQUEEZE, squeeze},
      {Code::TILE, [](const Call& op) -> Results { return ops::tile(op[0], op.dims(1, op[0].rank())); }},
      {Code::TRANSPOSE, [](const Call& op) -> Results { return ops::transpose(op[0], op.dims(1)); }},
      {Code::UNPACK, unpack},
      {Code::ZEROS_LIKE,
       [](const Call& op) -> Results { return ops::full(op.graph(), op[0].shape(), 0, op.element()); }},
      {"BroadcastTo", broadcast_to},
  };
}

}  // namespace dunnock::import::tflite
