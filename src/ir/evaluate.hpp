// The meaning of each primitive, computed the plain way. Constant folding and the reference backend share it.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.hpp"

namespace dunnock::ir {

/// Dense, aligned data with its type.
struct Array {
  const Type& type;
  void* data;

  const Shape& shape() const { return type.shape; }
  int64_t size() const { return type.shape.elements(); }
};

/// `results` have the types that the node gives. A composite must be expanded first.
/// Throws a RunError if an index is out of range.
void evaluate(const Op& op, std::span<const Array> operands, std::span<const Array> results);

/// `tensor`, which holds `from`, converted to `to`.
Tensor convert(const Tensor& tensor, const Element& from, const Element& to);

/// Which element of an axis of `size` a position outside it repeats, or -1 in constant mode.
int64_t padded_source(int64_t position, int64_t size, PadMode mode);

/// How many of the positions that a mean pool's window covers at `output` count in its divisor, along one axis.
int64_t pool_count(const Pool& pool, size_t axis, int64_t output, int64_t inputs);

}  // namespace dunnock::ir
