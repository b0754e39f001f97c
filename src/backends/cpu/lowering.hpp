// From clusters of nodes to operators. One table says, for each primitive, what is supported and how it is lowered.
#pragma once

#include <optional>
#include <string>

#include "backends/cpu/cpu.hpp"
#include "backends/cpu/overflow.hpp"
#include "backends/cpu/step.hpp"

namespace dunnock::cpu {

using backend::Cluster;
using backend::Placement;
using backend::View;
using ir::Element;
using ir::Graph;
using ir::Node;
using ir::ValueId;

using Refusal = std::optional<std::string>;

/// The steps of one graph, as they are made.
class Lowering {
 public:
  Lowering(const Settings& settings, const Graph& nodes, backend::WeightStore& store, OverflowCheck& check,
           std::vector<Storage> storages);

  const kernels::Kernels& kernels;
  const Team& team;
  Precision precision;
  const Graph& graph;
  backend::WeightStore& weights;
  OverflowCheck& overflow;

  /// Adds the steps for a placement.
  void lower(const Placement& placement);
  Steps finish() { return std::move(steps_); }

  // For the functions of the table, about the placement in hand.

  const Cluster& cluster() const { return *placement_->cluster; }
  const Node& lead() const { return graph.nodes()[cluster().lead]; }
  ValueId result() const { return graph.nodes()[cluster().nodes.back()].output; }
  /// Of a value that the cluster reads or gives.
  const View& view(ValueId value) const { return placement_->view(graph, value); }
  /// Whether a product may multiply in float16.
  bool may_round() const { return !roundable_.empty() && roundable_[cluster().lead]; }
  Binding bind(ValueId value);
  Binding add_constant(backend::WeightStore::Handle data);
  Binding add_temporary(size_t bytes);
  /// The step that does the cluster's work.
  void add_step(std::unique_ptr<kernels::Operator> op, std::vector<Binding> operands, size_t results = 1);
  /// One that only prepares for that.
  void add_preparation(std::unique_ptr<kernels::Operator> op, std::vector<Binding> operands);

 private:
  Binding bind(const View& view);
  void add(Step step);
  void lower_copy();

  Steps steps_;
  std::vector<bool> roundable_;  // by node
  const Placement* placement_ = nullptr;
};

struct Lowerer {
  /// Asked about the graph before `prepare`.
  Refusal (*refusal)(const Graph& graph, const Node& node);
  bool (*takes_strides)(const Graph& graph, const Node& lead, ValueId value, const Shape& strides);
  void (*lower)(Lowering& lowering);
};

const Lowerer& lowerer_for(const ir::Op& op);

extern const Lowerer kElementwise, kProduct, kPool, kResize, kReduce, kGather, kSoftmax, kNormalize, kAttention, kFft,
    kScan, kTopK, kAlgorithm;

// What the lowerers share.

/// float32, or quantized per tensor as 8 bits or int16.
bool is_native(const Element& element);
/// Whether the two store the same real numbers, in bytes of the two signednesses.
bool is_flip(const Element& from, const Element& to);
/// Whether an elementwise node can be one of several in a program.
bool can_chain(const Graph& graph, const Node& node);

/// The tensor as rows of pixels, if its strides allow that.
std::optional<kernels::Image> as_image(const ir::Type& type, const Shape& strides);
/// The same for its last two axes.
std::optional<kernels::Image> as_matrix(const ir::Type& type, const Shape& strides);
kernels::Rounding rounding_for(const Element& element);
inline kernels::Scaling scaling_for(const Element& element) { return {element.scale(), element.zero_point()}; }

/// The graph in the forms that the lowerers take.
Graph prepare(Graph graph, const kernels::Kernels& kernels, OverflowCheck& overflow);

}  // namespace dunnock::cpu
