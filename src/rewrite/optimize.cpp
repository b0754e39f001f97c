#include <array>

#include "rewrite/retype.hpp"
#include "rewrite/rules.hpp"

namespace dunnock::rewrite {
namespace {

// clang-format off
constexpr std::array kRules{
    DUNNOCK_RULE(recognise_dilated_conv),
    DUNNOCK_RULE(merge_reshapes),
    DUNNOCK_RULE(merge_bitcasts),
    DUNNOCK_RULE(merge_transposes),
    DUNNOCK_RULE(drop_identity),
    DUNNOCK_RULE(drop_broadcast),
    DUNNOCK_RULE(merge_slices),
    DUNNOCK_RULE(slice_from_concat),
    DUNNOCK_RULE(sink_transpose),
    DUNNOCK_RULE(sink_transpose_through_reshape),
    DUNNOCK_RULE(sink_reshape),
    DUNNOCK_RULE(sink_bitcast),
    DUNNOCK_RULE(sink_dequantize),
    DUNNOCK_RULE(fold_dequantize),
    DUNNOCK_RULE(fold_quantize),
    DUNNOCK_RULE(hoist_quantize),
    DUNNOCK_RULE(bound_as_clamp),
    DUNNOCK_RULE(merge_clamps),
    DUNNOCK_RULE(expand_power),
    DUNNOCK_RULE(fold_shift_into_bias),
    DUNNOCK_RULE(fold_scale_into_weights),
    DUNNOCK_RULE(recognise_activation),
    DUNNOCK_RULE(recognise_norm),
    DUNNOCK_RULE(recognise_folded_norm),
    DUNNOCK_RULE(recognise_softmax),
    DUNNOCK_RULE(recognise_attention),
    DUNNOCK_RULE(fold_space_to_depth),
    DUNNOCK_RULE(sink_pixel_shuffle),
    DUNNOCK_RULE(resize_as_broadcast),
    DUNNOCK_RULE(sink_enlargement),
    DUNNOCK_RULE(split_off_uniform_channels),
    DUNNOCK_RULE(one_hot_as_gather),
    DUNNOCK_RULE(drop_zero_imaginary),
    DUNNOCK_RULE(fold_crop_into_conv),
    DUNNOCK_RULE(fold_pad_into_conv),
    DUNNOCK_RULE(fold_pad_into_pool),
    DUNNOCK_RULE(global_pool_as_reduce),
};
// clang-format on

// These would get in the way of sinking: a transpose must stay as it is until it has had the chance to cancel.
constexpr std::array kLastRules{
    DUNNOCK_RULE(merge_transposes_across_reshape),
    DUNNOCK_RULE(transpose_as_reshape),
    DUNNOCK_RULE(merge_reshapes),
};

}  // namespace

Graph optimize(Graph graph, Ledger& ledger) {
  // A float16 model is computed in float32, and rounded only where it asks for that and at its outputs.
  graph =
      retype(std::move(graph), [](const Element& element) { return is_half(element.dtype()) ? DType::f32 : element; });
  return apply_rules(apply_rules(std::move(graph), kRules, ledger), kLastRules, ledger);
}

std::vector<const char*> rule_names() {
  std::vector<const char*> names;
  for (const std::span<const Rule> rules : {std::span<const Rule>(kRules), std::span<const Rule>(kLastRules)}) {
    for (const Rule& rule : rules) names.push_back(rule.name);
  }
  return names;
}

}  // namespace dunnock::rewrite
