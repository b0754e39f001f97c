// Pointwise products of floats and constant integer weights, which keep the weights small.
#pragma once

#include "kernels/conv.hpp"

namespace dunnock::kernels {

/// Quantizes each pixel with a scale of its own, and multiplies as integers. The weights have no zero point, and are
/// packed for data whose zero point is `dynamic_zero_point`, with their scales as the multipliers.
std::unique_ptr<Operator> make_dynamic(const Kernels& kernels, const GemmPacking& packing, const ConvSpec& spec);
int32_t dynamic_zero_point(const Kernels& kernels, Arithmetic arithmetic);

/// The same for weights within [-8, 7], two to a byte. It is for a pixel or two, which wait for their weights.
class NibblePacking {
 public:
  /// Whether it would be quicker than `bytes`, if the weights are that small.
  static bool suits(const Kernels& kernels, const GemmPacking& bytes, const ConvSpec& spec);
  static bool holds(IntegerRange stored) { return stored.lo >= -8 && stored.hi <= 7; }

  explicit NibblePacking(const GemmPacking& bytes) : whole_(bytes) {}

  const GemmPacking& whole() const { return whole_; }
  int64_t offset_of(int64_t panel) const { return panel * panel_bytes(0); }
  int64_t bytes() const { return offset_of(whole_.panels() - 1) + panel_bytes(whole_.panels() - 1); }
  size_t scratch_bytes() const { return whole_.panel_bytes(0) + whole_.scratch_bytes(); }
  void pack(const Weights& weights, const ChannelData& data, int64_t panel, std::byte* packed,
            std::byte* scratch) const;

  auto fields() const { return std::tie(whole_); }

 private:
  int64_t panel_bytes(int64_t panel) const {
    return whole_.panel_bytes(panel) - whole_.segment_weight_bytes(panel) / 2;
  }

  GemmPacking whole_;
};
std::unique_ptr<Operator> make_dynamic(const Kernels& kernels, const NibblePacking& packing, const ConvSpec& spec);

/// The scales and zero points of weights: entry `channel * channel_step + k / block * block_step` of each.
struct BlockScales {
  std::span<const float> scales;
  std::span<const int32_t> zero_points;
  int64_t block, channel_step, block_step;
};

/// Bytes, or half bytes, in panels as NarrowPanel has them.
class NarrowPacking {
 public:
  /// Blocks must be a multiple of this, or else all of K.
  static constexpr int64_t kBlockUnit = 8;

  /// All the weights, as they are stored, lie within `stored`.
  NarrowPacking(const Kernels& kernels, int64_t channels, int64_t depth, int64_t block, IntegerRange stored);

  /// How a panel is laid out once it is expanded.
  const GemmPacking& floats() const { return floats_; }
  int64_t bits() const { return bits_; }
  int64_t panels() const { return floats_.panels(); }
  int64_t offset_of(int64_t panel) const { return floats_.channels_of(panel).first * channel_bytes_; }
  int64_t bytes() const { return round_up(floats_.channels_of(panels() - 1).end, lanes_) * channel_bytes_; }
  NarrowPanel panel_at(const std::byte* packed, int64_t panel) const {
    return {packed + offset_of(panel), bits_, floats_.length(), block_lanes_, floats_.channels_of(panel).size()};
  }

  /// The bias is float32, and the channel data has only the slopes.
  void pack(const Weights& weights, const ChannelData& data, const BlockScales& scales, int64_t panel,
            std::byte* packed) const;

  auto fields() const { return std::tie(floats_, bits_, least_, block_lanes_); }

 private:
  GemmPacking floats_;
  int64_t lanes_, bits_, least_, block_lanes_, channel_bytes_;
};

/// Computes in float32. One or two pixels are multiplied as the weights stream past; more get a panel widened for them.
std::unique_ptr<Operator> make_narrow(const Kernels& kernels, const NarrowPacking& packing, const ConvSpec& spec);

}  // namespace dunnock::kernels
