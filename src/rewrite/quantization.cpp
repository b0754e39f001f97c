// Rules that make quantized operators out of float ones and the conversions around them.
#include "ir/nodes.hpp"
#include "ir/quantized.hpp"
#include "ops/composite.hpp"
#include "rewrite/rules.hpp"

namespace dunnock::rewrite {
namespace {

/// Whether the node quantizes float32.
bool quantizes(const ir::Elementwise& op, const Site& site) {
  const Element& to = site.result().element();
  return op.fn == Fn::convert && site.operand(0).element() == DType::f32 && ir::is_summable(to);
}

/// The quantized value that `x` holds the very same numbers as, if it is a conversion of one.
Value quantized_original(Value x) {
  if (!computed_by(x, Fn::convert) || !ir::is_summable(x.operand(0).element())) return {};
  const Element& from = x.operand(0).element();
  const Element& to = x.element();
  const auto steps = [](const Element& e) {
    return std::pair(range_of(e.dtype()).lo - e.zero_point(), range_of(e.dtype()).hi - e.zero_point());
  };
  const bool same_steps = ir::is_summable(to) && to.scale() == from.scale() && steps(to) == steps(from);
  return to == DType::f32 || same_steps ? x.operand(0) : Value();
}

/// Whether each result is one of the elements of the first operand, picked by position or by the order of numbers.
/// Such a primitive commutes with any conversion that keeps that order.
bool only_picks(const ir::Op& op, Value operand) {
  if (operand.elements() == 0 || ir::is_arithmetic(op)) return false;
  if (const auto* pad = std::get_if<ir::Pad>(&op)) return pad->mode != ir::PadMode::constant;
  if (const auto* reduce = std::get_if<ir::Reduce>(&op)) return reduce->kind <= Reduction::min;
  if (const auto* pool = std::get_if<ir::Pool>(&op)) {
    const auto meets_image = [](const ir::Window& w) {
      return std::max(w.before, w.after) < w.size && w.dilation == 1;
    };
    return meets_image(pool->window[0]) && meets_image(pool->window[1]);
  }
  return std::holds_alternative<ir::Slice>(op) || std::holds_alternative<ir::Gather>(op) ||
         std::holds_alternative<ir::Resize>(op);
}

}  // namespace

Value fold_quantize(const ir::Elementwise& op, const Site& site) {
  const Value x = site.operand(0);
  if (!quantizes(op, site) || x.producer() == nullptr || !ir::is_arithmetic(x.producer()->op) || !site.sole_use(x))
    return {};
  // Rounding keeps order, so a clamp can follow it. That lets the operator before the clamp give the narrow element.
  if (const auto* clamp = computed_by(x, Fn::clamp); clamp && x.operand(0).element() == DType::f32) {
    return site.with(*clamp, {ops::convert(x.operand(0), site.result().element())});
  }
  return site.with(x.producer()->op, operands_of(x));
}

Value fold_dequantize(const Site& site) {
  const bool product = ir::is_product(site.op());
  const auto* reduce = std::get_if<ir::Reduce>(&site.op());
  if (!ir::is_arithmetic(site.op()) && (reduce == nullptr || reduce->kind < Reduction::argmax)) return {};
  Values operands;
  for (size_t i = 0; i < site.arity(); ++i) {
    if (const Value original = quantized_original(site.operand(i))) {
      if (operands.empty()) operands = site.operands();
      operands[i] = original;
    }
  }
  if (operands.empty()) return {};
  if (!product) return site.with(site.op(), operands);
  if (!ir::has_integer_sums(site.op(), ir::types_of(std::span(operands).first(2)))) return {};
  const bool raw_sums = !site.result().element().real();
  const Value sums =
      ops::product(site.op(), operands[0], operands[1], site.arity() == 3 ? operands[2] : Value(), raw_sums);
  return ops::convert(sums, site.result().element());
}

Value hoist_quantize(const ir::Elementwise& op, const Site& site) {
  const Value x = site.operand(0);
  if (!quantizes(op, site) || x.producer() == nullptr || !site.sole_use(x)) return {};
  const ir::Op& movement = x.producer()->op;
  Values operands = operands_of(x);
  if (!joins(movement) &&
      (!only_picks(movement, operands[0]) || !site.sole_use(operands[0]) || !operands[0].producer()))
    return {};
  for (Value& operand : std::span(operands).first(joins(movement) ? operands.size() : 1)) {
    operand = ops::convert(operand, site.result().element());
  }
  return site.with(movement, operands);
}

Value sink_dequantize(const Site& site) {
  if (site.operand(0).element() != DType::f32 || !only_picks(site.op(), site.operand(0))) return {};
  const Value original = quantized_original(site.operand(0));
  if (!original) return {};
  Values operands = site.operands();
  operands[0] = original;
  return ops::dequantize(site.with(site.op(), operands));
}

// The QOperator style moves raw integers between its operators. Moving the quantized values lets the bitcasts cancel.
Value sink_bitcast(const Site& site) {
  const Value x = site.operand(0);
  if (!x.made_by<ir::Bitcast>() || !x.operand(0).element().per_tensor() || x.element() != x.operand(0).dtype() ||
      x.shape() != x.operand(0).shape()) {
    return {};
  }
  if (!joins(site.op()) && !only_picks(site.op(), x) && !std::holds_alternative<ir::Reshape>(site.op())) return {};
  Values operands = site.operands();
  for (Value& operand : std::span(operands).first(joins(site.op()) ? operands.size() : 1)) {
    operand = ops::bitcast(operand, x.operand(0).element());
  }
  return ops::bitcast(site.with(site.op(), operands), site.result().element());
}

}  // namespace dunnock::rewrite
