// Depthwise convolution: finds, and for integers stages, the lines that each output row reads.
#include <algorithm>
#include <utility>

#include "base/numbers.hpp"
#include "kernels/conv.hpp"
#include "kernels/plane.hpp"

namespace dunnock::kernels {
namespace {

/// Channels in a part: whole vectors and cache lines on every level.
constexpr int64_t kPartChannels = 64;
/// The widest tile.
constexpr int64_t kTileOutputs = 8;
/// Output rows in one call of the kernel. They share input rows and weights while those are in the first-level cache.
constexpr int64_t kMostRows = 8;
constexpr int64_t kDirectRows = 4;

/// What the two ways to run have in common.
class Depthwise : public Operator {
 public:
  Range input_rows(Range range) const override {
    return window_rows(spec_.window[0], spec_.padding, spec_.input.height, spec_.result.height, range);
  }

 protected:
  /// Outputs that are `phases` apart are done together.
  Depthwise(const Kernels& kernels, const DepthwisePacking& packing, const ConvSpec& spec, int64_t phases,
            int64_t staging_cost)
      : products_(kernels.products_for(packing.arithmetic())), packing_(packing), spec_(spec), phases_(phases) {
    spec_.stage = spec.describe(*this, true);
    spec_.stage.stride *= phases;
    spec_.stage.residual_stride *= phases;
    name = "depthwise " + name_of(packing.arithmetic());
    parts = ceil_div(spec.input.channels, kPartChannels);
    weight_bytes = packing.bytes();
    const Window& across = spec.window[1];
    const bool slides = across.dilation == phases && across.stride <= 2;
    for (int64_t tap = 0; tap < across.size; tap += runs_.back().taps) {
      const int64_t left = slides ? across.size - tap : 1;
      const int32_t taps = left < 3 ? 1 : left == 5 || (left > 7 && left != 9) ? 5 : 3;
      runs_.push_back({0, tap * across.dilation / phases, taps, static_cast<int32_t>(tap)});
    }
    const int64_t lanes = rows * spec.result.width * round_up(spec.input.channels, kernels.lanes);
    nanoseconds = static_cast<double>(lanes * (packing.groups() * across.size + 3 + staging_cost)) / kernels.float_rate;
  }

  DepthwiseCall start(const Call& call, const DepthwiseRow* row_list) const {
    const int64_t first = call.parts.first * kPartChannels;
    const int64_t block = first / packing_.block_channels();
    const std::byte* weights = call.operands[2].data;
    return {.rows = row_list,
            .stride = spec_.window[1].stride,
            .taps = runs_.size() == 1 ? runs_[0].taps : 0,
            .weights = weights + block * packing_.block_bytes(),
            .block_bytes = packing_.block_bytes(),
            .has_remainders = packing_.halves() == 2 ? weights + packing_.flags_offset() + block : nullptr,
            .first_channel = first,
            .channels = std::min(call.parts.end * kPartChannels, spec_.input.channels) - first,
            .stage = &spec_.stage};
  }

  /// Calls `f(image, y, count)` for even blocks of at most `most` rows, which are a multiple of `unit` if they can be.
  template <class F>
  void for_each_block(Range range, int64_t most, int64_t unit, F f) const {
    const int64_t height = spec_.result.height;
    for (int64_t image = spec_.result.batch == 1 ? 0 : range.first / height; image * height < range.end; ++image) {
      const int64_t end = std::min(range.end - image * height, height);
      for (int64_t y = std::max<int64_t>(range.first - image * height, 0), count = 0; y < end; y += count) {
        count = end - y <= most ? end - y : end - y < 2 * most ? round_up((end - y + 1) / 2, unit) : most;
        f(image, y, count);
      }
    }
  }

  /// The row under a tap of an output row's window, from the first channel on; or null if that is padding.
  const std::byte* input_row(const Call& call, int64_t image, int64_t y, int64_t tap) const {
    const Image& input = spec_.input;
    const int64_t at = padded_source(spec_.window[0].position(y, tap), input.height, spec_.padding);
    if (at < 0) return nullptr;
    return call.operands[1].row(image * input.height + at, input.row_stride) +
           call.parts.first * kPartChannels * element_size_;
  }

  void aim(const Call& call, int64_t image, int64_t y, int64_t x, DepthwiseRow& row) const {
    const int64_t index = image * spec_.result.height + y;
    row.result = call.operands[0].row(index, spec_.result.row_stride) + x * spec_.result.pixel_stride;
    if (spec_.has_residual())
      row.residual = call.operands[3].row(index, spec_.residual.row_stride) + x * spec_.residual.pixel_stride;
  }

  /// Writes the lines for one row of the window, whose first column is `shift` from `data`, and returns their end.
  DepthwiseLine* add_lines(DepthwiseLine* to, uintptr_t data, int64_t shift, int64_t step, int64_t first_tap) const {
    for (const DepthwiseLine& run : runs_) {
      *to++ = {static_cast<uintptr_t>(data + (shift + run.shift) * step), shift + run.shift, run.taps,
               static_cast<int32_t>(first_tap + run.first_tap)};
    }
    return to;
  }

  const Products& products_;
  DepthwisePacking packing_;
  ConvSpec spec_;
  int64_t phases_, element_size_ = spec_.input.element_size();
  std::vector<DepthwiseLine> runs_;  // one row of the window, in the runs of taps that the kernel takes
};

/// Floats with zeros for padding are read where they are.
class Direct final : public Depthwise {
 public:
  Direct(const Kernels& kernels, const DepthwisePacking& packing, const ConvSpec& spec)
      : Depthwise(kernels, packing, spec, phases_of(spec), 1) {
    access[1].overreads = spec.input.channels % kernels.lanes != 0;
    efficient_rows = 2;
    scratch_bytes = kDirectRows * spec.window[0].size * runs_.size() * sizeof(DepthwiseLine);
    const Window& across = spec.window[1];
    for (int64_t phase = 0; phase < phases_; ++phase) {
      const int64_t before = ceil_div(across.before + phases_ - phase, phases_) - 1;
      const int64_t first = phase - across.before + before * phases_;
      const int64_t columns = ceil_div(std::max<int64_t>(spec.input.width - first, 0), phases_);
      const Window window{across.size, across.stride, across.dilation / phases_, before};
      phase_list_.push_back({first,
                             before,
                             columns,
                             ceil_div(spec.result.width - phase, phases_),
                             {ceil_div(before, across.stride), window.outputs(columns)}});
    }
  }

  void run(const Call& call) const override {
    std::array<DepthwiseRow, kDirectRows> row_list;
    DepthwiseCall work = start(call, row_list.data());
    work.column_step = spec_.input.pixel_stride * phases_;
    for_each_block(call.rows, kDirectRows, 1, [&](int64_t image, int64_t y, int64_t count) {
      work.row_count = count;
      for (int64_t x = 0; x < phases_; ++x) {
        const Phase& phase = phase_list_[x];
        auto* line = reinterpret_cast<DepthwiseLine*>(call.scratch);
        for (int64_t i = 0; i < count; ++i) {
          row_list[i].lines = line;
          for (int64_t tap = 0; tap < spec_.window[0].size; ++tap) {
            if (const std::byte* data = input_row(call, image, y + i, tap)) {
              line = add_lines(line, reinterpret_cast<uintptr_t>(data), -phase.before, work.column_step,
                               packing_.first_tap(0, tap, 0));
            }
          }
          row_list[i].remainders = row_list[i].end = line;
          aim(call, image, y + i, x, row_list[i]);
        }
        work.origin = phase.first * spec_.input.pixel_stride;
        work.shift = -phase.before;
        work.columns = phase.columns;
        work.outputs = phase.outputs;
        work.first_inside = phase.inside.first;
        work.end_inside = phase.inside.end;
        products_.depthwise(work);
      }
    });
  }

 private:
  /// Outputs that are a dilation apart read neighbouring columns of one phase of the input, as a plain window would.
  struct Phase {
    int64_t first;            ///< Its first column in the input.
    int64_t before, columns;  ///< Of the phase.
    int64_t outputs;
    Range inside;
  };

  static int64_t phases_of(const ConvSpec& spec) {
    const Window& across = spec.window[1];
    return across.stride == 1 && spec.result.width >= across.dilation * kTileOutputs / 2 ? across.dilation : 1;
  }

  std::vector<Phase> phase_list_;
};

/// Rows are interleaved into scratch, with their padding. A stack of staged groups serves a set of output rows.
class Staged final : public Depthwise {
 public:
  Staged(const Kernels& kernels, const DepthwisePacking& packing, const ConvSpec& spec)
      : Depthwise(kernels, packing, spec, 1, 3 * spec.window[1].stride * packing.groups() / packing.sets()),
        group_size_(group_of(packing.arithmetic())),
        padding_(spec.zero_pattern(packing.arithmetic())) {
    const int64_t channels = spec.input.channels;
    const int64_t width = spec.result.width;
    // Staged lines should still be in the first-level cache when they are read.
    const int64_t fitting =
        kernels.caches.first / 3 / (packing.groups() * channels * kLaneBytes * spec.window[1].stride);
    const int64_t pieces = ceil_div(width, std::max(fitting, 2 * kTileOutputs));
    piece_ = pieces == 1 ? width : round_up(ceil_div(width, pieces), kTileOutputs);
    stacks_ = std::clamp(fitting / piece_, int64_t{1}, kMostRows / packing.sets());
    efficient_rows = packing.sets();
    const int64_t elements = columns_for(piece_) * channels;
    group_bytes_ = round_up(elements * kLaneBytes, kOverread) + 4 * kOverread;
    zeros_bytes_ = round_up(elements * element_size_, kOverread);
    lines_bytes_ = round_up<int64_t>(
        packing.sets() * stacks_ * packing.groups() * packing.halves() * runs_.size() * sizeof(DepthwiseLine),
        kOverread);
    scratch_bytes = lines_bytes_ + zeros_bytes_ + stacks_ * packing.groups() * group_bytes_;
  }

  void run(const Call& call) const override {
    std::array<DepthwiseRow, kMostRows> row_list;
    DepthwiseCall work = start(call, row_list.data());
    std::byte* const zeros = call.scratch + lines_bytes_;
    std::byte* const staged = zeros + zeros_bytes_;
    work.origin = reinterpret_cast<uintptr_t>(staged);
    work.column_step = work.channels * kLaneBytes;
    const int64_t sets = packing_.sets();
    list_lines(reinterpret_cast<DepthwiseLine*>(call.scratch), work.column_step,
               std::span(row_list).first(std::min(sets * stacks_, call.rows.size())));
    bool has_zeros = false;
    for_each_block(call.rows, sets * stacks_, sets, [&](int64_t image, int64_t y, int64_t count) {
      work.row_count = count;
      for (int64_t x = 0; x < spec_.result.width; x += piece_) {
        work.outputs = std::min(piece_, spec_.result.width - x);
        work.columns = work.end_inside = columns_for(work.outputs);
        std::byte* stack = staged;
        for (int64_t row = 0; row < count; row += sets, stack += packing_.groups() * group_bytes_) {
          const int64_t taps = (std::min(sets, count - row) - 1) * spec_.window[0].stride + spec_.window[0].size;
          for (int64_t group = 0; group * group_size_ < taps; ++group) {
            std::array<const std::byte*, kLaneBytes> sources{};
            for (int64_t i = 0; i < group_size_; ++i) {
              // The weights of a row that is not wanted are zero, so any row serves.
              sources[i] = input_row(call, image, y + row, std::min(group * group_size_ + i, taps - 1));
              if (sources[i] == nullptr && !std::exchange(has_zeros, true)) fill_zeros(zeros);
            }
            stage_group(sources, zeros, work, spec_.window[1].position(x, 0), stack + group * group_bytes_);
          }
        }
        for (int64_t i = 0; i < count; ++i) aim(call, image, y + i, x, row_list[i]);
        products_.depthwise(work);
      }
    });
  }

 private:
  int64_t columns_for(int64_t outputs) const {
    return (outputs - 1) * spec_.window[1].stride + spec_.window[1].extent();
  }

  void fill_zeros(std::byte* zeros) const {
    fill_lanes(zeros, zeros_bytes_ / kLaneBytes,
               spec_.zero_pattern(is_byte(spec_.input.dtype) ? Arithmetic::bytes : Arithmetic::words));
  }

  void list_lines(DepthwiseLine* line, int64_t column_step, std::span<DepthwiseRow> row_list) const {
    int64_t set = 0;
    int64_t stack = 0;
    for (DepthwiseRow& row : row_list) {
      row.lines = line;
      for (int64_t half = 0; half < packing_.halves(); ++half) {
        for (int64_t group = 0; group < packing_.groups(); ++group) {
          if (packing_.uses(set, group))
            line =
                add_lines(line, (stack + group) * group_bytes_, 0, column_step, packing_.first_tap(set, group, half));
        }
        if (half == 0) row.remainders = line;
      }
      row.end = line;
      if (++set < packing_.sets()) continue;
      set = 0;
      stack += packing_.groups();
    }
  }

  /// Interleaves the columns from `start` on of a group of rows. A null row is zeros.
  void stage_group(const std::array<const std::byte*, kLaneBytes>& sources, const std::byte* zeros,
                   const DepthwiseCall& work, int64_t start, std::byte* to) const {
    const Image& input = spec_.input;
    const auto interleave = [&](int64_t column, int64_t before, int64_t source, int64_t count, int64_t after) {
      InterleaveCall part{{},
                          input.dtype,
                          count * work.channels,
                          before * work.channels,
                          after * work.channels,
                          padding_,
                          to + column * work.column_step};
      for (size_t i = 0; i < sources.size(); ++i)
        part.rows[i] = sources[i] ? sources[i] + source * input.pixel_stride : zeros;
      products_.interleave(part);
    };
    const int64_t first = std::clamp<int64_t>(-start, 0, work.columns);
    const int64_t end = std::clamp(input.width - start, first, work.columns);
    const bool dense = input.pixel_stride == work.channels * element_size_;
    if (dense && spec_.padding == PadMode::constant)
      return interleave(0, first, std::max<int64_t>(start, 0), end - first, work.columns - end);
    for (int64_t column = 0, count = 0; column < work.columns; column += count) {
      const int64_t source = padded_source(start + column, input.width, spec_.padding);
      count = dense && column == first && first < end ? end - first : 1;
      source < 0 ? interleave(column, 1, 0, 0, 0) : interleave(column, 0, source, count, 0);
    }
  }

  int64_t group_size_;
  uint32_t padding_;
  int64_t piece_, stacks_, group_bytes_, zeros_bytes_, lines_bytes_;
};

}  // namespace

std::unique_ptr<Operator> make_depthwise(const Kernels& kernels, const DepthwisePacking& packing,
                                         const ConvSpec& spec) {
  if (packing.arithmetic() == Arithmetic::floats && spec.padding == PadMode::constant)
    return std::make_unique<Direct>(kernels, packing, spec);
  return std::make_unique<Staged>(kernels, packing, spec);
}

}  // namespace dunnock::kernels
