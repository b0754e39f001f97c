// Weights in the order that the multiplying kernels read them, with all that can be worked out ahead of time.
#pragma once

#include <span>
#include <vector>

#include "base/numbers.hpp"
#include "kernels/operator.hpp"

namespace dunnock::kernels {

/// What goes with the weights. Each list has one entry for all the channels, or one for each, or none.
struct ChannelData {
  std::vector<int32_t> weight_zero_points;
  /// The multipliers for integer sums, or the slopes for floats.
  std::vector<float> factors;
  int32_t input_zero_point = 0;
  bool split_bias = false;
};

/// Weights as [channel][k], with any strides in bytes: float32, int8, uint8 or int16. The bias is float32 or int32.
struct Weights {
  const std::byte* data;
  DType dtype;
  int64_t channel_stride, k_stride;
  const std::byte* bias;
};

/// Writes a channel's entries in the arrays at the head of a panel or block. `sum` is that of its weights, less
/// their zero point: the kernels multiply the data as it is stored, so the bias takes away the data's zero point.
void write_head(std::byte* lane, int64_t array_bytes, const Weights& weights, const ChannelData& data, int64_t channel,
                int32_t sum);

/// The best arithmetic for data of `input` and such weights.
Arithmetic choose_arithmetic(const Kernels& kernels, DType input, DType weights,
                             std::span<const int32_t> weight_zero_points);

/// Byte products take the weights as int8. This is the zero point that they then have, which is the same for all.
int32_t byte_zero_point(DType weights, std::span<const int32_t> zero_points);

/// The weights of a dense product, in panels as GemmCall has them. K is `segments` runs of `length` elements.
class GemmPacking {
 public:
  /// There is a panel for each of `sharers`, as far as that leaves them two vectors wide.
  GemmPacking(const Kernels& kernels, Arithmetic arithmetic, int64_t channels, int64_t segments, int64_t length,
              bool may_fold = true, int64_t sharers = 1);

  /// The same with another number of segments, each laid out as here.
  GemmPacking with_segments(int64_t segments) const;

  /// The same with a byte for each weight, if they are words that the level can take so. They must fit int8, less their
  /// zero points.
  GemmPacking compacted(const Kernels& kernels) const;

  Arithmetic arithmetic() const { return arithmetic_; }
  /// The kernel that takes its panels.
  void multiply(const GemmCall& call) const { multiply_(call); }
  bool is_compact() const { return compact_; }
  int64_t segments() const { return segments_; }
  int64_t length() const { return length_; }
  /// Of one segment of data, rounded up to whole steps. Floats are never rounded up.
  int64_t segment_bytes() const { return segment_bytes_; }
  int64_t panels() const { return panels_; }
  Range channels_of(int64_t panel) const {
    return {panel * panel_channels_, std::min((panel + 1) * panel_channels_, channels_)};
  }
  int64_t fold() const { return fold_; }
  /// Of one of a panel's head arrays; of what it has for one segment; and of all of it.
  int64_t array_bytes(int64_t panel) const { return round_up(channels_of(panel).size(), lanes_) * kLaneBytes; }
  int64_t segment_weight_bytes(int64_t panel) const {
    return round_up(channels_of(panel).size(), channel_unit_) * packed_segment_bytes();
  }
  int64_t panel_bytes(int64_t panel) const {
    return kHeadArrays * array_bytes(panel) + segments_ * segment_weight_bytes(panel) + order_bytes();
  }
  int64_t offset_of(int64_t panel) const { return panel * first_panel_bytes_; }
  int64_t bytes() const { return offset_of(panels_ - 1) + panel_bytes(panels_ - 1); }
  /// For this many pixels, in float multiply-accumulates, when the operands are in cache.
  double cost(int64_t pixels) const {
    return static_cast<double>(pixels) * (pixels < least_tiled_ ? untiled_cost_ : cost_);
  }

  size_t scratch_bytes() const;
  /// `first_channel` is where these channels start in the bias and in the lists of `data`.
  void pack(const Weights& weights, const ChannelData& data, int64_t first_channel, int64_t panel, std::byte* head,
            std::byte* scratch) const;

  auto fields() const {
    return std::tie(arithmetic_, lanes_, channels_, panel_channels_, segments_, length_, segment_bytes_, fold_,
                    channel_unit_, words_apart_, compact_);
  }

 private:
  /// Of one channel's weights.
  int64_t packed_segment_bytes() const { return compact_ ? segment_bytes_ / 2 : segment_bytes_; }
  int64_t steps() const { return segments_ * segment_bytes_ / kLaneBytes; }
  /// Of what follows the weights.
  int64_t order_bytes() const {
    return arithmetic_ == Arithmetic::pairs
               ? round_up(int64_t{sizeof(RunOrder)} + steps() * int64_t{sizeof(RunOrder::Place)}, kCacheLine)
               : 0;
  }
  void put_in_runs(int64_t panel, int32_t zero_point, std::byte* head, std::byte* scratch) const;
  void choose_form(const Kernels& kernels, bool may_fold);
  void interleave_rows(const Weights& weights, const ChannelData& data, int64_t first_channel, int64_t panel,
                       std::byte* head, std::byte* scratch) const;

  Arithmetic arithmetic_;
  int64_t lanes_, channels_, segments_, length_, segment_bytes_, panel_channels_, panels_, first_panel_bytes_;
  int64_t fold_ = 1, channel_unit_, least_tiled_ = 0;
  bool words_apart_, compact_ = false;
  const Kernels* kernels_;
  void (*multiply_)(const GemmCall&);
  double cost_, untiled_cost_;
};

/// Whether the product of bytes that `words` is for could be one of Arithmetic::pairs.
bool may_take_runs(const Kernels& kernels, const GemmPacking& words, std::span<const int32_t> weight_zero_points);

/// How long products with weights like these would take as Arithmetic::pairs, over the time as words. `sample` has as
/// many stored bytes of each of `kSampledChannels` channels.
constexpr int64_t kSampledChannels = 16;
double share_of_time_in_runs(const Kernels& kernels, const Tensor& sample, int32_t zero_point);

/// The weights of a depthwise convolution, in blocks as DepthwiseCall has them. K is [row][column] of the window.
///
/// A lane covers a group of rows. If the last group has rows to spare, several output rows share the same staged
/// groups, each with its own set of weights. A weight that needs nine bits is the sum of the nearest int8 and a
/// remainder. Few blocks have any, and flags after the last block say which.
class DepthwisePacking {
 public:
  DepthwisePacking(const Kernels& kernels, Arithmetic arithmetic, int64_t channels, const std::array<Window, 2>& window,
                   bool halved);

  Arithmetic arithmetic() const { return arithmetic_; }
  int64_t groups() const { return groups_; }
  int64_t sets() const { return sets_; }
  int64_t halves() const { return halves_; }
  /// Whether any row of the window falls in this group, for this set.
  bool uses(int64_t set, int64_t group) const;
  /// Where among a block's taps the first column of that is. Half 1 is the remainders.
  int64_t first_tap(int64_t set, int64_t group, int64_t half) const {
    return ((set * groups_ + group) * halves_ + half) * columns_;
  }
  int64_t block_channels() const { return block_channels_; }
  int64_t block_bytes() const { return block_channels_ * channel_bytes(); }
  int64_t flags_offset() const { return round_up(channels_, lanes_) * channel_bytes(); }
  int64_t bytes() const { return flags_offset() + ceil_div(channels_, block_channels_); }

  void pack(const Weights& weights, const ChannelData& data, std::byte* packed) const;

  auto fields() const {
    return std::tie(arithmetic_, lanes_, block_channels_, channels_, rows_, columns_, stride_, sets_, halves_,
                    words_apart_);
  }

 private:
  int64_t channel_bytes() const { return (kHeadArrays + first_tap(sets_, 0, 0)) * kLaneBytes; }

  Arithmetic arithmetic_;
  int64_t lanes_, block_channels_, channels_, rows_, columns_, stride_, groups_, sets_, halves_;
  bool words_apart_;
};

/// (packed, weights, optional bias): packs the matrices of a dense product one after another. It is an operator so
/// that weights which are only known at run time can be packed then. Its parts are the panels of all the matrices.
class Packer final : public Operator {
 public:
  struct Matrix {
    int64_t offset;         ///< Of its weights, in bytes.
    int64_t first_channel;  ///< Its place in the bias and in the channel data.
  };
  /// Only the type and strides of `weights` count.
  Packer(const GemmPacking& packing, const Weights& weights, ChannelData data, std::vector<Matrix> matrices,
         bool has_bias);

  void run(const Call& call) const override;
  void pack(const std::byte* weights, const std::byte* bias, Range share, std::byte* packed, std::byte* scratch) const;

 private:
  GemmPacking packing_;
  Weights weights_;
  ChannelData data_;
  std::vector<Matrix> matrices_;
};

}  // namespace dunnock::kernels
