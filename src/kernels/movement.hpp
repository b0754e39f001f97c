// Operators that only move data, and know nothing of it but the size of an element.
#pragma once

#include <memory>

#include "kernels/operator.hpp"

namespace dunnock::kernels {

/// (result, source). Strides are in bytes.
std::unique_ptr<Operator> make_copy(const Kernels& kernels, const Shape& shape, const Shape& to_strides,
                                    const Shape& from_strides, size_t element_size);

/// (result, data, indices), all dense: data [batches, outer, dims..., item], indices [batches, picks, dims.size()] and
/// result [batches, outer, picks, item]. A run throws a RunError if an index is out of range.
struct GatherSpec {
  int64_t batches, outer, picks;
  Shape dims;
  int64_t item_bytes;
  DType index_type;
};
std::unique_ptr<Operator> make_gather(const GatherSpec& spec);

}  // namespace dunnock::kernels
