// Winograd's minimal filtering for float 3 x 3 convolutions at a stride of 1.
//
// A tile of m x m outputs comes from (m + 2)^2 matrix products, one for each point of the transformed tile, in place of
// 9 m^2: a quarter of the multiplications for m = 4, and 4/9 for m = 2. The weights grow by 4 and by 16/9.
#pragma once

#include <optional>

#include "kernels/conv.hpp"

namespace dunnock::kernels {

/// For each panel of channels, the panels of all the points in turn.
class WinogradPacking {
 public:
  /// With the tile that should be quickest. None if the plain convolution should be, or if this cannot do it.
  static std::optional<WinogradPacking> choose(const Kernels& kernels, const ConvSpec& spec);

  int64_t tile() const { return tile_; }
  int64_t points() const { return (tile_ + 2) * (tile_ + 2); }
  const GemmPacking& gemm() const { return gemm_; }
  int64_t offset_of(int64_t panel, int64_t point) const;
  int64_t bytes() const { return points() * gemm_.bytes(); }

  /// K is [row][column][input channel].
  void pack(const Weights& weights, const ChannelData& data, std::byte* packed) const;

  auto fields() const { return std::tie(tile_, gemm_); }

 private:
  WinogradPacking(const Kernels& kernels, int64_t tile, const ConvSpec& spec);

  int64_t tile_;
  GemmPacking gemm_;
};

std::unique_ptr<Operator> make_winograd(const Kernels& kernels, const WinogradPacking& packing, const ConvSpec& spec);

}  // namespace dunnock::kernels
