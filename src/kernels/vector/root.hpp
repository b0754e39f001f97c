// The exact square root of a vector, and its inverse.
#pragma once

#include "kernels/isa/level.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

DUNNOCK_INLINE F square_root(F x) {
#if HWY_ARCH_ARM_V7 && HWY_TARGET != HWY_SCALAR  // its vectors only have an estimate
  for (int lane = 0; lane < kLanes; ++lane) x.raw[lane] = __builtin_sqrtf(x.raw[lane]);
  return x;
#else
  return hn::Sqrt(x);
#endif
}

/// Within an ulp or two.
DUNNOCK_INLINE F inverse_root(F x) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR
  const F estimate = hn::ApproximateReciprocalSqrt(x);
  const F shortfall = hn::NegMulAdd(x * estimate, estimate, splat(1.0F));
  // AVX-512's estimate has 14 bits. AVX2's has 12, and needs a second term of the series.
  const F slope = HWY_TARGET <= HWY_AVX3 ? splat(0.5F) : hn::MulAdd(shortfall, splat(0.375F), splat(0.5F));
  const F refined = hn::MulAdd(estimate * slope, shortfall, estimate);
  return hn::IfThenElse(hn::IsNaN(refined), estimate, refined);  // at zero and infinity
#else
  return splat(1.0F) / square_root(x);
#endif
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
