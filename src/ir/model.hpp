// What an importer hands to the runtime.
#pragma once

#include <memory>
#include <span>

#include "dunnock/info.hpp"
#include "ir/graph.hpp"

namespace dunnock {

/// One entry point of a parsed model file, with a chosen list of outputs. It does not change once it is made.
class Model {
 public:
  virtual ~Model() = default;

  virtual const ModelInfo& info() const = 0;

  /// Adds the model to `graph` at the shapes of `inputs`, and returns its outputs. Inputs and outputs have the types
  /// and quantization that `info()` gives. Before each operator it calls `Graph::set_sources` with the operator's
  /// position in `info().operators`, and it adds the operator's type and name to any error.
  ///
  /// It runs for every new set of input shapes, so it should take about a microsecond per operator and read no weights.
  virtual ir::Values build(ir::Graph& graph, std::span<const ir::Value> inputs) const = 0;

  /// The files that `build` and its constants read. The runtime checks them before it plans, and trims them after.
  virtual std::vector<BlobPtr> blobs() const { return {}; }
};

}  // namespace dunnock
