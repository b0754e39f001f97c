// Only products with many weights multiply halves. A tensor is stored as halves if it comes from those or only goes to
// them, and all other arithmetic is in float32.
//
// Activations are taken to fit float16, but not what squares, exponentials, long sums, wide integers or huge constants
// such as masks give, until a function bounds it again.
#include "backends/opencl/precision.hpp"

#include <cmath>

#include "backend/rounding.hpp"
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
  Analysis(const Graph& graph, const backend::Layout& layout, int64_t many_weights)
      : graph_(graph), layout_(layout), many_weights_(many_weights), facts_(layout.storages.size()) {}

  Precisions run() {
    for (auto step = layout_.steps.rbegin(); step != layout_.steps.rend(); ++step) look_back(*step);
    for (const Placement& step : layout_.steps) look_forward(step);
    for (int32_t i = 0; i < std::ssize(facts_); ++i) {
      const Facts& facts = facts_[i];
      if (layout_.storages[i].kind == Storage::Kind::arena && facts.modest && !facts.exact && !facts.kept &&
          (facts.rounded || !facts.read_as_floats))
        chosen_.narrowed.insert(i);
    }
    return std::move(chosen_);
  }

 private:
  /// About a storage.
  struct Facts {
    bool modest = true;           ///< It is expected to fit float16.
    bool exact = false;           ///< Nothing on the way to it may be rounded.
    bool kept = false;            ///< It has to stay as it is.
    bool rounded = false;         ///< It comes from a product of halves, with no other product in between.
    bool read_as_floats = false;  ///< By some step that is not such a product.
  };

  void look_back(const Placement& step) {
    const auto rounds = [&](ir::NodeId id) { return backend::quantizes(graph_, graph_.nodes()[id]); };
    const int32_t result = step.results[0].storage;
    if (step.cluster && layout_.storages[result].kind == Storage::Kind::arena &&
        std::ranges::any_of(step.cluster->nodes, rounds))
      facts_[result].exact = true;
    for (const backend::View& read : step.reads) facts_[read.storage].exact |= facts_[result].exact;
  }

  void look_forward(const Placement& step) {
    if (step.results.size() > 1) {  // rounding would make ties, and change what is selected
      for (const auto* views : {&step.reads, &step.results}) {
        for (const backend::View& view : *views) facts_[view.storage].modest = false;
      }
      return;
    }
    const std::optional<Factors> factors = choose_factors(step);
    Facts& result = facts_[step.results[0].storage];
    const ir::Type& type = step.cluster ? graph_.type(graph_.nodes()[step.cluster->nodes.back()].output) : step.copied;
    result.modest &= step.cluster ? gives_modest_result(step) : is_modest(step.reads[0]);
    result.kept |= type.element != DType::f32;
    result.rounded |= factors == Factors::halves;
    for (size_t i = 0; i < step.reads.size(); ++i) {
      Facts& read = facts_[step.reads[i].storage];
      read.kept |= (step.cluster ? graph_.type(step.cluster->reads[i]) : step.copied).element != DType::f32;
      read.kept |= factors && factors != Factors::halves;
      read.read_as_floats |= factors != Factors::halves;
      result.rounded |= !factors && read.rounded;
    }
  }

  /// Nothing, unless the step is a dense product.
  std::optional<Factors> choose_factors(const Placement& step) {
    if (!step.cluster) return {};
    const Node& node = graph_.nodes()[step.cluster->lead];
    if (!ir::is_product(node.op) || is_depthwise(graph_, node)) return {};
    const bool constant = graph_.constant(node.inputs[1]) != nullptr;
    if (facts_[step.results[0].storage].exact || !is_modest(step.view(graph_, node.inputs[0])) ||
        !(constant || is_modest(step.view(graph_, node.inputs[1]))))
      return Factors::floats;
    return chosen_.factors[node.output] = backend::matrix_weights(graph_, node) >= many_weights_ ? Factors::halves
                                          : constant                                             ? Factors::pairs
                                                                                                 : Factors::floats;
  }

  bool is_modest(const backend::View& view) const {
    const Storage& storage = layout_.storages[view.storage];
    return storage.kind == Storage::Kind::constant ? is_modest_constant(graph_, storage.index)
                                                   : facts_[view.storage].modest;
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
  int64_t many_weights_;
  std::vector<Facts> facts_;
  Precisions chosen_;
};

}  // namespace

Precisions choose_precisions(const Graph& graph, const backend::Layout& layout, int64_t many_weights) {
  return Analysis(graph, layout, many_weights).run();
}

}  // namespace dunnock::opencl
