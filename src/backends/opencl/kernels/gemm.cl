// Every matrix product and dense convolution: BATCHES of [ROWS, TERMS] data by [TERMS, COLUMNS] packed weights.
//
// The data is read where it lies, in pieces of PIECE elements. With a WINDOW, a row is an output pixel and a term is a
// tap and a channel. A unit, which is one work item or with MMA one warp, keeps the sums of TM of its rows by TN of its
// quads of columns. A tile has ROW_UNITS by COLUMN_UNITS units, and SLICES copies of those share out the terms.
//
// Loads run AHEAD steps before their use. Weights always go straight to registers. The data goes through local memory
// only if STAGE, the steps that one buffer holds, is not 0.

#define UNIT_ITEMS (MMA ? 32 : 1)
#define UNIT_SIDE (MMA ? 8 : 1)  // its rows, and its quads
#define UNIT_CHUNKS (MMA ? 4 : 1)
#define ROW_SUMS (MMA ? 2 : 1)
#define SUMS (TM * ROW_SUMS * TN)
#define TILE_ROWS (ROW_UNITS * UNIT_SIDE * TM)
#define TILE_QUADS (COLUMN_UNITS * UNIT_SIDE * TN)
#define RUN (UNIT_ITEMS * COLUMN_UNITS)  // neighbouring work items of one slice
#define PEERS (RUN * ROW_UNITS)          // all those of one slice

#define CHUNK (ARITHMETIC == BYTES ? 16 : ARITHMETIC == HALVES ? 8 : 4)
#define UNIT_STEPS CEIL_DIV(TERMS, CHUNK* UNIT_CHUNKS)
#define STEPS CEIL_DIV(UNIT_STEPS, SLICES)
#define SPAN (STAGE ? STAGE : AHEAD)
#define PIECE_BYTES (PIECE * DATA_BYTES)

#define STAGE_CHUNKS (STAGE * SLICES * UNIT_CHUNKS)
// A stage holds whole rows, which the background copies need to be quick. Odd rows swap each two runs of four chunks,
// so that the two rows which a quarter of a warp reads are in different banks.
#define STAGED_AT(row, chunk) ((row)*STAGE_CHUNKS + ((chunk) ^ (MMA ? (row) % 2 * 4 : 0)))
#define BUFFER_OF(first) (scratch + (first) / STAGE % 2 * TILE_ROWS * STAGE_CHUNKS)
#if STAGE
#define LOADED_CHUNKS STAGE_CHUNKS  // of a row, at a time
#define OWN_ROWS CEIL_DIV(TILE_ROWS* STAGE_CHUNKS, ITEMS)
#else
#define LOADED_CHUNKS (SLICES * UNIT_CHUNKS)
#define OWN_ROWS TM
#endif

// Sums are finished in rounds of ROUND for each work item of a slice.
#define OUTPUTS CEIL_DIV(ROUND, SLICES)
#define SLICE_SUMS (ROUND * PEERS + (RUN < 8 ? RUN : 0))

// Where a row starts, and the corner of its window.
INLINE int3 STEP(locate_row)(ARGUMENTS, uint batch, uint row) {
  row = min(row, (uint)ROWS - 1);
#if WINDOW
  const int y = (int)(row / OUT_WIDTH % OUT_HEIGHT) * STRIDE_Y - TOP, x = (int)(row % OUT_WIDTH) * STRIDE_X - LEFT;
  return (int3)(DATA_BATCH(batch) + (int)(row / OUT_WIDTH / OUT_HEIGHT) * IMAGE_STEP + y * Y_STEP + x * X_STEP, y, x);
#else
  return (int3)(DATA_BATCH(batch) + DATA_ROW(row), 0, 0);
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
// Fills the buffer for the steps from `first`.
INLINE void STEP(stage)(ARGUMENTS, const int3* rows, uint first, uint item, local uint4* scratch) {
  const uint column = item % STAGE_CHUNKS, chunk = first * SLICES * UNIT_CHUNKS + column;
#pragma unroll
  for (int i = 0; i < OWN_ROWS; ++i) {
    const uint row = (item + i * ITEMS) / STAGE_CHUNKS;
    if (TILE_ROWS * STAGE_CHUNKS % ITEMS != 0 && row >= TILE_ROWS) break;
    local uint4* to = BUFFER_OF(first) + STAGED_AT(row, column);
#if COPIES_IN_BACKGROUND && PIECE_BYTES == 16 && PIECE == CHUNK
    int at;
    const bool present = STEP(locate_term)(PASS, rows[i], chunk * CHUNK, &at);
    if (FILL == 0 || present) {
      start_copy(to, DATA + (present ? at : 0), present);
    } else {
      *to = FILL;
    }
#else
    *to = STEP(load_data)(PASS, rows[i], chunk);
#endif
  }
}
#endif

INLINE void STEP(load_weights)(ARGUMENTS, uint4* b, const uint* quads, uint unit_step) {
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
  const SUM4 low = MULTIPLY(MULTIPLY((SUM4)(sums[0].x, sums[1].x, sums[0].y, sums[1].y), b[0], a.xy), b[1], a.zw);
  const SUM4 high = MULTIPLY(MULTIPLY((SUM4)(sums[0].z, sums[1].z, sums[0].w, sums[1].w), b[2], a.xy), b[3], a.zw);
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

INLINE void STEP(run)(ARGUMENTS, uint tile, uint item, local uint4* scratch, Gate* gate) {
  const uint column_tiles = CEIL_DIV(COLUMNS, 4 * TILE_QUADS), row_tiles = CEIL_DIV(ROWS, TILE_ROWS);
  const uint batch = BATCHED ? tile / column_tiles / row_tiles : 0;
  const uint2 corner =
      (uint2)((tile / column_tiles - batch * row_tiles) * TILE_ROWS, tile % column_tiles * TILE_QUADS * 4);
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
  for (int i = 0; i < OWN_ROWS; ++i) {
    const uint row = STAGE ? (item + i * ITEMS) / LOADED_CHUNKS : first_row + i * ROW_UNITS * UNIT_SIDE;
    rows[i] = STEP(locate_row)(PASS, batch, corner.x + row);
  }

  if (!CONSTANT_WEIGHTS) AWAIT();
  uint4 b[AHEAD][4 * TN];
#pragma unroll
  for (int d = 0; d < AHEAD; ++d) {
    if (d < STEPS) STEP(load_weights)(PASS, b[d], quads, d * SLICES + slice);
  }
  if (CONSTANT_WEIGHTS) AWAIT();

#define OWN_CHUNK(step) (((step)*SLICES + slice) * UNIT_CHUNKS + lane % UNIT_CHUNKS)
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
    if (first + STAGE < STEPS) STEP(stage)(PASS, rows, first + STAGE, item, scratch);
#endif
#pragma unroll 1
    for (uint inner = 0; inner < SPAN; inner += AHEAD) {
#pragma unroll
      for (int d = 0; d < AHEAD; ++d) {
        const uint step = first + inner + d;
        if (STEPS % SPAN != 0 && step >= STEPS) break;
#pragma unroll
        for (int i = 0; i < TM; ++i) {
#if STAGE
          const uint4 chunk =
              BUFFER_OF(first)[STAGED_AT(first_row, OWN_CHUNK(inner + d)) + i * ROW_UNITS * UNIT_SIDE * STAGE_CHUNKS] ^
              FLIP;
#else
          const uint4 chunk = a[d][i] ^ FLIP;
#endif
#pragma unroll
          for (int j = 0; j < TN; ++j) STEP(multiply)(sums + (i * TN + j) * ROW_SUMS, chunk, b[d] + 4 * j, scratch);
#ifdef WEIGHT_ZEROS
          const uint4 ones[4] = {(uint4)0x01010101, (uint4)0x01010101, (uint4)0x01010101, (uint4)0x01010101};
          STEP(multiply)(totals + i * ROW_SUMS, chunk, ones, scratch);
#endif
        }
#if LOADS_PAST_END  // A needless load at the end may cost less than a branch, across which nothing overlaps.
        STEP(load_weights)(PASS, b[d], quads, min(step + AHEAD, (uint)STEPS - 1) * SLICES + slice);
#else
        if (step + AHEAD < STEPS) {
          STEP(load_weights)(PASS, b[d], quads, (step + AHEAD) * SLICES + slice);
#if !STAGE
#pragma unroll
          for (int i = 0; i < TM; ++i) a[d][i] = STEP(load_data)(PASS, rows[i], OWN_CHUNK(step + AHEAD));
#endif
        }
#endif
      }
    }
  }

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
