// Shares a graph out among backends.
#pragma once

#include <string>
#include <vector>

#include "runtime/environment.hpp"

namespace dunnock::runtime {

/// Consecutive nodes that run on one backend.
struct Part {
  size_t backend = 0;
  std::vector<ir::ValueId> inputs, outputs;
  /// Why the model's operators in it are not on the first backend.
  std::vector<std::pair<ir::SourceId, std::string>> reasons;
};

/// Spells out, in simpler nodes, each node that the first backend refuses: arithmetic on narrow elements as float32
/// between conversions, and then a composite as its expansion.
ir::Graph legalize(ir::Graph graph, const Environment& environment);

/// Gives each node to the first backend that takes it. The last part's outputs are the graph's.
std::vector<Part> partition(const ir::Graph& graph, const Environment& environment);

}  // namespace dunnock::runtime
