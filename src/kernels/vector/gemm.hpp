// The matrix product behind every dense convolution. GemmCall has its layout and contract.
#pragma once

#include "kernels/vector/lanewise.hpp"
#include "kernels/vector/output.hpp"
#include "kernels/vector/runs.hpp"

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

/// Calls `f(data, pixel, count)` for tiles of kTallest pixels, and of kLowest at the end. A last tile that is not full
/// repeats a pixel.
template <int kTallest, int kLowest, class Body>
DUNNOCK_INLINE void for_each_tile(const GemmCall& call, Body f) {
  PixelCursor cursor(call, 0);
  int64_t pixel = 0;
  const auto tiles = [&]<int kRows>(int64_t least_left) DUNNOCK_LAMBDA {
    for (; call.pixels - pixel >= least_left; pixel += kRows) {
      const std::byte* data[kRows];
      cursor.take(data);
      const int64_t count = least(call.pixels - pixel, kRows);
      for_tile<1, kRows>([&](int, int r) DUNNOCK_LAMBDA { data[r] = r < count ? data[r] : data[0]; });
      f(data, pixel, count);
    }
  };
  tiles.template operator()<kTallest>(kTallest * 3 / 4);
  tiles.template operator()<kLowest>(1);
}

/// Adds the products for all the segments of some pixels. Each step takes kFold lanes of each pixel.
template <Arithmetic kArithmetic, int kFold, int kLines, class V, int kRows, int kVectors>
DUNNOCK_INLINE void multiply(V (&sums)[kRows][kVectors], const std::byte* const (&data)[kRows],
                             const std::byte* weights, const GemmCall& call, Fetcher& fetcher) {
  using D = Dot<kArithmetic>;
  const int64_t* segment = call.segments;
  const int64_t* const last_segment = segment + call.segment_count;
  do {
    auto k = static_cast<intptr_t>(*segment);
    const auto stop = static_cast<intptr_t>(k + call.segment_bytes);
#ifdef DUNNOCK_BY_LANE
    if constexpr (kFold == 1) {
      multiply_lanewise<ByLane<kArithmetic>>(sums, data, weights, k, stop);
      continue;
    }
#endif
    const auto step = [&](V(&into)[kRows][kVectors]) DUNNOCK_LAMBDA {
      V w[kVectors];
      DUNNOCK_UNROLL
      for (int v = 0; v < kVectors; ++v) w[v] = in_register(load<typename D::Lane>(weights + v * kVectorBytes));
      DUNNOCK_UNROLL
      for (int r = 0; r < kRows; ++r) D::add_row(into[r], D::template broadcast<kFold>(data[r] + k), w);
      fetcher.fetch<kLines>();
      weights += kVectors * kVectorBytes;
      return k + kFold * kLaneBytes;
    };
    // A tile this small would wait for each of its multiplications, so steps take turns among several sums.
    if constexpr (constexpr int kChains = kRows * kVectors <= 2   ? 4
                                          : kRows * kVectors <= 4 ? 2
                                                                  : 1;
                  kChains > 1 && kLanes > 1) {
      constexpr int64_t kTurn = kChains * kFold * kLaneBytes;
      V others[kChains - 1][kRows][kVectors];
      for_tile<kChains - 1, kRows * kVectors>(
          [&](int c, int i) DUNNOCK_LAMBDA { others[c][i / kVectors][i % kVectors] = splat(-typename D::Lane{0}); });
      while (stop - k >= kTurn) {
        k = step(sums);
        for_constants<kChains - 1>([&]<int kChain>() DUNNOCK_LAMBDA { k = step(others[kChain]); });
      }
      for_tile<kChains - 1, kRows * kVectors>([&](int c, int i) DUNNOCK_LAMBDA {
        sums[i / kVectors][i % kVectors] += others[c][i / kVectors][i % kVectors];
      });
      if (k == stop) continue;
    }
    do {
      k = step(sums);
    } while (k != stop);
  } while (++segment != last_segment);
  settle(sums);
}

template <Arithmetic kArithmetic, class V, int kRows, int kVectors>
DUNNOCK_INLINE void add_pixel_terms(V (&sums)[kRows][kVectors], const GemmCall& call, int64_t pixel) {
  if constexpr (kArithmetic == Arithmetic::bytes) {
    if (const int32_t* terms = call.pixel_terms)
      for_tile<kRows, kVectors>([&](int r, int v) DUNNOCK_LAMBDA { sums[r][v] += splat(terms[pixel + r]); });
  }
}

/// Stores integer sums that are in memory, as `store_pixels` takes them, with the call's terms for their pixels.
DUNNOCK_INLINE void store_product(const GemmCall& call, I* sums, int64_t pixels, const Target& to) {
  for (int64_t row = 0; row < pixels && call.pixel_terms != nullptr; ++row) {
    for (int64_t v = 0; v * kLanes < to.channels; ++v)
      sums[row * kPanelVectors + v] += splat(call.pixel_terms[to.pixel + row]);
  }
  store_pixels(sums, pixels, to);
}

/// The tiles for pixels [first, end).
template <Arithmetic kArithmetic, int kRows, int kVectors>
[[gnu::noinline]] void gemm_tiles(const GemmCall& call, int64_t first, int64_t end) {
  using D = Dot<kArithmetic>;
  constexpr int64_t kPanelStep = kVectors * kVectorBytes;
  constexpr int kLines = kFetches<kRows, kVectors>;
  PixelCursor cursor(call, first);
  Target target = target_of(*call.stage, call, call.panel, kPanelStep, first, call.first_channel, call.channels);
  Fetcher fetcher{reinterpret_cast<uintptr_t>(call.panel)};
  if (kLines > 0 && call.fetch_next) {  // all the tiles of the call share it out
    constexpr uint32_t kTallest = kTileRows[kVectors - 1];
    const int64_t steps = call.segment_count * call.segment_bytes / kLaneBytes;
    const uint32_t tiles = (static_cast<uint32_t>(call.pixels) + kTallest - 3) / kTallest;
    fetcher.step = least((uint32_t{kPanelStep} + tiles - 1) / tiles, kLines * kCacheLine);
    fetcher.upcoming += (kHeadArrays + steps) * kPanelStep + (first > 0 ? (tiles - 1) * steps * fetcher.step : 0);
  }
  for (int64_t pixel = first; pixel < end; pixel += kRows, target.advance(kRows)) {
    const std::byte* data[kRows];
    cursor.take(data);
    typename D::V sums[kRows][kVectors];
    for_tile<kRows, kVectors>(
        [&](int r, int v) DUNNOCK_LAMBDA { sums[r][v] = load<typename D::Lane>(call.panel + v * kVectorBytes); });
    add_pixel_terms<kArithmetic>(sums, call, pixel);
    const std::byte* const weights = call.panel + kHeadArrays * kPanelStep;
    if constexpr (kArithmetic == Arithmetic::pairs) {
      multiply_runs(sums, data, weights, call, fetcher);
    } else {
      multiply<kArithmetic, 1, kLines>(sums, data, weights, call, fetcher);
    }
    if constexpr (kLanes > 1 && kVectors == kPanelVectors && kRows == kTileRows[kVectors - 1]) {
      store_tile_quickly(sums, target);
    } else {
      store_tile(sums, target);
    }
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

#if HWY_TARGET != HWY_SCALAR
/// Adds up neighbouring lanes of a row of vectors, which leaves half as many.
template <int kCount, class V, int kVectors>
DUNNOCK_INLINE void add_neighbours(V (&row)[kVectors]) {
  for_constants<(kCount + 1) / 2>([&]<int kPair>() DUNNOCK_LAMBDA {
    constexpr hn::DFromV<V> kTag;
    const V low = row[2 * kPair];
    const V high = row[2 * kPair + 1 < kCount ? 2 * kPair + 1 : 2 * kPair];
    row[kPair] = hn::ConcatEven(kTag, high, low) + hn::ConcatOdd(kTag, high, low);
  });
}

/// For a folded panel of kVectors vectors to a step.
template <Arithmetic kArithmetic, int kFold, int kVectors>
[[gnu::noinline]] void gemm_folded(const GemmCall& call) {
  using D = Dot<kArithmetic>;
  using V = typename D::V;
  constexpr int kResults = (kVectors + kFold - 1) / kFold;
  constexpr int kTallest = kTileRows[kVectors - 1];
  constexpr int64_t kArrayBytes = kResults * kVectorBytes;
  Fetcher none;
  const auto tiles = [&]<int kRows>(int64_t first, int64_t end) DUNNOCK_LAMBDA {
    PixelCursor cursor(call, first);
    Target target = target_of(*call.stage, call, call.panel, kArrayBytes, first, call.first_channel, call.channels);
    for (int64_t pixel = first; pixel < end; pixel += kRows, target.advance(kRows)) {
      const std::byte* data[kRows];
      cursor.take(data);
      V sums[kRows][kVectors];
      for_tile<kRows, kVectors>([&](int r, int v) DUNNOCK_LAMBDA { sums[r][v] = splat(typename D::Lane{0}); });
      multiply<kArithmetic, kFold, 0>(sums, data, call.panel + kHeadArrays * kArrayBytes, call, none);
      V results[kRows][kResults];
      for_tile<kRows, kResults>([&](int r, int v) DUNNOCK_LAMBDA {
        if (v == 0) add_neighbours<kVectors>(sums[r]);
        if (v == 0 && kFold == 4) add_neighbours<(kVectors + 1) / 2>(sums[r]);
        results[r][v] = sums[r][v] + load<typename D::Lane>(call.panel + v * kVectorBytes);
      });
      add_pixel_terms<kArithmetic>(results, call, pixel);
      if constexpr (kRows == 1) {
        store_pixels(results[0], 1, Target(target));
      } else {
        store_tile(results, target);
      }
    }
  };
  // A last tile reaches back, unless only one or two pixels are left.
  const int64_t whole = call.pixels / kTallest * kTallest;
  const bool reaches_back = whole > 0 && call.pixels - whole > 2;
  for (int pass = whole > 0 ? 0 : 1; pass < (reaches_back ? 2 : 1); ++pass)
    tiles.template operator()<kTallest>(pass == 0 ? 0 : call.pixels - kTallest, pass == 0 ? whole : call.pixels);
  if (!reaches_back && whole < call.pixels) tiles.template operator()<1>(whole, call.pixels);
}

template <Arithmetic kArithmetic, int kVectors = kMostFoldedVectors>
void gemm_folded(const GemmCall& call) {
  if constexpr (kVectors > 1) {
    if (kVectors > kPanelVectors || call.channels * call.fold <= (kVectors - 1) * kLanes)
      return gemm_folded<kArithmetic, kVectors - 1>(call);
  }
  if constexpr (kVectors <= kPanelVectors) {
    if (kVectors == 2 || call.fold == 2) return gemm_folded<kArithmetic, 2, kVectors>(call);
    if constexpr (kVectors != 2) gemm_folded<kArithmetic, 4, kVectors>(call);
  }
}
#endif

template <Arithmetic kArithmetic, int kVectors = kPanelVectors>
void gemm(const GemmCall& call) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kVectors == kPanelVectors && kArithmetic != Arithmetic::pairs &&
                !(kWordsApart && kArithmetic == Arithmetic::words)) {
    if (call.fold > 1) return gemm_folded<kArithmetic>(call);
  }
#endif
  if constexpr (kVectors > 1) {
    if (call.channels <= (kVectors - 1) * kLanes) return gemm<kArithmetic, kVectors - 1>(call);
  }
  constexpr int kRows = kTileRows[kVectors - 1];
  const int64_t whole = call.pixels / kRows * kRows;
  if (whole > 0) gemm_tiles<kArithmetic, kRows, kVectors>(call, 0, whole);
  if (whole < call.pixels) gemm_rest<kArithmetic, kRows, kVectors>(call, whole);
}

#if !defined(DUNNOCK_DOT_BYTES) && HWY_TARGET != HWY_SCALAR
/// Weights are widened as they are loaded.
inline void compact_product(const GemmCall& call) {
  with_width<kPanelVectors, kLanes>(call.channels, [&]<int kVectors>() DUNNOCK_LAMBDA {
    using D = Dot<Arithmetic::words>;
    constexpr int64_t kArrayBytes = kVectors * kVectorBytes;
    constexpr int64_t kAhead = 1024;
    const hn::ScalableTag<int16_t> words;
    const hn::Rebind<int8_t, decltype(words)> bytes;
    PixelCursor cursor(call, 0);
    for (int64_t pixel = 0; pixel < call.pixels; ++pixel) {
      const std::byte* data[1];
      cursor.take(data);
      const auto* weights = reinterpret_cast<const int8_t*>(call.panel + kHeadArrays * kArrayBytes);
      I sums[1][kVectors];
      for_tile<1, kVectors>([&](int, int v)
                                DUNNOCK_LAMBDA { sums[0][v] = load<int32_t>(call.panel + v * kVectorBytes); });
      for (int64_t segment = 0; segment < call.segment_count; ++segment) {
        const std::byte* const from = data[0] + call.segments[segment];
#pragma GCC unroll 2
        for (int64_t k = 0; k < call.segment_bytes; k += kLaneBytes, weights += kArrayBytes / 2) {
          for (int64_t line = 0; line < kArrayBytes / 2; line += kCacheLine)
            __builtin_prefetch(weights + kAhead + line);
          const I x = D::broadcast<1>(from + k);
          for_tile<1, kVectors>([&](int, int v) DUNNOCK_LAMBDA {
            const auto w = hn::PromoteTo(words, hn::LoadU(bytes, weights + v * kVectorBytes / 2));
            sums[0][v] = D::add(sums[0][v], x, hn::BitCast(kInts, w));
          });
        }
      }
      settle(sums);
      store_tile(sums, target_of(*call.stage, call, call.panel, kArrayBytes, pixel, call.first_channel, call.channels));
    }
  });
}
#endif

#ifdef DUNNOCK_DOT_BYTES
/// Leaves the sum of each of kLanes vectors in one lane.
template <int kCount = kLanes>
DUNNOCK_INLINE I sum_each(I (&sums)[kLanes]) {
  add_neighbours<kCount>(sums);
  if constexpr (kCount > 2) return sum_each<kCount / 2>(sums);
  return sums[0];
}

inline void sum_pixels(const GemmCall& call, int64_t bytes, int32_t factor, int32_t* terms) {
  const I ones = splat(0x01010101);
  const int64_t whole = bytes / kVectorBytes * kVectorBytes;
  PixelCursor cursor(call, 0);
  for_each_vector(call.pixels, [&](int64_t first, auto count) DUNNOCK_LAMBDA {
    I sums[kLanes];
    for (int64_t i = count; i < kLanes; ++i) sums[i] = hn::Zero(kInts);
    for (int64_t i = 0; i < count; ++i) {
      const std::byte* data[1];
      cursor.take(data);
      I sum = hn::Zero(kInts);
      for (int64_t segment = 0; segment < call.segment_count; ++segment) {
        const std::byte* from = data[0] + call.segments[segment];
        for (int64_t k = 0; k < whole; k += kVectorBytes) sum = dot_bytes(sum, load<int32_t>(from + k), ones);
        if (whole < bytes) sum = dot_bytes(sum, load_few(from + whole, bytes - whole), ones);
      }
      sums[i] = sum;
    }
    store<int32_t>(sum_each(sums) * splat(factor), terms + first, count);
  });
}

/// Either half of a byte, in the place of the high one, is sixteen times its weight.
inline void nibble_product(const GemmCall& call) {
  with_width<kPanelVectors, kLanes>(call.channels, [&]<int kVectors>() DUNNOCK_LAMBDA {
    using D = Dot<Arithmetic::bytes>;
    constexpr int64_t kStep = kVectors * kVectorBytes;
    constexpr int64_t kAhead = 2048;
    const I high = splat(static_cast<int32_t>(0xF0F0F0F0U));
    for (int64_t pixel = 0; pixel < call.pixels; ++pixel) {
      const std::byte* const data = call.data + pixel * call.pixel_step;
      const std::byte* weights = call.panel + kHeadArrays * kStep;
      I sums[2][kVectors];
      for_tile<2, kVectors>([&](int half, int v) DUNNOCK_LAMBDA { sums[half][v] = splat(0); });
      for (int64_t k = 0; k < call.segment_bytes; k += 2 * kLaneBytes, weights += kStep) {
        for (int64_t line = 0; line < kStep; line += kCacheLine) __builtin_prefetch(weights + kAhead + line);
        for_tile<2, kVectors>([&](int half, int v) DUNNOCK_LAMBDA {
          const I both = load<int32_t>(weights + v * kVectorBytes);
          sums[half][v] = D::add(sums[half][v], D::broadcast<1>(data + k + half * kLaneBytes),
                                 (half == 0 ? both : hn::ShiftLeft<4>(both)) & high);
        });
      }
      I totals[kPanelVectors];
      for_tile<1, kVectors>([&](int, int v) DUNNOCK_LAMBDA {
        totals[v] = hn::ShiftRight<4>(sums[0][v] + sums[1][v]) + load<int32_t>(call.panel + v * kVectorBytes);
      });
      store_pixels(totals, 1,
                   target_of(*call.stage, call, call.panel, kStep, pixel, call.first_channel, call.channels));
    }
  });
}
#endif

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
