#include "backend/fusion.hpp"

#include <algorithm>

#include "backend/backend.hpp"

namespace dunnock::backend {
namespace {

using ir::kNone;
using ir::NodeId;
using ir::ValueId;

class Fuser {
 public:
  Fuser(const ir::Graph& graph, const FusionRules& rules)
      : graph_(graph),
        rules_(rules),
        uses_(graph.count_uses()),
        reader_(graph.value_count(), kNone),
        taken_(graph.nodes().size()) {
    for (NodeId id = 0; id < std::ssize(graph.nodes()); ++id) {
      for (const ValueId input : node(id).inputs) reader_[input] = id;
    }
  }

  std::vector<Cluster> run() {
    std::vector<Cluster> clusters;
    const auto count = static_cast<NodeId>(graph_.nodes().size());
    // From the end, so that where two products meet in an addition the later one takes it, and the order stays.
    for (NodeId id = count; id-- > 0;) {
      if (!is_elementwise(id) && !only_moves(node(id).op)) clusters.push_back(with_epilogue(id));
    }
    for (NodeId id = count; id-- > 0;) {
      if (is_elementwise(id) && !taken_[id]) clusters.push_back(chain_ending_at(id));
    }
    for (Cluster& cluster : clusters) {
      std::sort(cluster.nodes.begin(), cluster.nodes.end());
      cluster.reads = reads_of(cluster.nodes);
    }
    std::sort(clusters.begin(), clusters.end(),
              [](const Cluster& a, const Cluster& b) { return a.nodes.back() < b.nodes.back(); });
    return clusters;
  }

 private:
  const ir::Node& node(NodeId id) const { return graph_.nodes()[id]; }
  bool is_elementwise(NodeId id) const { return id != kNone && std::holds_alternative<ir::Elementwise>(node(id).op); }
  const Shape& shape_of(NodeId id) const { return graph_.type(node(id).output).shape; }

  std::vector<ValueId> reads_of(const std::vector<NodeId>& nodes) const {
    std::vector<ValueId> reads;
    for (const NodeId id : nodes) {
      for (const ValueId input : node(id).inputs) {
        const bool inside = std::ranges::contains(nodes, graph_.producer(input));
        if (!inside && !std::ranges::contains(reads, input)) reads.push_back(input);
      }
    }
    return reads;
  }

  void add(Cluster& cluster, NodeId id) {
    cluster.nodes.push_back(id);
    taken_[id] = true;
  }

  Cluster with_epilogue(NodeId lead) {
    Cluster cluster{{lead}, lead};
    for (ValueId result = node(lead).output; node(lead).output_count == 1 && uses_[result] == 1;) {
      const NodeId next = reader_[result];
      if (!is_elementwise(next) || taken_[next] || shape_of(next) != shape_of(lead) ||
          !rules_.takes_epilogue(cluster, node(next)))
        break;
      for (const ValueId input : node(next).inputs) {
        const NodeId side = graph_.producer(input);
        if (side != kNone && uses_[input] == 1 && only_moves(node(side).op) && rules_.takes_side(cluster, node(side)))
          add(cluster, side);
      }
      add(cluster, next);
      result = node(next).output;
    }
    return cluster;
  }

  /// Takes in the elementwise nodes of the same shape that nothing outside the chain reads.
  Cluster chain_ending_at(NodeId last) {
    Cluster cluster{{}, last};
    add(cluster, last);
    for (bool grew = rules_.chains(node(last)); grew && cluster.nodes.size() < rules_.most_chained;) {
      grew = false;
      for (const ValueId value : reads_of(cluster.nodes)) {
        const NodeId id = graph_.producer(value);
        if (!is_elementwise(id) || taken_[id] || shape_of(id) != shape_of(last) || !rules_.chains(node(id))) continue;
        std::ptrdiff_t inside = 0;
        for (const NodeId member : cluster.nodes)
          inside += std::count(node(member).inputs.begin(), node(member).inputs.end(), value);
        std::vector<NodeId> larger = cluster.nodes;
        larger.push_back(id);
        if (inside < uses_[value] || reads_of(larger).size() > rules_.most_reads) continue;
        add(cluster, id);
        grew = true;
        break;
      }
    }
    return cluster;
  }

  const ir::Graph& graph_;
  const FusionRules& rules_;
  std::vector<int> uses_;
  std::vector<NodeId> reader_;
  std::vector<bool> taken_;
};

}  // namespace

std::vector<Cluster> fuse(const ir::Graph& graph, const FusionRules& rules) { return Fuser(graph, rules).run(); }

}  // namespace dunnock::backend
