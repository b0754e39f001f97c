// Attention, with a softmax that is kept up to date as blocks of keys go by, so that the scores are never stored.
//
// A tile is TILE_QUERIES of one head, and GROUP work items share each query. The queries, and BLOCK keys and values at
// a time, are in local memory as vectors of four, padded with zeros. A work item scores every GROUPth key of a block.
// For the result it then sums every PARTSth key, for one vector.

#define TILE_QUERIES (ITEMS / GROUP)
#define KEY_VECTORS CEIL_DIV(DEPTH, 4)
#define KEY_STEP (KEY_VECTORS | 1)  // an odd one staggers the banks
#define VALUE_VECTORS CEIL_DIV(RESULT_DEPTH, 4)
#define OWN_KEYS (BLOCK / GROUP)
#define PARTS (GROUP / VALUE_VECTORS)

// Loads `rows` by `vectors` into the work item's `held`, from rows that start at `first` and end before `limit`.
#define LOAD_MATRIX(held, load, start, step, first, limit, rows, vectors, columns)                         \
  float4 held[CEIL_DIV(rows * vectors, ITEMS)];                                                            \
  _Pragma("unroll") for (int i = 0; i < CEIL_DIV(rows * vectors, ITEMS); ++i) {                            \
    const uint row = first + (item + i * ITEMS) / vectors, column = (item + i * ITEMS) % vectors * 4;      \
    const float4 v = load(start + (int)min(row, (uint)limit - 1) * step, column, (int)(columns - column)); \
    held[i] = row < limit ? select((float4)0, v, (uint4)(0, 1, 2, 3) + column < (uint4)columns) : 0;       \
  }
#define STORE_MATRIX(held, to, rows, vectors, step)                             \
  _Pragma("unroll") for (int i = 0; i < CEIL_DIV(rows * vectors, ITEMS); ++i) { \
    const uint at = item + i * ITEMS;                                           \
    if (at < rows * vectors) to[at / vectors * step + at % vectors] = held[i];  \
  }

INLINE void STEP(run)(ARGUMENTS, uint tile, uint item, local uint4* scratch, Gate* gate) {
  local float4* queries = (local float4*)scratch;
  local float4* shares = queries + TILE_QUERIES * KEY_STEP;
  local float4* keys = shares + ITEMS;
  local float4* values = keys + BLOCK * KEY_STEP;
  local float* weights = (local float*)(values + BLOCK * VALUE_VECTORS) + item / GROUP * BLOCK;
  const uint head = tile / CEIL_DIV(QUERIES, TILE_QUERIES),
             first_query = tile % CEIL_DIV(QUERIES, TILE_QUERIES) * TILE_QUERIES;
  const uint member = item % GROUP, wanted = first_query + item / GROUP, query = min(wanted, (uint)QUERIES - 1);
  const uint part = member / VALUE_VECTORS, vector = member % VALUE_VECTORS;
  AWAIT();

  LOAD_MATRIX(own_queries, QUERY, QUERY_HEAD(head), QUERY_ROW_STEP, first_query, QUERIES, TILE_QUERIES, KEY_VECTORS,
              DEPTH)
  float most = -INFINITY, total = 0;
  float4 sum = 0;
  for (uint first = 0; first < KEYS; first += BLOCK) {
    LOAD_MATRIX(own_keys, KEY, KEY_HEAD(head), KEY_ROW_STEP, first, KEYS, BLOCK, KEY_VECTORS, DEPTH)
    LOAD_MATRIX(own_values, VALUE, VALUE_HEAD(head), VALUE_ROW_STEP, first, KEYS, BLOCK, VALUE_VECTORS, RESULT_DEPTH)
    float masks[OWN_KEYS];
#pragma unroll
    for (int k = 0; k < OWN_KEYS; ++k) {
      const uint key = first + member + k * GROUP;
      masks[k] = key < KEYS ? MASK(MASK_ROW(head * QUERIES + query), key, 1) : -INFINITY;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (first == 0) STORE_MATRIX(own_queries, queries, TILE_QUERIES, KEY_VECTORS, KEY_STEP)
    STORE_MATRIX(own_keys, keys, BLOCK, KEY_VECTORS, KEY_STEP)
    STORE_MATRIX(own_values, values, BLOCK, VALUE_VECTORS, VALUE_VECTORS)
    barrier(CLK_LOCAL_MEM_FENCE);

    float4 products[OWN_KEYS];
#pragma unroll
    for (int k = 0; k < OWN_KEYS; ++k) products[k] = 0;
#pragma unroll 2
    for (int v = 0; v < KEY_VECTORS; ++v) {
      const float4 q = queries[item / GROUP * KEY_STEP + v];
#pragma unroll
      for (int k = 0; k < OWN_KEYS; ++k)
        products[k] = MULTIPLY_ADD(q, keys[(member + k * GROUP) * KEY_STEP + v], products[k]);
    }
    float scores[OWN_KEYS], new_most = most;
#pragma unroll
    for (int k = 0; k < OWN_KEYS; ++k) {
      scores[k] = (products[k].x + products[k].y + products[k].z + products[k].w) * SCALE + masks[k];
      new_most = fmax(new_most, scores[k]);
    }
    COMBINE_ITEMS(new_most, fmax, (local float*)shares, item, member, GROUP, 1)
    const float centre = new_most == -INFINITY ? 0 : new_most, decay = quick_exp(most - centre);
    most = new_most;
#pragma unroll
    for (int k = 0; k < OWN_KEYS; ++k) weights[member + k * GROUP] = quick_exp(scores[k] - centre);
    barrier(CLK_LOCAL_MEM_FENCE);

    sum *= decay;
    total *= decay;
#pragma unroll 8
    for (uint key = part; key < BLOCK && part < PARTS; key += PARTS) {
      sum = MULTIPLY_ADD((float4)weights[key], values[key * VALUE_VECTORS + vector], sum);
      total += weights[key];
    }
  }

  shares[item] = sum;
  ((local float*)keys)[item] = total;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (part > 0 || wanted != query) return;
  for (uint other = item + VALUE_VECTORS; other < item + PARTS * VALUE_VECTORS; other += VALUE_VECTORS) {
    sum += shares[other];
    total += ((local float*)keys)[other];
  }
  const uint row = head * QUERIES + query;
  const int count = RESULT_DEPTH - vector * 4;
  const float4 result = ZERO_NANS && !(total > 0) ? 0 : sum * (1 / total);
  STEP(finish)(PASS, row, vector * 4, count, STEP(fetch)(PASS, row, vector * 4, count), result);
}
