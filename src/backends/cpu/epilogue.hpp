// The elementwise work that a convolution or matrix product does to its sums before it stores them.
#pragma once

#include "backends/cpu/lowering.hpp"

namespace dunnock::cpu {

/// A cluster's nodes after its product, read as the fields of an OutputStage.
class Epilogue {
 public:
  Epilogue(const Graph& graph, const Cluster& cluster);

  /// Takes in an elementwise node that reads the result so far, if the kernels can do it at this point.
  bool absorb(const Node& next);
  /// Whether this is a pad of zeros after a residual's channels, which the kernels can take as read.
  bool absorb_side(const Node& side) const;

  kernels::OutputStage stage;
  ValueId residual = ir::kNone, slopes = ir::kNone;
  ValueId offsets = ir::kNone, scales = ir::kNone, shifts = ir::kNone;  ///< Those of the stage's `affine`.

 private:
  /// The order in which the kernels do things.
  enum class Phase : uint8_t { product, offset, converted, scaled, shifted, added, finished };

  bool absorb_affine(Fn fn, ValueId other, bool first, const Element& element);
  bool absorb_float(const ir::Elementwise& op, ValueId other, bool first);
  bool absorb_quantized(const ir::Elementwise& op, ValueId other, const Element& element);
  bool is_residual(ValueId value) const;

  const Graph& graph_;
  ValueId result_;
  bool integer_sums_, constant_weights_, grouped_, takes_affine_;
  Phase phase_ = Phase::product;
};

}  // namespace dunnock::cpu
