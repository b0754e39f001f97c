// Rewrites that bring a graph into the forms that the kernels have.
#include <algorithm>

#include "backends/cpu/lowering.hpp"
#include "backends/cpu/mixed.hpp"
#include "backends/cpu/wide_sums.hpp"
#include "backends/cpu/widen.hpp"
#include "ir/quantized.hpp"
#include "rewrite/retype.hpp"
#include "rewrite/rules.hpp"

namespace dunnock::cpu {
namespace {

using ir::Value;
using ir::Values;
using rewrite::Site;

/// An element's scales or zero points, shaped to broadcast over a tensor of `rank`.
template <class T>
Value per_channel(Graph& graph, const std::vector<T>& list, const Quantization& q, int64_t rank) {
  Shape shape = Shape::filled(rank, 1);
  if (!q.per_tensor()) shape[q.axis] = std::ssize(list);
  return ops::reshape(ops::constant(graph, list), shape);
}

/// Conversions that the kernels have no loop for, as arithmetic: scales per channel, and wide integers.
Value spell_out_conversion(const ir::Elementwise& op, const Site& site) {
  const Value x = site.operand(0);
  const Element& to = site.result().element();
  if (op.fn != Fn::convert) return {};
  if (const Quantization* q = x.element().quantization(); q && !is_native(x.element())) {
    const Value zero_points = ops::convert(per_channel(x.graph(), q->zero_points, *q, x.rank()), DType::i64);
    const Value steps = ops::convert(ops::bitcast(x, x.dtype()), DType::i64) - zero_points;
    return ops::convert(ops::convert(steps, DType::f32) * per_channel(x.graph(), q->scales, *q, x.rank()), to);
  }
  const Quantization* q = to.quantization();
  if (q == nullptr || (is_native(to) && x.dtype() != DType::f64)) return {};
  std::vector<float> factors(q->scales.size());
  std::transform(q->scales.begin(), q->scales.end(), factors.begin(), ir::step_factor);
  const Value steps =
      ops::unary(Fn::round, ops::convert(x, DType::f32) * per_channel(x.graph(), factors, *q, x.rank()));
  const Value zero_points = ops::convert(per_channel(x.graph(), q->zero_points, *q, x.rank()), DType::f64);
  return ops::bitcast(ops::convert(ops::convert(steps, DType::f64) + zero_points, to.dtype()), to);
}

/// Constants as the kernels take them: float32 beside floats, and a bias of plain int32 beside integer sums.
Value expand_constants(const Site& site) {
  const bool product = rewrite::is_product(site.result());
  if (!product && !std::holds_alternative<ir::Elementwise>(site.op())) return {};
  Values operands = site.operands();
  const bool integer = product && operands[0].element().quantized();
  const bool mixed = mixed_form(operands[0].graph(), *site.result().producer()) != Mixed::no;
  bool changed = false;
  for (size_t i = integer || mixed ? 2 : 0; i < operands.size(); ++i) {
    const Value before = operands[i];
    if (integer) {
      operands[i] = ops::convert(ops::bitcast(before, before.dtype()), DType::i32);
    } else if (before.constant() && (product || (before.element().quantized() && !is_native(before.element())))) {
      operands[i] = ops::convert(before, DType::f32);
    }
    changed = changed || operands[i] != before;
  }
  return changed ? site.with(site.op(), operands) : Value();
}

/// The maximum over a large window is quicker down its columns, and then along its rows.
Value separate_max_pool(const ir::Pool& op, const Site& site) {
  if (op.kind != Reduction::max || std::min(op.window[0].size, op.window[1].size) < 4 || op.window[1].stride > 2)
    return {};
  return site.with(ir::Pool{op.kind, {Window{}, op.window[1]}},
                   {site.with(ir::Pool{op.kind, {op.window[0], Window{}}}, {site.operand(0)})});
}

/// A reduction takes one run of axes.
Value gather_reduced_axes(const ir::Reduce& op, const Site& site) {
  const Value x = site.operand(0);
  Shape order;
  bool scattered = false;
  for (int64_t axis = 0; axis < op.axes.back(); ++axis) {
    if (std::ranges::contains(op.axes, axis)) continue;
    order.push_back(axis);
    scattered = scattered || (axis > op.axes[0] && x.dim(axis) != 1);
  }
  if (!scattered) return {};
  if (x.element() == DType::f32 && site.result().element() == DType::f32) {  // the first axis, and then the others
    return site.with(ir::Reduce{op.kind, op.axes.sub(1)}, {site.with(ir::Reduce{op.kind, op.axes.sub(0, 1)}, {x})});
  }
  ir::Reduce moved{op.kind};
  for (const int64_t axis : op.axes) {
    moved.axes.push_back(std::ssize(order));
    order.push_back(axis);
  }
  while (std::ssize(order) < x.rank()) order.push_back(std::ssize(order));
  return ops::reshape(site.with(moved, {ops::transpose(x, order)}), site.result().shape());
}

/// Bytes can be compared as they are stored if a constant has the signedness of the rest.
Value flip_constant_bound(const ir::Elementwise& op, const Site& site) {
  if (op.fn != Fn::min && op.fn != Fn::max) return {};
  const Element& element = site.result().element();
  Values operands = site.operands();
  const auto bound =
      std::ranges::find_if(operands, [&](Value x) { return x.constant() && is_flip(x.element(), element); });
  if (bound == operands.end()) return {};
  *bound = ops::convert(*bound, element);
  return site.with(op, operands);
}

/// Single channels that are joined would each be written an element at a time. As planes, one transposition does all.
Value join_channels_as_planes(const ir::Concat& op, const Site& site) {
  constexpr int64_t kLeastPixels = 1024;
  const Value result = site.result();
  Values parts = site.operands();
  const auto is_plane = [&](Value part) { return part.dim(-1) == 1 && part.elements() >= kLeastPixels; };
  if (std::cmp_not_equal(op.axis + 1, result.rank()) || parts.size() < 3 || result.element().varies() ||
      !std::ranges::all_of(parts, is_plane))
    return {};
  for (Value& part : parts) part = ops::reshape(part, Shape{1} + part.shape().sub(0, op.axis));
  return ops::move_axis(result.graph().add(ir::Concat{0}, parts), 0, -1);
}

/// Only the products need bytes of one signedness. Without any, the graph keeps the first that it has.
DType byte_type_for(const Graph& graph, const kernels::Kernels& kernels) {
  if (std::ranges::any_of(graph.nodes(), ir::is_product, &Node::op)) return kernels.byte_type;
  for (ValueId value = 0; std::cmp_less(value, graph.value_count()); ++value) {
    if (const Element& element = graph.type(value).element; element.per_tensor() && is_byte(element.dtype()))
      return element.dtype();
  }
  return kernels.byte_type;
}

constexpr std::array kRules{
    DUNNOCK_RULE(rewrite::drop_identity),  DUNNOCK_RULE(spell_out_conversion),
    DUNNOCK_RULE(expand_constants),        DUNNOCK_RULE(rewrite::repeat_depthwise_inputs),
    DUNNOCK_RULE(separate_max_pool),       DUNNOCK_RULE(rewrite::merge_reshapes),
    DUNNOCK_RULE(rewrite::sink_reshape),   DUNNOCK_RULE(gather_reduced_axes),
    DUNNOCK_RULE(join_channels_as_planes), DUNNOCK_RULE(flip_constant_bound),
};

}  // namespace

Graph prepare(Graph graph, const kernels::Kernels& kernels, OverflowCheck& overflow) {
  const DType byte_type = byte_type_for(graph, kernels);
  graph = rewrite::retype(std::move(graph), [&](const Element& element) {
    if (!element.per_tensor() || !is_byte(element.dtype()) || element.dtype() == byte_type) return element;
    const int64_t shift = range_of(byte_type).lo - range_of(element.dtype()).lo;
    return Element(byte_type, element.scale(), static_cast<int32_t>(element.zero_point() + shift));
  });
  return rewrite::apply_rule(std::move(graph), [&](const Site& site) {
    if (const Value split = split_wide_sums(site, overflow, kernels.byte_type)) return split;
    for (const rewrite::Rule& rule : kRules) {
      if (const Value replacement = rule.apply(site)) return replacement;
    }
    if (const Value merged = merge_narrow_groups(site, kernels)) return merged;
    return widen_narrow_conv(site, kernels);
  });
}

}  // namespace dunnock::cpu
