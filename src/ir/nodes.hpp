// What the rewrites and the backends both ask of nodes, and do to them.
#pragma once

#include <algorithm>
#include <vector>

#include "ir/graph.hpp"

namespace dunnock::ir {

inline bool is_product(const Op& op) { return std::holds_alternative<Conv>(op) || std::holds_alternative<MatMul>(op); }

/// Whether each result is one of the elements of some operand, each of which has its own place in it.
inline bool joins(const Op& op) { return std::holds_alternative<Concat>(op) || std::holds_alternative<Pad>(op); }

/// Whether every operand but the first is a constant, as a product's weights and bias usually are.
inline bool has_constant_parameters(const Graph& graph, const Node& node) {
  return std::all_of(node.inputs.begin() + 1, node.inputs.end(), [&](ValueId input) { return graph.constant(input); });
}

inline std::vector<const Type*> operand_types(const Graph& graph, const Node& node) {
  std::vector<const Type*> types;
  types.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) types.push_back(&graph.type(input));
  return types;
}

/// Adds a node's sources to a list that is sorted and has no repeats.
inline void add_sources(std::vector<SourceId>& sources, const Node& node) {
  for (const SourceId source : node.sources) {
    const auto at = std::lower_bound(sources.begin(), sources.end(), source);
    if (at == sources.end() || *at != source) sources.insert(at, source);
  }
}

}  // namespace dunnock::ir
