#include "ir/evaluate.hpp"

#include <cstring>

#include "ir/eval/rules.hpp"

namespace dunnock::ir {

void eval::run(const Custom& op, Arrays in, Arrays out) try {
  const auto lend = [](Arrays arrays) {
    std::vector<Tensor> tensors;
    for (const Array& array : arrays) tensors.emplace_back(array.type.dtype(), array.shape(), array.data);
    return tensors;
  };
  (*op.kernel)(lend(in), lend(out));
} catch (const Error&) {
  rethrow_within(op.name);
}

void evaluate(const Op& op, std::span<const Array> operands, std::span<const Array> results) {
  if (std::all_of(results.begin(), results.end(), [](const Array& result) { return result.size() == 0; })) return;
  poll(kWorkPerOperator + results[0].size() + (operands.empty() ? 0 : operands[0].size()));
  std::visit(
      [&]<class Primitive>(const Primitive& primitive) {
        if constexpr (std::is_same_v<Primitive, Reshape> || std::is_same_v<Primitive, Bitcast>) {
          std::memcpy(results[0].data, operands[0].data, results[0].type.bytes());
        } else if constexpr (requires { eval::run(primitive, operands, results); }) {
          eval::run(primitive, operands, results);
        } else {
          fail<Error>("{} is a composite, and must be expanded before it is evaluated", Primitive::kName);
        }
      },
      op);
}

size_t working_bytes(const Op& op, std::span<const Type> operands, const Type& result) {
  constexpr size_t kNumber = 8;
  constexpr size_t kAlignments = 256;
  const auto count = [](const Type& type) { return static_cast<size_t>(type.shape.elements()); };
  const bool transforms = std::holds_alternative<Fft>(op);
  // Operands that are not float32 are converted. A result is made as totals, and those are then rounded.
  size_t numbers = std::holds_alternative<TopK>(op)       ? operands[0].shape.back()
                   : std::holds_alternative<Suppress>(op) ? 2 * operands[1].shape.back()
                                                          : 2 * count(result);
  for (const Type& operand : operands) numbers += operand.element == DType::f32 && !transforms ? 0 : 2 * count(operand);
  return (transforms ? 2 : 1) * numbers * kNumber + kAlignments;
}

Tensor convert(const Tensor& tensor, const Element& from, const Element& to) {
  const Type before{from, tensor.shape()};
  const Type after{to, tensor.shape()};
  before.validate();
  after.validate();
  const bool aligned = reinterpret_cast<uintptr_t>(tensor.data()) % size_of(tensor.dtype()) == 0;
  const Tensor source = aligned ? tensor : tensor.clone();
  Tensor result(to.dtype(), tensor.shape());
  evaluate(Elementwise{Fn::convert}, std::array{Array{before, source.data()}}, std::array{Array{after, result.data()}});
  return result;
}

}  // namespace dunnock::ir
