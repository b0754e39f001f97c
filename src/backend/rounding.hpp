// What decides, on any backend, whether a product may be rounded to float16 when the caller allows that.
#pragma once

#include "ir/graph.hpp"

namespace dunnock::backend {

/// A matrix of fewer weights than this is not rounded, and nor is what it multiplies. Narrow layers have nothing to
/// average errors over, and are mostly early ones, whose errors grow: without this rule some networks are ten times
/// over the contract's bound, and with half this number some are close to it.
constexpr int64_t kManyWeights = 1 << 16;

/// Of one group of a convolution, or one matrix of a batch.
inline int64_t matrix_weights(const ir::Graph& graph, const ir::Node& product) {
  const Shape& weights = graph.type(product.inputs[1]).shape;
  const auto* conv = std::get_if<ir::Conv>(&product.op);
  return conv ? weights.elements() / conv->groups : weights.sub(weights.size() - 2).elements();
}

/// Whether it rounds floats to integers, which turns the least error into a whole step. Nothing on the way to such a
/// node is rounded.
inline bool quantizes(const ir::Graph& graph, const ir::Node& node) {
  const DType result = graph.type(node.output).dtype();
  return is_integer(result) && node.output_count == 1 && is_float(graph.type(node.inputs[0]).dtype());
}

}  // namespace dunnock::backend
