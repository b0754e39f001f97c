// From a ModelProto to a Body.
#pragma once

#include "import/onnx/body.hpp"

namespace dunnock::import::onnx {

/// The model's graph, scheduled for `outputs`, or for its own outputs if that is empty.
std::shared_ptr<Body> parse(const Message& model, TensorReader& tensors, const std::vector<TensorRef>& outputs);

}  // namespace dunnock::import::onnx
