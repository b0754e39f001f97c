// Groups nodes into the steps that a backend runs, as far as the backend says that it can.
#pragma once

#include <vector>

#include "ir/graph.hpp"

namespace dunnock::backend {

/// Nodes that run as one step, in order. Only the last one's results are read outside it.
struct Cluster {
  std::vector<ir::NodeId> nodes;
  ir::NodeId lead = ir::kNone;  ///< The one that is not elementwise, or else the last.
  std::vector<ir::ValueId> reads;
};

class FusionRules {
 public:
  /// Whether the cluster's kernel can go on to do `next`, an elementwise node of its shape that alone reads its result.
  virtual bool takes_epilogue(const Cluster& cluster, const ir::Node& next) const = 0;
  /// Whether it can then also do `side`, a movement that only `next` reads.
  virtual bool takes_side(const Cluster& cluster, const ir::Node& side) const = 0;
  /// Whether an elementwise node can run in one program with others.
  virtual bool chains(const ir::Node& node) const = 0;

  size_t most_chained = 1, most_reads = 1;

 protected:
  ~FusionRules() = default;
};

/// A cluster for every node that computes, in the order of their last nodes. Movement is left to the layout.
std::vector<Cluster> fuse(const ir::Graph& graph, const FusionRules& rules);

}  // namespace dunnock::backend
