// Builder functions that reorder or place elements by positions that only a run knows.
#pragma once

#include "ops/indexing.hpp"

namespace dunnock::ops {

/// For each position on `batch_axis`, reverses the first `lengths[position]` elements along `time_axis`.
Value reverse_sequence(Value x, Value lengths, int64_t time_axis, int64_t batch_axis);

/// x with the block at `starts`, which has an integer for each axis, replaced by `update`. A block that would stick
/// out is moved until it fits.
Value update_slice(Value x, Value update, Value starts);

/// The distinct slices along an axis. The rest are int64: where each first occurs, which of them each slice of x
/// equals, and how often each occurs.
struct Unique {
  Value values, first, inverse, counts;
};
/// They come in the order that they first occur, or with `sorted` in lexicographic order.
Unique unique(Value x, int64_t axis, bool sorted);

}  // namespace dunnock::ops
