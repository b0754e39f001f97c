// Puts one level's kernels in the table, other than those that multiply.
#include "kernels/vector/elementwise.hpp"
#include "kernels/vector/reductions.hpp"
#include "kernels/vector/windows.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {

void add_others(Kernels& table) {
  table.truncate = truncate;
  table.map_bytes = map_bytes;
  table.widen = widen;
  table.to_floats = to_floats;
  table.from_floats = from_floats;
  table.round_trip = round_trip;
  table.apply = apply_vectors;
  table.look_up = look_up;
  table.max_pool = max_pool;
  table.sum_pool = sum_pool;
  table.blend_lines = blend_lines;
  table.blend_columns = blend_columns;
  table.reduce_columns = reduce_columns;
  table.reduce_lines = reduce_lines;
  table.softmax = softmax;
  table.normalize = normalize;
  table.fft = fft;
}

}  // namespace dunnock::kernels::DUNNOCK_LEVEL
