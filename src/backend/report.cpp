#include "backend/report.hpp"

#include "ir/nodes.hpp"

namespace dunnock::backend {
namespace {

Step describe_cluster(const ir::Graph& graph, const Cluster& cluster) {
  Step step = describe(graph, graph.nodes()[cluster.lead]);
  step.info.bytes = static_cast<int64_t>(graph.type(graph.nodes()[cluster.nodes.back()].output).bytes());
  for (const ir::ValueId value : cluster.reads) step.info.bytes += static_cast<int64_t>(graph.type(value).bytes());
  for (const ir::NodeId id : cluster.nodes) add_sources(step.sources, graph.nodes()[id]);
  return step;
}

Step describe_copy(const ir::Type& type) {
  return {{.kind = "copy",
           .output = text("{} {}", type.dtype(), type.shape),
           .bytes = 2 * static_cast<int64_t>(type.bytes())}};
}

}  // namespace

Step describe(const ir::Graph& graph, const Placement& placement) {
  Step step = placement.cluster ? describe_cluster(graph, *placement.cluster) : describe_copy(placement.copied);
  for (const auto* views : {&placement.reads, &placement.results}) {
    for (const View& view : *views) {
      for (const ir::NodeId id : view.through) {
        add_sources(step.sources, graph.nodes()[id]);
        if (placement.cluster) step.info.aliases.push_back(ir::name_of(graph.nodes()[id].op));
      }
    }
  }
  return step;
}

std::string epilogue_names(const ir::Graph& graph, const Cluster& cluster) {
  std::string names;
  for (const ir::NodeId id : cluster.nodes) {
    if (id != cluster.lead && cluster.lead != cluster.nodes.back()) names += " + " + ir::name_of(graph.nodes()[id].op);
  }
  return names;
}

}  // namespace dunnock::backend
