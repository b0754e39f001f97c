#include "import/onnx/operators.hpp"

namespace dunnock::import::onnx {

const std::unordered_map<std::string_view, Operator>& operators() {
  static const auto kTable = [] {
    std::unordered_map<std::string_view, Operator> table;
    for (const auto subject :
         {attention_operators,   control_operators,      convolution_operators,   einsum_operators,
          elementwise_operators, fused_operators,        indexing_operators,      loss_operators,
          matrix_operators,      movement_operators,     normalization_operators, packing_operators,
          pooling_operators,     quantization_operators, recurrent_operators,     reduction_operators,
          resize_operators,      sampling_operators,     shape_operators,         signal_operators}) {
      for (Operator& row : subject()) table.emplace(row.name, std::move(row));
    }
    return table;
  }();
  return kTable;
}

const Operator* find_operator(std::string_view name) {
  const auto found = operators().find(name);
  return found == operators().end() ? nullptr : &found->second;
}

}  // namespace dunnock::import::onnx
