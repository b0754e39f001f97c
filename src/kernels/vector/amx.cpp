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

/// Sixteen evenly spaced pixels, of which `count` are wanted.
struct PixelRun {
  const std::byte* data;
  int64_t first, count;
  int64_t skipped;  ///< Rows of the tile before the first one that is wanted.
};

/// The sums of one or two runs for one or two vectors of channels, from `vector` on.
template <bool kTwoRuns, bool kTwoVectors>
void multiply_tiles(const GemmCall& call, const PixelRun (&runs)[2], int64_t vector,
                    I (&sums)[2][kTilePixels * kPanelVectors]) {
  constexpr int64_t kSumsStep = kPanelVectors * kVectorBytes;
  const int64_t panel_step = (call.channels + kLanes - 1) / kLanes * kVectorBytes;
  const std::byte* weights = call.panel + vector * kVectorBytes;
  _tile_loadd(0, weights, 0);  // the bias, in every row
  if (kTwoVectors) _tile_loadd(1, weights + kVectorBytes, 0);
  if (kTwoRuns) _tile_loadd(2, weights, 0);
  if (kTwoRuns && kTwoVectors) _tile_loadd(3, weights + kVectorBytes, 0);
  weights += kHeadArrays * panel_step;
  for (int64_t segment = 0; segment < call.segment_count; ++segment) {
    for (int64_t k = call.segments[segment], end = k + call.segment_bytes; k < end;
         k += kTileBytes, weights += kLanes * panel_step) {
      _tile_loadd(4, runs[0].data + k, call.pixel_step);
      _tile_loadd(6, weights, panel_step);
      _tile_dpbusd(0, 4, 6);
      if (kTwoVectors) _tile_loadd(7, weights + kVectorBytes, panel_step);
      if (kTwoVectors) _tile_dpbusd(1, 4, 7);
      if (kTwoRuns) _tile_loadd(5, runs[1].data + k, call.pixel_step);
      if (kTwoRuns) _tile_dpbusd(2, 5, 6);
      if (kTwoRuns && kTwoVectors) _tile_dpbusd(3, 5, 7);
    }
  }
  _tile_stored(0, sums[0] + vector, kSumsStep);
  if (kTwoVectors) _tile_stored(1, sums[0] + vector + 1, kSumsStep);
  if (kTwoRuns) _tile_stored(2, sums[1] + vector, kSumsStep);
  if (kTwoRuns && kTwoVectors) _tile_stored(3, sums[1] + vector + 1, kSumsStep);
  asm volatile("" : : "r"(sums) : "memory");  // the intrinsics do not say what memory they touch
}

inline void multiply_runs(const GemmCall& call, const PixelRun (&runs)[2], int count) {
  const int64_t vectors = (call.channels + kLanes - 1) / kLanes;
  I sums[2][kTilePixels * kPanelVectors];
  for (int64_t vector = 0; vector < vectors; vector += 2) {
    const bool two = vector + 1 < vectors;
    (count == 2 ? (two ? multiply_tiles<true, true> : multiply_tiles<true, false>)
                : (two ? multiply_tiles<false, true> : multiply_tiles<false, false>))(call, runs, vector, sums);
  }
  for (int i = 0; i < count; ++i) {
    const PixelRun& run = runs[i];
    I* const wanted = sums[i] + run.skipped * kPanelVectors;
    for (int64_t row = 0; row < run.count && call.pixel_terms != nullptr; ++row) {
      for (int64_t v = 0; v < vectors; ++v) wanted[row * kPanelVectors + v] += splat(call.pixel_terms[run.first + row]);
    }
    store_pixels(
        wanted, run.count,
        target_of(*call.stage, call, call.panel, vectors * kVectorBytes, run.first, call.first_channel, call.channels));
  }
}

inline void gemm_on_tiles(const GemmCall& call) {
  const int64_t line = least(call.width, call.pixels);
  const bool fills_tiles = line >= kTilePixels || (call.spare_pixels >= kTilePixels && line >= 6);
  if (call.segment_bytes % kTileBytes != 0 || !fills_tiles) return gemm<Arithmetic::bytes>(call);
  configure_tiles();
  PixelRun runs[2];
  int count = 0;
  for (int64_t start = 0; start < call.pixels; start += line) {
    const std::byte* data = call.data + start / line * call.line_step;
    for (int64_t x = 0; x < line; x += kTilePixels) {
      const int64_t from = most(least(x, line - kTilePixels), 0);  // a last run reaches back to be whole
      runs[count++] = {data + from * call.pixel_step, start + x, least(kTilePixels, line - x), x - from};
      if (count < 2) continue;
      multiply_runs(call, runs, count);
      count = 0;
    }
  }
  if (count > 0) multiply_runs(call, runs, count);
}

}  // namespace

void add_products(Kernels& table) {
  table.products[static_cast<int>(Arithmetic::bytes)].gemm = gemm_on_tiles;
  table.byte_tile = {kTilePixels, kTileBytes};
}

}  // namespace dunnock::kernels::DUNNOCK_LEVEL
