#include "backend/tables.hpp"

#include <map>
#include <numeric>

namespace dunnock::backend {

// Every byte goes through the nodes, as constants in a graph of their own.
ir::ConstantPtr tabulate(const ir::Graph& graph, std::span<const ir::NodeId> nodes, ir::ValueId input) {
  static const ir::ConstantPtr kEveryByte = [] {
    std::array<uint8_t, 256> bytes{};
    std::ranges::iota(bytes, 0);
    return ir::Constant::of(Tensor(bytes.data(), {256}));
  }();
  ir::Graph folded;
  ir::Value last = folded.add_constant({graph.type(input).element, {256}}, kEveryByte);
  std::map<ir::ValueId, ir::Value> values{{input, last}};
  for (const ir::NodeId id : nodes) {
    const ir::Node& node = graph.nodes()[id];
    ir::Values operands;
    for (const ir::ValueId operand : node.inputs) {
      operands.push_back(graph.constant(operand)
                             ? folded.add_constant({graph.type(operand).element, {1}}, graph.constant(operand))
                             : values.at(operand));
    }
    last = values[node.output] = folded.add(node.op, operands, graph.type(node.output).element);
  }
  return last.constant();
}

}  // namespace dunnock::backend
