// Attention in float32, a head and a block of queries at a time, so that the scores never leave the cache.
#pragma once

#include <memory>

#include "kernels/operator.hpp"

namespace dunnock::kernels {

/// A matrix for each head. Strides are in bytes.
struct HeadMatrices {
  std::vector<int64_t> offsets;
  int64_t row_stride = 0, column_stride = 0;
};

/// The operands are (result, queries, keys, values, optional mask), as ir::Attention has them. The result and the
/// queries are dense along their columns, and so is the mask.
struct AttentionSpec {
  int64_t queries, keys, depth, value_depth;
  float scale;
  bool zero_nans;
  std::vector<HeadMatrices> operands;
};

std::unique_ptr<Operator> make_attention(const Kernels& kernels, AttentionSpec spec);

}  // namespace dunnock::kernels
