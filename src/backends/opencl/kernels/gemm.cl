// Every matrix product and dense convolution: BATCHES of [ROWS, TERMS] data by [TERMS, COLUMNS] packed weights.
//
// The data is read where it lies, in pieces of PIECE elements. With a WINDOW, a row is an output pixel and a term is a
// tap and a channel. A unit, which is one work item or with MMA one warp, keeps the sums of TM of its rows by TN of its
// quads of columns. A tile has ROW_UNITS by COLUMN_UNITS units, and SLICES copies of those share out the terms.
//
// Loads run AHEAD steps before their use. Weights always go straight to registers. The data goes through local memory
// only if STAGE, the steps that one buffer holds, is not 0.
//
// STREAMS is for long sums in large tiles, with a STAGE and an AHEAD of 2. NVIDIA's code waits for all of a loop's
// loads when it needs any, so the next ones start just after that wait, and have the rest of the step to arrive.

#define UNIT_ITEMS (MMA ? 32 : 1)
#define UNIT_SIDE (MMA ? 8 : 1)  // its rows, and its quads
#define UNIT_CHUNKS (MMA ? 4 : 1)
#define ROW_SUMS (MMA ? 2 : 1)
#define SUMS (TM * ROW_SUMS * TN)
#define TILE_ROWS (ROW_UNITS * UNIT_SIDE * TM)
#define TILE_QUADS (COLUMN_UNITS * UNIT_SIDE * TN)
#define ROW_TILES CEIL_DIV((uint)ROWS, TILE_ROWS)
#define COLUMN_TILES CEIL_DIV((uint)COLUMNS, 4 * TILE_QUADS)
#define RUN (UNIT_ITEMS * COLUMN_UNITS)  // neighbouring work items of one slice
#define PEERS (RUN * ROW_UNITS)          // all those of one slice

#define CHUNK (4 * WORD_TERMS)
#define UNIT_STEPS CEIL_DIV(TERMS, CHUNK* UNIT_CHUNKS)
#define STEPS CEIL_DIV(UNIT_STEPS, SLICES)
#define SPAN (STAGE ? STAGE : AHEAD)
#define PIECE_BYTES (PIECE * DATA_BYTES)

#define STAGE_CHUNKS (STAGE * SLICES * UNIT_CHUNKS)
// A stage holds whole rows, which the background copies need to be quick. Odd rows swap each two runs of four chunks,
// so that the two rows which a quarter of a warp reads are in different banks.
#define SWIZZLE(row) (MMA ? (row) % 2 * 4 : 0)
#define BUFFER_OF(first) (scratch + (first) / STAGE % 2 * TILE_ROWS * STAGE_CHUNKS)
#if STAGE
#define LOADED_CHUNKS STAGE_CHUNKS  // of a row, at a time
#define ROWS_APART (ITEMS / STAGE_CHUNKS)
#define OWN_ROWS CEIL_DIV(TILE_ROWS, ROWS_APART)
#else
#define LOADED_CHUNKS (SLICES * UNIT_CHUNKS)
#define ROWS_APART (ROW_UNITS * UNIT_SIDE)
#define OWN_ROWS TM
#endif
// A needless load at the end costs the matrix instructions less than a branch, across which nothing overlaps.
#define LOADS_PAST_END (MMA && STAGE)

// Sums are finished in rounds of ROUND for each work item of a slice.
#define OUTPUTS CEIL_DIV(ROUND, SLICES)
#define SLICE_SUMS (ROUND * PEERS + (RUN < 8 ? RUN : 0))

// Where a row starts; and the corner of its window, or else how many rows are left.
INLINE int3 STEP(locate_row)(ARGUMENTS, uint batch, uint row) {
  row = min(row, (uint)ROWS - 1);
#if WINDOW
  const int y = (int)(row / OUT_WIDTH % OUT_HEIGHT) * STRIDE_Y - TOP, x = (int)(row % OUT_WIDTH) * STRIDE_X - LEFT;
  return (int3)(DATA_BATCH(batch) + (int)(row / OUT_WIDTH / OUT_HEIGHT) * IMAGE_STEP + y * Y_STEP + x * X_STEP, y, x);
#else
  return (int3)(DATA_BATCH(batch) + DATA_ROW(row), ROWS - row, 0);
#endif
}

// False for padding, and past the last term.
INLINE bool STEP(locate_term)(ARGUMENTS, int3 row, uint term, int* at) {
  bool present = TERMS % (CHUNK * LOADED_CHUNKS) == 0 || term < TERMS;
#if WINDOW
  int down = term / CHANNELS / TAPS_X * DILATION_Y, right = term / CHANNELS % TAPS_X * DILATION_X;
  if (PADDING == PAD_CONSTANT) {
    present &= ((uint)(row.y + down) < HEIGHT) & ((uint)(row.z + right) < WIDTH);
  } else {
    down = padded_source(row.y + down, HEIGHT, PADDING) - row.y;
    right = padded_source(row.z + right, WIDTH, PADDING) - row.z;
  }
  *at = row.x + (down * Y_STEP + right * X_STEP + (int)(term % CHANNELS) * TERM_STEP);
#else
  *at = row.x + (int)term * TERM_STEP;
#endif
  return present;
}

// One chunk as words. What is not present is real zero, which as stored is FILL.
INLINE uint4 STEP(load_data)(ARGUMENTS, int3 row, uint chunk) {
  uint raw[8] = {0};
#pragma unroll
  for (int piece = 0; piece < CHUNK / PIECE; ++piece) {
    int at;
    const bool present = STEP(locate_term)(PASS, row, chunk * CHUNK + piece * PIECE, &at);
    const int word = piece * PIECE_BYTES / 4;
#if PIECE_BYTES == 16
    const uint4 v = present ? *(global const uint4*)(DATA + at) : (uint4)FILL;
    raw[word] = v.x, raw[word + 1] = v.y, raw[word + 2] = v.z, raw[word + 3] = v.w;
#elif PIECE_BYTES == 8
    const uint2 v = present ? *(global const uint2*)(DATA + at) : (uint2)FILL;
    raw[word] = v.x, raw[word + 1] = v.y;
#elif PIECE_BYTES == 4
    raw[word] = present ? *(global const uint*)(DATA + at) : FILL;
#elif PIECE_BYTES == 2
    raw[word] |= (uint)(present ? *(global const ushort*)(DATA + at) : (ushort)FILL) << piece % 2 * 16;
#else
    raw[word] |= (uint)(present ? *(global const uchar*)(DATA + at) : (uchar)FILL) << piece % 4 * 8;
#endif
  }
#if ARITHMETIC == HALVES && DATA_BYTES == 4
#define PAIR(i) join_halves(as_float(raw[i]), as_float(raw[i + 1]))
  return (uint4)(PAIR(0), PAIR(2), PAIR(4), PAIR(6));
#elif ARITHMETIC == FLOATS && DATA_BYTES == 2
  return as_uint4((float4)(split_halves(raw[0]), split_halves(raw[1])));
#elif ARITHMETIC == WIDE && DATA_BYTES == 2
  return as_uint4(convert_int4(JOIN(as_, JOIN(DATA_TYPE, 4))((uint2)(raw[0], raw[1]))) - DATA_ZERO);
#elif ARITHMETIC == WIDE
  return as_uint4(convert_int4(JOIN(as_, JOIN(DATA_TYPE, 4))(raw[0])) - DATA_ZERO);
#else
  return (uint4)(raw[0], raw[1], raw[2], raw[3]);
#endif
}

#if STAGE
// Starts to fill the buffer for the steps from `first`.
INLINE void STEP(stage)(ARGUMENTS, const int3* rows, uint first, uint item, local uint4* scratch) {
  if (first >= STEPS && !(STREAMS && MMA)) return;
  const uint chunk = min(first, (uint)(STEPS - 1) / STAGE * STAGE) * SLICES * UNIT_CHUNKS + item % STAGE_CHUNKS;
#pragma unroll
  for (int i = 0; i < OWN_ROWS; ++i) {
    const uint row = item / STAGE_CHUNKS + i * ROWS_APART;
    if (TILE_ROWS % ROWS_APART != 0 && row >= TILE_ROWS) break;
    local uint4* to = BUFFER_OF(first) + (item ^ SWIZZLE(row)) + i * ITEMS;
#if COPIES_IN_BACKGROUND && PIECE_BYTES == 16 && PIECE == CHUNK
    int at;  // with EVEN_ROWS, one address serves them all
    const bool present = STEP(locate_term)(PASS, rows[EVEN_ROWS ? 0 : i], chunk * CHUNK, &at);
    const bool exists = !EVEN_ROWS || ROWS % TILE_ROWS == 0 || i * ROWS_APART < rows[0].y;
    if (FILL == 0 || present) {
      start_copy(to, DATA + (present ? at : 0) + (exists ? i * ROWS_APART * ROW_STEP : 0), present);
    } else {
      *to = FILL;
    }
#else
    *to = STEP(load_data)(PASS, rows[i], chunk);
#endif
  }
  commit_copies();
}
#endif

INLINE void STEP(load_weights)(ARGUMENTS, uint4* b, const uint* quads, uint step, uint slice) {
  if (step >= STEPS && !LOADS_PAST_END) return;
  const uint unit_step = (LOADS_PAST_END ? min(step, (uint)STEPS - 1) : step) * SLICES + slice;
#pragma unroll
  for (int j = 0; j < TN; ++j) {
    global const uint4* from = WEIGHTS + (quads[j] + unit_step * 4 * WORD_STEP);
#pragma unroll
    for (int w = 0; w < 4; ++w)
      b[4 * j + w] = UNIT_STEPS % SLICES == 0 || unit_step < UNIT_STEPS ? from[w * WORD_STEP] : 0;
  }
}

// Adds one chunk's products to the ROW_SUMS sums of one row of a unit and one quad.
INLINE void STEP(multiply)(SUM4* sums, uint4 a, const uint4* b, local uint4* scratch) {
#if MMA
  SUM4 low = (SUM4)(sums[0].x, sums[1].x, sums[0].y, sums[1].y);
  SUM4 high = (SUM4)(sums[0].z, sums[1].z, sums[0].w, sums[1].w);
  if (ARITHMETIC == FLOATS) a = to_pairs(as_float4(a));
#pragma unroll
  for (int turn = 0; turn < (ARITHMETIC == FLOATS ? 2 : 1); ++turn, a = rotate(a, (uint4)16)) {
    low = MULTIPLY(low, b[0], a.xy);
    high = MULTIPLY(high, b[2], a.xy);
    low = MULTIPLY(low, b[1], a.zw);
    high = MULTIPLY(high, b[3], a.zw);
  }
  sums[0] = (SUM4)(low.even, high.even);
  sums[1] = (SUM4)(low.odd, high.odd);
#else
  sums[0] = MULTIPLY(sums[0], a, b);
#endif
}

// The row and first column, within a tile, of one of the sums of a slice's work item.
INLINE uint2 STEP(place)(uint sum, uint peer) {
  const uint lane = peer % UNIT_ITEMS, i = sum / ROW_SUMS / TN, j = sum / ROW_SUMS % TN;
  return (uint2)((i * ROW_UNITS + peer / RUN) * UNIT_SIDE + lane % 4 * 2 + sum % ROW_SUMS,
                 ((j * COLUMN_UNITS + peer % RUN / UNIT_ITEMS) * UNIT_SIDE + lane / 4) * 4);
}

// The same for the work item's output `n` of a round.
INLINE uint2 STEP(output)(uint round, uint n, uint item) {
  return STEP(place)(round * ROUND + (SLICES == 1 ? n : (item + n * ITEMS) / PEERS), item % PEERS);
}

#define RESULT_AT(at) at.x + (batch * BATCH_ROWS), at.y + (batch * BATCH_COLUMNS), (int)(COLUMNS - at.y)

INLINE void STEP(fetch_round)(ARGUMENTS, STEP(Sides) * sides, uint batch, uint2 corner, uint round, uint item) {
#pragma unroll
  for (int n = 0; n < OUTPUTS; ++n) {
    const uint2 at = min(corner + STEP(output)(round, n, item), (uint2)(ROWS - 1, (COLUMNS - 1) / 4 * 4));
    sides[n] = STEP(fetch)(PASS, RESULT_AT(at));
  }
}

// The first row and column of one of a matrix's tiles. Those that run together should share both their data and their
// weights, so a long product goes down one band of columns after another.
INLINE uint2 STEP(corner)(ARGUMENTS, uint tile) {
  const uint band = STREAMS ? 8 : COLUMN_TILES, left = STREAMS ? tile / (band * ROW_TILES) * band : 0;
  const uint width = COLUMN_TILES % band == 0 ? band : min(band, COLUMN_TILES - left), at = tile - left * ROW_TILES;
  return (uint2)(at / width * TILE_ROWS, (left + at % width) * TILE_QUADS * 4);
}

INLINE void STEP(run)(ARGUMENTS, uint tile, uint item, local uint4* scratch, Gate* gate) {
  const uint batch = BATCHED ? tile / COLUMN_TILES / ROW_TILES : 0;
  const uint2 corner = STEP(corner)(PASS, tile - batch * COLUMN_TILES * ROW_TILES);
  const uint lane = item % UNIT_ITEMS, slice = item / RUN % SLICES, peer = item / (RUN * SLICES) * RUN + item % RUN;
  const uint first_row = peer / RUN * UNIT_SIDE + lane / 4;

  uint quads[TN];
#pragma unroll
  for (int j = 0; j < TN; ++j) {
    const uint quad = min(corner.y + STEP(place)(j * ROW_SUMS, peer).y, (uint)COLUMNS - 1) / 4;
    quads[j] = WEIGHT_BATCH(batch) + quad / 8 * PANEL_STEP + (MMA ? lane : quad % 8);
  }
  int3 rows[OWN_ROWS];
#pragma unroll
  for (int i = 0; i < OWN_ROWS; ++i)
    rows[i] = STEP(locate_row)(PASS, batch, corner.x + (STAGE ? item / LOADED_CHUNKS : first_row) + i * ROWS_APART);

  if (!CONSTANT_WEIGHTS) AWAIT();
  uint4 b[AHEAD][4 * TN];
#pragma unroll
  for (int d = 0; d < AHEAD - STREAMS; ++d) {
    if (d < STEPS) STEP(load_weights)(PASS, b[d], quads, d, slice);
  }
  if (CONSTANT_WEIGHTS) AWAIT();

#define OWN_CHUNK(step) (((step) * SLICES + slice) * UNIT_CHUNKS + lane % UNIT_CHUNKS)
#if STAGE
  STEP(stage)(PASS, rows, 0, item, scratch);
#else
  uint4 a[AHEAD][TM];
#pragma unroll
  for (int d = 0; d < AHEAD; ++d) {
#pragma unroll
    for (int i = 0; i < TM; ++i) {
      if (d < STEPS) a[d][i] = STEP(load_data)(PASS, rows[i], OWN_CHUNK(d));
    }
  }
#endif
  STEP(Sides) sides[OUTPUTS];
  if (FETCHES_EARLY) STEP(fetch_round)(PASS, sides, batch, corner, 0, item);

  SUM4 sums[SUMS], totals[TM * ROW_SUMS];  // the second are of the data alone
#pragma unroll
  for (int s = 0; s < SUMS; ++s) sums[s] = totals[s / TN] = 0;

#pragma unroll 1
  for (uint first = 0; first < STEPS; first += SPAN) {
#if STAGE
    finish_copies();
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!(STREAMS && MMA)) STEP(stage)(PASS, rows, first + STAGE, item, scratch);
#endif
#pragma unroll 1
    for (uint inner = 0; inner < SPAN; inner += AHEAD) {
#pragma unroll
      for (int d = 0; d < AHEAD; ++d) {
        const uint step = first + inner + d;
        if (STEPS % SPAN != 0 && step >= STEPS) break;
#if STAGE
        local const uint4* staged =
            BUFFER_OF(first) + (first_row * STAGE_CHUNKS + (OWN_CHUNK(inner + d) ^ SWIZZLE(first_row)));
#endif
#pragma unroll
        for (int i = 0; i < TM; ++i) {
#if STAGE
          const uint4 chunk = staged[i * ROW_UNITS * UNIT_SIDE * STAGE_CHUNKS] ^ FLIP;
#else
          const uint4 chunk = a[d][i] ^ FLIP;
#endif
#pragma unroll
          for (int j = 0; j < TN; ++j) STEP(multiply)(sums + (i * TN + j) * ROW_SUMS, chunk, b[d] + 4 * j, scratch);
#ifdef WEIGHT_ZEROS
          const uint4 ones[4] = {(uint4)0x01010101, (uint4)0x01010101, (uint4)0x01010101, (uint4)0x01010101};
          STEP(multiply)(totals + i * ROW_SUMS, chunk, ones, scratch);
#endif
#if STREAMS
          if (i > 0) continue;
          keep_order();
          if (MMA && d == 0) STEP(stage)(PASS, rows, first + STAGE, item, scratch);
          STEP(load_weights)(PASS, b[1 - d], quads, step + 1, slice);
          keep_order();
#endif
        }
        if (!STREAMS) STEP(load_weights)(PASS, b[d], quads, step + AHEAD, slice);
#if !STAGE
#pragma unroll
        for (int i = 0; i < TM; ++i) {
          if (step + AHEAD < STEPS) a[d][i] = STEP(load_data)(PASS, rows[i], OWN_CHUNK(step + AHEAD));
        }
#endif
      }
    }
  }
  if (STREAMS) finish_copies();

#ifdef WEIGHT_ZEROS  // unsigned, because the sums may wrap on the way
#pragma unroll
  for (int s = 0; s < SUMS; ++s) {
    const uint column = min(corner.y + STEP(place)(s, peer).y, (uint)COLUMNS - 1) / 4 * 4;
    const uint total =
        totals[s / (TN * ROW_SUMS) * ROW_SUMS + s % ROW_SUMS].x - DATA_ZERO * (int)(STEPS * UNIT_CHUNKS * CHUNK);
    sums[s] = as_int4(as_uint4(sums[s]) - total * as_uint4(WEIGHT_ZEROS(column + batch * BATCH_COLUMNS)));
  }
#endif

#pragma unroll
  for (int round = 0; round < SUMS / ROUND; ++round) {
    if (round > 0 || !FETCHES_EARLY) STEP(fetch_round)(PASS, sides, batch, corner, round, item);
#if SLICES > 1
    local SUM4* shares = (local SUM4*)scratch;
    if (STAGE || round > 0) barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int s = 0; s < ROUND; ++s) shares[slice * SLICE_SUMS + s * PEERS + peer] = sums[round * ROUND + s];
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
#pragma unroll
    for (int n = 0; n < OUTPUTS; ++n) {
      const uint2 at = corner + STEP(output)(round, n, item);
      if (at.x < ROWS && at.y < COLUMNS && (ROUND % SLICES == 0 || item + n * ITEMS < ROUND * PEERS)) {
#if SLICES > 1
        SUM4 sum = shares[item + n * ITEMS];
#pragma unroll 16
        for (int other = 1; other < SLICES; ++other) sum += shares[other * SLICE_SUMS + item + n * ITEMS];
#else
        const SUM4 sum = sums[round * ROUND + n];
#endif
        STEP(finish)(PASS, RESULT_AT(at), sides[n], sum);
      }
    }
  }
}
