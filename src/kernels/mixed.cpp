#include "kernels/mixed.hpp"

#include <algorithm>
#include <cstring>

namespace dunnock::kernels {
namespace {

/// A multiple of every height of tile.
constexpr int64_t kTilePixels = 24;
/// Up to this many pixels are each multiplied as the narrow weights stream past.
constexpr int64_t kMostStreamed = 2;

/// Goes through evenly spaced pixels in blocks.
class Pointwise : public Operator {
 public:
  void run(const Call& call) const override {
    OutputStage stage = spec_.stage_for(call);
    const int64_t segment = 0;
    for (int64_t row = call.rows.first; row < call.rows.end; row += uniform_ ? call.rows.size() : 1) {
      const int64_t pixels = (uniform_ ? call.rows.size() : 1) * spec_.result.width;
      const int64_t each = round_up(ceil_div(pixels, ceil_div(pixels, block_)), kTilePixels);
      for (int64_t first = 0; first < pixels; first += each) {
        const auto place = [&](size_t operand, const Image& image) {
          return call.operands[operand].row(row, image.row_stride) + first * image.pixel_stride;
        };
        GemmCall gemm{.data = place(1, spec_.input),
                      .pixels = std::min(each, pixels - first),
                      .width = each + 1,
                      .pixel_step = spec_.input.pixel_stride,
                      .segments = &segment,
                      .segment_count = 1,
                      .segment_bytes = segment_bytes_,
                      .fold = 1,
                      .result = place(0, spec_.result),
                      .residual = spec_.has_residual() ? place(3, spec_.residual) : nullptr,
                      .stage = &stage};
        run_block(call, gemm, stage);
      }
    }
  }

 protected:
  /// `block` is the most pixels at a time.
  Pointwise(const Kernels& kernels, const GemmPacking& packing, const ConvSpec& spec, int64_t block)
      : kernels_(kernels),
        spec_(spec),
        block_(round_up(std::min(block, spec.result.rows() * spec.result.width), kTilePixels)),
        segment_bytes_(packing.segment_bytes()),
        uniform_(spec.input.is_uniform() && spec.result.is_uniform() &&
                 (!spec.has_residual() || spec.residual.is_uniform())) {
    spec_.stage = spec.describe(*this, false);
    parts = packing.panels();
    efficient_rows = ceil_div(block, spec.result.width);
    nanoseconds = packing.cost(rows * spec.result.width) / kernels.float_rate;
  }

  virtual void run_block(const Call& call, GemmCall& gemm, OutputStage& stage) const = 0;

  const Kernels& kernels_;
  ConvSpec spec_;
  int64_t block_, segment_bytes_;
  bool uniform_;
};

class Dynamic : public Pointwise {
 public:
  Dynamic(const Kernels& kernels, const GemmPacking& packing, const ConvSpec& spec)
      : Pointwise(kernels, packing, spec, 5 * kTilePixels),
        packing_(packing),
        pixel_bytes_(ceil_div(packing.length(), group_of(packing.arithmetic())) * kLaneBytes),
        scales_bytes_(round_up(block_ * kLaneBytes, kOverread)) {
    constexpr double kQuantizing = 6;  // for each element, in multiply-accumulates
    name = "dynamic gemm " + name_of(packing.arithmetic());
    weight_bytes = packing.bytes();
    scratch_bytes = scales_bytes_ + block_ * pixel_bytes_ + kOverread;
    nanoseconds += kQuantizing *
                   static_cast<double>(rows * spec.input.width * (packing.length() + spec.result.channels)) /
                   kernels.float_rate;
  }

 private:
  void run_block(const Call& call, GemmCall& gemm, OutputStage& stage) const override {
    auto* const scales = reinterpret_cast<float*>(call.scratch);
    std::byte* const steps = call.scratch + scales_bytes_;
    kernels_.quantize_pixels(gemm.data, gemm.pixel_step, gemm.pixels, packing_.length(), packing_.arithmetic(), steps,
                             scales);
    stage.affine.pixel_scales = scales;
    gemm.data = steps;
    gemm.pixel_step = pixel_bytes_;
    multiply(call, gemm);
  }

  virtual void multiply(const Call& call, GemmCall& gemm) const {
    multiply_panels(packing_, call.operands[2].data, call.parts, gemm);
  }

  GemmPacking packing_;
  int64_t pixel_bytes_, scales_bytes_;
};

class Nibbles final : public Dynamic {
 public:
  Nibbles(const Kernels& kernels, const NibblePacking& packing, const ConvSpec& spec)
      : Dynamic(kernels, packing.whole(), spec), nibbles_(packing) {
    name += " by int4";
    weight_bytes = packing.bytes();
  }

 private:
  void multiply(const Call& call, GemmCall& gemm) const override {
    for (int64_t panel = call.parts.first; panel < call.parts.end; ++panel) {
      gemm.panel = call.operands[2].data + nibbles_.offset_of(panel);
      gemm.first_channel = nibbles_.whole().channels_of(panel).first;
      gemm.channels = nibbles_.whole().channels_of(panel).size();
      kernels_.nibble_product(gemm);
    }
  }

  NibblePacking nibbles_;
};

class Narrow final : public Pointwise {
 public:
  Narrow(const Kernels& kernels, const NarrowPacking& packing, const ConvSpec& spec)
      : Pointwise(kernels, packing.floats(), spec, 10 * kTilePixels), packing_(packing) {
    const GemmPacking& floats = packing.floats();
    name = text("gemm f32 by int{}", packing.bits());
    weight_bytes = packing.bytes();
    nanoseconds += floats.cost(2) / kernels.float_rate;
    if (rows * spec.result.width > kMostStreamed) scratch_bytes = floats.panel_bytes(0);
  }

 private:
  void run_block(const Call& call, GemmCall& gemm, OutputStage& stage) const override {
    for (int64_t index = call.parts.first; index < call.parts.end; ++index) {
      const NarrowPanel panel = packing_.panel_at(call.operands[2].data, index);
      gemm.first_channel = packing_.floats().channels_of(index).first;
      if (gemm.pixels > kMostStreamed) {
        kernels_.expand_panel(panel, call.scratch);
        gemm.panel = call.scratch;
        gemm.channels = panel.channels;
        kernels_.products_for(Arithmetic::floats).gemm(gemm);
        continue;
      }
      GemmCall one = gemm;
      for (int64_t pixel = 0; pixel < gemm.pixels; ++pixel) {
        kernels_.narrow_product(panel, one);
        one.data += gemm.pixel_step;
        one.result += stage.stride;
        if (one.residual != nullptr) one.residual += stage.residual_stride;
      }
    }
  }

  NarrowPacking packing_;
};

}  // namespace

int32_t dynamic_zero_point(const Kernels& kernels, Arithmetic arithmetic) {
  return takes_bytes(arithmetic) && kernels.byte_type == DType::u8 ? 128 : 0;
}

std::unique_ptr<Operator> make_dynamic(const Kernels& kernels, const GemmPacking& packing, const ConvSpec& spec) {
  return std::make_unique<Dynamic>(kernels, packing, spec);
}

bool NibblePacking::suits(const Kernels& kernels, const GemmPacking& bytes, const ConvSpec& spec) {
  return bytes.arithmetic() == Arithmetic::bytes && bytes.fold() == 1 &&
         bytes.segment_bytes() % (2 * kLaneBytes) == 0 && spec.result.rows() * spec.result.width <= kMostStreamed &&
         bytes.bytes() > kernels.caches.first;
}

void NibblePacking::pack(const Weights& weights, const ChannelData& data, int64_t panel, std::byte* packed,
                         std::byte* scratch) const {
  whole_.pack(weights, data, 0, panel, scratch, scratch + whole_.panel_bytes(0));
  const int64_t step = whole_.array_bytes(panel);
  std::byte* to = std::copy_n(scratch, kHeadArrays * step, packed + offset_of(panel));
  for (const std::byte* from = scratch + kHeadArrays * step; from < scratch + whole_.panel_bytes(panel);
       from += 2 * step) {
    to = std::transform(from, from + step, from + step, to,
                        [](std::byte first, std::byte second) { return first << 4U | (second & std::byte{0xF}); });
  }
}

std::unique_ptr<Operator> make_dynamic(const Kernels& kernels, const NibblePacking& packing, const ConvSpec& spec) {
  return std::make_unique<Nibbles>(kernels, packing, spec);
}

NarrowPacking::NarrowPacking(const Kernels& kernels, int64_t channels, int64_t depth, int64_t block,
                             IntegerRange stored)
    : floats_(kernels, Arithmetic::floats, channels, 1, depth, false),
      lanes_(kernels.lanes),
      bits_(stored.hi - stored.lo < 16 ? 4 : 8),
      least_(stored.lo),
      block_lanes_(ceil_div(std::min(block, depth) * bits_, 8 * kLaneBytes)),
      channel_bytes_((kHeadArrays + 2 * ceil_div(depth, block) + ceil_div(depth * bits_, 8 * kLaneBytes)) *
                     kLaneBytes) {}

void NarrowPacking::pack(const Weights& weights, const ChannelData& data, const BlockScales& scales, int64_t panel,
                         std::byte* packed) const {
  const Range channels = floats_.channels_of(panel);
  const int64_t array_bytes = floats_.array_bytes(panel);
  const int64_t depth = floats_.length();
  const int64_t fields = 8 * kLaneBytes / bits_;
  std::byte* to = packed + offset_of(panel);
  if (channels.size() % lanes_ != 0) std::memset(to, 0, array_bytes / kLaneBytes * channel_bytes_);
  const auto add_array = [&](auto entry_of) {
    for (int64_t i = 0; i < channels.size(); ++i) {
      const auto entry = entry_of(channels.first + i);
      std::memcpy(to + i * kLaneBytes, &entry, kLaneBytes);
    }
    to += array_bytes;
  };
  for (int64_t i = 0; i < channels.size(); ++i)
    write_head(to + i * kLaneBytes, array_bytes, weights, data, channels.first + i, 0);
  to += kHeadArrays * array_bytes;
  for (int64_t k = 0; k < depth; k += fields) {
    if (k % scales.block == 0) {
      const auto index = [&, first = k / scales.block * scales.block_step](int64_t channel) {
        return first + channel * scales.channel_step;
      };
      add_array([&](int64_t channel) { return scales.scales[index(channel)]; });
      add_array([&](int64_t channel) { return static_cast<float>(scales.zero_points[index(channel)] - least_); });
    }
    add_array([&, count = std::min(fields, depth - k)](int64_t channel) {
      const std::byte* from = weights.data + channel * weights.channel_stride + k * weights.k_stride;
      uint32_t lane = 0;
      for (int64_t field = 0; field < count; ++field)
        lane |= uint32_t{static_cast<uint8_t>(static_cast<int64_t>(from[field * weights.k_stride]) - least_)}
                << (field * bits_);
      return lane;
    });
  }
}

std::unique_ptr<Operator> make_narrow(const Kernels& kernels, const NarrowPacking& packing, const ConvSpec& spec) {
  return std::make_unique<Narrow>(kernels, packing, spec);
}

}  // namespace dunnock::kernels
