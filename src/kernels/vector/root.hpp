// The exact square root of a vector.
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

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
