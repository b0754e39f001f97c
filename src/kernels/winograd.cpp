#include "kernels/winograd.hpp"

#include <algorithm>
#include <cstring>

#include "base/numbers.hpp"
#include "kernels/plane.hpp"

namespace dunnock::kernels {
namespace {

/// Tiles that go through the products together: a multiple of every height of GEMM tile, and few enough that the
/// transformed data stays in the second-level cache.
constexpr int64_t kBlockTiles = 24;
/// Weights that do not fit the caches come at about this many bytes in the time of one multiply-accumulate.
constexpr double kFarBytesPerMac = 0.35;
constexpr double kCachedWeights = 512 << 10;

/// The time of the convolution, in multiply-accumulates. A tile of 1 is the plain one.
double cost_of(const Kernels& kernels, const ConvSpec& spec, int64_t tile) {
  const auto inputs = static_cast<double>(spec.input.channels);
  const auto outputs = static_cast<double>(round_up(spec.result.channels, kernels.lanes));
  const auto tiles =
      static_cast<double>(spec.result.batch * ceil_div(spec.result.height, tile) * ceil_div(spec.result.width, tile));
  const auto points = static_cast<double>((tile + 2) * (tile + 2));
  const double weights = points * inputs * outputs * kLaneBytes;
  const double fetching = weights > kCachedWeights ? weights / kFarBytesPerMac : 0;
  constexpr double kTransform = 12;  // for each transformed element, in or out
  const double transforms =
      tile == 1 ? 0 : kTransform * (static_cast<double>(round_up(spec.input.channels, kernels.lanes)) + outputs);
  const double arithmetic = tiles * points * (inputs * outputs + transforms);
  return std::max(arithmetic, fetching) + std::min(arithmetic, fetching) / 2;
}

/// One row of the matrix that transforms three taps, for each point.
std::span<const std::array<float, 3>> tap_transform(int64_t tile) {
  static constexpr std::array<std::array<float, 3>, 4> kTwo{{{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}};
  constexpr auto at = [](double point, double other) {
    const double scale = 1 / (2 * point * point * (point * point - other * other));
    return std::array{static_cast<float>(scale), static_cast<float>(scale * point),
                      static_cast<float>(scale * point * point)};
  };
  static constexpr std::array<std::array<float, 3>, 6> kFour{
      {{1 / (kNearPoint * kNearPoint * kFarPoint * kFarPoint), 0, 0},
       at(kNearPoint, kFarPoint),
       at(-kNearPoint, kFarPoint),
       at(kFarPoint, kNearPoint),
       at(-kFarPoint, kNearPoint),
       {0, 0, 1}}};
  return tile == 2 ? std::span<const std::array<float, 3>>(kTwo) : kFour;
}

void mix(const std::array<float, 3>& by, const float* first, int64_t step, int64_t count, float* out) {
  const auto [a, b, c] = by;
  for (int64_t i = 0; i < count; ++i) out[i] = a * first[i] + b * first[i + step] + c * first[i + 2 * step];
}

class Winograd final : public Operator {
 public:
  Winograd(const Kernels& kernels, const WinogradPacking& packing, const ConvSpec& spec)
      : kernels_(kernels), packing_(packing), spec_(spec), across_(ceil_div(spec.result.width, packing.tile())) {
    const int64_t tile = packing.tile();
    spec_.stage = spec.describe(*this, true);
    access[1].overreads = spec.input.channels % kernels.lanes != 0;
    name = text("winograd {0}x{0} f32", tile);
    parts = packing.gemm().panels();
    weight_bytes = packing.bytes();
    efficient_rows = tile * ceil_div(kBlockTiles - 4, across_);
    nanoseconds = cost_of(kernels, spec, tile) / kernels.float_rate;
    block_ = std::min(kBlockTiles + kBlockTiles / 3, across_ * ceil_div(spec.result.height, tile));
    input_bytes_ = round_up(spec.input.channels, kernels.lanes) * kLaneBytes;
    sums_stage_.stride = round_up(packing.gemm().channels_of(0).size(), kernels.lanes) * kLaneBytes;
    // An odd number of cache lines from point to point, so that a tile's points do not compete for one set of the
    // cache.
    const auto spaced = [&](int64_t bytes) { return (ceil_div(block_ * bytes, kOverread) | 1) * kOverread; };
    input_step_ = spaced(input_bytes_);
    sums_step_ = spaced(sums_stage_.stride);
    scratch_bytes = input_bytes_ + packing.points() * (input_step_ + sums_step_) + kOverread;
  }

  Range input_rows(Range range) const override {
    return window_rows(spec_.window[0], spec_.padding, spec_.input.height, spec_.result.height, range);
  }

  void run(const Call& call) const override {
    std::memset(call.scratch, 0, input_bytes_);  // a pixel of padding
    for (int64_t row = call.rows.first; row < call.rows.end;) {
      const Range band{row, std::min(call.rows.end, (row / spec_.result.height + 1) * spec_.result.height)};
      const int64_t tiles = ceil_div(band.size(), packing_.tile()) * across_;
      for (int64_t first = 0; first < tiles;) {
        const int64_t count = tiles - first <= block_ ? tiles - first : kBlockTiles;
        run_block(call, band, {first, first + count});
        first += count;
      }
      row = band.end;
    }
  }

 private:
  /// The row and column of a tile's first output.
  std::pair<int64_t, int64_t> corner(Range band, int64_t index) const {
    return {band.first + index / across_ * packing_.tile(), index % across_ * packing_.tile()};
  }

  void transform_input(const Call& call, Range band, int64_t index, std::byte* to) const {
    const Image& input = spec_.input;
    const int64_t size = packing_.tile() + 2;
    const auto [row, x] = corner(band, index);
    const int64_t image = row / spec_.result.height;
    std::array<int64_t, kMostWinogradSide> columns{};
    for (int64_t j = 0; j < size; ++j)
      columns[j] = padded_source(x + j - spec_.window[1].before, input.width, spec_.padding);
    std::array<const std::byte*, kMostWinogradSide * kMostWinogradSide> pixels{};
    for (int64_t i = 0; i < size; ++i) {
      // Rows that only outputs past the band would read may not have been made yet.
      const int64_t y = row + i < band.end + 2
                            ? padded_source(row - image * spec_.result.height + i - spec_.window[0].before,
                                            input.height, spec_.padding)
                            : -1;
      const std::byte* line = y < 0 ? nullptr : call.operands[1].row(image * input.height + y, input.row_stride);
      for (int64_t j = 0; j < size; ++j)
        pixels[i * size + j] = line && columns[j] >= 0 ? line + columns[j] * input.pixel_stride : call.scratch;
    }
    kernels_.winograd_input(packing_.tile(), pixels.data(), input.channels, to, input_step_);
  }

  void run_block(const Call& call, Range band, Range tiles) const {
    std::byte* const inputs = call.scratch + round_up(input_bytes_, kOverread);
    std::byte* const sums = inputs + packing_.points() * input_step_;
    for (int64_t i = 0; i < tiles.size(); ++i) transform_input(call, band, tiles.first + i, inputs + i * input_bytes_);
    const int64_t segment = 0;
    GemmCall gemm{.pixels = tiles.size(),
                  .width = tiles.size() + 1,
                  .pixel_step = input_bytes_,
                  .segments = &segment,
                  .segment_count = 1,
                  .segment_bytes = spec_.input.pixel_bytes(),
                  .fetch_next = true,
                  .stage = &sums_stage_};
    for (int64_t panel = call.parts.first; panel < call.parts.end; ++panel) {
      const Range channels = packing_.gemm().channels_of(panel);
      gemm.channels = round_up(channels.size(), kernels_.lanes);
      for (int64_t point = 0; point < packing_.points(); ++point) {
        gemm.data = inputs + point * input_step_;
        gemm.panel = call.operands[2].data + packing_.offset_of(panel, point);
        gemm.result = sums + point * sums_step_;
        kernels_.products_for(Arithmetic::floats).gemm(gemm);
      }
      for (int64_t i = 0; i < tiles.size(); ++i) {
        const auto [row, x] = corner(band, tiles.first + i);
        const auto place = [&, row = row, x = x](size_t operand, const Image& image) {
          return call.operands[operand].row(row, image.row_stride) + x * image.pixel_stride;
        };
        kernels_.winograd_output({.tile = packing_.tile(),
                                  .sums = sums + i * sums_stage_.stride,
                                  .point_step = sums_step_,
                                  .slopes = gemm.panel + gemm.channels * kLaneBytes,
                                  .bias = gemm.panel + 2 * gemm.channels * kLaneBytes,
                                  .rows = std::min(packing_.tile(), band.end - row),
                                  .columns = std::min(packing_.tile(), spec_.result.width - x),
                                  .first_channel = channels.first,
                                  .channels = channels.size(),
                                  .result = place(0, spec_.result),
                                  .residual = spec_.has_residual() ? place(3, spec_.residual) : nullptr,
                                  .result_step = spec_.result.row_stride,
                                  .residual_step = spec_.residual.row_stride,
                                  .stage = &spec_.stage});
      }
    }
  }

  const Kernels& kernels_;
  WinogradPacking packing_;
  ConvSpec spec_;
  OutputStage sums_stage_;
  int64_t across_, block_, input_bytes_, input_step_, sums_step_;
};

}  // namespace

WinogradPacking::WinogradPacking(const Kernels& kernels, int64_t tile, const ConvSpec& spec)
    : tile_(tile), gemm_(kernels, Arithmetic::floats, spec.result.channels, 1, spec.input.channels) {}

std::optional<WinogradPacking> WinogradPacking::choose(const Kernels& kernels, const ConvSpec& spec) {
  const auto suits = [](const Window& w) { return w.size == 3 && w.stride == 1 && w.dilation == 1; };
  if (spec.input.dtype != DType::f32 || !suits(spec.window[0]) || !suits(spec.window[1])) return {};
  const auto cheaper = [&](int64_t a, int64_t b) { return cost_of(kernels, spec, a) < cost_of(kernels, spec, b); };
  const int64_t tile = std::min<int64_t>({1, 2, 4}, cheaper);
  return tile == 1 ? std::nullopt : std::optional(WinogradPacking(kernels, tile, spec));
}

int64_t WinogradPacking::offset_of(int64_t panel, int64_t point) const {
  const int64_t start = gemm_.offset_of(panel);
  return points() * start + point * (std::min(gemm_.offset_of(panel + 1), gemm_.bytes()) - start);
}

// Each panel is packed for the nine taps, and those panels are then mixed whole. The products start from zero, so the
// bias moves to the third of the head arrays.
void WinogradPacking::pack(const Weights& weights, const ChannelData& data, std::byte* packed) const {
  const std::span<const std::array<float, 3>> transform = tap_transform(tile_);
  const int64_t side = tile_ + 2;
  const int64_t widest = offset_of(0, 1) / kLaneBytes;
  const Tensor scratch(DType::f32, {12 * widest});
  float* const taps = scratch.values<float>().data();
  for (int64_t panel = 0; panel < gemm_.panels(); ++panel) {
    const int64_t count = (offset_of(panel, 1) - offset_of(panel, 0)) / kLaneBytes;
    const int64_t array = count / (kHeadArrays + gemm_.length());
    float* const rows = taps + 9 * count;
    for (int64_t tap = 0; tap < 9; ++tap) {
      Weights one = weights;
      one.data += tap * gemm_.length() * weights.k_stride;
      gemm_.pack(one, data, 0, panel, reinterpret_cast<std::byte*>(taps + tap * count), nullptr);
    }
    for (int64_t point = 0; point < points(); ++point) {
      if (point % side == 0) mix(transform[point / side], taps, 3 * count, 3 * count, rows);
      auto* out = reinterpret_cast<float*>(packed + offset_of(panel, point));
      mix(transform[point % side], rows, count, count, out);
      std::fill_n(out, array, 0.0F);
      std::copy_n(taps + array, array, out + array);
      std::copy_n(taps, array, out + 2 * array);
    }
  }
}

std::unique_ptr<Operator> make_winograd(const Kernels& kernels, const WinogradPacking& packing, const ConvSpec& spec) {
  return std::make_unique<Winograd>(kernels, packing, spec);
}

}  // namespace dunnock::kernels
