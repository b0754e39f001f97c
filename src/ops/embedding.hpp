// Looking up rows of a large table.
#pragma once

#include "ops/indexing.hpp"

namespace dunnock::ops {

/// `gather` along the first axis. A matrix with a scale for each row, or for each block of a row, stays quantized:
/// only the rows that are picked become float32.
Value look_up_rows(Value table, Value indices);

}  // namespace dunnock::ops
