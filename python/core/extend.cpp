// Custom operators that are Python functions, and plug-ins. python/dunnock/extend.py has the checks and the manners.
#include "dunnock/extend.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include <cstring>

#include "arrays.hpp"
#include "bindings.hpp"

namespace dunnock::python {
namespace {

/// A Python object that may be copied and dropped by a thread that does not have the GIL.
std::shared_ptr<nb::object> share(nb::object object) {
  return {new nb::object(std::move(object)), [](nb::object* held) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire gil;
            delete held;
          }};
}

nb::dict attributes_of(const CustomNode& node) {
  nb::dict attributes;
  for (const auto& [name, attribute] : node.attributes) {
    attributes[to_str(name)] = std::visit(
        []<class T>(const T& value) -> nb::object {
          if constexpr (std::is_same_v<T, Tensor>) {
            return to_array(value);
          } else if constexpr (std::is_same_v<T, std::string>) {
            return to_str(value);
          } else {
            return nb::cast(value);
          }
        },
        attribute);
  }
  return attributes;
}

nb::list types_of(const std::vector<TensorType>& types) {
  nb::list list;
  for (const auto& [dtype, shape] : types) list.append(nb::make_tuple(to_string(dtype), shape));
  return list;
}

/// `function` takes the inputs, and returns a list of arrays with the outputs' types and shapes.
CustomKernel as_kernel(nb::object function, const std::string& name) {
  return
      [function = share(std::move(function)), name](std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
        const nb::gil_scoped_acquire gil;
        nb::list arguments;
        for (const Tensor& input : inputs) arguments.append(to_array(input.clone()));  // The function may keep them.
        const nb::object results = (*function)(*arguments);
        for (size_t i = 0; i < outputs.size(); ++i) {
          const Role role{"a result of", name};
          const Borrowed result = borrow_input(nb::object(results[i]), outputs[i].dtype(), role);
          if (result.tensor.bytes() != outputs[i].bytes()) role.refuse("has the wrong size");
          if (outputs[i].bytes() > 0) std::memcpy(outputs[i].data(), result.tensor.data(), outputs[i].bytes());
        }
      };
}

/// `prepare` takes the attributes and the types of the inputs and outputs, and returns the shapes and the kernel.
void register_function(const std::string& name, nb::object prepare, const std::vector<nb::object>& dtypes) {
  if (prepare.is_none()) return register_operator(name, nullptr);
  std::vector<DType> output_types;
  for (const nb::object& dtype : dtypes) output_types.push_back(to_dtype(dtype, {"an output of", name}));
  const auto op = [prepare = share(std::move(prepare)), name](CustomNode& node) {
    const nb::gil_scoped_acquire gil;
    const nb::object prepared = (*prepare)(attributes_of(node), types_of(node.inputs), types_of(node.outputs));
    std::vector<Shape> shapes;
    if (!nb::try_cast(prepared[0], shapes)) throw ModelError("its shapes are not sequences of a few integers");
    node.outputs.resize(shapes.size());
    for (size_t i = 0; i < shapes.size(); ++i) node.outputs[i].shape = shapes[i];
    return as_kernel(prepared[1], name);
  };
  register_operator(name, op, std::move(output_types));
}

}  // namespace

void bind_extend(nb::module_& module) {
  using namespace nb::literals;
  module.def("register_operator", register_function, "name"_a, "prepare"_a.none(), "dtypes"_a);
  module.def("load_plugin", load_plugin);
}

}  // namespace dunnock::python
