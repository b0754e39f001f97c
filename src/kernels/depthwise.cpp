// Depthwise convolution: finds, and for integers stages, the lines that each output row reads.
#include <algorithm>
#include <cstring>

#include "base/numbers.hpp"
#include "kernels/conv.hpp"
#include "kernels/plane.hpp"

namespace dunnock::kernels {
namespace {

/// Channels in a part: whole vectors and cache lines on every level.
constexpr int64_t kPartChannels = 64;
/// Staged lines are cut to about this size, so that they are still in the first-level cache when they are read.
constexpr int64_t kStagedBytes = 16 << 10;
/// The widest tile.
constexpr int64_t kTileOutputs = 8;

class Depthwise final : public Operator {
 public:
  Depthwise(const Kernels& kernels, const DepthwisePacking& packing, const ConvSpec& spec)
      : lanes_(kernels.lanes), products_(kernels.products_for(packing.arithmetic())), packing_(packing), spec_(spec) {
    const Window& across = spec.window[1];
    const int64_t channels = spec.input.channels;
    spec_.stage = spec.describe(*this, true);
    name = "depthwise " + name_of(packing.arithmetic());
    parts = ceil_div(channels, kPartChannels);
    weight_bytes = packing.bytes();
    efficient_rows = packing.sets();
    // Outputs that are a dilation apart read neighbouring columns of one phase of the input, like those of a plain
    // window.
    if (!staged() && across.stride == 1 && spec.result.width >= across.dilation * kTileOutputs / 2)
      phases_ = across.dilation;
    spec_.stage.stride *= phases_;
    spec_.stage.residual_stride *= phases_;
    taps_ =
        across.dilation == phases_ && across.stride <= 2 && (across.size == 3 || across.size == 5) ? across.size : 1;
    const int64_t lines = packing.groups() * packing.halves() * across.size / taps_;
    lines_bytes_ = round_up<int64_t>(lines * sizeof(DepthwiseLine), kOverread);
    scratch_bytes = lines_bytes_;
    if (staged()) {
      const int64_t fitting = kStagedBytes / (packing.groups() * channels * kLaneBytes * across.stride);
      const int64_t pieces = ceil_div(spec.result.width, std::max(fitting, 2 * kTileOutputs));
      piece_ = pieces == 1 ? spec.result.width : round_up(ceil_div(spec.result.width, pieces), kTileOutputs);
      const int64_t elements = columns_for(piece_) * channels;
      zeros_bytes_ = round_up(elements * spec.input.element_size(), kOverread);
      group_bytes_ = round_up(elements * kLaneBytes, kOverread) + 4 * kOverread;  // `interleave` writes whole vectors
      scratch_bytes += zeros_bytes_ + packing.groups() * group_bytes_;
    } else {
      access[1].overreads = channels % lanes_ != 0;
    }
    const auto lanes = static_cast<double>(rows * spec.result.width * round_up(channels, lanes_));
    nanoseconds = lanes *
                  static_cast<double>(lines * taps_ + 3 + (staged() ? 3 * across.stride * packing.groups() : 0)) * 1.3 /
                  kernels.float_rate;
  }

  Range input_rows(Range range) const override {
    return window_rows(spec_.window[0], spec_.padding, spec_.input.height, spec_.result.height, range);
  }

  void run(const Call& call) const override {
    const int64_t first = call.parts.first * kPartChannels;
    DepthwiseCall row{.lines = reinterpret_cast<DepthwiseLine*>(call.scratch),
                      .taps = taps_,
                      .stride = spec_.window[1].stride,
                      .weights = call.operands[2].data + first / lanes_ * packing_.block_bytes(),
                      .block_bytes = packing_.block_bytes(),
                      .first_channel = first,
                      .channels = std::min(call.parts.end * kPartChannels, spec_.input.channels) - first,
                      .stage = &spec_.stage};
    staged() ? run_staged(call, row) : run_direct(call, row);
  }

 private:
  bool staged() const { return packing_.arithmetic() != Arithmetic::floats || spec_.padding != PadMode::constant; }
  int64_t columns_for(int64_t outputs) const {
    return (outputs - 1) * spec_.window[1].stride + spec_.window[1].extent();
  }

  /// The row under a tap of an output row's window, from the first channel on; or null if that is padding.
  const std::byte* input_row(const Call& call, const DepthwiseCall& row, int64_t image, int64_t y, int64_t tap) const {
    const Image& input = spec_.input;
    const int64_t at = padded_source(spec_.window[0].position(y, tap), input.height, spec_.padding);
    if (at < 0) return nullptr;
    return call.operands[1].row(image * input.height + at, input.row_stride) + row.first_channel * input.element_size();
  }

  void add_line(const Call& call, DepthwiseCall& row, const std::byte* data, int64_t shift, int64_t weights) const {
    for (int64_t tap = 0; tap < spec_.window[1].size; tap += taps_) {
      const int64_t column = shift + tap * spec_.window[1].dilation / phases_;
      new (call.scratch + row.line_count++ * sizeof(DepthwiseLine))
          DepthwiseLine{static_cast<uintptr_t>(reinterpret_cast<uintptr_t>(data) + column * row.column_step), column,
                        weights + tap * lanes_ * kLaneBytes};
    }
  }

  void finish_row(const Call& call, DepthwiseCall& row, int64_t index, int64_t x) const {
    row.result = call.operands[0].row(index, spec_.result.row_stride) + x * spec_.result.pixel_stride;
    if (spec_.has_residual())
      row.residual = call.operands[3].row(index, spec_.residual.row_stride) + x * spec_.residual.pixel_stride;
    products_.depthwise(row);
    row.line_count = 0;
  }

  void run_direct(const Call& call, DepthwiseCall& row) const {
    const Image& input = spec_.input;
    row.column_step = input.pixel_stride * phases_;
    for (int64_t phase = 0; phase < phases_; ++phase) {
      const int64_t before =
          ceil_div(spec_.window[1].before + phases_ - phase, phases_) - 1;  // in columns of the phase
      const int64_t start = phase - spec_.window[1].before + before * phases_;
      row.columns = ceil_div(std::max<int64_t>(input.width - start, 0), phases_);
      row.outputs = ceil_div(spec_.result.width - phase, phases_);
      int64_t image = call.rows.first / spec_.result.height;
      for (int64_t index = call.rows.first; index < call.rows.end; ++index) {
        if (index == (image + 1) * spec_.result.height) ++image;
        for (int64_t tap = 0; tap < spec_.window[0].size; ++tap) {
          const std::byte* data = input_row(call, row, image, index - image * spec_.result.height, tap);
          if (data != nullptr)
            add_line(call, row, data + start * input.pixel_stride, -before, packing_.offset_of(0, tap, 0));
        }
        finish_row(call, row, index, phase);
      }
    }
  }

  void run_staged(const Call& call, DepthwiseCall& row) const {
    std::byte* const zeros = call.scratch + lines_bytes_;
    std::byte* const groups = zeros + zeros_bytes_;
    fill_lanes(zeros, zeros_bytes_ / kLaneBytes,
               spec_.zero_pattern(is_byte(spec_.input.dtype) ? Arithmetic::bytes : Arithmetic::words));
    row.column_step = row.channels * kLaneBytes;
    for (int64_t index = call.rows.first; index < call.rows.end;) {
      const int64_t image = index / spec_.result.height;
      const int64_t y = index - image * spec_.result.height;
      const int64_t sets = std::min({packing_.sets(), call.rows.end - index, spec_.result.height - y});
      const int64_t taps = (sets - 1) * spec_.window[0].stride + spec_.window[0].size;
      const int64_t size = group_of(packing_.arithmetic());
      for (int64_t x = 0; x < spec_.result.width; x += piece_) {
        row.outputs = std::min(piece_, spec_.result.width - x);
        row.columns = columns_for(row.outputs);
        for (int64_t group = 0; group * size < taps; ++group) {
          std::array<const std::byte*, 4> sources{};
          for (int64_t i = 0; i < std::min(size, taps - group * size); ++i)
            sources[i] = input_row(call, row, image, y, group * size + i);
          stage_group(sources, zeros, row, spec_.window[1].position(x, 0), groups + group * group_bytes_);
        }
        for (int64_t set = 0; set < sets; ++set) {
          for (int64_t group = 0; group < packing_.groups(); ++group) {
            for (int64_t half = 0; half < packing_.halves() && packing_.uses(set, group); ++half) {
              add_line(call, row, groups + group * group_bytes_, 0, packing_.offset_of(set, group, half));
            }
          }
          finish_row(call, row, index + set, x);
        }
      }
      index += sets;
    }
  }

  /// Interleaves the columns from `start` on of a group of rows. A null row is zeros.
  void stage_group(const std::array<const std::byte*, 4>& sources, const std::byte* zeros, const DepthwiseCall& row,
                   int64_t start, std::byte* to) const {
    const Image& input = spec_.input;
    const int64_t first = std::clamp<int64_t>(-start, 0, row.columns);
    const int64_t end = std::clamp(input.width - start, first, row.columns);
    const auto interleave = [&](int64_t column, int64_t source, int64_t count) {
      std::array<const std::byte*, 4> from{};
      for (size_t i = 0; i < from.size(); ++i) from[i] = sources[i] ? sources[i] + source * input.pixel_stride : zeros;
      products_.interleave(from.data(), input.dtype, count * row.channels, to + column * row.column_step);
    };
    const auto pad = [&](int64_t column, int64_t stop) {
      if (spec_.padding == PadMode::constant)
        return fill_lanes(to + column * row.column_step, (stop - column) * row.channels,
                          spec_.zero_pattern(packing_.arithmetic()));
      for (; column < stop; ++column) interleave(column, padded_source(start + column, input.width, spec_.padding), 1);
    };
    pad(0, first);
    const int64_t run = input.pixel_stride == row.channels * input.element_size() ? end - first : 1;
    for (int64_t column = first; column < end; column += run) interleave(column, start + column, run);
    pad(end, row.columns);
  }

  int64_t lanes_;
  const Products& products_;
  DepthwisePacking packing_;
  ConvSpec spec_;
  int64_t taps_, lines_bytes_;
  int64_t phases_ = 1, piece_ = 0, zeros_bytes_ = 0, group_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Operator> make_depthwise(const Kernels& kernels, const DepthwisePacking& packing,
                                         const ConvSpec& spec) {
  return std::make_unique<Depthwise>(kernels, packing, spec);
}

}  // namespace dunnock::kernels
