// For map.cl. A row is an output pixel. POSITIONS has the place in the input of each output row, and then each column.

#if !NEAREST
INLINE float4 STEP(blend)(float4 a, float4 b, float weight) {
  const float rest = 1 - weight;
  const float4 mixed = (float4)(times(a.x, rest) + times(b.x, weight), times(a.y, rest) + times(b.y, weight),
                                times(a.z, rest) + times(b.z, weight), times(a.w, rest) + times(b.w, weight));
  return weight > 0 ? mixed : a;
}
#endif

INLINE STEP(Lead) STEP(source)(ARGUMENTS, uint row, uint column, int count) {
  const float y = POSITIONS[row / OUT_WIDTH % OUT_HEIGHT], x = POSITIONS[OUT_HEIGHT + row % OUT_WIDTH];
  const int at = (int)(row / OUT_WIDTH / OUT_HEIGHT) * IMAGE_STEP + (int)y * Y_STEP + (int)x * X_STEP;
#if NEAREST
  return DATA(at, column, count);
#else
  const float down = y - floor(y), right = x - floor(x);
  const int below = down > 0 ? Y_STEP : 0, beside = right > 0 ? X_STEP : 0;
  return STEP(blend)(STEP(blend)(DATA(at, column, count), DATA(at + below, column, count), down),
                     STEP(blend)(DATA(at + beside, column, count), DATA(at + beside + below, column, count), down),
                     right);
#endif
}
