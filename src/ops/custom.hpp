// Operators that the program has registered.
#pragma once

#include "dunnock/extend.hpp"
#include "ir/graph.hpp"

namespace dunnock::ops {

struct Registration {
  std::string name;
  CustomOperator prepare;
  std::vector<DType> output_types;
};
using RegistrationPtr = std::shared_ptr<const Registration>;

/// Adds it for the whole process, in place of any with its name. One with no function only removes that.
void enrol(Registration registration);
/// Null if there is none.
RegistrationPtr registered(const std::string& name);

/// A call of the operator. A result that is `declared` as quantized or as a 16-bit float comes as float32.
ir::Values custom(ir::Graph& graph, const Registration& op, std::map<std::string, Attribute> attributes,
                  ir::Values operands, std::span<const ir::Element> declared);

}  // namespace dunnock::ops
