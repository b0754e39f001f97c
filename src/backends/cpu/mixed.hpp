// Products of floats and quantized constants: which way each one runs.
#pragma once

#include "backends/cpu/lowering.hpp"
#include "kernels/mixed.hpp"

namespace dunnock::cpu {

enum class Mixed : uint8_t {
  no,       ///< Any quantized weights are widened to float32 when they are packed.
  dynamic,  ///< Dynamic range: the data is quantized, and multiplied as integers.
  narrow,   ///< The weights stay narrow in memory, and the arithmetic is float32.
};

Mixed mixed_form(const Graph& graph, const Node& node);

/// For a narrow product.
kernels::BlockScales block_scales(const Graph& graph, const Node& node);

/// The least and greatest of a constant's stored bytes if they fit four bits, and else those of their type. The plan
/// keeps the answer, so the next need not read them.
IntegerRange stored_range(Lowering& lowering, ValueId constant);

}  // namespace dunnock::cpu
