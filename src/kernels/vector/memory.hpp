// Loading and storing a vector's worth of elements of any width, or fewer.
#pragma once

#include "kernels/isa/level.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

/// A count that is known to be a whole vector.
using Whole = std::integral_constant<int64_t, kLanes>;
template <class Count>
constexpr bool kIsWhole = std::is_same_v<Count, Whole>;

/// Calls `f(first, count)` for each vector of [0, size). For all but a last short one, `count` is Whole.
template <class Body>
DUNNOCK_INLINE void for_each_vector(int64_t size, Body f) {
  int64_t first = 0;
  for (; first + kLanes <= size; first += kLanes) f(first, Whole{});
  if (first < size) f(first, size - first);
}

/// A vector of any tag. Lanes past `count` are zero.
template <class D, class Count>
DUNNOCK_INLINE auto load_lanes(D tag, const void* from, Count count) {
  using T = hn::TFromD<D>;
  if constexpr (kIsWhole<Count>) {
    return hn::LoadU(tag, static_cast<const T*>(from));
  } else {
    alignas(kVectorBytes) int32_t lanes[kLanes];
    hn::Store(load_few(from, count * static_cast<int64_t>(sizeof(T))), kInts, lanes);
    asm("" : : "r"(lanes) : "memory");  // they are read back as another type
    return hn::LoadU(tag, reinterpret_cast<const T*>(lanes));
  }
}

template <class D, class Count>
DUNNOCK_INLINE void store_lanes(hn::Vec<D> v, D tag, void* to, Count count) {
  using T = hn::TFromD<D>;
  if constexpr (kIsWhole<Count>) {
    hn::StoreU(v, tag, static_cast<T*>(to));
  } else {
    alignas(kVectorBytes) T lanes[kVectorBytes / sizeof(T)];
    hn::StoreU(v, tag, lanes);
    copy_few<kLanes * sizeof(T)>(to, lanes, count * static_cast<int64_t>(sizeof(T)));
  }
}

/// Floats as F, and integers widened to I.
template <class T, class Count = Whole>
DUNNOCK_INLINE auto load(const void* from, Count count = {}) {
  if constexpr (sizeof(T) < kLaneBytes) {
    return hn::PromoteTo(kInts, load_lanes(hn::Rebind<T, decltype(kInts)>(), from, count));
  } else if constexpr (kIsWhole<Count>) {
    return hn::LoadU(hn::ScalableTag<T>(), static_cast<const T*>(from));
  } else {
    return hn::BitCast(hn::ScalableTag<T>(), load_few(from, count * kLaneBytes));
  }
}

/// The inverse of `load`. Integers saturate.
template <class T, class V, class Count = Whole>
DUNNOCK_INLINE void store(V v, void* to, Count count = {}) {
  if constexpr (sizeof(T) < kLaneBytes) {
    const hn::Rebind<T, decltype(kInts)> tag;
    store_lanes(hn::DemoteTo(tag, v), tag, to, count);
  } else if constexpr (kIsWhole<Count>) {
    hn::StoreU(v, hn::ScalableTag<T>(), static_cast<T*>(to));
  } else {
    store_few(hn::BitCast(kInts, v), to, count * kLaneBytes);
  }
}

DUNNOCK_INLINE F as_floats(F v) { return v; }
DUNNOCK_INLINE F as_floats(I v) { return hn::ConvertTo(kFloats, v); }

/// The greater, or `lo` if x is NaN. That is just what the instructions of x86 and AArch64 do.
DUNNOCK_INLINE F number_at_least(F x, F lo) {
  return HWY_TARGET == HWY_SCALAR || HWY_ARCH_ARM_V7 ? hn::IfThenElse(x > lo, x, lo) : hn::Max(x, lo);
}

/// Rounds real numbers to steps. NaN gives the least.
struct Rounder {
  F factor, lo, hi;
  I zero_point;

  explicit DUNNOCK_INLINE Rounder(const Rounding& r)
      : factor(splat(r.factor)), lo(splat(r.lo)), hi(splat(r.hi)), zero_point(splat(r.zero_point)) {}

  /// Without the factor and the zero point.
  DUNNOCK_INLINE I steps(F scaled) const { return round_to_int(hn::Min(number_at_least(scaled, lo), hi)); }
  DUNNOCK_INLINE I stored(F real) const { return steps(real * factor) + zero_point; }
};

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
