// Reductions over any axes. SLICES work items share the LENGTH terms of each vector of the result. They are neighbours
// if the terms are neighbours in memory.

#define VECTORS CEIL_DIV(RESULT_COLUMNS, LANES)
#define OUTPUTS (ITEMS / SLICES)

#ifdef BEATS  // the position of an extreme: the first NaN, or else the first of the best
typedef struct {
  NUMBER value;
  int at;
} STEP(Total);

INLINE STEP(Total) STEP(better)(STEP(Total) a, STEP(Total) b) {
  const bool a_nan = a.value != a.value, b_nan = b.value != b.value;
  const bool tied = a_nan ? b_nan : a.value == b.value;
  return (tied ? a.at < b.at : a_nan || a.value BEATS b.value) ? a : b;
}
#define COMBINE STEP(better)
#define TOTAL(value, at) ((STEP(Total)){value, at})
#define RESULT(total) total.at
#else
typedef STEP(Lead) STEP(Total);
#define TOTAL(value, at) (value)
#define RESULT(total) total
#endif

INLINE void STEP(run)(ARGUMENTS, uint tile, uint item, local uint4* scratch, Gate* gate) {
  const uint slice = TERMS_ARE_NEIGHBOURS ? item % SLICES : item / OUTPUTS;
  const uint wanted = tile * OUTPUTS + (TERMS_ARE_NEIGHBOURS ? item / SLICES : item % OUTPUTS);
  const uint index = min(wanted, (uint)(RESULT_ROWS * VECTORS) - 1);
  const uint row = index / VECTORS, column = index % VECTORS * LANES;
  const int count = RESULT_COLUMNS - column, start = DATA_ROW(row);
  AWAIT();
  const STEP(Sides) sides = STEP(fetch)(PASS, row, column, count);
  STEP(Total) total = TOTAL(IDENTITY, INT_MAX);
  for (uint first = slice; first < LENGTH; first += BATCH * SLICES) {
    STEP(Total) terms[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; ++i) {
      const uint term = min(first + i * SLICES, (uint)LENGTH - 1);
      terms[i] = TOTAL(DATA(start + DATA_TERM(term), column, count), term);
    }
#pragma unroll
    for (int i = 0; i < BATCH; ++i) {
      if (first + i * SLICES < LENGTH) total = COMBINE(total, terms[i]);
    }
  }
  COMBINE_ITEMS(total, COMBINE, (local STEP(Total)*)scratch, item, slice, SLICES, TERMS_ARE_NEIGHBOURS ? 1 : OUTPUTS)
  if (slice == 0 && wanted == index) STEP(finish)(PASS, row, column, count, sides, RESULT(total));
}
