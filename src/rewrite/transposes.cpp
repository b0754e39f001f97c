// Rules that push transposes towards the outputs until they meet and cancel. They are what makes a channels-first model
// channels-last inside.
#include <algorithm>

#include "rewrite/rules.hpp"

namespace dunnock::rewrite {
namespace {

using ops::inverse_of;

/// `order` without the axes that are 1 in `shape`.
Shape significant(const Shape& order, const Shape& shape) {
  Shape kept;
  std::copy_if(order.begin(), order.end(), std::back_inserter(kept), [&](int64_t axis) { return shape[axis] != 1; });
  return kept;
}

bool ascends(const Shape& list) { return std::is_sorted(list.begin(), list.end()); }

/// Whether the transpose only moves dimensions of 1.
bool keeps_layout(const Shape& shape, const Shape& order) { return ascends(significant(order, shape)); }

/// The primitive that does to the data before a transpose what `op` does after it, if there is one.
struct Untranspose {
  const Shape& order;
  Shape inverse = inverse_of(order);

  using Result = std::optional<ir::Op>;
  Result operator()(const ir::Elementwise& op) const { return op; }
  Result operator()(const ir::Concat& op) const { return ir::Concat{static_cast<size_t>(order[op.axis])}; }
  Result operator()(const ir::Pad& op) const {
    return ir::Pad{permuted(op.before, inverse), permuted(op.after, inverse), op.mode};
  }
  Result operator()(const ir::Slice& op) const {
    return ir::Slice{permuted(op.start, inverse), permuted(op.step, inverse), permuted(op.size, inverse)};
  }
  Result operator()(const ir::Broadcast& op) const { return ir::Broadcast{permuted(op.shape, inverse)}; }
  Result operator()(const ir::Reduce& op) const {
    ir::Reduce moved{op.kind, permuted(order, op.axes)};
    std::sort(moved.axes.begin(), moved.axes.end());
    return moved;
  }
  Result operator()(const ir::Softmax& op) const {
    return order.back() + 1 == std::ssize(order) ? Result(op) : Result();
  }
  Result operator()(ir::Normalize op) const {
    const auto [first, last] = std::minmax_element(order.begin() + op.first, order.begin() + op.last + 1);
    if (std::cmp_not_equal(*last - *first, op.last - op.first)) return {};
    op.first = *first;
    op.last = *last;
    return op;
  }
  template <class Other>
  Result operator()(const Other& /*op*/) const {
    return {};
  }
};

/// A run of axes before a reshape, and the run after it that holds the same elements.
struct AxisGroup {
  Shape from, to;
};

/// The shortest such runs. Dimensions of 1 are in none.
std::vector<AxisGroup> group_axes(const Shape& from, const Shape& to) {
  std::vector<AxisGroup> groups;
  int64_t left = 1;
  int64_t right = 1;
  for (size_t i = 0, j = 0; i < from.size() || j < to.size();) {
    const bool take_from = i < from.size() && (left <= right || j == to.size());
    const size_t axis = take_from ? i++ : j++;
    const int64_t dim = (take_from ? from : to)[axis];
    if (dim == 1) continue;
    if (left == right) groups.emplace_back();
    (take_from ? groups.back().from : groups.back().to).push_back(static_cast<int64_t>(axis));
    (take_from ? left : right) *= dim;
  }
  return groups;
}

/// `axes`, after those below `rank` that it lacks.
Shape completed(const Shape& axes, int64_t rank) {
  Shape missing;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (!std::ranges::contains(axes, axis)) missing.push_back(axis);
  }
  return missing + axes;
}

}  // namespace

Value merge_transposes(const ir::Transpose& op, const Site& site) {
  const auto* inner = site.operand(0).made_by<ir::Transpose>();
  return inner ? ops::transpose(site.operand(0).operand(0), permuted(inner->order, op.order)) : Value();
}

Value sink_transpose(const Site& site) {
  const ir::Transpose* transpose = nullptr;
  for (size_t i = 0; i < site.arity(); ++i) {
    const auto* candidate = site.operand(i).made_by<ir::Transpose>();
    if (candidate == nullptr) continue;
    if (transpose == nullptr || !keeps_layout(site.operand(i).operand(0).shape(), candidate->order))
      transpose = candidate;
  }
  const Value result = site.result();
  if (transpose == nullptr || result.element().varies()) return {};
  if (std::holds_alternative<ir::Bitcast>(site.op()) && result.shape() == site.operand(0).shape()) {
    return ops::transpose(ops::bitcast(site.operand(0).operand(0), result.element()), transpose->order);
  }
  const Untranspose untranspose{transpose->order};
  const std::optional<ir::Op> op = std::visit(untranspose, site.op());
  if (!op) return {};
  Values operands = site.operands();
  for (Value& operand : operands) {
    if (operand.rank() == 0) continue;  // a padding value
    const auto* own = operand.made_by<ir::Transpose>();
    const Value source = own ? operand.operand(0) : operand;
    const Shape order = own ? permuted(own->order, untranspose.inverse) : untranspose.inverse;
    if (keeps_layout(source.shape(), order)) {
      operand = ops::reshape(source, permuted(source.shape(), order));
    } else if (operand.constant()) {
      operand = ops::transpose(operand, order);
    } else {
      return {};
    }
  }
  return ops::transpose(site.with(*op, operands), transpose->order);
}

// reshape(transpose(x)) is always transpose(reshape(transpose(x))), where the inner transpose only gathers the axes
// that the reshape joins. That is a gain if there is nothing to gather, or if the outer one goes to channels-first, and
// so will cancel: as after a channel shuffle or a pixel shuffle.
Value sink_transpose_through_reshape(const ir::Reshape& op, const Site& site) {
  const auto* transpose = site.operand(0).made_by<ir::Transpose>();
  if (transpose == nullptr) return {};
  const Value x = site.operand(0).operand(0);
  if (keeps_layout(x.shape(), transpose->order)) return ops::reshape(x, op.shape);
  std::vector<AxisGroup> groups = group_axes(site.operand(0).shape(), op.shape);
  for (AxisGroup& group : groups) group.from = permuted(transpose->order, group.from);
  std::sort(groups.begin(), groups.end(), [](const AxisGroup& a, const AxisGroup& b) { return a.from[0] < b.from[0]; });
  Shape gather;
  Shape stored;  // the result's axes, in the order that they lie in x
  for (const AxisGroup& group : groups) {
    gather = gather + group.from;
    stored = stored + group.to;
  }
  const Shape channels_last{0, 2, 3, 1};
  const bool to_channels_first =
      op.shape.size() == 4 && !ascends(stored) && stored == significant(channels_last, op.shape);
  if (!ascends(gather) && !to_channels_first) return {};
  stored = to_channels_first ? channels_last : completed(stored, std::ssize(op.shape));
  const Value gathered = ascends(gather) ? x : ops::transpose(x, completed(gather, x.rank()));
  // After a gather, the reshape joins axes that the transpose has split, so this rule does not fire on it again.
  return ops::transpose(ops::reshape(gathered, permuted(op.shape, stored)), inverse_of(stored));
}

// Both transposes are done on the finest axes that the two shapes of the reshape split into, if there are such.
Value merge_transposes_across_reshape(const ir::Transpose& op, const Site& site) {
  const Value reshaped = site.operand(0);
  const auto* inner = reshaped.made_by<ir::Reshape>() ? reshaped.operand(0).made_by<ir::Transpose>() : nullptr;
  if (inner == nullptr) return {};
  Shape fine;
  std::array<Shape, 2> rest{reshaped.operand(0).shape(), reshaped.shape()};
  std::array<std::vector<Shape>, 2> pieces{std::vector<Shape>(rest[0].size()),
                                           std::vector<Shape>(rest[1].size())};  // of each axis
  for (std::array<size_t, 2> at{};;) {
    for (const size_t side : {0, 1}) {
      while (at[side] < rest[side].size() && rest[side][at[side]] == 1) ++at[side];
    }
    if (at[0] == rest[0].size()) break;
    const int64_t dim = std::min(rest[0][at[0]], rest[1][at[1]]);
    for (const size_t side : {0, 1}) {
      if (rest[side][at[side]] % dim != 0 || fine.size() == Shape::kMaxRank) return {};
      rest[side][at[side]] /= dim;
      pieces[side][at[side]].push_back(std::ssize(fine));
    }
    fine.push_back(dim);
  }
  const auto in_order = [&](size_t side, const Shape& order) {
    Shape axes;
    for (const int64_t axis : order) axes = axes + pieces[side][axis];
    return axes;
  };
  const Shape stored = in_order(0, inverse_of(inner->order));
  const Value split = ops::reshape(reshaped.operand(0).operand(0), permuted(fine, stored));
  return ops::reshape(ops::transpose(split, permuted(inverse_of(stored), in_order(1, op.order))),
                      site.result().shape());
}

Value transpose_as_reshape(const ir::Transpose& op, const Site& site) {
  return keeps_layout(site.operand(0).shape(), op.order) ? ops::reshape(site.operand(0), site.result().shape())
                                                         : Value();
}

}  // namespace dunnock::rewrite
