// Element types as C++ types, and small integer helpers.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "base/text.hpp"
#include "dunnock/tensor.hpp"

namespace dunnock {

constexpr bool is_float(DType t) { return t <= DType::bf16; }
constexpr bool is_integer(DType t) { return t >= DType::i8 && t <= DType::u64; }
constexpr bool is_unsigned(DType t) { return t == DType::u8 || t == DType::u16 || t == DType::u32 || t == DType::u64; }
constexpr bool is_byte(DType t) { return t == DType::i8 || t == DType::u8; }
constexpr bool is_half(DType t) { return t == DType::f16 || t == DType::bf16; }

/// The least and greatest values of an integer type. uint64 is cut off at the greatest int64.
struct IntegerRange {
  int64_t lo, hi;
};
IntegerRange range_of(DType type);

/// IEEE binary16. Conversions round to nearest even.
struct Half {
  uint16_t bits;

  static Half from(float value);
  explicit operator float() const {
    // Masks in place of choices, so that loops over it use vectors.
    constexpr uint32_t kRebias = (127U - 15U) << 23U;
    constexpr float kSubnormalStep = 0x1p-24F;
    const int32_t magnitude = bits & 0x7FFF;
    const uint32_t is_subnormal = -static_cast<uint32_t>(magnitude < 0x400);
    const uint32_t is_special = -static_cast<uint32_t>(magnitude >= 0x7C00);
    const uint32_t normal = (static_cast<uint32_t>(magnitude) << 13U) + kRebias + (kRebias & is_special);
    const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * kSubnormalStep);
    return std::bit_cast<float>((subnormal & is_subnormal) | (normal & ~is_subnormal) | (bits & 0x8000U) << 16U);
  }
};

/// The top half of a float32.
struct BFloat {
  uint16_t bits;

  static BFloat from(float value);
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16U); }
};

/// A stored boolean: any byte but zero is true.
struct Boolean {
  uint8_t byte;
};

/// Calls `f(T{})` with the C++ type that stores `type`.
template <class F>
decltype(auto) with_storage(DType type, F&& f) {
  switch (type) {
    case DType::f32: return f(float{});
    case DType::f64: return f(double{});
    case DType::f16: return f(Half{});
    case DType::bf16: return f(BFloat{});
    case DType::i8: return f(int8_t{});
    case DType::u8: return f(uint8_t{});
    case DType::i16: return f(int16_t{});
    case DType::u16: return f(uint16_t{});
    case DType::i32: return f(int32_t{});
    case DType::u32: return f(uint32_t{});
    case DType::i64: return f(int64_t{});
    case DType::u64: return f(uint64_t{});
    case DType::boolean: return f(Boolean{});
    case DType::c64: break;
  }
  fail<UnsupportedError>("arithmetic on {} is not supported", type);
}

/// A float as an integer: towards zero, with NaN as 0 and anything out of range as the nearest limit.
template <class T, class Float>
constexpr T saturate(Float value) {
  using Limits = std::numeric_limits<T>;
  if (value >= static_cast<Float>(Limits::max())) return Limits::max();
  if (value > static_cast<Float>(Limits::min())) return static_cast<T>(value);
  return value <= static_cast<Float>(Limits::min()) ? Limits::min() : 0;
}

/// What a cast makes of a number, between any two of the types that `with_storage` gives.
template <class To, class From>
To cast(From value) {
  if constexpr (std::is_same_v<From, Boolean>) {
    return cast<To>(value.byte != 0 ? 1 : 0);
  } else if constexpr (std::is_class_v<From>) {
    return cast<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Boolean>) {
    return {static_cast<uint8_t>(value != 0)};
  } else if constexpr (std::is_class_v<To>) {
    return To::from(static_cast<float>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return saturate<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

/// An index from the data, as a position. A negative one counts from the end.
inline int64_t checked_index(int64_t index, int64_t size) {
  if (index < -size || index >= size)
    fail<RunError>("the index {} is out of range for a dimension of {}", int64_t{index}, int64_t{size});
  return index < 0 ? index + size : index;
}

/// For a positive divisor and a dividend that is not negative.
template <class T>
constexpr T ceil_div(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace dunnock
