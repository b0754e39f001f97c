// The GEMM of bytes on AMX's tiles. It is not a template over vectors, so it stands beside gemm.hpp, which it falls
// back to for what would leave its tiles mostly empty.
//
// A panel of weights already has the layout that a tile of B needs: sixteen lanes of sixteen channels, a panel step
// apart.
#include "kernels/vector/gemm.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

constexpr int64_t kTilePixels = 16;
constexpr int64_t kTileBytes = 64;
/// Vectors are quicker for lines that are shorter than this.
constexpr int64_t kLeastWidth = 6;
/// Of the next panel, at each step.
constexpr int kFetchedLines = 8;

/// Tiles 0 to 3 are sums, 4 and 5 are data, and 6 and 7 are weights.
struct alignas(kTileBytes) TileConfiguration {
  uint8_t palette = 1;
  uint8_t reserved[15] = {};
  uint16_t bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};

/// Other libraries may use the tiles on this thread too. Looking at their configuration is far quicker than setting it.
inline void configure_tiles() {
  static constexpr TileConfiguration kWanted;
  TileConfiguration current;
  asm volatile("sttilecfg %0" : "=m"(current));
  if (!hn::AllTrue(kInts, load<int32_t>(&current) == load<int32_t>(&kWanted)))
    asm volatile("ldtilecfg %0" : : "m"(kWanted));
}

/// Sixteen evenly spaced pixels. They may cross the ends of lines, and so take in padding, whose sums are dropped.
struct PixelRun {
  const std::byte* data;
  int64_t line, column;  ///< Of the first that is wanted.
  int64_t first, end;    ///< The rows of the tile from that one on.
};

/// The tiles leave little time for anything else, so the commonest output stages get a loop of their own: bytes, from
/// one or two pairs of whole vectors.
template <int kVectors, bool kAdds, bool kSplit>
void stream_bytes(const GemmCall& call, I* sums, int64_t pixel, int64_t pixels) {
  constexpr int64_t kAhead = 2 * kTilePixels;
  const OutputStage& stage = *call.stage;
  const Target to =
      target_of(stage, call, call.panel, kVectors * kVectorBytes, pixel, call.first_channel, call.channels);
  const Requantizer requantizer(stage);
  const Rounding rounding = kAdds ? stage.sum_rounding : stage.rounding;
  const auto stored = [&](float steps) { return static_cast<Byte>(static_cast<int32_t>(steps) + rounding.zero_point); };
  const Byte lo = stored(rounding.lo);
  const Byte hi = stored(rounding.hi);
  const int64_t stride = stage.stride;
  const int64_t residual_stride = stage.residual_stride;
  const Scaler scalers[] = {{to, 0}, {to, 1}, {to, kVectors - 2}, {to, kVectors - 1}};
  for (int64_t row = 0; row < pixels; ++row, sums += kPanelVectors) {
    I steps[kVectors];
    for_tile<1, kVectors>([&](int, int v) DUNNOCK_LAMBDA {
      const F scaled = kSplit ? scalers[v].with_bias(sums[v]) : as_floats(sums[v]) * scalers[v].multiplier;
      if constexpr (kAdds) {
        steps[v] =
            requantizer.plus(requantizer.steps(scaled), load<Byte>(to.residual + row * residual_stride + v * kLanes));
      } else {
        steps[v] = round_to_int(scaled);
      }
    });
    if (kAdds) __builtin_prefetch(to.residual + (row + kAhead) * residual_stride);
    __builtin_prefetch(to.result + (row + kAhead) * stride);
    I bytes = narrow(steps[0], steps[1], steps[kVectors - 2], steps[kVectors - 1], rounding.zero_point);
    if (!kAdds) bytes = bound_bytes(bytes, lo, hi);
    kVectors == 4 ? store<int32_t>(bytes, to.result + row * stride) : store_half<0>(bytes, to.result + row * stride);
  }
}

inline void store_any(const GemmCall& call, I* sums, int64_t pixel, int64_t pixels) {
  const int64_t used = (call.channels + kLanes - 1) / kLanes;
  store_product(
      call, sums, pixels,
      target_of(*call.stage, call, call.panel, used * kVectorBytes, pixel, call.first_channel, call.channels));
}

using StoreSums = void (*)(const GemmCall& call, I* sums, int64_t pixel, int64_t pixels);

inline StoreSums store_for(const GemmCall& call) {
  const OutputStage& stage = *call.stage;
  const bool adds = stage.residual_channels > 0;
  if (size_of_result(stage) > 1 || !(stage.plain_bytes || adds) || call.pixel_terms != nullptr ||
      call.channels % (2 * kLanes) != 0)
    return store_any;
  const auto with_vectors = [&]<int kVectors>() {
    if (stage.split_bias) return adds ? stream_bytes<kVectors, true, true> : stream_bytes<kVectors, false, true>;
    return adds ? stream_bytes<kVectors, true, false> : stream_bytes<kVectors, false, false>;
  };
  return call.channels == 2 * kLanes ? with_vectors.operator()<2>() : with_vectors.operator()<4>();
}

/// The sums of one or two runs. They are stored a few at a time, while the tiles multiply the next.
class Sums {
 public:
  /// Lines are `pitch` pixels apart in the runs, and the first `width` of them count.
  DUNNOCK_INLINE Sums(const GemmCall& call, int64_t width, int64_t pitch)
      : call_(call), store_(store_for(call)), width_(width), pitch_(pitch) {}

  /// Stores up to this many pixels.
  DUNNOCK_INLINE void store(int64_t pixels) {
    while (pixels > 0 && stored < count) {
      PixelRun& run = runs[stored];
      const bool wanted = run.column < width_;
      const int64_t some =
          least(run.end - run.first, wanted ? least(width_ - run.column, pixels) : pitch_ - run.column);
      if (wanted) store_(call_, vectors[stored] + run.first * kPanelVectors, run.line * width_ + run.column, some);
      pixels -= wanted ? some : 0;
      run.first += some;
      run.column += some;
      if (run.column == pitch_) run = {run.data, run.line + 1, 0, run.first, run.end};
      if (run.first == run.end) ++stored;
    }
  }

  I vectors[2][kTilePixels * kPanelVectors];
  PixelRun runs[2];
  int count = 0, stored = 0;

 private:
  const GemmCall& call_;
  StoreSums store_;
  int64_t width_, pitch_;
};

/// The sums of one or two runs for one or two vectors of channels, from `vector` on.
template <bool kTwoRuns, bool kTwoVectors>
void multiply_tiles(const GemmCall& call, int64_t vector, Sums& sums, Sums& earlier, Fetcher& fetcher) {
  constexpr int64_t kSumsStep = kPanelVectors * kVectorBytes;
  constexpr int64_t kStoredEachStep = 8;
  const int64_t panel_step = (call.channels + kLanes - 1) / kLanes * kVectorBytes;
  const int64_t pixel_step = call.pixel_step;
  const std::byte* const data[2] = {sums.runs[0].data, sums.runs[kTwoRuns ? 1 : 0].data};
  const std::byte* weights = call.panel + vector * kVectorBytes;
  _tile_loadd(0, weights, 0);  // the bias, in every row
  if (kTwoVectors) _tile_loadd(1, weights + kVectorBytes, 0);
  if (kTwoRuns) _tile_loadd(2, weights, 0);
  if (kTwoRuns && kTwoVectors) _tile_loadd(3, weights + kVectorBytes, 0);
  weights += kHeadArrays * panel_step;
  for (int64_t segment = 0; segment < call.segment_count; ++segment) {
    for (int64_t k = call.segments[segment], end = k + call.segment_bytes; k < end;
         k += kTileBytes, weights += kLanes * panel_step) {
      _tile_loadd(4, data[0] + k, pixel_step);
      _tile_loadd(6, weights, panel_step);
      _tile_dpbusd(0, 4, 6);
      if (kTwoVectors) _tile_loadd(7, weights + kVectorBytes, panel_step);
      if (kTwoVectors) _tile_dpbusd(1, 4, 7);
      if (kTwoRuns) _tile_loadd(5, data[1] + k, pixel_step);
      if (kTwoRuns) _tile_dpbusd(2, 5, 6);
      if (kTwoRuns && kTwoVectors) _tile_dpbusd(3, 5, 7);
      if (fetcher.step > 0) fetcher.fetch<kFetchedLines>();
      earlier.store(kStoredEachStep);
    }
  }
  _tile_stored(0, sums.vectors[0] + vector, kSumsStep);
  if (kTwoVectors) _tile_stored(1, sums.vectors[0] + vector + 1, kSumsStep);
  if (kTwoRuns) _tile_stored(2, sums.vectors[1] + vector, kSumsStep);
  if (kTwoRuns && kTwoVectors) _tile_stored(3, sums.vectors[1] + vector + 1, kSumsStep);
  asm volatile("" : : "r"(sums.vectors) : "memory");  // the intrinsics do not say what memory they touch
}

inline void multiply_runs(const GemmCall& call, Sums& sums, Sums& earlier, Fetcher& fetcher) {
  for (int64_t vector = 0; vector * kLanes < call.channels; vector += 2) {
    const bool two = (vector + 1) * kLanes < call.channels;
    (sums.count == 2
         ? (two ? multiply_tiles<true, true> : multiply_tiles<true, false>)
         : (two ? multiply_tiles<false, true> : multiply_tiles<false, false>))(call, vector, sums, earlier, fetcher);
  }
  earlier.store(INT64_MAX);
  earlier.count = earlier.stored = 0;
}

inline void gemm_on_tiles(const GemmCall& call) {
  const int64_t width = least(call.width, call.pixels);
  const bool has_spare = call.spare_pixels >= kTilePixels;
  if (call.segment_bytes % kTileBytes != 0 || call.fold > 1 || width < (has_spare ? kLeastWidth : kTilePixels))
    return gemm<Arithmetic::bytes>(call);
  configure_tiles();
  // Short lines are joined, with what lies between them, if that makes fewer runs.
  const int64_t lines = call.pixels / width;
  const auto runs_in = [](int64_t pixels) { return (pixels + kTilePixels - 1) / kTilePixels; };
  const int64_t apart = call.line_step / call.pixel_step;
  const bool joins = has_spare && call.line_step % call.pixel_step == 0 && apart >= width &&
                     runs_in((lines - 1) * apart + width) < lines * runs_in(width);
  const int64_t pitch = joins ? apart : width;
  const int64_t length = joins ? (lines - 1) * pitch + width : width;

  const int64_t panel_bytes = (call.channels + kLanes - 1) / kLanes * kLanes *
                              (kHeadArrays * kLaneBytes + call.segment_count * call.segment_bytes);
  Fetcher fetcher{reinterpret_cast<uintptr_t>(call.panel) + panel_bytes};
  const uintptr_t fetched = fetcher.upcoming + panel_bytes;
  Sums both[2] = {{call, width, pitch}, {call, width, pitch}};
  int turn = 0;
  for (int64_t line = 0; line < (joins ? 1 : lines); ++line) {
    for (int64_t x = 0; x < length; x += kTilePixels) {
      const int64_t from = most(least(x, length - kTilePixels), 0);  // a last run reaches back to be whole
      const auto crossed = joins ? static_cast<uint32_t>(x) / static_cast<uint32_t>(pitch) : 0;
      Sums& sums = both[turn];
      sums.runs[sums.count++] = {call.data + line * call.line_step + from * call.pixel_step, line + crossed,
                                 x - crossed * pitch, x - from, least(kTilePixels, length - from)};
      fetcher.step = call.fetch_next && fetcher.upcoming < fetched ? kFetchedLines * kCacheLine : 0;
      if (sums.count == 2) multiply_runs(call, sums, both[turn ^= 1], fetcher);
    }
  }
  if (Sums& last = both[turn]; last.count > 0) multiply_runs(call, last, both[turn ^= 1], fetcher);
  both[turn ^ 1].store(INT64_MAX);
}

}  // namespace

void add_products(Kernels& table) {
  table.products[static_cast<int>(Arithmetic::bytes)].gemm = gemm_on_tiles;
  table.byte_tile = {kTilePixels, kTileBytes};
}

}  // namespace dunnock::kernels::DUNNOCK_LEVEL
