// Recognises norms, softmax and attention that exporters spell out. Everything between the ends must be float32, since
// a composite would not round where a quantized step does.
#include <cmath>

#include "rewrite/rules.hpp"

namespace dunnock::rewrite {
namespace {

/// The operands of a commutative step, in both orders. None if `value` is not that step.
std::vector<std::pair<Value, Value>> either_way(Value value, Fn fn) {
  if (!step(value, fn)) return {};
  return {{value.operand(0), value.operand(1)}, {value.operand(1), value.operand(0)}};
}

/// A step with a scalar constant on either side.
std::optional<std::pair<Value, double>> with_scalar(Value value, Fn fn) {
  for (const auto& [x, other] : either_way(value, fn)) {
    if (const std::optional<double> number = scalar_of(other)) return std::pair(x, *number);
  }
  return {};
}

/// The axes over which `value` reduces `x`.
const Shape* reduced_axes(Value value, Reduction kind, Value x) {
  const auto* reduce = value.element() == DType::f32 ? value.made_by<ir::Reduce>() : nullptr;
  return reduce != nullptr && reduce->kind == kind && value.operand(0) == x ? &reduce->axes : nullptr;
}

/// sqrt(mean(centered^2) + epsilon), or one over that.
struct Spread {
  Value centered;
  Shape axes;
  double epsilon;

  /// The normalised `centered`, which may be `x` less its mean.
  Value normalized(const Element& element) const {
    const Shape* mean_axes =
        step(centered, Fn::sub) ? reduced_axes(centered.operand(1), Reduction::mean, centered.operand(0)) : nullptr;
    const bool center = mean_axes != nullptr && *mean_axes == axes;
    const ir::Normalize op{static_cast<size_t>(axes[0]), static_cast<size_t>(axes.back()), static_cast<float>(epsilon),
                           center};
    return centered.graph().add(op, {center ? centered.operand(0) : centered}, element);
  }
};

std::optional<Spread> spread_of(Value value, bool inverse) {
  if (inverse && step(value, Fn::div) && scalar_of(value.operand(0)) == 1.0) return spread_of(value.operand(1), false);
  if (!step(value, inverse ? Fn::rsqrt : Fn::sqrt)) return {};
  const auto [variance, epsilon] = with_scalar(value.operand(0), Fn::add).value_or(std::pair(value.operand(0), 0.0));
  const Value squares = variance.made_by<ir::Reduce>() ? variance.operand(0) : Value();
  if (!step(squares, Fn::mul) || squares.operand(0) != squares.operand(1)) return {};
  const Shape* axes = reduced_axes(variance, Reduction::mean, squares);
  if (axes == nullptr || axes->back() - (*axes)[0] + 1 != std::ssize(*axes)) return {};
  return Spread{squares.operand(0), *axes, epsilon};
}

/// How many factors or masks are looked through. A file may have a chain of any length, and these walks recurse.
constexpr int kLongestChain = 8;

/// Takes scalar factors off a value, looking through a transpose, and multiplies `scale` by them.
Value without_factors(Value value, double& scale, const Site& site, int depth = 0) {
  if (depth == kLongestChain || !site.sole_use(value)) return value;
  if (const auto* transpose = value.made_by<ir::Transpose>()) {
    const Value inner = without_factors(value.operand(0), scale, site, depth + 1);
    return inner == value.operand(0) ? value : ops::transpose(inner, transpose->order);
  }
  const std::optional<double> divisor = step(value, Fn::div) ? scalar_of(value.operand(1)) : std::nullopt;
  const auto product = divisor ? std::pair(value.operand(0), 1 / *divisor) : with_scalar(value, Fn::mul);
  if (!product || product->first.type() != value.type()) return value;
  scale *= product->second;
  return without_factors(product->first, scale, site, depth + 1);
}

/// The weights in `where(isnan(weights), 0, weights)`.
Value under_nan_guard(Value value) {
  if (!step(value, Fn::select) || scalar_of(value.operand(1)) != 0.0) return {};
  const Value test = value.operand(0);
  const Value weights = value.operand(2);
  return computed_by(test, Fn::not_equal) && test.operand(0) == weights && test.operand(1) == weights ? weights
                                                                                                      : Value();
}

/// Takes masks off scores, and adds them up in `mask`.
Value without_masks(Value scores, Value& mask, const Site& site, int depth = 0) {
  // Any real score is lost in the rounding of a sum with this, so adding it is the same as choosing it.
  constexpr double kHuge = -1e30;
  const auto leads_to_product = [&](Value value) {
    double ignored = 1;
    return value.type() == scores.type() &&
           (without_factors(value, ignored, site).made_by<ir::MatMul>() || step(value, Fn::select));
  };
  const auto take = [&](Value rest, Value more) {
    mask = ops::plus(mask, more);
    return without_masks(rest, mask, site, depth + 1);
  };
  if (depth == kLongestChain || !site.sole_use(scores)) return scores;
  for (const auto& [rest, added] : either_way(scores, Fn::add)) {
    if (leads_to_product(rest) && added.element() == DType::f32) return take(rest, added);
  }
  for (size_t kept = 1; kept <= 2 && step(scores, Fn::select); ++kept) {
    const Value filler = scores.operand(3 - kept);
    if (!(scalar_of(filler).value_or(0) < kHuge) || scores.operand(kept).type() != scores.type()) continue;
    const Value zero = ops::scalar(scores.graph(), 0);
    return take(scores.operand(kept),
                ops::select(scores.operand(0), kept == 1 ? zero : filler, kept == 1 ? filler : zero));
  }
  return scores;
}

}  // namespace

Value recognise_norm(const ir::Elementwise& op, const Site& site) {
  for (size_t i = 0; i < (op.fn == Fn::mul ? 2 : op.fn == Fn::div ? 1 : 0); ++i) {
    const std::optional<Spread> spread = spread_of(site.operand(1 - i), op.fn == Fn::mul);
    if (spread && spread->centered == site.operand(i)) return spread->normalized(site.result().element());
  }
  return {};
}

// TensorFlow's form: x * gain + (shift - mean * gain), where gain = rsqrt(variance + epsilon) * scale.
Value recognise_folded_norm(const ir::Elementwise& op, const Site& site) {
  for (size_t i = 0; i < 2 && op.fn == Fn::add; ++i) {
    const Value offset = site.operand(1 - i);
    const bool subtracts = step(offset, Fn::sub) != nullptr;
    if (!subtracts && !step(offset, Fn::neg)) continue;
    for (const auto& [x, gain] : either_way(site.operand(i), Fn::mul)) {
      for (const auto& [mean, same_gain] : either_way(offset.operand(subtracts ? 1 : 0), Fn::mul)) {
        auto factorings = either_way(gain, Fn::mul);
        factorings.emplace_back(gain, Value());
        for (const auto& [inverse, scale] : factorings) {
          const std::optional<Spread> spread = same_gain == gain ? spread_of(inverse, true) : std::nullopt;
          if (!spread || !step(spread->centered, Fn::sub) || operands_of(spread->centered) != Values{x, mean}) continue;
          Value y = spread->normalized(DType::f32);
          if (scale) y = y * scale;
          return ops::convert(subtracts ? y + offset.operand(0) : y, site.result().element());
        }
      }
    }
  }
  return {};
}

Value recognise_softmax(const ir::Elementwise& op, const Site& site) {
  const Value powers = site.operand(0);
  if (op.fn != Fn::div || !step(powers, Fn::exp) || !step(powers.operand(0), Fn::sub)) return {};
  const Value x = powers.operand(0).operand(0);
  const Shape* summed = reduced_axes(site.operand(1), Reduction::sum, powers);
  const Shape* topped = reduced_axes(powers.operand(0).operand(1), Reduction::max, x);
  const Shape last{x.rank() - 1};
  return summed && topped && *summed == last && *topped == last ? site.with(ir::Softmax{}, {x}) : Value();
}

Value recognise_attention(const ir::MatMul& op, const Site& site) {
  const Value guarded = under_nan_guard(site.operand(0));
  const Value weights = guarded ? guarded : site.operand(0);
  const auto* softmax = weights.made_by<ir::Softmax>();
  if (softmax == nullptr || softmax->log || site.arity() != 2 || weights.element() != DType::f32 ||
      !site.sole_use(site.operand(0)) || site.uses(weights) != (guarded ? 3 : 1)) {
    return {};
  }
  double scale = 1;
  Value mask;
  const Value scores = without_factors(without_masks(weights.operand(0), mask, site), scale, site);
  const auto* product = scores.made_by<ir::MatMul>();
  if (product == nullptr || !site.sole_use(scores) || scores.element() != DType::f32) return {};
  if (scores.producer()->inputs.size() == 3) {  // the mask of a single query has been folded into a bias
    if (!scores.operand(2).element().real()) return {};
    const Value bias = ops::with_rank(scores.operand(2), scores.rank()) * scale;
    mask = ops::plus(mask, bias);
  }
  const Value keys = without_factors(scores.operand(1), scale, site);
  const Value values = site.operand(1);
  Values operands{without_factors(scores.operand(0), scale, site),
                  product->transpose_b ? ops::swap_axes(keys, -1, -2) : keys,
                  op.transpose_b ? ops::swap_axes(values, -1, -2) : values};
  for (Value& operand : operands) {
    operand = ops::with_rank(operand, scores.rank());
    const size_t leading = scores.rank() - 2;
    if (operand.element() != DType::f32 || operand.shape().sub(0, leading) != site.result().shape().sub(0, leading))
      return {};
  }
  if (mask) operands.push_back(mask);
  return site.with(ir::Attention{static_cast<float>(scale), static_cast<bool>(guarded)}, operands);
}

}  // namespace dunnock::rewrite
