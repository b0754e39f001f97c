// Registering custom operators.
#include "ops/custom.hpp"

namespace dunnock {

void register_operator(const std::string& name, CustomOperator op, std::vector<DType> output_types) {
  require<InputError>(!name.empty(), "a custom operator needs a name");
  ops::enrol({name, std::move(op), std::move(output_types)});
}

}  // namespace dunnock
