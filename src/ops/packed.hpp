// Builder functions that read integers narrower than a byte, and GGML's blocks of weights.
#pragma once

#include <string_view>

#include "ops/math.hpp"

namespace dunnock::ops {

/// The first `count` codes of 1 to 8 bits along the last axis of `bytes`, low bits first. Both are uint8.
Value unpack_bits(Value bytes, int64_t bits, int64_t count);

/// The same for a stored constant, as a lazy one of int8 or uint8. Signed codes are in two's complement.
ir::ConstantPtr widen_packed(const ir::ConstantPtr& packed, int64_t bits, int64_t count, DType dtype);

/// Runs of weights that share a scale: weight = code * scale + offset. A scale may be negative or zero.
struct ScaledRuns {
  Value codes;      ///< int8 [runs, length]
  Value scales;     ///< float32 [runs, 1]
  Value offsets{};  ///< Likewise, or no value.
};

/// Decodes uint8 `bytes` in the format that GGML calls `format`, in lower case, as in "q4_0".
/// Throws an UnsupportedError for the formats that need a codebook of vectors.
ScaledRuns ggml_weights(Value bytes, std::string_view format);

}  // namespace dunnock::ops
