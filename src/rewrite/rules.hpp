// The portable rules. optimize.cpp lists them in the order that they are tried.
#pragma once

#include "ir/nodes.hpp"
#include "rewrite/driver.hpp"

namespace dunnock::rewrite {

// movement.cpp
Value merge_reshapes(const ir::Reshape& op, const Site& site);
Value merge_bitcasts(const ir::Bitcast& op, const Site& site);
Value merge_slices(const ir::Slice& op, const Site& site);
Value slice_from_concat(const ir::Slice& op, const Site& site);
Value drop_broadcast(const ir::Elementwise& op, const Site& site);
Value sink_reshape(const ir::Elementwise& op, const Site& site);
Value repeat_depthwise_inputs(const ir::Conv& op, const Site& site);

// transposes.cpp
Value merge_transposes(const ir::Transpose& op, const Site& site);
Value sink_transpose(const Site& site);
Value sink_transpose_through_reshape(const ir::Reshape& op, const Site& site);
Value merge_transposes_across_reshape(const ir::Transpose& op, const Site& site);
Value transpose_as_reshape(const ir::Transpose& op, const Site& site);

// padding.cpp
Value fold_pad_into_conv(const ir::Conv& op, const Site& site);
Value fold_pad_into_pool(const ir::Pool& op, const Site& site);
Value fold_crop_into_conv(const ir::Slice& op, const Site& site);
Value drop_zero_imaginary(const ir::Fft& op, const Site& site);
Value global_pool_as_reduce(const ir::Pool& op, const Site& site);

// quantization.cpp
Value fold_quantize(const ir::Elementwise& op, const Site& site);
Value fold_dequantize(const Site& site);
Value hoist_quantize(const ir::Elementwise& op, const Site& site);
Value sink_dequantize(const Site& site);
Value sink_bitcast(const Site& site);

// algebra.cpp
Value drop_identity(const ir::Elementwise& op, const Site& site);
Value bound_as_clamp(const ir::Elementwise& op, const Site& site);
Value merge_clamps(const ir::Elementwise& op, const Site& site);
Value expand_power(const ir::Elementwise& op, const Site& site);
Value fold_shift_into_bias(const ir::Elementwise& op, const Site& site);
Value fold_scale_into_weights(const ir::Elementwise& op, const Site& site);

// activations.cpp
Value recognise_activation(const ir::Elementwise& op, const Site& site);

// blocks.cpp
Value recognise_dilated_conv(const ir::Reshape& op, const Site& site);
Value sink_pixel_shuffle(const ir::Conv& op, const Site& site);
Value fold_space_to_depth(const ir::Conv& op, const Site& site);

// products.cpp
Value resize_as_broadcast(const ir::Resize& op, const Site& site);
Value sink_enlargement(const ir::Conv& op, const Site& site);
Value split_off_uniform_channels(const ir::Conv& op, const Site& site);
Value one_hot_as_gather(const ir::MatMul& op, const Site& site);

// composites.cpp
Value recognise_norm(const ir::Elementwise& op, const Site& site);
Value recognise_folded_norm(const ir::Elementwise& op, const Site& site);
Value recognise_softmax(const ir::Elementwise& op, const Site& site);
Value recognise_attention(const ir::MatMul& op, const Site& site);

// What rules share.

/// The number that a constant of one element stands for.
inline std::optional<double> scalar_of(Value value) {
  if (!value || !value.constant() || value.elements() != 1 || value.dtype() == DType::c64) return {};
  return value.reals()[0];
}

/// The Elementwise that computes `value`, if its function is `fn`.
inline const ir::Elementwise* computed_by(Value value, Fn fn) {
  const auto* op = value ? value.made_by<ir::Elementwise>() : nullptr;
  return op != nullptr && op->fn == fn ? op : nullptr;
}

/// Whether it is computed in float32 by `fn`, so that nothing was rounded on the way.
inline const ir::Elementwise* step(Value value, Fn fn) {
  return value && value.element() == DType::f32 ? computed_by(value, fn) : nullptr;
}

inline Values operands_of(Value value) {
  Values operands;
  for (const ir::ValueId input : value.producer()->inputs) operands.emplace_back(value.graph(), input);
  return operands;
}

inline Shape permuted(const Shape& list, const Shape& order) {
  Shape result;
  for (const int64_t axis : order) result.push_back(list[axis]);
  return result;
}

inline bool is_product(Value value) { return value.producer() && ir::is_product(value.producer()->op); }

}  // namespace dunnock::rewrite
