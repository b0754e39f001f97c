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

}  // namespace dunnock::cpu
