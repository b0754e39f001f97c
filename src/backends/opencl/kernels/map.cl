// Whatever makes each element on its own: elementwise programs, copies, and the templates that define STEP(source).
// A work item makes REPEAT vectors, and starts all their loads before it stores any.

#define VECTORS CEIL_DIV(RESULT_COLUMNS, LANES)

INLINE void STEP(run)(ARGUMENTS, uint tile, uint item, local uint4* scratch, Gate* gate) {
  AWAIT();
  STEP(Sides) sides[REPEAT];
  STEP(Lead) leads[REPEAT];
#pragma unroll
  for (int i = 0; i < REPEAT; ++i) {
    const uint index = min((tile * REPEAT + i) * ITEMS + item, (uint)(RESULT_ROWS * VECTORS) - 1);
    const uint row = index / VECTORS, column = index % VECTORS * LANES;
    sides[i] = STEP(fetch)(PASS, row, column, RESULT_COLUMNS - column);
#if SOURCED
    leads[i] = STEP(source)(PASS, row, column, RESULT_COLUMNS - column);
#else
    leads[i] = 0;
#endif
  }
#pragma unroll
  for (int i = 0; i < REPEAT; ++i) {
    const uint index = (tile * REPEAT + i) * ITEMS + item, column = index % VECTORS * LANES;
    if (index < RESULT_ROWS * VECTORS)
      STEP(finish)(PASS, index / VECTORS, column, RESULT_COLUMNS - column, sides[i], leads[i]);
  }
}
