// Runs Winograd's filtering: a block of tiles is transformed, multiplied at each point, and transformed back.
#include "kernels/winograd.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/plane.hpp"
#include "kernels/stager.hpp"

namespace dunnock::kernels {
namespace {

/// Tiles that go through the products together: a multiple of every height of GEMM tile, and few enough that the
/// transformed data stays in the second-level cache.
constexpr int64_t kBlockTiles = 24;

/// An odd number of cache lines, so that the points of a tile do not compete for one set of the cache.
int64_t spaced(int64_t bytes) { return (ceil_div(bytes, kOverread) | 1) * kOverread; }

class Winograd : public Operator {
 public:
  Range input_rows(Range range) const override {
    return window_rows(spec_.window[0], spec_.padding, spec_.input.height, spec_.result.height, range);
  }

 protected:
  Winograd(const Kernels& kernels, const WinogradPacking& packing, const ConvSpec& spec)
      : kernels_(kernels), packing_(packing), spec_(spec), tile_(packing.tile()) {
    const Arithmetic arithmetic = packing.gemm().arithmetic();
    spec_.stage = spec.describe(*this, true);
    name = text("winograd {}x{} {}", tile_, packing.is_square() ? tile_ : 1, name_of(arithmetic));
    parts = packing.panels();
    tile_rows = tile_;
    weight_bytes = packing.bytes();
    nanoseconds = packing.cost() / kernels.float_rate;
  }

  int64_t sums_bytes(int64_t panel) const { return packing_.gemm().array_bytes(panel); }

  /// Calls `f(band)` for the call's rows in each image.
  template <class F>
  void for_each_image(Range range, F f) const {
    for (Range band{range.first, range.first}; band.end < range.end;) {
      band = {band.end, std::min(range.end, (band.end / spec_.result.height + 1) * spec_.result.height)};
      f(band);
    }
  }

  /// The products of one panel at all the points. `gemm` is for the first point, and has no weights yet.
  void multiply(const Call& call, GemmCall gemm, int64_t panel) const {
    const Arithmetic arithmetic = packing_.gemm().arithmetic();
    const OutputStage stage{.dtype = arithmetic == Arithmetic::floats ? DType::f32 : DType::i32,
                            .stride = sums_bytes(panel)};
    gemm.segment_count = packing_.pieces();
    gemm.segment_bytes = packing_.gemm().segment_bytes();
    gemm.fetch_next = true;
    gemm.fold = packing_.gemm().fold();
    gemm.channels = gemm.fold == 1 ? stage.stride / kLaneBytes : packing_.gemm().channels_of(panel).size();
    gemm.stage = &stage;
    gemm.panel = call.operands[2].data + packing_.offset_of(panel, 0);
    const int64_t panel_step = packing_.gemm().panel_bytes(panel);
    for (int64_t point = 0; point < packing_.points(); ++point) {
      kernels_.products_for(arithmetic).gemm(gemm);
      gemm.data += input_step_;
      gemm.panel += panel_step;
      gemm.result += sums_step_;
    }
  }

  /// For the tiles whose first output is at `row` and `x`. Their sums and their number are left to fill in.
  WinogradOutput output_at(const Call& call, const OutputStage& stage, int64_t panel, int64_t row, int64_t x) const {
    const auto place = [&](size_t operand, const Image& image) {
      return call.operands[operand].row(row, image.row_stride) + x * image.pixel_stride;
    };
    const Range channels = packing_.gemm().channels_of(panel);
    return {.point_step = sums_step_,
            .head = call.operands[2].data + packing_.head_offset(panel),
            .tile = tile_,
            .first_channel = channels.first,
            .channels = channels.size(),
            .result = place(0, spec_.result),
            .residual = spec_.has_residual() ? place(3, spec_.residual) : nullptr,
            .result_step = spec_.result.row_stride,
            .residual_step = spec_.residual.row_stride,
            .stage = &stage};
  }

  const Kernels& kernels_;
  WinogradPacking packing_;
  ConvSpec spec_;
  int64_t tile_;
  int64_t input_step_ = 0, sums_step_ = 0;  // from point to point
};

class Square final : public Winograd {
 public:
  Square(const Kernels& kernels, const WinogradPacking& packing, const ConvSpec& spec)
      : Winograd(kernels, packing, spec),
        transforms_(kernels.winograd[static_cast<int>(packing.gemm().arithmetic())]),
        across_(ceil_div(spec.result.width, tile_)),
        block_(std::min(kBlockTiles + kBlockTiles / 3, across_ * ceil_div(spec.result.height, tile_))),
        input_bytes_(round_up(packing.gemm().segment_bytes(), kernels.lanes * kLaneBytes)),
        zeros_bytes_(round_up(input_bytes_, kOverread)) {
    access[1].overreads = spec.input.channels % (kernels.lanes * group_of(packing.gemm().arithmetic())) != 0;
    efficient_rows = tile_ * ceil_div(kBlockTiles - 4, across_);
    input_step_ = spaced(block_ * input_bytes_);
    sums_step_ = spaced(block_ * sums_bytes(0));
    scratch_bytes = zeros_bytes_ + packing.points() * (input_step_ + sums_step_);
  }

  void run(const Call& call) const override {
    const OutputStage stage = spec_.stage_for(call);
    fill_lanes(call.scratch, zeros_bytes_ / kLaneBytes, spec_.zero_pattern(Arithmetic::bytes));  // a pixel of padding
    for_each_image(call.rows, [&](Range band) {
      const int64_t tiles = ceil_div(band.size(), tile_) * across_;
      for (int64_t first = 0, count = 0; first < tiles; first += count) {
        count = tiles - first <= block_ ? tiles - first : kBlockTiles;
        run_block(call, stage, band, {first, first + count});
      }
    });
  }

 private:
  /// Calls `f(i, row, x)` with the first output of each tile.
  template <class F>
  void for_each_tile(Range band, Range tiles, F f) const {
    int64_t row = band.first + tiles.first / across_ * tile_;
    int64_t x = tiles.first % across_ * tile_;
    for (int64_t i = 0; i < tiles.size(); ++i) {
      f(i, row, x);
      x = x + tile_ < spec_.result.width ? x + tile_ : 0;
      if (x == 0) row += tile_;
    }
  }

  void transform_inputs(const Call& call, Range band, Range tiles, std::byte* to) const {
    const Image& input = spec_.input;
    const int64_t side = packing_.side();
    const int64_t image = band.first / spec_.result.height;
    std::array<const std::byte*, kMostWinogradPoints> lines{};
    std::array<const std::byte*, kMostWinogradPoints * kMostWinogradPoints> pixels{};
    bool whole = false;
    int64_t shift = 0;
    for_each_tile(band, tiles, [&](int64_t index, int64_t row, int64_t x) {
      for (int64_t i = 0; i < side && (index == 0 || x == 0); ++i) {
        const int64_t position = row - image * spec_.result.height + i - spec_.window[0].before;
        // Rows that only outputs past the band would read may not have been made yet.
        const int64_t y = row + i < band.end + 2 ? padded_source(position, input.height, spec_.padding) : -1;
        lines[i] = y < 0 ? nullptr : call.operands[1].row(image * input.height + y, input.row_stride);
      }
      // A tile with no padding is the one before it, moved along.
      const bool after_whole =
          std::exchange(whole, x >= spec_.window[1].before && x + side - spec_.window[1].before <= input.width &&
                                   !std::ranges::contains(std::span(lines).first(side), nullptr));
      shift = whole && after_whole && x > 0 ? shift + tile_ * input.pixel_stride : 0;
      for (int64_t j = 0; j < side && shift == 0; ++j) {
        const int64_t column = padded_source(x + j - spec_.window[1].before, input.width, spec_.padding);
        for (int64_t i = 0; i < side; ++i)
          pixels[i * side + j] = lines[i] && column >= 0 ? lines[i] + column * input.pixel_stride : call.scratch;
      }
      transforms_.input(tile_, pixels.data(), shift, input.channels, to + index * input_bytes_, input_step_);
    });
  }

  void run_block(const Call& call, const OutputStage& stage, Range band, Range tiles) const {
    std::byte* const inputs = call.scratch + zeros_bytes_;
    std::byte* const sums = inputs + packing_.points() * input_step_;
    transform_inputs(call, band, tiles, inputs);
    const int64_t segment = 0;
    for (int64_t panel = call.parts.first; panel < call.parts.end; ++panel) {
      multiply(call,
               {.data = inputs,
                .pixels = tiles.size(),
                .width = tiles.size() + 1,
                .pixel_step = input_bytes_,
                .segments = &segment,
                .result = sums},
               panel);
      const int64_t tile_bytes = sums_bytes(panel);
      WinogradOutput first{};
      for_each_tile(band, tiles, [&](int64_t index, int64_t row, int64_t x) {
        if (index == 0 || x == 0) first = output_at(call, stage, panel, row, 0);
        WinogradOutput output = first;
        output.sums = sums + index * tile_bytes;
        output.rows = std::min(tile_, band.end - row);
        output.columns = std::min(tile_, spec_.result.width - x);
        output.result += x * stage.stride;
        if (output.residual != nullptr) output.residual += x * stage.residual_stride;
        transforms_.output(output);
      });
    }
  }

  const WinogradKernels& transforms_;
  int64_t across_, block_, input_bytes_, zeros_bytes_;
};

/// A band is as many rows as a tile. Its staged lines are transformed whole, whatever their pixels and channels, and
/// the columns of the window are then left to the products.
class Tall final : public Winograd {
 public:
  Tall(const Kernels& kernels, const WinogradPacking& packing, const ConvSpec& spec)
      : Winograd(kernels, packing, spec),
        stager_(kernels, spec_, Arithmetic::floats),
        line_step_(round_up(stager_.line_bytes(), kOverread)) {
    // Sums should stay in the first-level cache, unless fetching the weights again would cost more.
    const int64_t width = spec.result.width;
    const int64_t tiles = weight_bytes > kernels.caches.second / 4
                              ? 4 * kBlockTiles
                              : round_up(kernels.caches.first / 2 / packing.points() / sums_bytes(0) + 1, kBlockTiles);
    bands_ = std::clamp<int64_t>((tiles + tiles / 3) / width, 1, ceil_div(spec.result.height, tile_));
    columns_ = width <= tiles + tiles / 3 ? width : tiles;
    efficient_rows = tile_ * std::min(bands_, ceil_div(2 * kBlockTiles, width));
    for (int64_t piece = 0; piece < packing.pieces(); ++piece) segments_.push_back(piece * line_step_);
    staged_bytes_ = round_up(stager_.lines_for(bands_ * tile_) * stager_.line_bytes(), kOverread) + kOverread;
    input_step_ = spaced(bands_ * packing.pieces() * line_step_);
    sums_step_ = spaced(bands_ * columns_ * sums_bytes(0));
    scratch_bytes = line_step_ + staged_bytes_ + packing.points() * (input_step_ + sums_step_);
  }

  void run(const Call& call) const override {
    bool has_zeros = false;
    for_each_image(call.rows, [&](Range image) {
      const int64_t bands = ceil_div(image.size(), tile_);
      const int64_t rows_at_once = ceil_div(bands, ceil_div(bands, bands_)) * tile_;
      for (int64_t row = image.first; row < image.end; row += rows_at_once)
        run_block(call, {row, std::min(row + rows_at_once, image.end)}, has_zeros);
    });
  }

 private:
  void transform_inputs(const Call& call, Range block, std::byte* to, bool& has_zeros) const {
    std::byte* const staged = call.scratch + line_step_;
    stager_.stage(call.operands[1], block, staged);
    const int64_t lines = stager_.lines_for(block.size());
    for (int64_t row = 0; row < block.size(); row += tile_) {
      for (int64_t piece = 0; piece < packing_.pieces(); ++piece, to += line_step_) {
        std::array<const std::byte*, kMostWinogradPoints> sources{};
        for (int64_t i = 0; i < kMostWinogradPoints; ++i) {
          const int64_t line = row * spec_.window[0].stride + packing_.row_of(piece, i);
          sources[i] = line < lines ? staged + line * stager_.line_bytes() : call.scratch;
          if (line >= lines && !std::exchange(has_zeros, true)) std::memset(call.scratch, 0, line_step_);
        }
        kernels_.winograd_rows_input(sources.data(), stager_.line_bytes() / kLaneBytes, to, input_step_);
      }
    }
  }

  void run_block(const Call& call, Range block, bool& has_zeros) const {
    std::byte* const inputs = call.scratch + line_step_ + staged_bytes_;
    std::byte* const sums = inputs + packing_.points() * input_step_;
    transform_inputs(call, block, inputs, has_zeros);
    const int64_t bands = ceil_div(block.size(), tile_);
    const int64_t pixel_step = spec_.window[1].stride * stager_.pixel_bytes();
    for (int64_t panel = call.parts.first; panel < call.parts.end; ++panel) {
      for (int64_t x = 0; x < spec_.result.width; x += columns_) {
        const int64_t columns = std::min(columns_, spec_.result.width - x);
        multiply(call,
                 {.data = inputs + x * pixel_step,
                  .pixels = bands * columns,
                  .width = columns,
                  .pixel_step = pixel_step,
                  .line_step = packing_.pieces() * line_step_,
                  .segments = segments_.data(),
                  .result = sums},
                 panel);
        for (int64_t band = 0, row = block.first; band < bands; ++band, row += tile_) {
          WinogradOutput output = output_at(call, spec_.stage, panel, row, x);
          output.sums = sums + band * columns * sums_bytes(panel);
          output.rows = std::min(tile_, block.end - row);
          output.columns = columns;
          kernels_.winograd_rows_output(output);
        }
      }
    }
  }

  Stager stager_;
  std::vector<int64_t> segments_;
  int64_t line_step_, bands_, columns_, staged_bytes_;
};

}  // namespace

std::unique_ptr<Operator> make_winograd(const Kernels& kernels, const WinogradPacking& packing, const ConvSpec& spec) {
  if (packing.is_square()) return std::make_unique<Square>(kernels, packing, spec);
  return std::make_unique<Tall>(kernels, packing, spec);
}

}  // namespace dunnock::kernels
