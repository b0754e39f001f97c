// Operators and backends that Dunnock does not have. Both serve the sessions that are loaded afterwards.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "dunnock/tensor.hpp"

namespace dunnock {

using Attribute = std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<double>,
                               std::vector<std::string>, Tensor>;

struct TensorType {
  DType dtype = DType::f32;
  Shape shape;
};

/// One use of a custom operator, at one set of input shapes. Quantized and 16-bit floats come and go as float32.
struct CustomNode {
  /// An ONNX node's attributes, or the entries of a TFLite operator's FlexBuffers map. TFLite options in any other
  /// form are one uint8 tensor, named "options".
  std::map<std::string, Attribute> attributes;
  /// Those that the node gives. One that it leaves out is skipped.
  std::vector<TensorType> inputs;
  /// Each starts with the shape of the first input. Change the shapes where that is wrong, but not the types.
  std::vector<TensorType> outputs;

  /// The attribute, or `otherwise` if there is none. Throws a ModelError if it is not a `T`.
  template <class T>
  T attribute(const std::string& name, T otherwise) const {
    const auto found = attributes.find(name);
    if (found == attributes.end()) return otherwise;
    if (const T* value = std::get_if<T>(&found->second)) return *value;
    throw ModelError("attribute '" + name + "' has the wrong type");
  }
};

/// Fills the outputs, which must follow from the inputs alone: equal calls are merged, and calls on constants are made
/// at load. Several threads may be in it at once. The tensors' memory is only lent for the call.
using CustomKernel = std::function<void(std::span<const Tensor> inputs, std::span<const Tensor> outputs)>;

/// Checks a node, sets the shapes of its outputs and returns its kernel. It is called for each new set of shapes.
/// Whatever it or the kernel throws reaches the session's caller.
using CustomOperator = std::function<CustomKernel(CustomNode& node)>;

/// `name` is a TFLite or Circle custom code, or an ONNX type with its domain in front, as in "com.example.Swish". It
/// takes the place of any operator with that name. An empty `op` takes a registration back.
///
/// A TFLite file states the outputs' types. For ONNX they are `output_types`, of which the last serves for any more,
/// or else the type of the first input.
DUNNOCK_API void register_operator(const std::string& name, CustomOperator op, std::vector<DType> output_types = {});

/// Loads a shared library that implements <dunnock/plugin.h>, and returns the name of its backend. No folder is ever
/// searched, so the path must have one in it. Loading the same library again changes nothing.
DUNNOCK_API std::string load_plugin(const std::filesystem::path& path);

}  // namespace dunnock
