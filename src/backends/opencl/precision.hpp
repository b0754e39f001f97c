// Where a plan uses float16, when the caller allows that.
#pragma once

#include <map>
#include <set>

#include "backend/layout.hpp"

namespace dunnock::opencl {

/// What a float product may multiply.
enum class Factors : uint8_t {
  floats,
  pairs,  ///< Each number as the sum of two halves, which has float16's range and nearly float32's precision.
  halves,
};

/// As it is made, everything is float32.
struct Precisions {
  std::set<int32_t> narrowed;              ///< The storages that keep float32 values as float16.
  std::map<ir::ValueId, Factors> factors;  ///< By a product's result.
};

Precisions choose_precisions(const ir::Graph& graph, const backend::Layout& layout, int64_t many_weights);

}  // namespace dunnock::opencl
