// Transcendental functions of vectors of floats, good to a few units in the last place unless they say otherwise.
#pragma once

#include "kernels/isa/level.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

/// The polynomial with these coefficients, from the constant one up.
template <class... Rest>
DUNNOCK_INLINE F polynomial(F x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(first));
  }
}

constexpr float kLn2Head = 0x1.62e4p-1F;  // short enough that its product with an exponent is exact
constexpr float kLn2Tail = 0x1.7f7d1cp-20F;

/// exp(x) / 2^kLess, for x whose result is a normal number or would be below one: that gives zero.
template <int kLess = 0>
DUNNOCK_INLINE F exp_unchecked(F x) {
  // Adding this leaves round(x / ln 2), with the bias of an exponent, in the lowest bits.
  const F shifter = splat(0x1.8p23F + 127 - kLess);
  const F shifted = hn::MulAdd(x, splat(0x1.715476p0F), shifter);
  const F twos = shifted - shifter;
  const F rest = hn::NegMulAdd(twos, splat(kLn2Tail), hn::NegMulAdd(twos, splat(kLn2Head), x));
  const F power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, shifted)));
  // A fit at Chebyshev nodes over [-ln 2 / 2, ln 2 / 2].
  return power * polynomial(rest, 1.0F, 1.0F, 0.500000008F, 0.16666516F, 0.0416662631F, 0.00836915169F, 0.00139464466F);
}

/// For x that is not positive. It gives exactly zero below -87.7.
DUNNOCK_INLINE F exp_negative(F x) { return exp_unchecked(bound(x, splat(-88.0F), splat(0.0F))); }

DUNNOCK_INLINE F exp(F x) {
  const F limited = bound(x, splat(-87.4F), splat(89.0F));
  const F half = exp_unchecked<1>(limited);
  return half + half;
}

DUNNOCK_INLINE F log(F x) {
  // x = 2^twos * fraction, with the fraction in [sqrt(1/2), sqrt(2)); and log(fraction) = 2 atanh(s).
  const I bits = hn::BitCast(kInts, x);
  const I twos = hn::ShiftRight<23>(bits - splat(0x3F3504F3));
  const F fraction = hn::BitCast(kFloats, bits - hn::ShiftLeft<23>(twos));
  const F s = (fraction - splat(1.0F)) / (fraction + splat(1.0F));
  const F count = hn::ConvertTo(kFloats, twos);
  const F small =
      hn::MulAdd(s, polynomial(s * s, 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9), count * splat(kLn2Tail));
  const F infinity = splat(__builtin_inff());
  const F finite = hn::IfThenElse(x == infinity, x, hn::MulAdd(count, splat(kLn2Head), small));
  const F zero = hn::Zero(kFloats);
  return hn::IfThenElse(x > zero, finite, hn::IfThenElse(x == zero, hn::Neg(infinity), splat(__builtin_nanf(""))));
}

/// numerator / (1 + exp(-x)).
DUNNOCK_INLINE F times_sigmoid(F numerator, F x) {
  // At the upper bound the exponential is infinite, so the result is exactly zero.
  return numerator / (splat(1.0F) + exp_unchecked(bound(hn::Neg(x), splat(-87.0F), splat(88.7F))));
}

DUNNOCK_INLINE F sigmoid(F x) { return times_sigmoid(splat(1.0F), x); }
DUNNOCK_INLINE F silu(F x) { return times_sigmoid(x, x); }

DUNNOCK_INLINE F unit_line(F x, F slope, F offset) { return bound(x * slope + offset, hn::Zero(kFloats), splat(1.0F)); }
DUNNOCK_INLINE F hard_swish(F x) { return x * unit_line(x, splat(1.0F / 6), splat(0.5F)); }

DUNNOCK_INLINE F tanh(F x) {
  const F size = hn::Abs(x);
  const F e = exp_negative(size * splat(-2.0F));
  const F series = size * polynomial(x * x, 1.0F, -1.0F / 3, 2.0F / 15, -17.0F / 315, 62.0F / 2835);
  return hn::CopySignToAbs(hn::IfThenElse(size < splat(0.25F), series, (splat(1.0F) - e) / (splat(1.0F) + e)), x);
}

/// erfc(x) for x that is not negative, to 1.5e-7 absolutely: formula 7.1.26 of Abramowitz and Stegun.
DUNNOCK_INLINE F erfc_positive(F x) {
  const F t = splat(1.0F) / hn::MulAdd(x, splat(0.3275911F), splat(1.0F));
  return t * polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F) *
         exp_negative(hn::Neg(x * x));
}

DUNNOCK_INLINE F erf(F x) {
  const F size = hn::Abs(x);
  const F series =
      size * splat(1.1283791671F) * polynomial(x * x, 1.0F, -1.0F / 3, 1.0F / 10, -1.0F / 42, 1.0F / 216, -1.0F / 1320);
  return hn::CopySignToAbs(hn::IfThenElse(size < splat(0.5F), series, splat(1.0F) - erfc_positive(size)), x);
}

DUNNOCK_INLINE F gelu(F x) {
  const F tail = splat(0.5F) * erfc_positive(hn::Abs(x) * splat(0.70710678F));
  return x * hn::IfThenElse(x < hn::Zero(kFloats), tail, splat(1.0F) - tail);
}

DUNNOCK_INLINE F gelu_tanh(F x) {
  return times_sigmoid(x, x * polynomial(x * x, 1.5957691216F, 1.5957691216F * 0.044715F));
}

DUNNOCK_INLINE F softplus(F x) {
  const F e = exp_negative(hn::Neg(hn::Abs(x)));
  const F series = e * polynomial(e, 1.0F, -1.0F / 2, 1.0F / 3, -1.0F / 4, 1.0F / 5);
  return hn::ZeroIfNegative(x) + hn::IfThenElse(e < splat(0.05F), series, log(splat(1.0F) + e));
}

DUNNOCK_INLINE F elu(F x, F scale) {
  const F series = x * polynomial(x, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120);
  const F below = hn::IfThenElse(x > splat(-0.125F), series, exp_negative(x) - splat(1.0F));
  return hn::IfThenElse(x > hn::Zero(kFloats), x, scale * below);
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
