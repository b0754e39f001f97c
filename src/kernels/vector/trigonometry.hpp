// Trigonometric functions and powers of vectors of floats, good to a few units in the last place.
#pragma once

#include <initializer_list>

#include "kernels/vector/transcendental.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

/// The sine and the cosine are for angles up to this.
constexpr float kLargestAngle = HWY_NATIVE_FMA ? 0x1p19F : 0x1p13F;

/// The sine of x plus `quarters` quarter turns.
DUNNOCK_INLINE F sine(F x, float quarters) {
  const F shifter = splat(0x1.8p23F);
  const F shifted = hn::MulAdd(x, splat(0.318309886F), splat(quarters / 2)) + shifter;
  const F half_turns = shifted - shifter - splat(quarters / 2);
  F rest = x;
  // The first parts of pi are short, so that taking their multiples away is exact.
  DUNNOCK_UNROLL
  for (const float part : {0x1.92p1F, 0x1.fb4p-11F, 0x1.444p-23F, 0x1.68c234p-38F})
    rest = hn::NegMulAdd(half_turns, splat(part), rest);
  const F value =
      rest * polynomial(rest * rest, 1.0F, -0.166666567F, 0.00833297335F, -0.000198027075F, 2.59045987e-06F);
  const F sign = hn::BitCast(kFloats, hn::ShiftLeft<31>(hn::BitCast(kInts, shifted)));
  return bound(value, splat(-1.0F), splat(1.0F)) ^ sign;
}

DUNNOCK_INLINE F sin(F x) { return sine(x, 0); }
DUNNOCK_INLINE F cos(F x) { return sine(x, 1); }

DUNNOCK_INLINE F atan(F x) {
  const F size = hn::Abs(x);
  const auto large = size > splat(1.0F);
  const F u = hn::IfThenElse(large, splat(1.0F) / size, size);
  const F angle = u * polynomial(u * u, 1.0F, -0.333331525F, 0.199937731F, -0.142110556F, 0.106660046F, -0.0755221471F,
                                 0.0432118624F, -0.0163679291F, 0.00292069255F);
  return hn::CopySignToAbs(hn::IfThenElse(large, splat(1.57079633F) - angle, angle), x);
}

#if HWY_TARGET != HWY_SCALAR && HWY_HAVE_FLOAT64
#define DUNNOCK_VECTOR_POW
/// (2^twos * fraction)^y. It works in doubles, so that a power which is a float comes out exactly.
template <class Half>
DUNNOCK_INLINE Half positive_power(Half twos, Half fraction, Half y) {
  const hn::ScalableTag<double> wide;
  const auto number = [&](double value) DUNNOCK_LAMBDA { return hn::Set(wide, value); };
  const auto series = [&](auto x, double highest, auto... lower) DUNNOCK_LAMBDA {
    auto sum = number(highest);
    ((sum = hn::MulAdd(sum, x, number(lower))), ...);
    return sum;
  };
  constexpr double kLn2 = 0.693147180559945309;
  const auto f = hn::PromoteTo(wide, fraction);
  const auto s = (f - number(1)) / (f + number(1));  // log(f) = 2 atanh(s)
  const auto logarithm =
      hn::MulAdd(s * number(2 / kLn2), series(s * s, 1.0 / 13, 1.0 / 11, 1.0 / 9, 1.0 / 7, 1.0 / 5, 1.0 / 3, 1),
                 hn::PromoteTo(wide, twos));
  const auto exponent = hn::Min(hn::Max(logarithm * hn::PromoteTo(wide, y), number(-200)), number(200));
  const auto shifter = number(0x1.8p52 + 1023);
  const auto shifted = exponent + shifter;
  const auto rest = (exponent - (shifted - shifter)) * number(kLn2);
  const auto power = hn::BitCast(wide, hn::ShiftLeft<52>(hn::BitCast(hn::ScalableTag<int64_t>(), shifted)));
  return hn::DemoteTo(hn::DFromV<Half>(), power * series(rest, 1.0 / 40320, 1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24,
                                                         1.0 / 6, 0.5, 1, 1));
}

DUNNOCK_INLINE F pow(F x, F y) {
  const hn::Half<decltype(kFloats)> half;
  const F zero = hn::Zero(kFloats);
  const F one = splat(1.0F);
  const F infinity = splat(__builtin_inff());
  const F size = hn::Abs(x);
  const Split split(size);
  const F twos = hn::IfThenElse(size == zero, hn::Neg(infinity), hn::IfThenElse(size == infinity, size, split.twos));
  const auto part = [&](auto of) DUNNOCK_LAMBDA { return positive_power(of(twos), of(split.fraction), of(y)); };
  F power = hn::Combine(kFloats, part([&](F v) DUNNOCK_LAMBDA { return hn::UpperHalf(half, v); }),
                        part([&](F v) DUNNOCK_LAMBDA { return hn::LowerHalf(v); }));
  power = hn::IfThenElse(size == one, one, power);
  const auto whole = hn::Floor(y) == y;
  const auto odd = hn::AndNot(hn::Floor(y * splat(0.5F)) == y * splat(0.5F), whole);
  const auto undefined =
      hn::Or(hn::AndNot(whole, hn::And(x < zero, size < infinity)), hn::Or(hn::IsNaN(x), hn::IsNaN(y)));
  power = hn::IfThenElse(undefined, splat(__builtin_nanf("")), hn::IfThenElse(odd, hn::CopySignToAbs(power, x), power));
  return hn::IfThenElse(hn::Or(y == zero, x == one), one, power);
}
#endif

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
