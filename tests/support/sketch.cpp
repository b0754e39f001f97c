#include "support/sketch.hpp"

#include "ir/evaluate.hpp"

namespace dunnock::testing {

Shape Sketch::order(int64_t rank) {
  Shape axes;
  for (int64_t axis = 0; axis < rank; ++axis) axes.insert(between(0, axis), axis);
  return axes;
}

Tensor Sketch::steps(const Shape& shape, const Element& element, int64_t lo, int64_t hi, double unit) {
  const Tensor numbers(DType::f64, shape);
  for (double& number : numbers.values<double>()) number = static_cast<double>(between(lo, hi)) * unit;
  return ir::convert(numbers, DType::f64, element);
}

Tensor Sketch::data(const Shape& shape, const Element& element) {
  constexpr int64_t kFine = 1 << 20;
  const DType dtype = element.dtype();
  if (is_float(dtype)) return steps(shape, dtype, -2 * kFine, 2 * kFine, 1.0 / kFine);
  const auto [lo, hi] = range_of(dtype);
  const int64_t reach = size_of(dtype) <= 2 && element.quantized() ? hi - lo : 100;
  return steps(shape, dtype, std::max(lo, -reach), std::min(hi, reach));
}

Value Sketch::input(const Tensor& tensor, const Element& element) {
  inputs.push_back(tensor);
  return graph.add_input({element, tensor.shape()});
}

Value Sketch::constant(const Tensor& tensor, const Element& element) {
  return graph.add_constant({element, tensor.shape()}, ir::Constant::of(tensor));
}

Element Sketch::element(DType dtype, double span) {
  if (is_float(dtype)) return dtype;
  const auto [lo, hi] = range_of(dtype);
  const auto scale = static_cast<float>(span * real(0.7, 1.4) / static_cast<double>(hi - lo));
  const int64_t middle = (lo + hi + 1) / 2;
  return {dtype, scale, static_cast<int32_t>(chance(15) ? one_of({lo, hi}) : middle + between(-40, 40))};
}

}  // namespace dunnock::testing
