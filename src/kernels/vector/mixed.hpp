// Products of floats and integer weights: either the floats are quantized, or the weights are widened on their way in.
#pragma once

#include "kernels/vector/output.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

inline void quantize_pixels(const std::byte* data, int64_t step, int64_t pixels, int64_t count, Arithmetic arithmetic,
                            std::byte* steps, float* scales) {
  constexpr float kMostSteps = 127;
  constexpr int32_t kMiddle = std::is_signed_v<Byte> ? 0 : 128;
  const int64_t pixel_bytes = (count + group_of(arithmetic) - 1) / group_of(arithmetic) * kLaneBytes;
  // The scales come first, a vector of them at a time, so that no pixel waits for its own. Magnitudes are compared as
  // integers, among which NaN is the greatest: it then reaches the result through the scale.
  for_each_vector(pixels, [&](int64_t first, auto some) DUNNOCK_LAMBDA {
    alignas(kVectorBytes) int32_t largest[kLanes] = {};
    for (int64_t i = 0; i < some; ++i) {
      const std::byte* from = data + (first + i) * step;
      I greatest = hn::Zero(kInts);
      for_each_vector(count, [&](int64_t k, auto few) DUNNOCK_LAMBDA {
        greatest = hn::Max(greatest, load<int32_t>(from + k * kLaneBytes, few) & splat(INT32_MAX));
      });
      largest[i] = hn::GetLane(hn::MaxOfLanes(kInts, greatest));
    }
    constexpr int32_t kLeastMagnitude = 0x04000000;  // 2^-119, at which the scale is still a normal number
    const F magnitudes = hn::BitCast(kFloats, hn::Max(load<int32_t>(largest), splat(kLeastMagnitude)));
    store<float>(magnitudes * splat(1 / kMostSteps), scales + first, some);
    alignas(kVectorBytes) float factors[kLanes];
    store<float>(splat(kMostSteps) / magnitudes, factors);
    for (int64_t i = 0; i < some; ++i) {
      const std::byte* from = data + (first + i) * step;
      std::byte* to = steps + (first + i) * pixel_bytes;
      const F factor = splat(factors[i]);
      const auto rounded = [&](int64_t k, auto few) DUNNOCK_LAMBDA {
        return round_to_int(load<float>(from + k * kLaneBytes, few) * factor);
      };
      if (arithmetic == Arithmetic::words) {
        for_each_vector(count,
                        [&](int64_t k, auto few) DUNNOCK_LAMBDA { store<int16_t>(rounded(k, few), to + 2 * k); });
        continue;
      }
      const auto whole = [&](int64_t k) DUNNOCK_LAMBDA { return rounded(k, Whole{}); };
      int64_t k = 0;
      for (; k + kVectorBytes <= count; k += kVectorBytes)
        store<int32_t>(narrow(whole(k), whole(k + kLanes), whole(k + 2 * kLanes), whole(k + 3 * kLanes), kMiddle),
                       to + k);
      for_each_vector(count - k, [&](int64_t j, auto few)
                                     DUNNOCK_LAMBDA { store<Byte>(rounded(k + j, few) + splat(kMiddle), to + k + j); });
    }
  });
}

/// Calls `each(k, field, vector, weights less their zero points, scales)` throughout a block, and then `end(scales)`.
template <int kBits, int kVectors, class Each, class End>
DUNNOCK_INLINE void for_each_weight(const NarrowPanel& panel, Each each, End end) {
  constexpr int kFields = 32 / kBits;
  constexpr int64_t kArrayBytes = kVectors * kVectorBytes;
  // A field in the lowest bits of this float makes it that much greater.
  constexpr float kBase = 0x1p23F;
  const I base = hn::BitCast(kInts, splat(kBase));
  const I mask = splat((1 << kBits) - 1);
  const std::byte* at = panel.data + kHeadArrays * kArrayBytes;
  for (int64_t k = 0; k < panel.depth;) {
    const std::byte* const scales = at;
    F zeros[kVectors];
    for_tile<1, kVectors>([&](int, int v) DUNNOCK_LAMBDA {
      zeros[v] = load<float>(scales + kArrayBytes + v * kVectorBytes) + splat(kBase);
    });
    at += 2 * kArrayBytes;
    for (const int64_t stop = least(k + panel.block_lanes * kFields, panel.depth); k < stop;
         k += kFields, at += kArrayBytes) {
      const auto take = [&](int64_t fields) DUNNOCK_LAMBDA {
        for_tile<kFields, kVectors>([&](int field, int v) DUNNOCK_LAMBDA {
          if (field >= fields) return;
          const I bits = hn::ShiftRightSame(load<int32_t>(at + v * kVectorBytes), field * kBits);
          each(k + field, field, v, hn::BitCast(kFloats, hn::OrAnd(base, bits, mask)) - zeros[v], scales);
        });
      };
      constexpr int64_t kAhead = 2048;
      for (int64_t line = 0; line < kArrayBytes; line += kCacheLine) __builtin_prefetch(at + kAhead + line);
      k + kFields <= stop ? take(kFields) : take(stop - k);
    }
    end(scales);
  }
}

template <int kBits, int kVectors>
void expand_panel(const NarrowPanel& panel, std::byte* floats) {
  constexpr int64_t kArrayBytes = kVectors * kVectorBytes;
  std::memcpy(floats, panel.data, kHeadArrays * kArrayBytes);
  for_each_weight<kBits, kVectors>(
      panel,
      [&](int64_t k, int /*field*/, int v, F steps, const std::byte* scales) DUNNOCK_LAMBDA {
        store<float>(steps * load<float>(scales + v * kVectorBytes),
                     floats + (kHeadArrays + k) * kArrayBytes + v * kVectorBytes);
      },
      [](const std::byte* /*scales*/) {});
}

template <int kBits, int kVectors>
void narrow_product(const NarrowPanel& panel, const GemmCall& call) {
  F totals[kPanelVectors];
  F sums[2][kVectors];  // two chains, for the latency
  for_tile<2, kVectors>([&](int chain, int v) DUNNOCK_LAMBDA {
    totals[v] = load<float>(panel.data + v * kVectorBytes);
    sums[chain][v] = splat(0.0F);
  });
  const auto* const data = reinterpret_cast<const float*>(call.data);
  for_each_weight<kBits, kVectors>(
      panel,
      [&](int64_t k, int field, int v, F steps, const std::byte* /*scales*/)
          DUNNOCK_LAMBDA { sums[field % 2][v] = hn::MulAdd(splat(data[k]), steps, sums[field % 2][v]); },
      [&](const std::byte* scales) DUNNOCK_LAMBDA {
        for_tile<1, kVectors>([&](int, int v) DUNNOCK_LAMBDA {
          totals[v] = hn::MulAdd(sums[0][v] + sums[1][v], load<float>(scales + v * kVectorBytes), totals[v]);
          sums[0][v] = sums[1][v] = splat(0.0F);
        });
      });
  store_pixels(
      totals, 1,
      target_of(*call.stage, call, panel.data, kVectors * kVectorBytes, 0, call.first_channel, panel.channels));
}

/// Calls `f.template operator()<bits, vectors>()`.
template <class Body>
DUNNOCK_INLINE void with_form(const NarrowPanel& panel, Body f) {
  with_width<kPanelVectors, kLanes>(panel.channels, [&]<int kVectors>() DUNNOCK_LAMBDA {
    panel.bits == 4 ? f.template operator()<4, kVectors>() : f.template operator()<8, kVectors>();
  });
}

inline void add_mixed(Kernels& table) {
  table.quantize_pixels = quantize_pixels;
  table.expand_panel = [](const NarrowPanel& panel, std::byte* floats) {
    with_form(panel, [&]<int kBits, int kVectors>() { expand_panel<kBits, kVectors>(panel, floats); });
  };
  table.narrow_product = [](const NarrowPanel& panel, const GemmCall& call) {
    with_form(panel, [&]<int kBits, int kVectors>() { narrow_product<kBits, kVectors>(panel, call); });
  };
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
