// The meaning of each primitive, computed the plain way. Constant folding and the reference backend share it.
#pragma once

#include <memory_resource>
#include <span>
#include <vector>

#include "base/watch.hpp"
#include "ir/graph.hpp"

namespace dunnock::ir {

/// Dense, aligned data with its type.
struct Array {
  const Type& type;
  void* data;
  /// Where an evaluation gets the working memory that goes with this array.
  std::pmr::memory_resource* memory = working_memory();

  const Shape& shape() const { return type.shape; }
  int64_t size() const { return type.shape.elements(); }
};

/// `results` have the types that the node gives. A composite must be expanded first.
/// Throws a RunError if an index is out of range.
void evaluate(const Op& op, std::span<const Array> operands, std::span<const Array> results);

/// Enough working memory for evaluating a Reduce, Scan, Scatter, TopK, Fft or Suppress, if none of it is ever given
/// back.
size_t working_bytes(const Op& op, std::span<const Type> operands, const Type& result);

/// `tensor`, which holds `from`, converted to `to`.
Tensor convert(const Tensor& tensor, const Element& from, const Element& to);

}  // namespace dunnock::ir
