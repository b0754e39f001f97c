// The K best of each line of LENGTH, one after another, with a work group for each line: top k, or with SUPPRESS
// non-max suppression. A key orders the elements, with ties going to the lower index, and is never 0.

INLINE ulong STEP(key)(NUMBER x, uint index) {
#if REAL  // NaN is the greatest, and the two zeros are equal
  const uint order = isnan(x) ? UINT_MAX : x < 0 ? ~as_uint(x) : as_uint(x) | 0x80000000;
#else
  const uint order = (uint)x ^ (SIGNED ? 0x80000000 : 0);
#endif
  return (ulong)(LARGEST ? order : ~order) << 32 | ~index;
}

#if SUPPRESS
INLINE float4 STEP(box)(global const float* corners) {
  const float4 c = vload4(0, corners);
  return (float4)(fmin(c.lo, c.hi), fmax(c.lo, c.hi));
}

INLINE float STEP(overlap)(float4 a, float4 b) {
  const float2 a_sides = a.hi - a.lo, b_sides = b.hi - b.lo, sides = fmax(fmin(a.hi, b.hi) - fmax(a.lo, b.lo), 0);
  const float a_area = times(a_sides.x, a_sides.y), b_area = times(b_sides.x, b_sides.y);
  const float common = times(sides.x, sides.y);
  return a_area <= 0 || b_area <= 0 ? 0 : common / (a_area + b_area - common);
}
#endif

INLINE void STEP(run)(ARGUMENTS, uint tile, uint item, local uint4* scratch, Gate* gate) {
  AWAIT();
  const uint start = tile * LENGTH;
  ulong last = ULONG_MAX;
  int count = 0;
  for (int place = 0; place < K; ++place) {
    ulong best = 0;
    for (uint i = item; i < LENGTH && last != 0; i += ITEMS) {
      const NUMBER x = DATA(start + i, 0, 1);
      const ulong key = STEP(key)(x, i);
      bool remains = place == 0 || key < last;
#if SUPPRESS
      global const float* boxes = BOXES + tile / CLASSES * LENGTH * 4;
      remains = remains && (place == 0 ? x PASSES LEAST_SCORE : ALIVE[start + i]);
      if (remains && place > 0)
        remains = !(STEP(overlap)(STEP(box)(boxes + 4 * i), STEP(box)(boxes + 4 * ~(uint)last)) CLASHES MOST_OVERLAP);
      ALIVE[start + i] = remains;
#endif
      if (remains) best = max(best, key);
    }
    COMBINE_ITEMS(best, max, (local ulong*)scratch, item, item, ITEMS, 1)
    last = best;
    count += best != 0;
    if (item == 0) {
      INDICES[tile * K + place] = best != 0 ? ~(uint)best : 0;
      VALUES[tile * K + place] = best != 0 ? BITS[start + ~(uint)best] : 0;
    }
  }
#if SUPPRESS
  if (item == 0) COUNTS[tile] = count;
#endif
}
