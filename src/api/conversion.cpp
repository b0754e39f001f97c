#include "ir/evaluate.hpp"

namespace dunnock {
namespace {

ir::Element element_of(DType dtype, const Quantization* quantization) {
  return quantization ? ir::Element(dtype, *quantization) : ir::Element(dtype);
}

}  // namespace

Tensor to_float(const Tensor& tensor, const Quantization* quantization) {
  return ir::convert(tensor, element_of(tensor.dtype(), quantization), DType::f32);
}

Tensor from_float(const Tensor& reals, DType dtype, const Quantization* quantization) {
  return ir::convert(reals, reals.dtype(), element_of(dtype, quantization));
}

}  // namespace dunnock
