// Which float32 tensors are kept as float16 when the caller allows that.
//
// Arithmetic outside the products is in float32 either way. Activations are taken to fit float16, but not what squares,
// exponentials, long sums, wide integers or huge constants such as masks give, until a function bounds it again.
#include <cmath>
#include <map>

#include "backends/opencl/lowering.hpp"
#include "ir/nodes.hpp"

namespace dunnock::opencl {
namespace {

bool is_modest_constant(const Graph& graph, ValueId value) {
  constexpr float kModest = 4096;
  constexpr int64_t kMostRead = 1 << 20;  // larger ones are weights
  const ir::Type& type = graph.type(value);
  if (type.element != DType::f32 || type.shape.elements() > kMostRead) return true;
  return std::ranges::all_of(graph.load(value).values<float>(), [](float x) { return std::abs(x) <= kModest; });
}

bool gives_modest(const Graph& graph, const Node& node, bool operands_are_modest) {
  if (ir::is_composite(node.op)) return true;
  if (std::holds_alternative<ir::Scan>(node.op)) return false;
  if (const auto* reduce = std::get_if<ir::Reduce>(&node.op))
    return operands_are_modest && reduce->kind != Reduction::sum && reduce->kind != Reduction::product;
  const auto* op = std::get_if<ir::Elementwise>(&node.op);
  if (op == nullptr) return operands_are_modest;
  switch (op->fn) {
    case Fn::sigmoid:
    case Fn::hard_sigmoid:
    case Fn::tanh:
    case Fn::erf:
    case Fn::sin:
    case Fn::cos:
    case Fn::log:
    case Fn::sqrt:
    case Fn::rsqrt: return true;
    case Fn::exp:
    case Fn::pow:
    case Fn::sinh:
    case Fn::cosh:
    case Fn::tan: return false;
    case Fn::mul: return operands_are_modest && node.inputs[0] != node.inputs[1];
    case Fn::convert: {
      const Element& from = graph.type(node.inputs[0]).element;
      return from.real() ? operands_are_modest : size_of(from.dtype()) == 1;
    }
    default: return operands_are_modest;
  }
}

class Analysis {
 public:
  Analysis(const Graph& graph, const backend::Layout& layout) : graph_(graph), layout_(layout) {
    for (const Storage& storage : layout.storages)
      ranges_.push_back(storage.kind == Storage::Kind::arena ? Range::narrowed : Range::modest);
  }

  std::vector<Range> run() {
    for (const Placement& step : layout_.steps) {
      if (step.results.size() > 1) {  // rounding would make ties, and change what is selected
        for (const auto* views : {&step.reads, &step.results}) {
          for (const backend::View& view : *views) ranges_[view.storage] = Range::any;
        }
        continue;
      }
      note(step.results[0],
           step.cluster ? graph_.type(graph_.nodes()[step.cluster->nodes.back()].output) : step.copied);
      for (size_t i = 0; i < step.reads.size(); ++i)
        note(step.reads[i], step.cluster ? graph_.type(step.cluster->reads[i]) : step.copied);
      if (!(step.cluster ? gives_modest_result(step) : is_modest(step.reads[0])))
        ranges_[step.results[0].storage] = Range::any;
    }
    return std::move(ranges_);
  }

 private:
  void note(const backend::View& view, const ir::Type& type) {
    if (type.element != DType::f32) ranges_[view.storage] = std::min(ranges_[view.storage], Range::modest);
  }

  bool is_modest(const backend::View& view) const {
    const Storage& storage = layout_.storages[view.storage];
    return storage.kind == Storage::Kind::constant ? is_modest_constant(graph_, storage.index)
                                                   : ranges_[view.storage] != Range::any;
  }

  bool gives_modest_result(const Placement& step) const {
    std::map<ValueId, bool> computed;
    bool modest = true;
    for (const ir::NodeId id : step.cluster->nodes) {
      const Node& node = graph_.nodes()[id];
      const bool operands_are_modest = std::ranges::all_of(node.inputs, [&](ValueId input) {
        if (computed.contains(input)) return computed.at(input);
        return (ir::is_product(node.op) && graph_.constant(input)) || is_modest(step.view(graph_, input));
      });
      modest = computed[node.output] = gives_modest(graph_, node, operands_are_modest);
    }
    return modest;
  }

  const Graph& graph_;
  const backend::Layout& layout_;
  std::vector<Range> ranges_;
};

}  // namespace

std::vector<Range> find_ranges(const Graph& graph, const backend::Layout& layout) {
  return Analysis(graph, layout).run();
}

}  // namespace dunnock::opencl
