// The table of operators, which each subject's file has a part of, and what their functions have in common.
#pragma once

#include <string_view>

#include "import/tflite/frame.hpp"

namespace dunnock::import::tflite {

using fb::Code;
using ir::Reduction;

/// What an operator computes. The frame converts each to the element that the file declares for it.
struct Results {
  Results(Value value) : values{value} {}          // NOLINT(google-explicit-constructor)
  Results(Values all) : values(std::move(all)) {}  // NOLINT(google-explicit-constructor)
  Results(std::initializer_list<Value> all) : values(all) {}

  Values values;
};

struct Row {
  using Function = Results (*)(const Call&);

  constexpr Row(Code builtin, Function add) : code(builtin), function(add) {}
  constexpr Row(std::string_view name, Function add) : code(Code::CUSTOM), custom(name), function(add) {}

  Code code;
  std::string_view custom;
  Function function;
};

using Rows = std::vector<Row>;
Rows control_operators();
Rows detection_operators();
Rows elementwise_operators();
Rows indexing_operators();
Rows linear_operators();
Rows movement_operators();
Rows recurrent_operators();
Rows reduce_operators();
Rows slicing_operators();
Rows spatial_operators();

/// Null if there is none.
const Row* find_operator(Code code, std::string_view custom);
/// The same among the custom operators that the program has registered.
std::shared_ptr<const Row> find_registered(const std::string& name);

/// Applies a fused activation.
Value activate(Value x, fb::Activation activation);

/// Input i as the weights, or the optional bias, of a product with x.
Value weights_for(Value x, const Call& op, size_t i);
Value bias_for(Value x, Value weights, const Call& op, size_t i);

}  // namespace dunnock::import::tflite
