// Between what a model stores and the real numbers that it stands for.
#pragma once

#include "dunnock/info.hpp"

namespace dunnock::cli {

constexpr bool is_float(DType dtype) { return dtype <= DType::bf16; }

/// As `to_float` and `from_float` take it: null if there is none.
inline const Quantization* quantization_of(const TensorInfo& info) {
  return info.quantization ? &*info.quantization : nullptr;
}

/// The real numbers that a tensor stands for, in float32. A complex number becomes two.
inline Tensor real_values(const Tensor& tensor, const TensorInfo& info) {
  if (tensor.dtype() == DType::c64) return {DType::f32, tensor.shape() + Shape{2}, tensor.data(), tensor.owner()};
  return to_float(tensor, quantization_of(info));
}

}  // namespace dunnock::cli
