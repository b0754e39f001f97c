// The geometry of a matrix product: its operands are checked, and become plain products over strided axes.
#pragma once

#include <array>
#include <vector>

#include "dunnock/gemm.hpp"

namespace dunnock::api {

/// The operands, in the order of a plan's arguments.
enum Role : uint8_t { kA, kB, kBias, kC, kOut, kRoles };
using GemmViews = std::array<const TensorView*, kRoles>;

/// A view's strides, whether or not it is dense. Throws unless the view is sound.
Shape checked_strides(const TensorView& view, Role role);

/// Rows that are evenly spaced in every operand. Strides and offsets count elements.
struct GemmPiece {
  /// a is [leading..., K], c and out are [leading..., N], and b is [K, N] or has a's rank.
  std::array<Shape, kRoles> shapes, strides;
  std::array<int64_t, kRoles> offsets{};
};

struct GemmShapes {
  Shape result;
  /// There is just one, unless a and out both have gaps between their planes, and cut the rows at different places.
  std::vector<GemmPiece> pieces;
};

/// Throws an InputError unless the shapes fit together.
GemmShapes arrange(const GemmViews& views, const GemmOptions& options);

}  // namespace dunnock::api
