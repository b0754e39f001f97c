#pragma once

#include "rewrite/driver.hpp"

namespace dunnock::rewrite {

/// Moves the computation to other elements that hold all the same numbers, such as float32 for float16.
///
/// `preferred` gives the element to use in place of each. The inputs and outputs keep theirs, a conversion that rounds
/// still rounds, and data that is only moved about is not converted. Quantized weights are left to whoever packs them.
Graph retype(Graph graph, const std::function<Element(const Element&)>& preferred);

}  // namespace dunnock::rewrite
