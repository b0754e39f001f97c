#include <algorithm>

#include "backends/cpu/lowering.hpp"
#include "base/strided.hpp"
#include "kernels/attention.hpp"

namespace dunnock::cpu {
namespace {

Refusal attention_refusal(const Graph& graph, const Node& node) {
  const auto is_float = [&](ValueId value) {
    return graph.type(value).element == DType::f32 && graph.type(value).bytes() > 0;
  };
  if (!std::all_of(node.inputs.begin(), node.inputs.end(), is_float) || !is_float(node.output))
    return "it only attends in float32";
  const bool whole_mask =
      node.inputs.size() == 3 || graph.type(node.inputs[3]).shape.back() == graph.type(node.inputs[1]).shape.back();
  return whole_mask ? Refusal() : "the mask does not have an entry for each key";
}

bool attention_takes_strides(const Graph& graph, const Node& lead, ValueId value, const Shape& strides) {
  const bool is_mask = lead.inputs.size() == 4 && value == lead.inputs[3];
  if (is_mask && strides.back() != kernels::kLaneBytes) return false;
  return (value != lead.inputs[0] && value != lead.output) || as_matrix(graph.type(value), strides);
}

void lower_attention(Lowering& lowering) {
  const Node& node = lowering.lead();
  const auto& op = std::get<ir::Attention>(node.op);
  const Shape& result = lowering.graph.type(node.output).shape;
  const Shape& keys = lowering.graph.type(node.inputs[1]).shape;
  const size_t row_axis = result.size() - 2;
  const Shape heads = result.sub(0, row_axis);
  kernels::AttentionSpec spec{result[row_axis], keys.back(), keys[row_axis], result.back(), op.scale, op.zero_nans};
  std::vector<Binding> bindings;
  const auto add = [&](ValueId value) {
    const Shape strides = broadcast_strides(lowering.graph.type(value).shape, lowering.view(value).strides);
    kernels::HeadMatrices matrices{{}, strides[row_axis], strides.back()};
    for (int64_t head = 0; head < heads.elements(); ++head) matrices.offsets.push_back(offset_of(head, heads, strides));
    spec.operands.push_back(std::move(matrices));
    bindings.push_back(lowering.bind(value));
  };
  add(node.output);
  for (const ValueId input : node.inputs) add(input);
  lowering.add_step(kernels::make_attention(lowering.kernels, std::move(spec)), std::move(bindings));
}

}  // namespace

const Lowerer kAttention{attention_refusal, attention_takes_strides, lower_attention};

}  // namespace dunnock::cpu
