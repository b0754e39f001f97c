// Where the elements of a graph's inputs and outputs lie in the caller's memory.
#pragma once

#include <vector>

#include "base/strided.hpp"
#include "ir/type.hpp"

namespace dunnock::backend {

inline Shape dense_byte_strides(const ir::Type& type) {
  return dense_strides(type.shape, static_cast<int64_t>(size_of(type.dtype())));
}

/// Strides in bytes, which are whole elements and never negative. An input or output that has none here is dense. The
/// gaps of an input may be read, up to its last element. Those of an output must stay as they are.
struct Edges {
  std::vector<Shape> inputs{}, outputs{};

  Shape input(size_t index, const ir::Type& type) const { return pick(inputs, index, type); }
  Shape output(size_t index, const ir::Type& type) const { return pick(outputs, index, type); }

 private:
  static Shape pick(const std::vector<Shape>& list, size_t index, const ir::Type& type) {
    return index < list.size() && !list[index].empty() ? list[index] : dense_byte_strides(type);
  }
};

}  // namespace dunnock::backend
