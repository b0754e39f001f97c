// Depthwise convolution and pooling. A work item makes four channels of PIXELS neighbouring outputs in a row, and reads
// each input that they share once. Several PIXELS need a DILATION_X of 1.
//
// With WEIGHTS, which pack.cl made with one term for each tap, the taps are weighed. ACCUMULATE combines them, from
// IDENTITY. With FACTORS, the sum is multiplied by the entry for how many positions count in a mean.

#define QUADS CEIL_DIV(CHANNELS, 4)
#define BLOCKS CEIL_DIV(OUT_WIDTH, PIXELS)
#define REACH ((PIXELS - 1) * STRIDE_X + TAPS_X)

#ifdef FACTORS
INLINE int STEP(taps_before)(int limit, int start, int dilation, int taps) {
  return min(CEIL_DIV(max(limit - start, 0), dilation), taps);
}
#endif

INLINE void STEP(run)(ARGUMENTS, uint tile, uint item, local uint4* scratch, Gate* gate) {
  const uint index = min(tile * ITEMS + item, (uint)(LINES * BLOCKS * QUADS) - 1);
  const uint channel = index % QUADS * 4, first = index / QUADS % BLOCKS * PIXELS, line = index / QUADS / BLOCKS;
  const int count = CHANNELS - channel;
  const int top = (int)(line % OUT_HEIGHT) * STRIDE_Y - TOP, left = (int)first * STRIDE_X - LEFT;
  const int image = (int)(line / OUT_HEIGHT) * IMAGE_STEP;
  AWAIT();

  STEP(Sides) sides[PIXELS];
  SUM4 sums[PIXELS];
#pragma unroll
  for (int p = 0; p < PIXELS; ++p) {
    sides[p] = STEP(fetch)(PASS, line * OUT_WIDTH + min(first + p, (uint)OUT_WIDTH - 1), channel, count);
    sums[p] = IDENTITY;
  }
#if TAPS_Y * REACH <= 60
#pragma unroll
#endif
  for (int ty = 0; ty < TAPS_Y; ++ty) {
    const int y = top + ty * DILATION_Y;
#if REACH <= 16
#pragma unroll
#endif
    for (int column = 0; column < REACH; ++column) {
      const int x = left + column * DILATION_X;
      const int at = image + padded_source(y, HEIGHT, PADDING) * Y_STEP + padded_source(x, WIDTH, PADDING) * X_STEP;
      const SUM4 read = DATA(at, channel, count);
      const bool present = PADDING != PAD_CONSTANT || (((uint)y < HEIGHT) & ((uint)x < WIDTH));
      const SUM4 value = present ? read : (SUM4)IDENTITY;
#pragma unroll
      for (int p = 0; p < PIXELS; ++p) {
        const int tx = column - p * STRIDE_X;
        if (tx < 0 || tx >= TAPS_X) continue;
#ifdef WEIGHTS
        const uint4 weights = WEIGHTS[(channel / 32 * WORDS + ty * TAPS_X + tx) * 8 + channel / 4 % 8];
        sums[p] = ACCUMULATE(value, weights, sums[p]);
#else
        sums[p] = ACCUMULATE(sums[p], value);
#endif
      }
    }
  }

#pragma unroll
  for (int p = 0; p < PIXELS; ++p) {
    if (tile * ITEMS + item != index || first + p >= OUT_WIDTH) break;
#ifdef FACTORS
    const int x = left + p * STRIDE_X;
    const int rows = STEP(taps_before)(COUNTED_BOTTOM, top, DILATION_Y, TAPS_Y) -
                     STEP(taps_before)(COUNTED_TOP, top, DILATION_Y, TAPS_Y);
    const int columns = STEP(taps_before)(COUNTED_RIGHT, x, DILATION_X, TAPS_X) -
                        STEP(taps_before)(COUNTED_LEFT, x, DILATION_X, TAPS_X);
    const float4 result = convert_float4(sums[p]) * FACTORS[rows * columns];
#else
    const SUM4 result = sums[p];
#endif
    STEP(finish)(PASS, line * OUT_WIDTH + first + p, channel, count, sides[p], result);
  }
}
