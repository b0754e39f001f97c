// For map.cl. A row is one pick, for one position of the outer axes. Its DEPTH indices are checked against LIMITS. The
// first that is out of range is left in STATUS, as (1, limit, index), and position 0 is read in its place.

INLINE STEP(Lead) STEP(source)(ARGUMENTS, uint row, uint column, int count) {
  const uint block = row / PICKS, pick = block / OUTER * PICKS + row % PICKS;
  const int limits[DEPTH] = {LIMITS};
  int position = block;
#pragma unroll
  for (int axis = 0; axis < DEPTH; ++axis) {
    long index = INDICES[pick * DEPTH + axis];
    if (index < -limits[axis] || index >= limits[axis]) {
      if (atomic_cmpxchg(STATUS, 0, 1) == 0) {
        STATUS[1] = limits[axis];
        ((global long*)STATUS)[1] = index;
      }
      index = 0;
    }
    position = position * limits[axis] + (int)(index < 0 ? index + limits[axis] : index);
  }
  return DATA(position * RESULT_COLUMNS, column, count);
}
