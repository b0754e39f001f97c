// Winograd's minimal filtering: fewer multiplications for larger weights.
//
// Along one axis, m outputs of r taps come from m + r - 1 products, one at each point of a transform. There are two
// forms. Square tiles transform both axes of a 3 x 3 window at a stride of 1, for m of 2 or 4. They take floats, and
// bytes, whose sums stay exact. Tall tiles transform only the rows, at eight points, and so serve floats under any
// window that is more than one row high, at any stride.
#pragma once

#include <optional>

#include "kernels/conv.hpp"

namespace dunnock::kernels {

/// For each panel of channels: its head arrays, and then a panel for each point in turn, whose own head is zero.
class WinogradPacking {
 public:
  /// The form that should be quickest. None if the plain convolution, in `plain` arithmetic, should be.
  /// No integer weight is further than `weight_reach` from its zero point.
  static std::optional<WinogradPacking> choose(const Kernels& kernels, const ConvSpec& spec, Arithmetic plain,
                                               int64_t weight_reach);

  bool is_square() const { return square_; }
  int64_t tile() const { return tile_; }
  /// Along one axis.
  int64_t side() const { return square_ ? tile_ + 2 : kMostWinogradPoints; }
  int64_t points() const { return square_ ? side() * side() : side(); }
  /// The rows of the window are split into pieces of evenly spaced taps. Each is transformed apart, and all are summed
  /// in the same products.
  int64_t pieces() const { return gemm_.segments(); }
  int64_t row_of(int64_t piece, int64_t tap) const {
    return piece % stride_ + (piece / stride_ * taps() + tap) * stride_;
  }
  const GemmPacking& gemm() const { return gemm_; }
  /// In float multiply-accumulates, with the weights in cache.
  double cost() const { return cost_; }

  int64_t head_offset(int64_t panel) const {
    return panel * (kHeadArrays * gemm_.array_bytes(0) + points() * gemm_.panel_bytes(0));
  }
  int64_t offset_of(int64_t panel, int64_t point) const {
    return head_offset(panel) + kHeadArrays * gemm_.array_bytes(panel) + point * gemm_.panel_bytes(panel);
  }
  int64_t bytes() const { return offset_of(gemm_.panels() - 1, points()); }

  int64_t panels() const { return gemm_.panels(); }
  size_t scratch_bytes() const { return 3 * plain_.panel_bytes(0); }
  /// K is [row][column][input channel].
  void pack(const Weights& weights, const ChannelData& data, int64_t panel, std::byte* packed,
            std::byte* scratch) const;

  auto fields() const { return std::tie(square_, tile_, stride_, gemm_, plain_); }

 private:
  WinogradPacking(const Kernels& kernels, const ConvSpec& spec, bool square, int64_t tile);

  int64_t taps() const { return side() + 1 - tile_; }

  template <class T>
  void transform(const T* from, int64_t panel, std::byte* packed, T* mixed) const;

  bool square_;
  int64_t tile_, stride_, rows_;
  int32_t middle_;  // what the kernels take from the data
  GemmPacking gemm_, plain_;
  double cost_;
};

std::unique_ptr<Operator> make_winograd(const Kernels& kernels, const WinogradPacking& packing, const ConvSpec& spec);

}  // namespace dunnock::kernels
