#include "ir/evaluate.hpp"

#include <cstring>

#include "ir/eval/rules.hpp"

namespace dunnock::ir {

void evaluate(const Op& op, std::span<const Array> operands, std::span<const Array> results) {
  if (std::all_of(results.begin(), results.end(), [](const Array& result) { return result.size() == 0; })) return;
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
