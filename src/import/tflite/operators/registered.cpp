// Custom operators that the program has registered.
#include "import/tflite/operators/custom_options.hpp"
#include "import/tflite/operators/table.hpp"
#include "ops/custom.hpp"

namespace dunnock::import::tflite {
namespace {

struct Registered : Row {
  ops::RegistrationPtr registration;
};

Results call_registered(const Call& op) {
  Values operands;
  for (size_t i = 0; i < op.def().fields.inputs.size(); ++i) operands.push_back(op.optional(i));
  std::vector<Element> declared;
  for (const int32_t output : op.def().fields.outputs)
    declared.push_back(op.frame().subgraph().tensor(output).type.element);
  const ops::Registration& registration = *static_cast<const Registered&>(*op.def().row).registration;
  return ops::custom(op.graph(), registration, all_options(op), std::move(operands), declared);
}

}  // namespace

std::shared_ptr<const Row> find_registered(const std::string& name) {
  const ops::RegistrationPtr registration = ops::registered(name);
  if (!registration) return nullptr;
  return std::make_shared<Registered>(Registered{{registration->name, call_registered}, registration});
}

}  // namespace dunnock::import::tflite
