// What kernels need to treat floats and integers of any width alike.
#pragma once

#include "kernels/vector/memory.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

/// What `load<T>` gives in each lane.
template <class T>
using LaneOf = std::conditional_t<std::is_integral_v<T>, int32_t, float>;

/// Calls `f(T{})`, for bytes and int16.
template <class Body>
DUNNOCK_INLINE void with_narrow_integer(DType dtype, Body f) {
  dtype == DType::i16 ? f(int16_t{}) : dtype == DType::i8 ? f(int8_t{}) : f(uint8_t{});
}

/// The same with float32 and int32 too.
template <class Body>
DUNNOCK_INLINE void with_element(DType dtype, Body f) {
  dtype == DType::f32 ? f(float{}) : dtype == DType::i32 ? f(int32_t{}) : with_narrow_integer(dtype, f);
}

template <class T>
constexpr T lowest() {
  return std::is_integral_v<T> ? hwy::LowestValue<T>() : static_cast<T>(-__builtin_inff());
}

template <class T>
constexpr T highest() {
  return std::is_integral_v<T> ? hwy::HighestValue<T>() : static_cast<T>(__builtin_inff());
}

template <class V>
DUNNOCK_INLINE I bits_of(V v) {
  return hn::BitCast(kInts, v);
}
DUNNOCK_INLINE F bits_as_floats(I v) { return hn::BitCast(kFloats, v); }

/// Halves go to even.
DUNNOCK_INLINE F rounded(F x) {
#if HWY_TARGET == HWY_SCALAR
  return splat(__builtin_nearbyintf(x.raw));
#else
  return hn::Round(x);
#endif
}

/// 1 or 0.
template <class Mask>
DUNNOCK_INLINE F truth(Mask mask) {
  return hn::IfThenElseZero(hn::RebindMask(kFloats, mask), splat(1.0F));
}

/// NaN where `test` is, and otherwise x.
DUNNOCK_INLINE F spoiled_by(F test, F x) {
  if constexpr (HWY_TARGET == HWY_AVX2)
    return hn::Or(x, hn::VecFromMask(kFloats, hn::IsNaN(test)));  // a blend is slower
  return hn::IfThenElse(hn::IsNaN(test), test, x);
}

// For floats, these give NaN if either is. The instructions of x86 give their second operand then.
template <class V>
DUNNOCK_INLINE V greater_of(V a, V b) {
  if constexpr (!std::is_same_v<V, F>) {
    return hn::Max(a, b);
  } else {
    return spoiled_by(b, HWY_ARCH_X86 && kLanes > 1 ? hn::Max(b, a) : hn::IfThenElse(b > a, b, a));
  }
}

template <class V>
DUNNOCK_INLINE V lesser_of(V a, V b) {
  if constexpr (!std::is_same_v<V, F>) {
    return hn::Min(a, b);
  } else {
    return spoiled_by(b, HWY_ARCH_X86 && kLanes > 1 ? hn::Min(b, a) : hn::IfThenElse(b < a, b, a));
  }
}

/// As many elements as a vector holds with no widening, or `count` of them.
template <class T, class Count>
DUNNOCK_INLINE auto load_packed(const void* from, Count count) {
  const hn::ScalableTag<T> tag;
  if constexpr (std::is_integral_v<Count> && kLanes > 1) {
    return hn::BitCast(tag, sizeof(T) == kLaneBytes ? load<int32_t>(from, count) : load_few(from, count * sizeof(T)));
  } else {
    return hn::LoadU(tag, static_cast<const T*>(from));
  }
}

template <class T, class V, class Count>
DUNNOCK_INLINE void store_packed(V v, void* to, Count count) {
  if constexpr (std::is_integral_v<Count> && kLanes > 1) {
    store_few(bits_of(v), to, count * sizeof(T));
  } else {
    hn::StoreU(v, hn::ScalableTag<T>(), static_cast<T*>(to));
  }
}

/// The sign bit of each byte of a lane.
constexpr auto kTopBits = static_cast<int32_t>(0x80808080U);

/// Quantizes four vectors into one of bytes, of either signedness. Those that are `kTame`, as MapStep has it, and may
/// take the type's whole range need no bounds.
template <class T, bool kTame = false>
DUNNOCK_INLINE I to_bytes(const Rounder& rounder, F a, F b, F c, F d, int32_t zero_point) {
  constexpr int32_t kShift = hwy::LimitsMin<Byte>() - hwy::LimitsMin<T>();
  const auto steps = [&](F x) DUNNOCK_LAMBDA {
    return kTame ? round_to_int(x * rounder.factor) : rounder.steps(x * rounder.factor);
  };
  const I bytes = narrow(steps(a), steps(b), steps(c), steps(d), zero_point + kShift);
  return kShift == 0 ? bytes : bytes ^ splat(kTopBits);
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
