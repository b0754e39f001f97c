// Random graphs, which every backend runs against the reference with no rewrites.
//
// The data is small whole numbers and every scale is a power of two, so that float32 arithmetic is exact in any order.
// The two must then agree exactly, however deep the graph and wherever it is quantized.
#pragma once

#include "support/sketch.hpp"

namespace dunnock::testing {

/// Returns the outputs. A `large` one is mostly windows, over images of thousands of pixels.
Values random_graph(Sketch& sketch, bool large);

}  // namespace dunnock::testing
