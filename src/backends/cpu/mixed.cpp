#include "backends/cpu/mixed.hpp"

#include <algorithm>

#include "ir/nodes.hpp"

namespace dunnock::cpu {
namespace {

/// Quantizing a pixel pays only if enough is then done with it.
constexpr int64_t kLeastDynamicDepth = 16, kLeastDynamicWeights = 1024;
/// The sums of this many products of two bytes fit 32 bits.
constexpr int64_t kMostDynamicDepth = 1 << 16;
/// Fewer weights than this stay in cache as floats.
constexpr int64_t kLeastNarrowWeights = 16 << 10;

int channel_axis_of(const Node& node) {
  const auto* matmul = std::get_if<ir::MatMul>(&node.op);
  return matmul != nullptr && !matmul->transpose_b ? 1 : 0;
}

}  // namespace

Mixed mixed_form(const Graph& graph, const Node& node) {
  if (!ir::is_product(node.op) || graph.type(node.inputs[0]).element != DType::f32) return Mixed::no;
  const ir::Type& weights = graph.type(node.inputs[1]);
  const Quantization* q = weights.element.quantization();
  const auto* conv = std::get_if<ir::Conv>(&node.op);
  const bool pointwise = conv ? conv->groups == 1 && is_pointwise(conv->window) : weights.shape.size() == 2;
  const bool constant = ir::has_constant_parameters(graph, node);
  const int64_t depth = graph.type(node.inputs[0]).shape.back();
  if (q == nullptr || !is_byte(weights.dtype()) || !pointwise || !constant || depth < kLeastDynamicDepth)
    return Mixed::no;

  const int64_t count = weights.shape.elements();
  const bool by_channel = q->block == 0 && (q->per_tensor() || q->axis == channel_axis_of(node));
  if (by_channel && weights.dtype() == DType::i8 && count >= kLeastDynamicWeights && depth <= kMostDynamicDepth &&
      std::ranges::all_of(q->zero_points, [](int32_t zero) { return zero == 0; }))
    return Mixed::dynamic;
  const bool by_block = q->block > 0 && q->block % kernels::NarrowPacking::kBlockUnit == 0 && conv == nullptr &&
                        q->axis != channel_axis_of(node);
  return (by_channel || by_block) && count >= kLeastNarrowWeights ? Mixed::narrow : Mixed::no;
}

kernels::BlockScales block_scales(const Graph& graph, const Node& node) {
  const ir::Type& weights = graph.type(node.inputs[1]);
  const Quantization& q = *weights.element.quantization();
  const int64_t depth = depth_of(graph, node);
  if (q.block == 0 || q.per_tensor()) return {q.scales, q.zero_points, depth, q.per_tensor() ? 0 : 1, 0};
  if (q.axis == 0) return {q.scales, q.zero_points, q.block, 1, weights.shape[1]};
  return {q.scales, q.zero_points, q.block, ceil_div(depth, q.block), 1};
}

}  // namespace dunnock::cpu
