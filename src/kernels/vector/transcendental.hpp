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

// The polynomials and their quotients are fits that make the greatest relative error least.

/// exp(x) / 2^less = power * (1 + rest * quotient()), for x whose exponential is a normal number or would be below one:
/// the power is zero then.
struct Exponential {
  F power, rest;

  /// If `negated`, it is that of -x, in a step less. That costs up to four units in the last place at the far ends.
  DUNNOCK_INLINE Exponential(F x, float less, bool negated = false) {
    // Adding this leaves round(x / ln 2), with the bias of an exponent, in the lowest bits.
    const F shifter = splat(0x1.8p23F + 127 - less);
    const F shifted = hn::MulAdd(x, splat(negated ? -0x1.715476p0F : 0x1.715476p0F), shifter);
    const F twos = shifted - shifter;
    constexpr bool kFused = kLanes > 1 && !HWY_ARCH_ARM_V7;  // whether a multiply-add rounds only once
    rest = negated && kFused
               ? hn::MulSub(twos, splat(-kLn2Head - kLn2Tail), x)
               : hn::NegMulAdd(twos, splat(kLn2Tail), hn::NegMulAdd(twos, splat(kLn2Head), negated ? hn::Neg(x) : x));
    power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, shifted)));
  }
  DUNNOCK_INLINE F quotient() const {
    return polynomial(rest, 0.999999702F, 0.499991506F, 0.166676372F, 0.0418979637F, 0.00829030853F);
  }
  DUNNOCK_INLINE F fraction() const { return hn::MulAdd(rest, quotient(), splat(1.0F)); }
  DUNNOCK_INLINE F value() const { return power * fraction(); }
};

/// For x that is not positive. It gives exactly zero below -87.7.
DUNNOCK_INLINE F exp_negative(F x) { return Exponential(bound(x, splat(-88.0F), splat(0.0F)), 0).value(); }

DUNNOCK_INLINE F exp(F x) {
  const F limited = bound(x, splat(-87.4F), splat(89.0F));
  const F half = Exponential(limited, 1).value();
  return half + half;
}

/// x = 2^twos * fraction, with the fraction in [sqrt(1/2), sqrt(2)).
struct Split {
  F twos, fraction;

  explicit DUNNOCK_INLINE Split(F x) {
    const I bits = hn::BitCast(kInts, x);
    const I exponent = hn::ShiftRight<23>(bits - splat(0x3F3504F3));
    twos = hn::ConvertTo(kFloats, exponent);
    fraction = hn::BitCast(kFloats, bits - hn::ShiftLeft<23>(exponent));
  }
};

DUNNOCK_INLINE F log(F x) {
  const Split split(x);
  const F t = split.fraction - splat(1.0F);
  const F quotient = polynomial(t, 1.0F, -0.499999911F, 0.333339512F, -0.250017554F, 0.199620694F, -0.165704936F,
                                0.149179965F, -0.143076465F, 0.0873493403F);
  const F finite = hn::MulAdd(t, quotient, split.twos * splat(kLn2Head + kLn2Tail));
  const F infinity = splat(__builtin_inff());
  const F zero = hn::Zero(kFloats);
  return hn::IfThenElse(x > zero, hn::IfThenElse(x == infinity, x, finite),
                        hn::IfThenElse(x == zero, hn::Neg(infinity), splat(__builtin_nanf(""))));
}

/// log(1 + x) for x within [0, 1].
DUNNOCK_INLINE F log1p_unit(F x) {
  return x * polynomial(x, 1.0F, 1.06813252F, 0.239239544F, 0.00344857946F) /
         polynomial(x, 1.0F, 1.5681324F, 0.689974904F, 0.0757021457F);
}

/// numerator / (1 + exp(-x)).
DUNNOCK_INLINE F times_sigmoid(F numerator, F x) {
  // At the lower bound the exponential is infinite, so the result is exactly zero.
  const Exponential e(bound(x, splat(-88.7F), splat(87.0F)), 0, true);
  return numerator / hn::MulAdd(e.power, e.fraction(), splat(1.0F));
}

DUNNOCK_INLINE F sigmoid(F x) { return times_sigmoid(splat(1.0F), x); }
DUNNOCK_INLINE F silu(F x) { return times_sigmoid(x, x); }

DUNNOCK_INLINE F unit_line(F x, F slope, F offset) { return bound(x * slope + offset, hn::Zero(kFloats), splat(1.0F)); }
DUNNOCK_INLINE F hard_swish(F x) { return x * unit_line(x, splat(1.0F / 6), splat(0.5F)); }

// At the bounds on x in these three, the fits are a little past 1, so the limits come out exactly.

DUNNOCK_INLINE F tanh(F x) {
  const F u = bound(x, splat(-9.5F), splat(9.5F));
  const F t = u * u;
  const F quotient = u * polynomial(t, 1.0F, 0.13403216F, 0.00352193904F, 2.10437665e-05F, 1.39620893e-08F) /
                     polynomial(t, 1.0F, 0.467365414F, 0.025977226F, 0.00033287573F, 8.02389764e-07F);
  return bound(quotient, splat(-1.0F), splat(1.0F));
}

/// erf(x), or with `kNormal`, erf(x / sqrt(2)) / 2.
template <bool kNormal>
DUNNOCK_INLINE F error_function(F x) {
  constexpr float kUnit = kNormal ? 0.70710678F : 1;
  constexpr float kTop = kNormal ? 0.5F : 1;
  constexpr float kA = kTop * kUnit;
  constexpr float kT = kNormal ? 0.5F : 1;  // the square of the unit
  constexpr float kT2 = kT * kT;
  const F u = bound(x, splat(-4.25F / kUnit), splat(4.25F / kUnit));
  const F t = u * u;
  const F above =
      polynomial(t, 1.12837911F * kA, 0.190407008F * kA * kT, 0.0527487993F * kA * kT2, 0.00376564171F * kA * kT2 * kT,
                 0.000284883572F * kA * kT2 * kT2, 2.05008678e-06F * kA * kT2 * kT2 * kT);
  const F below = polynomial(t, 1.0F, 0.502076566F * kT, 0.114109337F * kT2, 0.014969266F * kT2 * kT,
                             0.00116254203F * kT2 * kT2, 3.80917554e-05F * kT2 * kT2 * kT);
  return bound(u * above / below, splat(-kTop), splat(kTop));
}

DUNNOCK_INLINE F erf(F x) { return error_function<false>(x); }

/// Far below zero its error is not relative, but about 2e-7 of x.
DUNNOCK_INLINE F gelu(F x) { return x * (error_function<true>(x) + splat(0.5F)); }

DUNNOCK_INLINE F gelu_tanh(F x) {
  return times_sigmoid(x, x * polynomial(x * x, 1.5957691216F, 1.5957691216F * 0.044715F));
}

DUNNOCK_INLINE F softplus(F x) { return hn::ZeroIfNegative(x) + log1p_unit(exp_negative(hn::Neg(hn::Abs(x)))); }

/// exp(x) - 1 keeps its accuracy near zero, where the power of two is 1.
DUNNOCK_INLINE F elu(F x, F scale) {
  const Exponential e(bound(x, splat(-20.0F), splat(0.0F)), 0);
  return hn::IfThenElse(x > hn::Zero(kFloats), x,
                        scale * hn::MulAdd(e.power * e.rest, e.quotient(), e.power - splat(1.0F)));
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
