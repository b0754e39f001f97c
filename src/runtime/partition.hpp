// Shares a graph out among backends.
#pragma once

#include <string>
#include <vector>

#include "runtime/environment.hpp"

namespace dunnock::runtime {

/// For each backend, why it is to be given nothing, if that is so.
using Failures = std::vector<std::optional<std::string>>;
size_t first_working(const Failures& failures);

/// Nodes that run on one backend, and read only what earlier parts give.
struct Part {
  size_t backend = 0;
  std::vector<ir::ValueId> inputs, outputs;
  /// Why the model's operators in it are not on the first backend.
  std::vector<std::pair<ir::SourceId, std::string>> reasons;
};

/// Spells out, in simpler nodes, each node that `backend` refuses: arithmetic on narrow elements as float32
/// between conversions, and then a composite as its expansion.
ir::Graph legalize(ir::Graph graph, const backend::Backend& backend);

/// Gives each node to the first backend that takes it, unless that makes an island which costs more to visit than it
/// saves. The last part's outputs are the graph's.
std::vector<Part> partition(const ir::Graph& graph, const Environment& environment, const Failures& failures);

}  // namespace dunnock::runtime
