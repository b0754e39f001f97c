#include "kernels/conv.hpp"

#include <algorithm>
#include <cmath>

#include "base/numbers.hpp"
#include "kernels/stager.hpp"

namespace dunnock::kernels {
namespace {

/// Every height of tile divides this, and it is enough pixels to pay for fetching a panel.
constexpr int64_t kLeastPixels = 120;

class Conv final : public Operator {
 public:
  Conv(const Kernels& kernels, const GemmPacking& packing, const ConvSpec& spec)
      : kernels_(kernels), packing_(packing), spec_(spec), stager_(kernels, spec_, packing.arithmetic()) {
    const Arithmetic arithmetic = packing.arithmetic();
    const bool pointwise = is_pointwise(spec.window);
    direct_ = pointwise && spec.input.plane_stride == 0 && stager_.pixel_bytes() == spec.input.pixel_bytes() &&
              spec.input.pixel_bytes() % kLaneBytes == 0;
    spec_.stage = spec.describe(*this, !direct_);
    access[1].overreads = direct_ && packing.segment_bytes() > spec.input.pixel_bytes();
    spare_pixels_ = !direct_ && arithmetic == Arithmetic::bytes && spec.result.width > 1 ? kernels.byte_tile.pixels : 0;
    name = (pointwise ? "gemm " : "conv ") + name_of(arithmetic) + (packing.is_compact() ? " by i8" : "");
    parts = packing.panels();
    weight_bytes = packing.bytes();
    const bool uniform = spec.result.is_uniform() && (!spec.has_residual() || spec.residual.is_uniform());
    sums_pixels_ = arithmetic == Arithmetic::bytes && spec.weight_zero_point != 0;

    const int64_t across = packing.segments() == 1 ? 1 : packing.segments() / spec.window[0].size;
    for (int64_t i = 0; i < packing.segments(); ++i) {
      segments_.push_back(i / across * spec.window[0].dilation * stager_.line_bytes() +
                          i % across * spec.window[1].dilation * stager_.pixel_bytes());
    }
    const int64_t width = spec.result.width;
    const int64_t row_bytes = spec.window[0].stride * stager_.line_bytes() + width * spec.result.pixel_bytes();
    // Pixels go through all the panels a block at a time. If the weights fit the first-level cache, so should the
    // block. Otherwise it stays in the second-level cache, and each panel is fetched once for it.
    const Caches& caches = kernels.caches;
    const int64_t block_bytes =
        weight_bytes <= caches.first / 2 ? caches.first / 3 : std::min(caches.second / 4, 2 * caches.first);
    efficient_rows = ceil_div(kLeastPixels, width);
    block_rows_ = uniform ? std::min(std::max(block_bytes / row_bytes, efficient_rows), rows) : 1;
    staged_bytes_ = direct_
                        ? 0
                        : round_up(stager_.lines_for(std::min(block_rows_, spec.result.height)) * stager_.line_bytes() +
                                       spare_pixels_ * spec.window[1].stride * stager_.pixel_bytes() + kOverread,
                                   kOverread);
    scratch_bytes = staged_bytes_ + (sums_pixels_ ? block_rows_ * width * sizeof(int32_t) : 0);

    nanoseconds = packing.cost(rows * width) / kernels.float_rate;
  }

  Range input_rows(Range range) const override {
    return window_rows(spec_.window[0], spec_.padding, spec_.input.height, spec_.result.height, range);
  }

  void run(const Call& call) const override {
    const OutputStage stage = spec_.stage_for(call);
    for (int64_t row = call.rows.first; row < call.rows.end;) {
      const int64_t limit =
          direct_ ? call.rows.end : std::min(call.rows.end, (row / spec_.result.height + 1) * spec_.result.height);
      const int64_t left = limit - row;
      const int64_t count = left <= block_rows_ ? left : ceil_div(left, ceil_div(left, block_rows_));  // even blocks
      run_block(call, stage, {row, row + count});
      row += count;
    }
  }

 private:
  void run_block(const Call& call, const OutputStage& stage, Range block) const {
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
        .stage = &stage};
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
    multiply_panels(packing_, call.operands[2].data, call.parts, gemm);
  }

  const Kernels& kernels_;
  GemmPacking packing_;
  ConvSpec spec_;
  Stager stager_;
  std::vector<int64_t> segments_;
  bool direct_, sums_pixels_;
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
  return !sums_integers(arithmetic)        ? 0
         : arithmetic == Arithmetic::words ? (zero & 0xFFFFU) * 0x10001U
                                           : (zero & 0xFFU) * 0x1010101U;
}

OutputStage ConvSpec::describe(Operator& op, bool windowed) const {
  op.rows = result.rows();
  op.access = {result.access(), input.access(), {}};
  op.access[1].windowed = windowed;
  if (has_residual()) op.access.push_back(residual.access());
  op.access.resize(op.access.size() + int{has_offsets} + int{has_scales} + int{has_shifts});
  OutputStage complete = stage;
  complete.stride = result.pixel_stride;
  complete.residual_stride = residual.pixel_stride;
  complete.only_clamps =
      std::isfinite(stage.lo) && !has_residual() && !stage.has_slopes && stage.activation == Fn::convert;
  return complete;
}

OutputStage ConvSpec::stage_for(const Call& call) const {
  OutputStage bound = stage;
  const Operand* next = call.operands + (has_residual() ? 4 : 3);
  if (has_offsets) bound.affine.offsets = reinterpret_cast<const int32_t*>(next++->data);
  if (has_scales) bound.affine.scales = reinterpret_cast<const float*>(next++->data);
  if (has_shifts) bound.affine.shifts = reinterpret_cast<const float*>(next->data);
  return bound;
}

void multiply_panels(const GemmPacking& packing, const std::byte* packed, Range panels, GemmCall& gemm) {
  for (int64_t panel = panels.first; panel < panels.end; ++panel) {
    gemm.panel = packed + packing.offset_of(panel);
    gemm.fold = packing.fold();
    gemm.first_channel = packing.channels_of(panel).first;
    gemm.channels = packing.channels_of(panel).size();
    gemm.fetch_next = panel + 1 < panels.end;
    packing.multiply(gemm);
  }
}

GemmPacking packing_for(const Kernels& kernels, Arithmetic arithmetic, const ConvSpec& spec) {
  // A segment is as much of the window as lies in one piece in the staged rows.
  const auto& [down, across] = spec.window;
  const bool whole_rows = across.dilation == 1 || across.size == 1;
  const bool whole_window = whole_rows && down.dilation == 1 && spec.padded_width() == across.size;
  const int64_t segments = whole_window ? 1 : whole_rows ? down.size : down.size * across.size;
  const int64_t length = down.size * across.size * spec.input.channels / segments;
  const GemmPacking packing(kernels, arithmetic, spec.result.channels, segments, length, true, spec.sharers());
  // A single pixel takes as long as reading the weights does.
  return spec.weights_fit_int8 && spec.result.rows() * spec.result.width == 1 ? packing.compacted(kernels) : packing;
}

bool gains_from_halves(const Kernels& kernels, const ConvSpec& spec) {
  if (!kernels.has(Arithmetic::halves) || spec.input.plane_stride != 0) return false;
  const auto cost = [&](Arithmetic arithmetic) { return packing_for(kernels, arithmetic, spec).cost(1); };
  constexpr int64_t kConverting = 2;  // for each element
  const int64_t elements = spec.input.channels * spec.window[0].stride * spec.window[1].stride;
  return cost(Arithmetic::halves) + static_cast<double>(kConverting * elements) < cost(Arithmetic::floats);
}

std::unique_ptr<Operator> make_conv(const Kernels& kernels, const GemmPacking& packing, const ConvSpec& spec) {
  return std::make_unique<Conv>(kernels, packing, spec);
}

std::unique_ptr<Operator> make_repeated(std::unique_ptr<Operator> inner, std::vector<int64_t> offsets) {
  if (offsets.size() == inner->access.size()) return inner;
  return std::make_unique<Repeated>(std::move(inner), std::move(offsets));
}

std::string name_of(Arithmetic arithmetic) {
  return std::array{"f32", "i16", "i8", "f16", "i8 in runs"}[static_cast<size_t>(arithmetic)];
}

}  // namespace dunnock::kernels
