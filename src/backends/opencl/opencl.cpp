#include "backends/opencl/opencl.hpp"

#include <cmath>
#include <unordered_map>

#include "backends/opencl/tuner.hpp"
#include "ir/nodes.hpp"

namespace dunnock::opencl {
namespace {

/// Every kernel ends in an output stage, which takes any elementwise node.
class Fusion final : public backend::FusionRules {
 public:
  Fusion() {
    most_chained = 24;
    most_reads = 8;
  }

  bool takes_epilogue(const Cluster& cluster, const Node& /*next*/) const override {
    constexpr size_t kLongestEpilogue = 8;  // a tile has many copies of it
    return cluster.nodes.size() <= kLongestEpilogue;
  }
  bool takes_side(const Cluster& /*cluster*/, const Node& /*side*/) const override { return false; }
  bool chains(const Node& /*node*/) const override { return true; }
};

/// What stays the same when a model's inputs change shape, and what does not.
struct Fingerprint {
  Digest skeleton, sizes;
  double elements = 1;

  explicit Fingerprint(const Graph& graph) {
    Digester same;
    Digester changing;
    for (const Node& node : graph.nodes()) {
      const ir::Type& type = graph.type(node.output);
      changing.add(type.shape);
      elements += static_cast<double>(type.shape.elements());
      if (backend::only_moves(node.op) || std::holds_alternative<ir::Elementwise>(node.op)) continue;
      same.add(node.op.index()).add(type.element);
      if (ir::is_product(node.op) && graph.constant(node.inputs[1])) same.add(graph.type(node.inputs[1]));
    }
    for (const ValueId input : graph.inputs()) changing.add(graph.type(input).shape);
    skeleton = same.add(graph.inputs().size()).add(graph.outputs().size()).finish();
    sizes = changing.finish();
  }
};

class Backend final : public backend::Backend {
 public:
  Backend(const SessionOptions& options, const Overrides& overrides)
      : workshop_(std::make_shared<Workshop>(options, overrides)),
        precision_(options.precision),
        tuning_(options.tuning),
        chosen_(!wanted_device(options.device).empty()) {}

  std::string name() const override { return "opencl"; }

  std::optional<std::string> warning() const override {
    if (chosen_ || !workshop_->device->traits.is_cpu) return {};
    return text("OpenCL has no GPU here, and runs on {}, which is slower than the backend cpu",
                workshop_->device->name);
  }

  Refusal refusal(const Graph& graph, const Node& node) const override {
    return refusal_of(graph, node, workshop_->traits);
  }

  // A launch and a wait take some tens of microseconds on any driver. Copies run at a few bytes in a nanosecond.
  double visit_seconds(size_t bytes) const override {
    const double per_byte = workshop_->traits.import_alignment != 0 ? 0.05e-9 : 0.2e-9;
    return 50e-6 + static_cast<double>(bytes) * per_byte;
  }

  std::unique_ptr<backend::Program> compile(Graph graph, const backend::Edges& edges,
                                            backend::WeightStore& weights) const override {
    graph = prepare(std::move(graph));
    const std::vector<Cluster> clusters = backend::fuse(graph, Fusion());
    const backend::Layout layout =
        backend::lay_out(graph, edges, clusters, [&](const Cluster& cluster, ValueId value, const Shape& strides) {
          const Node& lead = graph.nodes()[cluster.lead];
          return lowerer_for(lead.op).takes_strides(graph, lead, value, strides);
        });

    const auto turn = workshop_->enter();
    const Fingerprint fingerprint(graph);
    const Baking baking = choose_baking(fingerprint);
    const Lowering::Setting setting{workshop_->traits, baking, weights, identity_,
                                    workshop_->overrides.separate_buffers ? 0 : workshop_->traits.largest_buffer};
    Lowering lowering(graph, setting, layout.storages,
                      precision_ == Precision::fp16
                          ? choose_precisions(graph, layout, workshop_->overrides.many_weights)
                          : Precisions());
    for (const Placement& placement : layout.steps) lowering.lower(placement);
    Steps steps = lowering.finish();
    if (tuning_) tune(*workshop_, steps, baking, tuning_);
    choose_tilings(steps, fingerprint, baking);
    steps.slabs.allocate(*workshop_->device);

    std::vector<Edge> ends;
    for (size_t i = 0; i < graph.inputs().size(); ++i) ends.push_back({graph.type(graph.inputs()[i]), {}});
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      const ir::Type& type = graph.type(graph.outputs()[i]);
      ends.push_back({type, edges.output(i, type)});
    }
    return make_program(workshop_, std::move(steps), baking, std::move(ends));
  }

 private:
  /// Kernels are made for the first shapes that a model comes with. All other shapes share a more general set.
  Baking choose_baking(const Fingerprint& fingerprint) const {
    if (workshop_->overrides.baking) return *workshop_->overrides.baking;
    if (workshop_->traits.is_cpu) return Baking::nothing;
    const Digest& first = first_sizes_.try_emplace(fingerprint.skeleton, fingerprint.sizes).first->second;
    return first == fingerprint.sizes ? Baking::everything : Baking::fixed;
  }

  /// General kernels keep their tilings until the model grows or shrinks fourfold, since a new one means a new build.
  void choose_tilings(Steps& steps, const Fingerprint& fingerprint, Baking baking) const {
    const auto scale = static_cast<int>(std::log2(fingerprint.elements) / 2);
    std::map<std::string, int> counts;
    for (Step& step : steps.list) {
      const Kernel& kernel = step.kernel;
      const Digest key = Digest::of(fingerprint.skeleton, scale, kernel.name, counts[kernel.name]++);
      const auto earlier = baking == Baking::everything ? choices_.end() : choices_.find(key);
      const auto same =
          earlier == choices_.end() ? std::nullopt : find_tiling(kernel, workshop_->traits, earlier->second);
      step.tiling = same ? *same : choose_tiling(kernel, *workshop_);
      if (baking != Baking::everything) choices_.try_emplace(key, step.tiling.choice);
    }
  }

  std::shared_ptr<Workshop> workshop_;
  Precision precision_;
  Progress tuning_;
  bool chosen_;
  Digest identity_ = Digest::unique();
  // In the workshop's turn.
  mutable std::unordered_map<Digest, Digest, Digest::Hash> first_sizes_;
  mutable std::unordered_map<Digest, Choice, Digest::Hash> choices_;
};

}  // namespace

std::unique_ptr<backend::Backend> make_backend(const SessionOptions& options) { return make_backend(options, {}); }

std::unique_ptr<backend::Backend> make_backend(const SessionOptions& options, const Overrides& overrides) {
  return std::make_unique<Backend>(options, overrides);
}

std::vector<DeviceInfo> devices(const SessionOptions& options) { return describe_devices(options.opencl_library); }

}  // namespace dunnock::opencl
