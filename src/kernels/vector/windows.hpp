// Pooling and bilinear resizing.
#pragma once

#include "kernels/vector/memory.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

/// The greater; for floats, NaN if either is.
DUNNOCK_INLINE F greater_of(F a, F b) { return hn::IfThenElse(hn::IsNaN(a), a, bound(b, a, splat(__builtin_inff()))); }
DUNNOCK_INLINE I greater_of(I a, I b) { return hn::Max(a, b); }

/// Folds the box of one output, from `offset` on in each line.
template <class V, class Load, class Combine>
DUNNOCK_INLINE V fold_box(const PoolCall& call, int64_t offset, V total, Load load_at, Combine combine) {
  for (int64_t line = 0; line < call.line_count; ++line) {
    const std::byte* at = call.lines[line] + offset;
    for (int64_t tap = 0; tap < call.taps; ++tap, at += call.tap_step) total = combine(total, load_at(at));
  }
  return total;
}

#if HWY_TARGET != HWY_SCALAR
/// Integers need no widening for this, so a vector takes two or four times the channels.
template <class T>
void max_pool_packed(const PoolCall call) {
  const hn::ScalableTag<T> tag;
  const auto combine = [](auto a, auto b) DUNNOCK_LAMBDA { return hn::Max(a, b); };
  const auto lowest = hn::Set(tag, hwy::LimitsMin<T>());
  const int64_t bytes = call.channels * static_cast<int64_t>(sizeof(T));
  for (int64_t x = 0; x < call.outputs; ++x) {
    for (int64_t at = 0; at < bytes; at += kVectorBytes) {
      const int64_t some = least(bytes - at, kVectorBytes);
      const auto load_at = [&](const std::byte* from) DUNNOCK_LAMBDA {
        return hn::BitCast(tag, some == kVectorBytes ? load<int32_t>(from) : load_few(from, some));
      };
      store_few(hn::BitCast(kInts, fold_box(call, x * call.output_step + at, lowest, load_at, combine)),
                call.result + x * call.result_step + at, some);
    }
  }
}
#endif

inline void max_pool(const PoolCall& shared) {
  const PoolCall call = shared;  // a copy, which the stores cannot change
  with_element(call.dtype, [&]<class T>(T) DUNNOCK_LAMBDA {
#if HWY_TARGET != HWY_SCALAR
    if constexpr (std::is_integral_v<T>) return max_pool_packed<T>(call);
#endif
    using Lane = std::conditional_t<std::is_integral_v<T>, int32_t, float>;
    const auto lowest = splat(static_cast<Lane>(std::is_integral_v<T> ? hwy::LimitsMin<int16_t>() : -__builtin_inff()));
    for (int64_t x = 0; x < call.outputs; ++x) {
      for_each_vector(call.channels, [&](int64_t c, auto some) DUNNOCK_LAMBDA {
        const auto greatest = fold_box(
            call, x * call.output_step + c * sizeof(T), lowest,
            [&](const std::byte* at) DUNNOCK_LAMBDA { return load<T>(at, some); },
            [](auto a, auto b) DUNNOCK_LAMBDA { return greater_of(a, b); });
        store<T>(greatest, call.result + x * call.result_step + c * sizeof(T), some);
      });
    }
  });
}

inline void sum_pool(const PoolCall& shared) {
  const PoolCall call = shared;
  const Rounder rounder(call.rounding);
  with_element(call.dtype, [&]<class T>(T) DUNNOCK_LAMBDA {
    using Lane = std::conditional_t<std::is_integral_v<T>, int32_t, float>;
    for (int64_t x = 0; x < call.outputs; ++x) {
      std::byte* result = call.result + x * call.result_step;
      for_each_vector(call.channels, [&](int64_t c, auto some) DUNNOCK_LAMBDA {
        const F sum = as_floats(fold_box(
            call, x * call.output_step + c * sizeof(T), splat(static_cast<Lane>(-call.offset)),
            [&](const std::byte* at) DUNNOCK_LAMBDA { return load<T>(at, some); },
            [](auto a, auto b) DUNNOCK_LAMBDA { return a + b; }));
        if (std::is_floating_point_v<T> || call.result_dtype == DType::f32) {
          store<float>(sum * rounder.factor, result + c * kLaneBytes, some);
        } else if constexpr (std::is_integral_v<T>) {
          store<T>(rounder.stored(sum), result + c * sizeof(T), some);
        }
      });
    }
  });
}

// With no fused multiply-add, so that a quantized resize gives the same bits on every level.
DUNNOCK_INLINE F blend(F from, F to, float weight) { return from * splat(1 - weight) + to * splat(weight); }

inline void blend_lines(const float* top, const float* bottom, float weight, int64_t count, float* out) {
  for_each_vector(count, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
    store<float>(blend(load<float>(top + i, some), load<float>(bottom + i, some), weight), out + i, some);
  });
}

inline void blend_columns(const float* line, const ColumnTap* taps, int64_t count, int64_t channels, float* out,
                          int64_t step) {
  for (int64_t x = 0; x < count; ++x) {
    const ColumnTap tap = taps[x];
    for_each_vector(channels, [&](int64_t c, auto some) DUNNOCK_LAMBDA {
      const F left = load<float>(line + tap.left + c);
      store<float>(tap.weight == 0 ? left : blend(left, load<float>(line + tap.right + c), tap.weight),
                   out + x * step + c, some);
    });
  }
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
