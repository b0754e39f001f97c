// Operators that the program has registered.
#include "ops/custom.hpp"

#include "import/onnx/operators.hpp"

namespace dunnock::import::onnx {
namespace {

template <class Item, class List>
dunnock::Attribute one_or_all(const List& items, bool single) {
  if (single && items.size() == 1) return Item(items[0]);
  return std::vector<Item>(items.begin(), items.end());
}

dunnock::Attribute value_of(const Attribute& attribute) {
  require<UnsupportedError>(!attribute.graph && (!attribute.tensor || attribute.tensor->constant),
                            "a custom operator cannot be given the attribute '{}'", attribute.name);
  if (const auto& stored = attribute.tensor)
    return stored->constant->load(stored->type.dtype(), stored->type.shape).clone();
  if (!attribute.strings.empty()) return one_or_all<std::string>(attribute.strings, attribute.single);
  if (!attribute.floats.empty()) return one_or_all<double>(attribute.floats, attribute.single);
  return one_or_all<int64_t>(attribute.ints, attribute.single);
}

struct Registered : Operator {
  ops::RegistrationPtr registration;
};

Values call_registered(const Call& c) {
  std::map<std::string, dunnock::Attribute> attributes;
  for (const Attribute& attribute : c.node().attributes) attributes[attribute.name] = value_of(attribute);
  Values operands;
  for (size_t i = 0; i < c.input_count(); ++i) operands.push_back(c.maybe(i));
  const auto& op = static_cast<const Registered&>(*c.node().op);
  std::vector<Element> declared;
  for (size_t i = 0; i < c.output_count(); ++i) {
    const ResultType& rule = op.types[std::min(i, op.types.size() - 1)];
    declared.push_back(rule.input == 0 && c.maybe(0) ? c.in(0).element() : rule.dtype);
  }
  return ops::custom(c.graph(), *op.registration, std::move(attributes), std::move(operands), declared);
}

}  // namespace

std::shared_ptr<const Operator> find_registered(const std::string& name) {
  const ops::RegistrationPtr registration = ops::registered(name);
  if (!registration) return nullptr;
  Registered op{{registration->name, call_registered}, registration};
  if (!registration->output_types.empty()) op.types.clear();
  for (const DType dtype : registration->output_types) op.types.push_back(always(dtype));
  return std::make_shared<Registered>(std::move(op));
}

}  // namespace dunnock::import::onnx
