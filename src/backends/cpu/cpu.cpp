#include "backends/cpu/cpu.hpp"

#include <algorithm>

#include "backends/cpu/epilogue.hpp"
#include "backends/cpu/overflow.hpp"
#include "backends/cpu/program.hpp"
#include "backends/cpu/wide_sums.hpp"
#include "base/thread_pool.hpp"
#include "ir/nodes.hpp"
#include "kernels/map.hpp"

namespace dunnock::cpu {
namespace {

class Fusion final : public backend::FusionRules {
 public:
  explicit Fusion(const Graph& graph) : graph_(graph) {
    most_chained = kernels::kMostMapInstructions;
    most_reads = kernels::kMostOperands - 1;
  }

  bool takes_epilogue(const Cluster& cluster, const Node& next) const override {
    return ir::is_product(graph_.nodes()[cluster.lead].op) && Epilogue(graph_, cluster).absorb(next);
  }
  bool takes_side(const Cluster& cluster, const Node& side) const override {
    return Epilogue(graph_, cluster).absorb_side(side);
  }
  bool chains(const Node& node) const override { return has_float_lanes(graph_, node); }

 private:
  const Graph& graph_;
};

class Backend final : public backend::Backend {
 public:
  Backend(const kernels::Kernels& kernels, int threads)
      : kernels_(kernels), threads_(std::min(threads, kMostThreads)) {}

  std::string name() const override { return "cpu"; }

  Refusal refusal(const Graph& graph, const Node& node) const override {
    if (std::holds_alternative<ir::Custom>(node.op)) return ir::Custom::kRefusal;
    if (Refusal refusal = lowerer_for(node.op).refusal(graph, node)) return refusal;
    const bool integer_sums = ir::is_product(node.op) && graph.type(node.inputs[0]).element.quantized();
    const bool too_long = integer_sums && !can_split_sums(graph, node) && overflow_.check(graph, node) == Fit::never;
    return too_long ? "its sums could overflow 32 bits" : Refusal();
  }

  std::unique_ptr<backend::Program> compile(Graph graph, const backend::Edges& edges,
                                            backend::WeightStore& weights) const override {
    graph = prepare(std::move(graph), kernels_, overflow_);
    const std::vector<Cluster> clusters = backend::fuse(graph, Fusion(graph));
    backend::Layout layout =
        backend::lay_out(graph, edges, clusters, [&](const Cluster& cluster, ValueId value, const Shape& strides) {
          const Node& lead = graph.nodes()[cluster.lead];
          return lowerer_for(lead.op).takes_strides(graph, lead, value, strides);
        });
    Lowering lowering(kernels_, threads_, graph, weights, overflow_, std::move(layout.storages));
    for (const Placement& placement : layout.steps) lowering.lower(placement);
    return make_program(lowering.finish(), threads_);
  }

 private:
  const kernels::Kernels& kernels_;
  int threads_;
  mutable OverflowCheck overflow_;
};

}  // namespace

std::unique_ptr<backend::Backend> make_backend(const kernels::Kernels& kernels, int threads) {
  return std::make_unique<Backend>(kernels, threads);
}

std::unique_ptr<backend::Backend> make_backend(const SessionOptions& options) {
  // More threads than cores would only wait for each other.
  const int cores = options.threads == 1 ? 1 : available_cores();
  return make_backend(kernels::best_level(), options.threads == 0 ? cores : std::min(options.threads, cores));
}

DeviceInfo device() {
  DeviceInfo info{"cpu", kernels::best_level().name};
  info.details["levels"] =
      join(kernels::available_levels(), ", ", [](const kernels::Kernels& level) { return level.name; });
  info.details["cores"] = text("{}", available_cores());
  return info;
}

}  // namespace dunnock::cpu
