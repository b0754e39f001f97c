// Rules that simplify elementwise arithmetic, or fold it into the weights of a convolution or matrix product.
#include <cmath>

#include "ir/quantized.hpp"
#include "ops/composite.hpp"
#include "rewrite/rules.hpp"

namespace dunnock::rewrite {
namespace {

bool clamps_nothing(const ir::Elementwise& clamp, const Element& element) {
  if (!ir::is_summable(element)) return clamp.a == -ops::kInfinity && clamp.b == ops::kInfinity && !element.quantized();
  const IntegerRange range = range_of(element.dtype());
  return ir::quantize(static_cast<float>(clamp.a), element) == range.lo &&
         ir::quantize(static_cast<float>(clamp.b), element) == range.hi;
}

/// A float32 product that nothing else reads, and a constant with one value per channel of it.
struct ChannelOperation {
  Value product, per_channel;
  Values operands;
};

std::optional<ChannelOperation> channel_operation(const Site& site, bool commutes) {
  for (size_t i = 0; i < (commutes ? 2 : 1); ++i) {
    const Value product = site.operand(i);
    const Value other = site.operand(1 - i);
    if (!is_product(product) || !other.constant() || product.element() != DType::f32 || !site.sole_use(product) ||
        product.shape() != site.result().shape() || other.elements() != other.dim(-1) || other.dtype() == DType::f64) {
      continue;
    }
    Values operands = operands_of(product);
    if (operands.size() == 3 && !operands[2].constant()) continue;
    return ChannelOperation{product, ops::broadcast_to(ops::reshape(other, {-1}), {product.dim(-1)}),
                            std::move(operands)};
  }
  return {};
}

}  // namespace

Value drop_identity(const ir::Elementwise& op, const Site& site) {
  const ir::Type& type = site.result().type();
  const Value x = site.operand(0);
  const auto is = [&](size_t i, double value) {
    const bool exact = !type.element.quantized() || ir::is_summable(type.element);
    return exact && site.operand(1 - i).type() == type && scalar_of(site.operand(i)) == value;
  };
  switch (op.fn) {
    case Fn::convert: return x.type() == type ? x : Value();
    case Fn::clamp: return x.type() == type && clamps_nothing(op, type.element) ? x : Value();
    case Fn::add: return is(1, 0) ? x : is(0, 0) ? site.operand(1) : Value();
    case Fn::mul: return is(1, 1) ? x : is(0, 1) ? site.operand(1) : Value();
    case Fn::sub: return is(1, 0) ? x : Value();
    case Fn::div:
    case Fn::pow: return is(1, 1) ? x : Value();
    default: return {};
  }
}

Value bound_as_clamp(const ir::Elementwise& op, const Site& site) {
  if (op.fn != Fn::min && op.fn != Fn::max) return {};
  for (size_t i = 0; i < 2; ++i) {
    const Value x = site.operand(i);
    const std::optional<double> bound = x.element().real() ? scalar_of(site.operand(1 - i)) : std::nullopt;
    if (!bound || std::isnan(*bound) || site.result().dtype() == DType::f64) continue;
    return site.with(op.fn == Fn::min ? ir::Elementwise{Fn::clamp, -ops::kInfinity, *bound}
                                      : ir::Elementwise{Fn::clamp, *bound, ops::kInfinity},
                     {x});
  }
  return {};
}

Value merge_clamps(const ir::Elementwise& op, const Site& site) {
  const Value x = site.operand(0);
  const ir::Elementwise* inner = op.fn == Fn::clamp ? computed_by(x, Fn::clamp) : nullptr;
  // Another narrow element between the two would have rounded the values.
  const bool unrounded = x.element() == DType::f32 || (x.element() == site.result().element() && x.element().real());
  if (inner == nullptr || !unrounded || !(std::max(op.a, inner->a) <= std::min(op.b, inner->b))) return {};
  return site.with(ir::Elementwise{Fn::clamp, std::max(op.a, inner->a), std::min(op.b, inner->b)}, {x.operand(0)});
}

Value expand_power(const ir::Elementwise& op, const Site& site) {
  const Value x = site.operand(0);
  if (op.fn != Fn::pow || !x.element().real() || site.result().dtype() == DType::f64) return {};
  const std::optional<double> exponent = scalar_of(site.operand(1));
  if (exponent == 2.0) return site.with(ir::Elementwise{Fn::mul}, {x, x});
  if (exponent == 3.0 && !is_half(x.dtype())) return site.with(ir::Elementwise{Fn::mul}, {ops::square(x), x});
  if (exponent == 0.5) return site.with(ir::Elementwise{Fn::sqrt}, {x});
  if (exponent == -0.5) return site.with(ir::Elementwise{Fn::rsqrt}, {x});
  return {};
}

Value fold_shift_into_bias(const ir::Elementwise& op, const Site& site) {
  if (op.fn != Fn::add && op.fn != Fn::sub) return {};
  std::optional<ChannelOperation> found = channel_operation(site, op.fn == Fn::add);
  if (!found) return {};
  auto& [product, shift, operands] = *found;
  const ir::Op& multiply = product.producer()->op;
  const bool integer = ir::has_integer_sums(multiply, ir::types_of(operands));
  if (integer && (operands.size() == 3 || op.fn == Fn::sub)) return {};
  if (op.fn == Fn::sub) shift = -shift;
  if (operands.size() == 3) shift = ops::convert(operands[2], DType::f32) + shift;
  operands.resize(3);
  operands[2] = shift;
  if (integer != ir::has_integer_sums(multiply, ir::types_of(operands))) return {};
  return site.with(multiply, operands);
}

Value fold_scale_into_weights(const ir::Elementwise& op, const Site& site) {
  if (op.fn != Fn::mul && op.fn != Fn::div) return {};
  std::optional<ChannelOperation> found = channel_operation(site, op.fn == Fn::mul);
  if (!found) return {};
  auto& [product, scale, operands] = *found;
  if (!operands[1].constant() || operands[1].element().quantized()) return {};
  // The weights are not changed: the product gets new ones, so any other operator that shares them is safe.
  const auto* matmul = product.made_by<ir::MatMul>();
  const Shape along = matmul == nullptr ? Shape{-1, 1, 1, 1} : matmul->transpose_b ? Shape{-1, 1} : Shape{-1};
  scale = ops::convert(scale, DType::f32);
  operands[1] = ops::binary(op.fn, operands[1], ops::reshape(scale, along));
  if (operands.size() == 3) operands[2] = ops::binary(op.fn, operands[2], scale);
  return site.with(product.producer()->op, operands);
}

}  // namespace dunnock::rewrite
