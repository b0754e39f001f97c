#include "rewrite/retype.hpp"

#include <algorithm>

#include "ir/nodes.hpp"

namespace dunnock::rewrite {
namespace {

using ir::ValueId;

class Retyper {
 public:
  Retyper(const Graph& graph, std::vector<Element> preferred)
      : old_(graph),
        preferred_(std::move(preferred)),
        made_(graph.value_count()),
        converted_(graph.value_count()),
        read_(graph.value_count()) {
    for (const ValueId input : graph.inputs()) made_[input] = new_.add_input(graph.type(input));
    for (const Node& node : graph.nodes()) {
      for (const ValueId input : node.inputs) read_[input] = true;
    }
  }

  Graph run() {
    for (const Node& node : old_.nodes()) copy(node);
    std::vector<ValueId> outputs;
    for (const ValueId output : old_.outputs()) outputs.push_back(as(output, old_.type(output).element).id());
    return std::move(new_).extract(new_.inputs(), outputs);
  }

 private:
  Value made(ValueId value) {
    if (!made_[value]) made_[value] = new_.add_constant(old_.type(value), old_.constant(value));
    return made_[value];
  }

  Value as(ValueId value, const Element& element) {
    if (made(value).element() == element) return made_[value];
    if (!converted_[value]) converted_[value] = ops::convert(made_[value], element);
    return converted_[value];
  }

  void copy(const Node& node) {
    new_.set_sources(node.sources);
    const Element& declared = old_.type(node.output).element;
    const auto* elementwise = std::get_if<ir::Elementwise>(&node.op);
    const bool product = ir::is_product(node.op);
    const bool computes = ir::is_arithmetic(node.op) || std::holds_alternative<ir::Pool>(node.op) ||
                          std::holds_alternative<ir::Reduce>(node.op);
    const auto changed = [&](ValueId value) { return made(value).element() != old_.type(value).element; };
    const bool moves_preferred =
        !std::holds_alternative<ir::Bitcast>(node.op) && std::any_of(node.inputs.begin(), node.inputs.end(), changed);
    Values operands;
    for (const ValueId input : node.inputs) {
      const Element& element = old_.type(input).element;
      const bool takes_any = element.quantized() && (elementwise != nullptr || (product && !operands.empty()));
      operands.push_back(takes_any ? made(input)
                                   : as(input, computes || moves_preferred ? preferred_[input] : element));
    }
    std::optional<Element> element;
    if (ir::is_arithmetic(node.op)) {
      const bool rounds = elementwise && elementwise->fn == Fn::convert && !declared.quantized();
      element = rounds || (elementwise && !read_[node.output]) ? declared : preferred_[node.output];
    }
    const Value first = new_.add(node.op, operands, element);
    for (int i = 0; i < node.output_count; ++i) made_[node.output + i] = first.result(i);
  }

  const Graph& old_;
  Graph new_;
  std::vector<Element> preferred_;
  Values made_, converted_;
  std::vector<bool> read_;
};

}  // namespace

Graph retype(Graph graph, const std::function<Element(const Element&)>& preferred) {
  std::vector<Element> elements;
  elements.reserve(graph.value_count());
  bool any = false;
  for (ValueId value = 0; std::cmp_less(value, graph.value_count()); ++value) {
    elements.push_back(preferred(graph.type(value).element));
    any = any || (elements.back() != graph.type(value).element && !graph.constant(value));
  }
  return any ? Retyper(graph, std::move(elements)).run() : std::move(graph);
}

}  // namespace dunnock::rewrite
