// The parts of a transformer that formats have as single operators.
#pragma once

#include "ops/math.hpp"

namespace dunnock::ops {

/// Rotary position embedding. Turns pairs of the last axis: (i, i + n / 2), or with `interleaved` (2 i, 2 i + 1).
/// The tables broadcast against x. Their last axis has an entry for each pair, or one for each element.
Value rotate_pairs(Value x, Value cos, Value sin, bool interleaved);

/// Scaled dot products of queries [batch, heads, queries, depth] with keys [batch, key heads, keys, depth], as
/// [batch, heads, queries, keys]. Consecutive heads share a key head.
Value attention_scores(Value queries, Value keys, double scale);

/// The sums of values [batch, key heads, keys, depth] under weights [batch, heads, queries, keys].
Value attend(Value weights, Value values);

}  // namespace dunnock::ops
