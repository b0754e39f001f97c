// Recognises activation functions that exporters spell out: x times a gate of x, with constant factors anywhere.
#include <cmath>
#include <numbers>

#include "rewrite/rules.hpp"

namespace dunnock::rewrite {
namespace {

/// Exporters round constants such as 1/6 and 1/sqrt(2) to float32, or to six digits or so.
bool near(double value, double wanted) { return std::abs(value - wanted) <= 2e-5 * std::abs(wanted); }

/// A polynomial in x, of degree 3 at most.
using Cubic = std::array<double, 4>;

std::optional<Cubic> combine(Fn fn, const Cubic& a, const Cubic& b) {
  Cubic result{};
  if (fn == Fn::div && b != Cubic{b[0]}) return {};
  for (size_t i = 0; i < 4; ++i) {
    if (fn != Fn::mul) result[i] = fn == Fn::div ? a[i] / b[0] : fn == Fn::add ? a[i] + b[i] : a[i] - b[i];
    for (size_t j = 0; j < 4 && fn == Fn::mul; ++j) {
      if (i + j < 4) result[i + j] += a[i] * b[j];
      if (i + j >= 4 && a[i] * b[j] != 0) return {};
    }
  }
  return result;
}

/// `value` as a polynomial in `x`, looking at most `depth` operators back.
std::optional<Cubic> polynomial(Value value, Value x, int depth = 6) {
  if (value == x) return Cubic{0, 1};
  if (const std::optional<double> constant = scalar_of(value)) return Cubic{*constant};
  for (const Fn fn : {Fn::add, Fn::sub, Fn::mul, Fn::div}) {
    if (depth == 0 || !step(value, fn)) continue;
    const std::optional<Cubic> left = polynomial(value.operand(0), x, depth - 1);
    const std::optional<Cubic> right = left ? polynomial(value.operand(1), x, depth - 1) : std::nullopt;
    return left && right ? combine(fn, *left, *right) : std::nullopt;
  }
  return {};
}

bool is_polynomial(Value value, Value x, const Cubic& wanted) {
  const std::optional<Cubic> found = polynomial(value, x);
  return found && std::equal(found->begin(), found->end(), wanted.begin(), near);
}

/// A product, with its constants multiplied out.
struct Factors {
  double constant = 1;
  Values others;

  void take(Fn fn, Value left, Value right, int depth) {
    if (fn == Fn::div) constant /= scalar_of(right).value_or(NAN);
    take(left, depth);
    if (fn == Fn::mul) take(right, depth);
  }

  void take(Value value, int depth) {
    if (const std::optional<double> number = scalar_of(value)) {
      constant *= *number;
    } else if (depth > 0 && (step(value, Fn::mul) || (step(value, Fn::div) && scalar_of(value.operand(1))))) {
      take(value.made_by<ir::Elementwise>()->fn, value.operand(0), value.operand(1), depth - 1);
    } else {
      others.push_back(value);
    }
  }
};

/// The f for which `value` is f + 1.
Value less_one(Value value) {
  if (!step(value, Fn::add)) return {};
  return scalar_of(value.operand(1)) == 1.0   ? value.operand(0)
         : scalar_of(value.operand(0)) == 1.0 ? value.operand(1)
                                              : Value();
}

/// The function that `constant * x * gate` is.
std::optional<Fn> activation(double constant, Value x, Value gate) {
  constexpr double kRootTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  if (step(gate, Fn::sigmoid) && gate.operand(0) == x && constant == 1) return Fn::silu;
  if (const auto* hard = step(gate, Fn::hard_sigmoid)) {
    if (gate.operand(0) == x && near(hard->a, 1.0 / 6) && hard->b == 0.5 && constant == 1) return Fn::hard_swish;
  }
  if (const auto* clamp = step(gate, Fn::clamp);
      clamp && clamp->a == 0 && clamp->b > 0 && near(constant * clamp->b, 1)) {
    if (is_polynomial(gate.operand(0), x, {clamp->b / 2, clamp->b / 6})) return Fn::hard_swish;
  }
  const Value curve = constant == 0.5 ? less_one(gate) : Value();
  if (curve && step(curve, Fn::erf) && is_polynomial(curve.operand(0), x, {0, 1 / std::numbers::sqrt2}))
    return Fn::gelu;
  if (curve && step(curve, Fn::tanh) &&
      is_polynomial(curve.operand(0), x, {0, kRootTwoOverPi, 0, kRootTwoOverPi * 0.044715})) {
    return Fn::gelu_tanh;
  }
  return {};
}

}  // namespace

Value recognise_activation(const ir::Elementwise& op, const Site& site) {
  if ((op.fn != Fn::mul && op.fn != Fn::div) || !site.operand(0).element().real() ||
      site.result().dtype() == DType::f64)
    return {};
  for (int depth = 0; depth <= 2; ++depth) {  // x may be a product itself, so look no deeper than is needed
    Factors factors;
    factors.take(op.fn, site.operand(0), site.operand(1), depth);
    for (size_t i = 0; i < 2 && factors.others.size() == 2; ++i) {
      const Value x = factors.others[i];
      if (const std::optional<Fn> fn = activation(factors.constant, x, factors.others[1 - i])) {
        return site.with(ir::Elementwise{*fn}, {x});
      }
    }
  }
  return {};
}

}  // namespace dunnock::rewrite
