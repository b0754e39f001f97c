// Rules that shorten chains of movement, and move reshapes out from between operators that could fuse.
#include "base/strided.hpp"
#include "rewrite/rules.hpp"

namespace dunnock::rewrite {
namespace {

/// How much an elementwise node would gain from reading `value` directly.
int appeal_of(Value value) {
  // It may go on to pass these too.
  for (int depth = 0; depth < 6 && (value.made_by<ir::Transpose>() || value.made_by<ir::Reshape>()); ++depth)
    value = value.operand(0);
  const Node* producer = value.producer();
  return producer == nullptr || !ir::is_arithmetic(producer->op) ? 0 : is_product(value) ? 2 : 1;
}

/// The shape that an operand broadcast to `from` needs, to be broadcast to `to` and meet the same elements.
std::optional<Shape> follow_reshape(const Shape& operand, const Shape& from, const Shape& to) {
  std::optional<Shape> shape = reshape_strides(from, broadcast_strides(operand, dense_strides(operand)), to);
  for (size_t axis = 0; shape && axis < to.size(); ++axis) (*shape)[axis] = (*shape)[axis] == 0 ? 1 : to[axis];
  return shape;
}

/// The operand for the shape `to`. A small constant is repeated along the last axes, if that is what it takes.
Value follow_reshape(Value operand, const Shape& from, const Shape& to) {
  constexpr int64_t kLargestRepeated = 4096;
  Shape shape = operand.shape();
  for (size_t axis = shape.size(); !operand.element().varies();) {
    if (const std::optional<Shape> followed = follow_reshape(shape, from, to)) {
      return ops::reshape(operand.made_by<ir::Reshape>() ? operand.operand(0) : ops::broadcast_to(operand, shape),
                          *followed);
    }
    if (!operand.constant() || axis-- == 0) break;
    shape[axis] = from[axis];
    if (shape.elements() > kLargestRepeated || shape == from) break;
  }
  return {};
}

}  // namespace

Value merge_reshapes(const ir::Reshape& op, const Site& site) {
  const Value x = site.operand(0);
  return x.made_by<ir::Reshape>() ? ops::reshape(x.operand(0), op.shape) : Value();
}

Value merge_bitcasts(const ir::Bitcast& op, const Site& site) {
  const Value x = site.operand(0);
  if (!x.made_by<ir::Bitcast>()) return {};
  return x.operand(0).type() == op.type ? x.operand(0) : site.with(op, {x.operand(0)});
}

Value merge_slices(const ir::Slice& op, const Site& site) {
  const auto* inner = site.operand(0).made_by<ir::Slice>();
  if (inner == nullptr) return {};
  ir::Slice merged = op;
  for (size_t axis = 0; axis < op.size.size(); ++axis) {
    merged.start[axis] = inner->start[axis] + op.start[axis] * inner->step[axis];
    merged.step[axis] *= inner->step[axis];
  }
  return site.with(merged, {site.operand(0).operand(0)});
}

Value slice_from_concat(const ir::Slice& op, const Site& site) {
  constexpr size_t kMostParts = 1024;  // each slice searches them all
  const auto* concat = site.operand(0).made_by<ir::Concat>();
  if (concat == nullptr || site.operand(0).producer()->inputs.size() > kMostParts) return {};
  const size_t axis = concat->axis;
  ir::Slice within = op;
  for (const ir::ValueId id : site.operand(0).producer()->inputs) {
    const Value part(site.result().graph(), id);
    const int64_t last = within.start[axis] + (op.size[axis] - 1) * op.step[axis];
    if (std::min(within.start[axis], last) >= 0 && std::max(within.start[axis], last) < part.shape()[axis]) {
      const bool whole = op.size == part.shape() && op.step == Shape::filled(op.step.size(), 1);
      return whole ? part : site.with(within, {part});
    }
    within.start[axis] -= part.shape()[axis];
  }
  return {};
}

Value drop_broadcast(const ir::Elementwise& op, const Site& site) {
  for (size_t i = 0; i < site.arity() && !site.result().element().varies(); ++i) {
    if (!site.operand(i).made_by<ir::Broadcast>()) continue;
    Values operands = site.operands();
    operands[i] = operands[i].operand(0);
    // If the other operands do not supply the full shape, the broadcast is done afterwards.
    return ops::broadcast_to(site.with(op, operands), site.result().shape());
  }
  return {};
}

Value sink_reshape(const ir::Elementwise& op, const Site& site) {
  const Shape& shape = site.result().shape();
  Value leader;  // the operand in whose own shape the work is best done
  int best = 0;
  for (size_t i = 0; i < site.arity(); ++i) {
    const Value operand = site.operand(i);
    if (operand.shape() != shape) continue;
    const bool reshaped = operand.made_by<ir::Reshape>() != nullptr;
    const Value source = reshaped ? operand.operand(0) : operand;
    if (const int score = 2 * appeal_of(source) + (reshaped ? 0 : 1); score > best) {
      best = score;
      leader = source;
    }
  }
  if (!leader || leader.shape() == shape || site.result().element().varies()) return {};
  Values operands = site.operands();
  for (Value& operand : operands) {
    operand = follow_reshape(operand, shape, leader.shape());
    if (!operand) return {};
  }
  return ops::reshape(site.with(op, operands), shape);
}

// For backends, whose depthwise kernels have one input for each output.
Value repeat_depthwise_inputs(const ir::Conv& op, const Site& site) {
  // With many outputs for each input, a group fills the vectors of the dense kernel.
  constexpr int64_t kDenseMultiplier = 16;
  const int64_t multiplier = site.result().dim(3) / op.groups;
  if (op.groups == 1 || site.operand(1).dim(3) != 1 || multiplier == 1 || multiplier >= kDenseMultiplier) return {};
  Values operands = site.operands();
  const Shape shape = operands[0].shape();
  operands[0] = ops::reshape(ops::broadcast_to(ops::unsqueeze(operands[0], {-1}), shape + Shape{multiplier}),
                             shape.sub(0, 3) + Shape{-1});
  return site.with(ir::Conv{op.window, op.groups * multiplier, op.padding}, operands);
}

}  // namespace dunnock::rewrite
