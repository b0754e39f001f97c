#include "kernels/conv.hpp"

#include <algorithm>
#include <cstring>

#include "base/numbers.hpp"
#include "kernels/plane.hpp"

namespace dunnock::kernels {
namespace {

/// Pixels go through all the panels a block at a time. If the weights fit the first-level cache, so should the block.
constexpr int64_t kSmallWeights = 24 << 10;
constexpr int64_t kSmallBlock = 16 << 10;
/// Otherwise the block stays in the second-level cache, and each panel is fetched once for it.
constexpr int64_t kLargeBlock = 96 << 10;
/// Every height of tile divides this, and it is enough pixels to pay for fetching a panel.
constexpr int64_t kLeastPixels = 120;

int64_t padded_width(const ConvSpec& spec) {
  return (spec.result.width - 1) * spec.window[1].stride + spec.window[1].extent();
}

/// Copies the input rows under a block of output rows, with their padding and in the arithmetic's width, so that the
/// kernel sees no edges.
class Stager {
 public:
  Stager(const Kernels& kernels, const ConvSpec& spec, Arithmetic arithmetic)
      : kernels_(kernels),
        spec_(spec),
        widens_(arithmetic == Arithmetic::words && is_byte(spec.input.dtype)),
        width_(padded_width(spec)),
        pixel_bytes_(spec.input.channels * kLaneBytes / group_of(arithmetic)),
        zero_(spec.zero_pattern(arithmetic)) {}

  int64_t pixel_bytes() const { return pixel_bytes_; }
  int64_t line_bytes() const { return width_ * pixel_bytes_; }
  int64_t lines_for(int64_t rows) const { return (rows - 1) * spec_.window[0].stride + spec_.window[0].extent(); }

  /// `rows` are within one image, and count from the start of the batch.
  void stage(const Operand& input, Range rows, std::byte* to) const {
    const Window& window = spec_.window[0];
    const Image& image = spec_.input;
    const int64_t top = window.position(rows.first % spec_.result.height, 0);
    const int64_t image_start = rows.first / spec_.result.height * image.height;
    const bool skips = window.stride > window.extent();
    // Lines with no padding of their own go many at a time, which matters when they are short.
    const bool joins = !skips && width_ == image.width && spec_.window[1].before == 0 && image.is_uniform();
    for (int64_t line = 0, lines = lines_for(rows.size()); line < lines; ++line, to += line_bytes()) {
      if (skips && line % window.stride >= window.extent()) continue;
      const int64_t source = padded_source(top + line, image.height, spec_.padding);
      if (source < 0 || source != top + line || !joins) {
        source < 0 ? fill(to, width_) : stage_line(input.row(image_start + source, image.row_stride), to);
        continue;
      }
      const int64_t run = std::min({lines - line, image.height - source, input.rows_from(image_start + source)});
      copy(input.row(image_start + source, image.row_stride), run * width_, to);
      line += run - 1;
      to += (run - 1) * line_bytes();
    }
  }

 private:
  /// It may write up to three bytes more, which the next write covers.
  void fill(std::byte* to, int64_t pixels) const { fill_lanes(to, ceil_div(pixels * pixel_bytes_, kLaneBytes), zero_); }

  void copy(const std::byte* from, int64_t pixels, std::byte* to) const {
    const Image& image = spec_.input;
    const bool dense = image.pixel_stride == image.pixel_bytes();
    if (image.plane_stride != 0) {
      return copy_plane({to, pixel_bytes_, kLaneBytes},
                        {const_cast<std::byte*>(from), image.pixel_stride, image.plane_stride}, pixels, image.channels,
                        kLaneBytes);
    }
    if (!widens_) {
      return dense ? void(std::memcpy(to, from, pixels * pixel_bytes_))
                   : copy_plane({to, 0, pixel_bytes_}, {const_cast<std::byte*>(from), 0, image.pixel_stride}, 1, pixels,
                                pixel_bytes_);
    }
    for (int64_t run = 0; run < (dense ? 1 : pixels); ++run) {
      kernels_.widen(from + run * image.pixel_stride, (dense ? pixels : 1) * image.channels,
                     reinterpret_cast<int16_t*>(to + run * pixel_bytes_));
    }
  }

  void stage_line(const std::byte* from, std::byte* to) const {
    const int64_t before = std::min(spec_.window[1].before, width_);
    const int64_t end = std::min(before + spec_.input.width, width_);
    const auto pad = [&](int64_t first, int64_t last) {
      if (spec_.padding == PadMode::constant) return fill(to + first * pixel_bytes_, last - first);
      for (int64_t x = first; x < last; ++x) {
        copy(from +
                 padded_source(x - spec_.window[1].before, spec_.input.width, spec_.padding) * spec_.input.pixel_stride,
             1, to + x * pixel_bytes_);
      }
    };
    if (before > 0) pad(0, before);
    copy(from, end - before, to + before * pixel_bytes_);
    if (end < width_) pad(end, width_);
  }

  const Kernels& kernels_;
  const ConvSpec& spec_;
  bool widens_;
  int64_t width_, pixel_bytes_;
  uint32_t zero_;
};

class Conv final : public Operator {
 public:
  Conv(const Kernels& kernels, const GemmPacking& packing, const ConvSpec& spec)
      : kernels_(kernels), packing_(packing), spec_(spec), stager_(kernels, spec_, packing.arithmetic()) {
    const Arithmetic arithmetic = packing.arithmetic();
    const bool pointwise = spec.window[0].is_identity() && spec.window[1].is_identity();
    direct_ = pointwise && spec.input.plane_stride == 0 && stager_.pixel_bytes() == spec.input.pixel_bytes() &&
              spec.input.pixel_bytes() % kLaneBytes == 0;
    spec_.stage = spec.describe(*this, !direct_);
    access[1].overreads = direct_ && packing.segment_bytes() > spec.input.pixel_bytes();
    spare_pixels_ = !direct_ && arithmetic == Arithmetic::bytes && spec.result.width > 1 ? kernels.byte_tile.pixels : 0;
    name = (pointwise ? "gemm " : "conv ") + name_of(arithmetic);
    parts = packing.panels();
    weight_bytes = packing.bytes();
    uniform_ = spec.result.is_uniform() && (!spec.has_residual() || spec.residual.is_uniform());
    sums_pixels_ = arithmetic == Arithmetic::bytes && spec.weight_zero_point != 0;

    const int64_t across = packing.segments() == 1 ? 1 : packing.segments() / spec.window[0].size;
    for (int64_t i = 0; i < packing.segments(); ++i) {
      segments_.push_back(i / across * spec.window[0].dilation * stager_.line_bytes() +
                          i % across * spec.window[1].dilation * stager_.pixel_bytes());
    }
    const int64_t width = spec.result.width;
    const int64_t row_bytes = spec.window[0].stride * stager_.line_bytes() + width * spec.result.pixel_bytes();
    const bool small = weight_bytes <= kSmallWeights;
    efficient_rows = ceil_div(kLeastPixels, width);
    block_rows_ =
        uniform_ ? std::min(std::max((small ? kSmallBlock : kLargeBlock) / row_bytes, efficient_rows), rows) : 1;
    staged_bytes_ = direct_
                        ? 0
                        : round_up(stager_.lines_for(std::min(block_rows_, spec.result.height)) * stager_.line_bytes() +
                                       spare_pixels_ * spec.window[1].stride * stager_.pixel_bytes() + kOverread,
                                   kOverread);
    scratch_bytes = staged_bytes_ + (sums_pixels_ ? block_rows_ * width * sizeof(int32_t) : 0);

    const auto vectors = static_cast<double>(rows * width * round_up(spec.result.channels, kernels.lanes));
    const double lane_cost = arithmetic == Arithmetic::words && !kernels.products_for(Arithmetic::bytes).gemm ? 1.3 : 1;
    const double steps = static_cast<double>(packing.segments() * packing.segment_bytes()) / kLaneBytes;
    nanoseconds = vectors * (steps * lane_cost + 4) / kernels.float_rate;
  }

  Range input_rows(Range range) const override {
    return window_rows(spec_.window[0], spec_.padding, spec_.input.height, spec_.result.height, range);
  }

  void run(const Call& call) const override {
    for (int64_t row = call.rows.first; row < call.rows.end;) {
      const int64_t limit =
          direct_ ? call.rows.end : std::min(call.rows.end, (row / spec_.result.height + 1) * spec_.result.height);
      const int64_t left = limit - row;
      const int64_t count = left <= block_rows_ ? left : ceil_div(left, ceil_div(left, block_rows_));  // even blocks
      run_block(call, {row, row + count});
      row += count;
    }
  }

 private:
  void run_block(const Call& call, Range block) const {
    const Image& input = spec_.input;
    GemmCall gemm{
        .pixels = block.size() * spec_.result.width,
        .width = spec_.result.width,
        .segments = segments_.data(),
        .segment_count = packing_.segments(),
        .segment_bytes = packing_.segment_bytes(),
        .spare_pixels = spare_pixels_,
        .result = call.operands[0].row(block.first, spec_.result.row_stride),
        .residual = spec_.has_residual() ? call.operands[3].row(block.first, spec_.residual.row_stride) : nullptr,
        .stage = &spec_.stage};
    if (direct_) {
      gemm.data = call.operands[1].row(block.first, input.row_stride);
      gemm.pixel_step = input.pixel_stride;
      gemm.line_step = input.row_stride;
    } else {
      stager_.stage(call.operands[1], block, call.scratch);
      gemm.data = call.scratch;
      gemm.line_step = spec_.window[0].stride * stager_.line_bytes();
      gemm.pixel_step = gemm.width == 1 ? gemm.line_step : spec_.window[1].stride * stager_.pixel_bytes();
    }
    if (gemm.line_step == gemm.width * gemm.pixel_step) {  // one long line
      gemm.width = gemm.pixels + 1;
    }
    if (sums_pixels_) {
      auto* terms = reinterpret_cast<int32_t*>(call.scratch + staged_bytes_);
      kernels_.sum_pixels(gemm, packing_.length(), -spec_.weight_zero_point, terms);
      gemm.pixel_terms = terms;
    }
    const auto multiply = kernels_.products_for(packing_.arithmetic()).gemm;
    for (int64_t panel = call.parts.first; panel < call.parts.end; ++panel) {
      gemm.panel = call.operands[2].data + packing_.offset_of(panel);
      gemm.first_channel = packing_.channels_of(panel).first;
      gemm.channels = packing_.channels_of(panel).size();
      gemm.fetch_next = panel + 1 < call.parts.end;
      multiply(gemm);
    }
  }

  const Kernels& kernels_;
  GemmPacking packing_;
  ConvSpec spec_;
  Stager stager_;
  std::vector<int64_t> segments_;
  bool direct_, uniform_, sums_pixels_;
  int64_t block_rows_, staged_bytes_, spare_pixels_;
};

class Repeated final : public Operator {
 public:
  Repeated(std::unique_ptr<Operator> inner, std::vector<int64_t> offsets)
      : Operator(*inner), inner_(std::move(inner)), offsets_(std::move(offsets)) {
    const auto repeats = static_cast<int64_t>(offsets_.size() / access.size());
    parts *= repeats;
    weight_bytes *= repeats;
    nanoseconds *= static_cast<double>(repeats);
    for (size_t i = 0; i < offsets_.size(); ++i) {
      Access& reach = access[i % access.size()];
      reach.bytes = std::max(reach.bytes, inner_->access[i % access.size()].bytes + offsets_[i]);
      if (offsets_[i] < 0) reach.rows = 0;
    }
  }

  Range input_rows(Range range) const override { return inner_->input_rows(range); }

  void run(const Call& call) const override {
    const int64_t each = inner_->parts;
    std::array<Operand, kMostOperands> moved;
    for (int64_t repeat = call.parts.first / each; repeat * each < call.parts.end; ++repeat) {
      for (size_t i = 0; i < access.size(); ++i) {
        moved[i] = call.operands[i];
        moved[i].data += offsets_[repeat * access.size() + i];
      }
      const Range share{std::max<int64_t>(call.parts.first - repeat * each, 0),
                        std::min(call.parts.end - repeat * each, each)};
      inner_->run({call.rows, share, moved.data(), call.scratch});
    }
  }

 private:
  std::unique_ptr<Operator> inner_;
  std::vector<int64_t> offsets_;
};

}  // namespace

uint32_t ConvSpec::zero_pattern(Arithmetic arithmetic) const {
  const auto zero = static_cast<uint32_t>(input_zero_point);
  return arithmetic == Arithmetic::floats  ? 0
         : arithmetic == Arithmetic::words ? (zero & 0xFFFFU) * 0x10001U
                                           : (zero & 0xFFU) * 0x1010101U;
}

OutputStage ConvSpec::describe(Operator& op, bool windowed) const {
  op.rows = result.rows();
  op.access = {result.access(), input.access(), {}};
  op.access[1].windowed = windowed;
  if (has_residual()) op.access.push_back(residual.access());
  OutputStage complete = stage;
  complete.stride = result.pixel_stride;
  complete.residual_stride = residual.pixel_stride;
  return complete;
}

GemmPacking packing_for(const Kernels& kernels, Arithmetic arithmetic, const ConvSpec& spec) {
  // A segment is as much of the window as lies in one piece in the staged rows.
  const auto& [down, across] = spec.window;
  const bool whole_rows = across.dilation == 1 || across.size == 1;
  const bool whole_window = whole_rows && down.dilation == 1 && padded_width(spec) == across.size;
  const int64_t segments = whole_window ? 1 : whole_rows ? down.size : down.size * across.size;
  return {kernels, arithmetic, spec.result.channels, segments,
          down.size * across.size * spec.input.channels / segments};
}

std::unique_ptr<Operator> make_conv(const Kernels& kernels, const GemmPacking& packing, const ConvSpec& spec) {
  return std::make_unique<Conv>(kernels, packing, spec);
}

std::unique_ptr<Operator> make_repeated(std::unique_ptr<Operator> inner, std::vector<int64_t> offsets) {
  if (offsets.size() == inner->access.size()) return inner;
  return std::make_unique<Repeated>(std::move(inner), std::move(offsets));
}

std::string name_of(Arithmetic arithmetic) { return std::array{"f32", "i16", "i8"}[static_cast<size_t>(arithmetic)]; }

}  // namespace dunnock::kernels
