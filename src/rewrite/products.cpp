// Rules that leave a convolution or matrix product less to multiply.
#include <numeric>

#include "ops/indexing.hpp"
#include "ops/spatial.hpp"
#include "rewrite/rules.hpp"

namespace dunnock::rewrite {
namespace {

bool is_float_and_pointwise(const ir::Conv& op, const Site& site) {
  return op.groups == 1 && is_pointwise(op.window) && site.operand(0).element() == DType::f32 &&
         site.operand(1).element() == DType::f32 && site.result().element() == DType::f32 &&
         site.result().elements() > 0;
}

/// The integers that `x` is 1 at along its last axis, as a last axis of 1, if it is 0 elsewhere.
Value hot_positions(Value x) {
  const bool selects = step(x, Fn::select) && scalar_of(x.operand(1)) == 1.0 && scalar_of(x.operand(2)) == 0.0;
  if ((!selects && !step(x, Fn::convert)) || !computed_by(x.operand(0), Fn::equal)) return {};
  for (size_t i = 0; i < 2; ++i) {
    const Value positions = x.operand(0).operand(i);
    const Value all = x.operand(0).operand(1 - i);
    const bool plain = positions.element() == DType::i32 || positions.element() == DType::i64;
    if (!plain || !all.constant() || all.element() != positions.element() || all.elements() != x.dim(-1) ||
        all.dim(-1) != x.dim(-1) || positions.dim(-1) != 1)
      continue;
    std::vector<int64_t> counting(x.dim(-1));
    std::ranges::iota(counting, 0);
    if (all.ints() == counting) return positions;
  }
  return {};
}

}  // namespace

Value resize_as_broadcast(const ir::Resize& /*op*/, const Site& site) {
  const Value x = site.operand(0);
  if (x.dim(1) != 1 || x.dim(2) != 1) return {};
  return ops::broadcast_to(ops::convert(x, site.result().element()), site.result().shape());
}

// Both are linear, and the weights of a resize add up to one, which keeps the bias.
Value sink_enlargement(const ir::Conv& op, const Site& site) {
  Values operands = site.operands();
  const Value large = operands[0];
  const auto* resize = large.made_by<ir::Resize>();
  if (resize == nullptr || !site.sole_use(large) || !is_float_and_pointwise(op, site)) return {};
  operands[0] = large.operand(0);
  if (operands[0].element() != DType::f32 || 2 * operands[0].elements() > large.elements() ||
      site.result().dim(3) > 4 * large.dim(3))
    return {};
  return site.with(*resize, {site.with(op, operands)});
}

// Channels that are the same at every pixel, such as those of a pooled branch, need multiplying only once.
Value split_off_uniform_channels(const ir::Conv& op, const Site& site) {
  const Value joined = site.operand(0);
  const auto* concat = joined.made_by<ir::Concat>();
  if (concat == nullptr || concat->axis != 3 || !site.sole_use(joined) || !is_float_and_pointwise(op, site) ||
      !site.operand(1).constant())
    return {};
  std::array<Values, 2> parts;  // those that vary, and those that do not
  std::array<Values, 2> weights;
  int64_t first = 0;
  for (const Value part : operands_of(joined)) {
    const Value source = part.made_by<ir::Broadcast>() ? part.operand(0) : Value();
    const bool uniform = source && source.shape() == Shape{part.dim(0), 1, 1, part.dim(3)};
    parts[uniform ? 1 : 0].push_back(uniform ? source : part);
    weights[uniform ? 1 : 0].push_back(ops::slice(site.operand(1), 3, {first, first + part.dim(3)}));
    first += part.dim(3);
  }
  if (parts[0].empty() || parts[1].empty()) return {};
  const auto product = [&](size_t i, Value bias) {
    return ops::conv(ops::concat(parts[i], 3), ops::concat(weights[i], 3), bias, {op.window[0], op.window[1]});
  };
  return product(0, {}) + product(1, site.operand(2));
}

Value one_hot_as_gather(const ir::MatMul& op, const Site& site) {
  const Value weights = site.operand(1);
  const Value bias = site.operand(2);
  if (!weights.constant() || weights.rank() != 2 || weights.element() != DType::f32 || (bias && !bias.constant()) ||
      site.result().element() != DType::f32 || weights.elements() == 0)
    return {};
  const Value positions = hot_positions(site.operand(0));
  if (!positions) return {};
  // A position out of range picks a row of zeros after the others: -1 counts from the end.
  const Value rows = ops::pad_axis(op.transpose_b ? ops::swap_axes(weights, 0, 1) : weights, 0, 0, 1);
  const Value indices = ops::clamp(ops::squeeze(positions, {-1}), -1, static_cast<double>(rows.dim(0) - 1));
  return ops::gather(bias ? rows + bias : rows, indices, 0);
}

}  // namespace dunnock::rewrite
