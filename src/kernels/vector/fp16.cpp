// The GEMM of float16s on AArch64. Sums are float16 over short stretches only, and are gathered in float32: so long
// ones neither overflow nor lose their small terms.
#include "kernels/vector/gemm.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

/// Of data, in one stretch. Rounding over 64 terms costs a result about a thousandth.
constexpr intptr_t kStretchBytes = 128;

/// The registers' bits are float16s.
struct ByHalf {
  static constexpr int kElements = 8, kParts = 1;

  template <int kElement, int /*kPart*/>
  static DUNNOCK_INLINE void add(F& sums, F data, F weights) {
    asm volatile("fmla %0.8h, %1.8h, %2.h[%c3]" : "+w"(sums.raw) : "w"(weights.raw), "x"(data.raw), "i"(kElement));
  }
};

template <int kRegisters, int kRows>
[[gnu::noinline]] void half_tile(const GemmCall& call, const std::byte* const (&pixels)[kRows],
                                 F (&totals)[kRows][kPanelVectors]) {
  const int64_t vectors = (call.channels + kLanes - 1) / kLanes;
  const std::byte* data[kRows];
  for_tile<kRows, 2 * kRegisters>([&](int r, int v) DUNNOCK_LAMBDA {
    data[r] = pixels[r];
    totals[r][v] = load<float>(call.panel + v * kVectorBytes);
  });
  const std::byte* weights = call.panel + kHeadArrays * vectors * kVectorBytes;
  const int64_t* segment = call.segments;
  intptr_t k = *segment;
  intptr_t end = k + call.segment_bytes;
  while (k != end) {
    F sums[kRows][kRegisters];
    for_tile<kRows, kRegisters>([&](int r, int v) DUNNOCK_LAMBDA { sums[r][v] = splat(0.0F); });
    for (intptr_t room = kStretchBytes; room > 0 && k != end;) {
      const intptr_t stop = least(k + (room + kVectorBytes - 1) / kVectorBytes * kVectorBytes, end);
      room -= stop - k;
      multiply_lanewise<ByHalf>(sums, data, weights, k, stop);
      if (k != end || ++segment == call.segments + call.segment_count) continue;
      k = *segment;
      end = k + call.segment_bytes;
    }
    for_tile<kRows, kRegisters>([&](int r, int v) DUNNOCK_LAMBDA {
      const float16x8_t halves = vreinterpretq_f16_f32(sums[r][v].raw);
      F* const total = running(&totals[r][2 * v]);  // they stay in memory
      total[0] += F(vcvt_f32_f16(vget_low_f16(halves)));
      total[1] += F(vcvt_high_f32_f16(halves));
    });
  }
}

void gemm_of_halves(const GemmCall& call) {
  const int64_t array_bytes = (call.channels + kLanes - 1) / kLanes * kVectorBytes;
  for_each_tile<8, 1>(
      call, [&]<int kRows>(const std::byte*(&data)[kRows], int64_t pixel, int64_t count) DUNNOCK_LAMBDA {
        F totals[kRows][kPanelVectors];
        with_width<kPanelVectors / 2, 2 * kLanes>(
            call.channels, [&]<int kRegisters>() DUNNOCK_LAMBDA { half_tile<kRegisters>(call, data, totals); });
        store_pixels(totals[0], count,
                     target_of(*call.stage, call, call.panel, array_bytes, pixel, call.first_channel, call.channels));
      });
}

void to_halves(const std::byte* floats, int64_t count, int16_t* halves) {
  for_each_vector(count, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
    const int16x4_t bits = vreinterpret_s16_f16(vcvt_f16_f32(load<float>(floats + i * kLaneBytes, some).raw));
    store_lanes(hn::Vec64<int16_t>(bits), hn::Full64<int16_t>(), halves + i, some);
  });
}

}  // namespace

void add_others(Kernels& table) {
  table.products[static_cast<int>(Arithmetic::halves)].gemm = gemm_of_halves;
  table.to_halves = to_halves;
}

}  // namespace dunnock::kernels::DUNNOCK_LEVEL
