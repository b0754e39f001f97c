#include "backends/cpu/cpu.hpp"

#include <algorithm>

#include "backends/cpu/epilogue.hpp"
#include "backends/cpu/overflow.hpp"
#include "backends/cpu/program.hpp"
#include "backends/cpu/wide_sums.hpp"
#include "base/cores.hpp"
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
  bool chains(const Node& node) const override { return can_chain(graph_, node); }

 private:
  const Graph& graph_;
};

class Backend final : public backend::Backend {
 public:
  explicit Backend(Settings settings) : settings_(std::move(settings)) {}

  std::string name() const override { return "cpu"; }

  Refusal refusal(const Graph& graph, const Node& node) const override {
    if (Refusal refusal = lowerer_for(node.op).refusal(graph, node)) return refusal;
    const bool integer_sums = ir::is_product(node.op) && graph.type(node.inputs[0]).element.quantized();
    const bool too_long = integer_sums && !can_split_sums(graph, node) && overflow_.check(graph, node) == Fit::never;
    return too_long ? "its sums could overflow 32 bits" : Refusal();
  }

  std::unique_ptr<backend::Program> compile(Graph graph, const backend::Edges& edges,
                                            backend::WeightStore& weights) const override {
    graph = prepare(std::move(graph), settings_.kernels, overflow_);
    const std::vector<Cluster> clusters = backend::fuse(graph, Fusion(graph));
    backend::Layout layout =
        backend::lay_out(graph, edges, clusters, [&](const Cluster& cluster, ValueId value, const Shape& strides) {
          const Node& lead = graph.nodes()[cluster.lead];
          return lowerer_for(lead.op).takes_strides(graph, lead, value, strides);
        });
    Lowering lowering(settings_, graph, weights, overflow_, std::move(layout.storages));
    for (const Placement& placement : layout.steps) lowering.lower(placement);
    return make_program(lowering.finish(), settings_.team, settings_.kernels.caches);
  }

 private:
  Settings settings_;
  mutable OverflowCheck overflow_;
};

}  // namespace

std::unique_ptr<backend::Backend> make_backend(Settings settings) {
  return std::make_unique<Backend>(std::move(settings));
}

std::unique_ptr<backend::Backend> make_backend(const SessionOptions& options) {
  std::vector<double> speeds;
  for (const Core& core : options.threads == 1 ? std::vector<Core>(1) : usable_cores()) {
    // More threads than cores would only wait for each other.
    if (options.threads <= 0 || std::ssize(speeds) < options.threads) speeds.push_back(core.speed);
  }
  return make_backend(Settings{kernels::best_level(), Team(std::move(speeds)), options.precision});
}

DeviceInfo device() {
  DeviceInfo info{"cpu", kernels::best_level().name};
  info.details["levels"] =
      join(kernels::available_levels(), ", ", [](const kernels::Kernels& level) { return level.name; });
  const std::vector<Core> cores = usable_cores();
  const auto little = std::ranges::count_if(cores, [](const Core& core) { return core.speed < 1; });
  info.details["cores"] = little == 0 ? text("{}", cores.size()) : text("{}, of which {} slower", cores.size(), little);
  const Caches caches = kernels::best_level().caches;
  info.details["caches"] = text("{} KiB and {} KiB for each core", caches.first >> 10, caches.second >> 10);
  return info;
}

}  // namespace dunnock::cpu
