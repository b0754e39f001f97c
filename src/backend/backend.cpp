#include "backend/backend.hpp"

namespace dunnock::backend {

bool only_moves(const ir::Op& op) {
  return std::visit(
      []<class P>(const P&) {
        return std::is_same_v<P, ir::Reshape> || std::is_same_v<P, ir::Bitcast> || std::is_same_v<P, ir::Transpose> ||
               std::is_same_v<P, ir::Slice> || std::is_same_v<P, ir::Broadcast> || std::is_same_v<P, ir::Pad> ||
               std::is_same_v<P, ir::Concat>;
      },
      op);
}

Step describe(const ir::Graph& graph, const ir::Node& node) {
  const ir::Type& result = graph.type(node.output);
  Step step{{}, node.sources};
  StepInfo& info = step.info;
  info.kind = only_moves(node.op) ? "copy" : std::visit([](const auto& op) { return op.kName; }, node.op);
  info.output = text("{} {}", result.dtype(), result.shape);
  info.bytes = static_cast<int64_t>(result.bytes());
  for (const ir::ValueId input : node.inputs) info.bytes += static_cast<int64_t>(graph.type(input).bytes());
  if (const auto* conv = std::get_if<ir::Conv>(&node.op)) {
    const Shape& weights = graph.type(node.inputs[1]).shape;
    info.macs = result.shape.elements() * weights.sub(1).elements();
    if (conv->groups > 1 && weights[3] == 1) info.kind = "depthwise";
  } else if (std::holds_alternative<ir::MatMul>(node.op)) {
    info.macs = result.shape.elements() * graph.type(node.inputs[0]).shape.back();
  } else if (std::holds_alternative<ir::Attention>(node.op)) {
    const Shape& keys = graph.type(node.inputs[1]).shape;
    info.macs =
        result.shape.elements() / result.shape.back() * keys.back() * (keys[keys.size() - 2] + result.shape.back());
  }
  return step;
}

}  // namespace dunnock::backend
