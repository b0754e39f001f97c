// What a model says about itself: texts, how to normalise its images, and its labels.
#pragma once

#include "dunnock/info.hpp"
#include "import/tflite/file.hpp"

namespace dunnock::import::tflite {

/// Adds to `info`, which already has the inputs of `subgraph`.
void read_metadata(const Source& source, size_t subgraph, ModelInfo& info);

}  // namespace dunnock::import::tflite
