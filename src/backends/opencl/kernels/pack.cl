// Packs BATCHES of [TERMS, COLUMNS] weights for gemm.cl and window.cl, from any strides.
//
// Each matrix becomes panels of 32 columns, and each panel WORDS rows of 32 words, padded with zeros. For the matrix
// instructions, each 16 rows are then put in the order of a warp's registers. A tile is SPAN rows of one panel.
//
// Bytes become signed, wide integers lose their zero point, and floats for the matrix instructions become pairs. With
// OFFSETS, a tile is a whole panel, and also writes what the data's zero point adds to the sum of each column.

INLINE void STEP(run)(ARGUMENTS, uint tile, uint item, local uint4* scratch, Gate* gate) {
  AWAIT();
  const uint spans = CEIL_DIV(WORDS, SPAN), panels = CEIL_DIV(COLUMNS, 32);
  const uint batch = tile / spans / panels, c = item % 32, column = tile / spans % panels * 32 + c;
  const uint first = tile % spans * SPAN;
  int total = 0;
  for (uint row = first + item / 32; row < min(first + SPAN, (uint)WORDS); row += ITEMS / 32) {
    uint word = 0;
#pragma unroll
    for (int i = 0; i < WORD_TERMS; ++i) {
      const uint term = row * WORD_TERMS + i;
      if (term >= TERMS || column >= COLUMNS) continue;
      const int at = SOURCE_BATCH(batch) + SOURCE_TERM(term) + (int)column * COLUMN_STEP;
#if ARITHMETIC == FLOATS
      word = MMA ? to_pair(SOURCE(at)) : as_uint(SOURCE(at));
#elif ARITHMETIC == HALVES
      word |= (uint)to_f16(SOURCE(at)) << 16 * i;
#elif ARITHMETIC == BYTES
      const int weight = SOURCE(at) - SHIFT;
      total += weight;
      word |= (weight & 0xFF) << 8 * i;
#else
      word = SOURCE(at) - ZERO(batch, column);
#endif
    }
    const uint load = c / 2 % 2 * 2 + row / 2 % 2, lane = c / 4 * 4 + row / 4 % 4;
    const uint at = MMA ? row / 16 * 512 + load * 128 + lane * 4 + row % 2 * 2 + c % 2 : row * 32 + c;
    PACKED[tile / spans * WORDS * 32 + at] = word;
  }
#ifdef OFFSETS
  COMBINE_ITEMS(total, SUM_OF, (local int*)scratch, item, item / 32, ITEMS / 32, 32)
  if (item < 32 && column < COLUMNS) OFFSETS[batch * COLUMNS + column] = total * DATA_ZERO;
#endif
}
