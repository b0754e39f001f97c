#include "backends/plugin/description.hpp"

#include <numeric>
#include <sstream>

#include "base/c_types.hpp"

namespace dunnock::plugin {
namespace {

template <class Field>
void flatten(const Field& field, std::vector<double>& numbers) {
  if constexpr (std::is_arithmetic_v<Field>) {
    numbers.push_back(static_cast<double>(field));
  } else if constexpr (std::is_same_v<Field, Window>) {
    flatten(Shape{field.size, field.stride, field.dilation, field.before, field.after}, numbers);
  } else if constexpr (requires { field.begin(); }) {
    for (const auto& item : field) flatten(item, numbers);
  }  // A bitcast's type is that of its result.
}

}  // namespace

template <class Field>
dunnock_attribute Description::attribute(std::string name, const Field& field) {
  dunnock_attribute described{.name = keep(std::move(name))};
  if constexpr (std::is_enum_v<Field>) {
    using ir::to_string;
    described.word = keep(to_string(field));
  } else {
    std::vector<double> numbers;
    flatten(field, numbers);
    described.count = numbers.size();
    described.numbers = keep(std::move(numbers));
  }
  return described;
}

dunnock_node Description::node(const ir::Node& node) {
  std::vector<dunnock_attribute> attributes;
  const char* primitive = std::visit(
      [&](const auto& op) {
        std::istringstream names(op.kFields);
        const auto add = [&](const auto& field) {
          std::string name;
          std::getline(names >> std::ws, name, ',');
          attributes.push_back(attribute(std::move(name), field));
        };
        std::apply([&](const auto&... fields) { (add(fields), ...); }, op.fields());
        return op.kName;
      },
      node.op);
  std::vector<ir::ValueId> results(node.output_count);
  std::ranges::iota(results, node.output);
  return {primitive,        attributes.size(),   node.inputs.size(), results.size(),
          keep(attributes), values(node.inputs), values(results)};
}

const dunnock_value* Description::values(std::span<const ir::ValueId> ids) {
  std::vector<dunnock_value> described;
  for (const ir::ValueId id : ids) {
    const ir::Type& type = graph_.type(id);
    const bool constant = graph_.constant(id) != nullptr;
    described.push_back({.id = static_cast<size_t>(id),
                         .dtype = static_cast<dunnock_dtype>(type.dtype()),
                         .rank = static_cast<int32_t>(type.shape.size()),
                         .shape = type.shape.begin(),
                         .quantization = c_view(type.element.quantization()),
                         .is_constant = constant ? 1 : 0,
                         .data = constant && loader_ ? loader_(id) : nullptr});
  }
  return keep(std::move(described));
}

}  // namespace dunnock::plugin
