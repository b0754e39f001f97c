// The table of ONNX operators. Each file in operators/ holds one subject: its functions, and then its rows.
#pragma once

#include <unordered_map>

#include "import/onnx/call.hpp"

namespace dunnock::import::onnx {

constexpr int64_t kNewestOpset = 29;

/// The type of a result: what `attribute` names, or else that of `input` or `second_input`, or else `dtype`.
/// An operator's function may give another, and that is then converted.
struct ResultType {
  static constexpr size_t kNoInput = SIZE_MAX;

  const char* attribute = nullptr;
  size_t input = kNoInput, second_input = kNoInput;
  DType dtype = DType::f32;
  bool may_be_narrow = false;
};
constexpr ResultType like(size_t input) { return {.input = input}; }
constexpr ResultType always(DType dtype) { return {.dtype = dtype}; }

using Lowering = Values (*)(const Call&);

struct Operator {
  std::string_view name;
  Lowering lower;
  /// One for each result. The last serves for any more.
  std::vector<ResultType> types{like(0)};
};
using Operators = std::vector<Operator>;

const std::unordered_map<std::string_view, Operator>& operators();
/// Null if it is not supported.
const Operator* find_operator(std::string_view name);
/// The same among those that the program has registered.
std::shared_ptr<const Operator> find_registered(const std::string& name);

/// For an operator of several steps: float16 and bfloat16 are computed in float32, and rounded once at the end.
template <Lowering kLowering>
Values widened(const Call& c) {
  return kLowering(c.widened());
}

Operators attention_operators();
Operators control_operators();
Operators convolution_operators();
Operators einsum_operators();
Operators elementwise_operators();
Operators fused_operators();
Operators indexing_operators();
Operators loss_operators();
Operators matrix_operators();
Operators movement_operators();
Operators normalization_operators();
Operators packing_operators();
Operators pooling_operators();
Operators quantization_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resize_operators();
Operators sampling_operators();
Operators shape_operators();
Operators signal_operators();

}  // namespace dunnock::import::onnx
