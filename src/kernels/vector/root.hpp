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
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3  // its estimate has 14 bits, so one step of Newton's method is enough
  const F estimate = hn::ApproximateReciprocalSqrt(x);
  const F shortfall = hn::NegMulAdd(x * estimate, estimate, splat(1.0F));
  const F refined = hn::MulAdd(estimate * splat(0.5F), shortfall, estimate);
  return hn::IfThenElse(hn::IsNaN(refined), estimate, refined);  // at zero and infinity
#else
  return splat(1.0F) / square_root(x);
#endif
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
