// Softmax and normalisation, of each row of the result. SLICES work items share a row, and each keeps its first KEPT
// vectors in registers. LANES divides the row.

#define VECTORS (RESULT_COLUMNS / LANES)
#if LANES == 4
#define ACROSS(combine, v) combine(combine(v.x, v.y), combine(v.z, v.w))
#else
#define ACROSS(combine, v) v
#endif

// Does `body` for each of the work item's vectors `x`, which is at `column`. `kept` is its place among those, or -1.
#define FOR_EACH_VECTOR(body)                                                                              \
  _Pragma("unroll") for (int kept = 0; kept < KEPT; ++kept) {                                              \
    const uint column = (slice + kept * SLICES) * LANES;                                                   \
    const STEP(Lead) x = values[kept];                                                                     \
    if (column < RESULT_COLUMNS) body;                                                                     \
  }                                                                                                        \
  for (uint column = (slice + KEPT * SLICES) * LANES; column < RESULT_COLUMNS; column += SLICES * LANES) { \
    const int kept = -1;                                                                                   \
    const STEP(Lead) x = DATA(start, column, LANES);                                                       \
    body;                                                                                                  \
  }
#define SHARE(value, combine) COMBINE_ITEMS(value, combine, (local float*)scratch, item, slice, SLICES, 1)

INLINE void STEP(run)(ARGUMENTS, uint tile, uint item, local uint4* scratch, Gate* gate) {
  const uint slice = item % SLICES, wanted = tile * (ITEMS / SLICES) + item / SLICES;
  const uint row = min(wanted, (uint)RESULT_ROWS - 1);
  const int start = DATA_ROW(row);
  AWAIT();
  STEP(Lead) values[KEPT];
  STEP(Sides) sides[KEPT];
#pragma unroll
  for (int i = 0; i < KEPT; ++i) {
    const uint column = min(slice + i * SLICES, (uint)VECTORS - 1) * LANES;
    values[i] = DATA(start, column, LANES);
    sides[i] = STEP(fetch)(PASS, row, column, LANES);
  }

#if SOFTMAX
  float centre = -INFINITY, total = 0;
  FOR_EACH_VECTOR(centre = fmax(centre, ACROSS(fmax, x)))
  SHARE(centre, fmax)
#if LOG  // The greatest terms are 1. Summing them apart keeps a log-probability near zero from being rounded away.
  float ones = 0;
  FOR_EACH_VECTOR({
    const STEP(Lead) power = exp(x - centre);
    const STEP(Lead) whole = floor(power);
    const STEP(Lead) rest = power - whole;
    total += ACROSS(SUM_OF, rest);
    ones += ACROSS(SUM_OF, whole);
  })
  SHARE(ones, SUM_OF)
  SHARE(total, SUM_OF)
  const float shift = log1p(total + (ones - 1));
#define RESULT(x) (x - centre - shift)
#else
  FOR_EACH_VECTOR({
    const STEP(Lead) power = quick_exp(x - centre);
    total += ACROSS(SUM_OF, power);
  })
  SHARE(total, SUM_OF)
  const float factor = 1 / total;
#define RESULT(x) (quick_exp(x - centre) * factor)
#endif
#else
  float centre = 0, total = 0;
#if CENTER
  FOR_EACH_VECTOR(centre += ACROSS(SUM_OF, x))
  SHARE(centre, SUM_OF)
  centre /= RESULT_COLUMNS;
#endif
  FOR_EACH_VECTOR({
    const STEP(Lead) square = (x - centre) * (x - centre);
    total += ACROSS(SUM_OF, square);
  })
  SHARE(total, SUM_OF)
  const float factor = rsqrt(total / RESULT_COLUMNS + EPSILON);
#define RESULT(x) ((x - centre) * factor)
#endif

  if (wanted != row) return;
  FOR_EACH_VECTOR(STEP(finish)(PASS, row, column, LANES,
                               kept < 0 ? STEP(fetch)(PASS, row, column, LANES) : sides[max(kept, 0)], RESULT(x)))
}
