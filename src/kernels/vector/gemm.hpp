// The matrix product behind every dense convolution. GemmCall has its layout and contract.
#pragma once

#include "kernels/vector/tile.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

/// Walks the pixels of a call.
struct PixelCursor {
  const std::byte* at;
  int64_t column = 0, width, step, line_gap;

  DUNNOCK_INLINE PixelCursor(const GemmCall& call, int64_t pixel)
      : at(call.data),
        width(call.width),
        step(call.pixel_step),
        line_gap(call.line_step - call.width * call.pixel_step) {
    if (pixel >= width) at += pixel / width * call.line_step;
    column = pixel >= width ? pixel % width : pixel;
    at += column * step;
  }

  template <int kCount>
  DUNNOCK_INLINE void take(const std::byte* (&pixels)[kCount]) {
    if (column + kCount < width) {
      DUNNOCK_UNROLL
      for (int i = 0; i < kCount; ++i) pixels[i] = at + i * step;
      at += kCount * step;
      column += kCount;
      return;
    }
    DUNNOCK_UNROLL
    for (int i = 0; i < kCount; ++i) {
      pixels[i] = at;
      const bool wraps = ++column == width;
      at += wraps ? step + line_gap : step;
      column = wraps ? 0 : column;
    }
  }
};

/// The tiles for pixels [first, end).
template <Arithmetic kArithmetic, int kRows, int kVectors>
[[gnu::noinline]] void gemm_tiles(const GemmCall& call, int64_t first, int64_t end) {
  using D = Dot<kArithmetic>;
  using Lane = typename D::Lane;
  constexpr int64_t kPanelStep = kVectors * kVectorBytes;
  PixelCursor cursor(call, first);
  Target target = target_of(*call.stage, call, call.panel + kPanelStep, first, call.first_channel, call.channels);
  const int64_t steps = call.segment_count * call.segment_bytes / kLaneBytes;
  uintptr_t upcoming = reinterpret_cast<uintptr_t>(call.panel) + (kHeadArrays + steps) * kPanelStep;
  // The whole tiles share it out. A cache line at each step is as much as helps.
  const auto tiles = static_cast<uint32_t>((end - first) / kRows);
  const int64_t upcoming_step = !call.fetch_next || first > 0 ? 0 : least((kPanelStep + tiles - 1) / tiles, 64);
  for (int64_t pixel = first; pixel < end; pixel += kRows) {
    const std::byte* data[kRows];
    cursor.take(data);
    typename D::V sums[kRows][kVectors];
    for_tile<kRows, kVectors>([&](int r, int v)
                                  DUNNOCK_LAMBDA { sums[r][v] = load<Lane>(call.panel + v * kVectorBytes); });
    if constexpr (kArithmetic == Arithmetic::bytes) {
      if (const int32_t* terms = call.pixel_terms) {
        for_tile<kRows, kVectors>([&](int r, int v) DUNNOCK_LAMBDA { sums[r][v] += splat(terms[pixel + r]); });
      }
    }
    const std::byte* weights = call.panel + kHeadArrays * kPanelStep;
    const int64_t* segment = call.segments;
    const int64_t* const last_segment = segment + call.segment_count;
    do {
      int64_t k = *segment;
      const int64_t stop = k + call.segment_bytes;
      do {
        typename D::V w[kVectors];
        DUNNOCK_UNROLL
        for (int v = 0; v < kVectors; ++v) w[v] = in_register(load<Lane>(weights + v * kVectorBytes));
        DUNNOCK_UNROLL
        for (int r = 0; r < kRows; ++r) {
          const typename D::V x = D::broadcast(data[r] + k);
          DUNNOCK_UNROLL
          for (int v = 0; v < kVectors; ++v) sums[r][v] = D::add(sums[r][v], x, w[v]);
        }
        __builtin_prefetch(reinterpret_cast<const void*>(upcoming), 0, 2);  // NOLINT(performance-no-int-to-ptr)
        upcoming += upcoming_step;
        weights += kPanelStep;
        k += kLaneBytes;
      } while (k != stop);
    } while (++segment != last_segment);
    store_tile(sums, target);
    target.result += kRows * target.stage.stride;
    if (target.residual_channels > 0) target.residual += kRows * target.stage.residual_stride;
  }
}

/// The last few pixels. A tile that is a little too tall reaches back over pixels that are done, and does them again.
template <Arithmetic kArithmetic, int kRows, int kVectors>
DUNNOCK_INLINE void gemm_rest(const GemmCall& call, int64_t done) {
  constexpr int kShorter = kRows > 4 ? 4 : kRows - 1;
  const int64_t rest = call.pixels - done;
  if (rest > kShorter && call.pixels >= kRows)
    return gemm_tiles<kArithmetic, kRows, kVectors>(call, call.pixels - kRows, call.pixels);
  if constexpr (kShorter > 0) {
    if (rest > kShorter) gemm_tiles<kArithmetic, kShorter, kVectors>(call, done, done + kShorter);
    gemm_rest<kArithmetic, kShorter, kVectors>(call, rest > kShorter ? done + kShorter : done);
  }
}

template <Arithmetic kArithmetic, int kVectors = kPanelVectors>
void gemm(const GemmCall& call) {
  if constexpr (kVectors > 1) {
    if (call.channels <= (kVectors - 1) * kLanes) return gemm<kArithmetic, kVectors - 1>(call);
  }
  constexpr int kRows = kTileRows[kVectors - 1];
  const int64_t whole = call.pixels / kRows * kRows;
  if (whole > 0) gemm_tiles<kArithmetic, kRows, kVectors>(call, 0, whole);
  if (whole < call.pixels) gemm_rest<kArithmetic, kRows, kVectors>(call, whole);
}

#ifdef DUNNOCK_DOT_BYTES
inline void sum_pixels(const GemmCall& call, int64_t bytes, int32_t factor, int32_t* terms) {
  const I ones = splat(0x01010101);
  PixelCursor cursor(call, 0);
  for (int64_t pixel = 0; pixel < call.pixels; ++pixel) {
    const std::byte* data[1];
    cursor.take(data);
    I sums = hn::Zero(kInts);
    for (int64_t segment = 0; segment < call.segment_count; ++segment) {
      const std::byte* from = data[0] + call.segments[segment];
      int64_t k = 0;
      for (; k + kVectorBytes <= bytes; k += kVectorBytes) sums = dot_bytes(sums, load<int32_t>(from + k), ones);
      if (k < bytes) sums = dot_bytes(sums, load_few(from + k, bytes - k), ones);
    }
    terms[pixel] = static_cast<int32_t>(int64_t{hn::GetLane(hn::SumOfLanes(kInts, sums))} * factor);
  }
}
#endif

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
