// A tensor's type, quantization and data, from its table in the file.
#pragma once

#include "import/tflite/file.hpp"

namespace dunnock::import::tflite {

/// All but its name and its variable, which depend on the other tensors.
TensorDef read_tensor(const Source& source, const fb::Subgraph& subgraph, const fb::Tensor& table);

}  // namespace dunnock::import::tflite
