// Nodes in terms of other nodes.
#pragma once

#include "ops/math.hpp"

namespace dunnock::ops {

/// What a composite primitive means, in the other primitives.
Value expand(const ir::Op& op, std::span<const Value> operands);

/// Adds a Conv or MatMul. If a bias is all that would keep it from having integer sums, that is added afterwards.
Value product(const ir::Op& op, Value data, Value weights, Value bias, bool raw_sums = false);

}  // namespace dunnock::ops
