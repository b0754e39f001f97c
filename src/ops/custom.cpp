#include "ops/custom.hpp"

#include "base/locks.hpp"
#include "ops/math.hpp"

namespace dunnock::ops {
namespace {

struct Registry {
  Mutex mutex;
  std::map<std::string, RegistrationPtr> entries;
};

/// It is never destroyed: an entry may belong to an interpreter that has shut down by then.
Registry& registry() {
  static Registry& the_one = *new Registry;
  return the_one;
}

DType seen_as(const ir::Element& element) {
  return element.quantized() || is_half(element.dtype()) ? DType::f32 : element.dtype();
}

}  // namespace

void enrol(Registration registration) {
  const std::string name = registration.name;
  RegistrationPtr entry = registration.prepare ? std::make_shared<Registration>(std::move(registration)) : nullptr;
  const std::lock_guard lock(registry().mutex);
  registry().entries[name].swap(entry);  // The old one's destructor is the user's code, and runs after the lock goes.
}

RegistrationPtr registered(const std::string& name) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().entries.find(name);
  return found == registry().entries.end() ? nullptr : found->second;
}

ir::Values custom(ir::Graph& graph, const Registration& op, std::map<std::string, Attribute> attributes,
                  ir::Values operands, std::span<const ir::Element> declared) {
  std::erase(operands, Value());
  CustomNode node{std::move(attributes)};
  for (Value& operand : operands) {
    operand = convert(operand, seen_as(operand.element()));
    node.inputs.push_back({operand.dtype(), operand.shape()});
  }
  require(!declared.empty(), "it has no output");
  for (const ir::Element& element : declared)
    node.outputs.push_back({seen_as(element), operands.empty() ? Shape() : operands[0].shape()});

  ir::Custom call{op.name, Digest::unique(), {}, std::make_shared<CustomKernel>(op.prepare(node))};
  require<InputError>(static_cast<bool>(*call.kernel), "its function returned no kernel");
  require(node.outputs.size() == declared.size(), "it has {} output(s), but its function gives {}", declared.size(),
          node.outputs.size());
  for (size_t i = 0; i < declared.size(); ++i) {
    const auto& [dtype, shape] = node.outputs[i];
    require(dtype == seen_as(declared[i]), "output {} is {}, but its function gives {}", i, seen_as(declared[i]),
            dtype);
    call.results.push_back({dtype, shape});
  }
  const Value first = graph.add(std::move(call), operands);
  ir::Values results;
  for (int i = 0; i < std::ssize(declared); ++i) results.push_back(first.result(i));
  return results;
}

}  // namespace dunnock::ops
