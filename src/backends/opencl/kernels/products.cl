// The inner products of gemm.cl.
//
// A word is 32 bits along the axis that is summed: one float, two halves, four signed bytes or one wide integer. A
// chunk is four words. Each multiply_ function adds the products of one chunk of data with the same chunk of four
// columns of weights, where b[w] holds word w of those columns.

#define FLOATS 0
#define HALVES 1
#define BYTES 2
#define WIDE 3
#define WORD_TERMS (ARITHMETIC == BYTES ? 4 : ARITHMETIC == HALVES ? 2 : 1)  // within a template

INLINE float2 split_halves(uint word) { return (float2)(from_f16(word & 0xFFFF), from_f16(word >> 16)); }
#if defined(PTX) && defined(MATRIX_UNITS)
INLINE uint join_halves(float low, float high) {
  uint word;
  __asm__("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}
#else
INLINE uint join_halves(float low, float high) { return to_f16(low) | (uint)to_f16(high) << 16; }
#endif

INLINE float4 multiply_floats(float4 sums, uint4 a, const uint4* b) {
  sums = MULTIPLY_ADD((float4)as_float(a.x), as_float4(b[0]), sums);
  sums = MULTIPLY_ADD((float4)as_float(a.y), as_float4(b[1]), sums);
  sums = MULTIPLY_ADD((float4)as_float(a.z), as_float4(b[2]), sums);
  return MULTIPLY_ADD((float4)as_float(a.w), as_float4(b[3]), sums);
}

#ifdef HAS_cl_khr_fp16
#define HALF_ARITHMETIC
#define HALF_MULTIPLY_ADD(x, y, z) mad(x, y, (half8)(z))
#endif

#ifdef HALF_ARITHMETIC
// Only four products are ever added as halves, so a long sum neither overflows nor drifts.
INLINE float4 multiply_halves(float4 sums, uint4 a, const uint4* b) {
  half8 pairs = HALF_MULTIPLY_ADD(as_half8((uint4)a.x), as_half8(b[0]), 0);
  pairs = HALF_MULTIPLY_ADD(as_half8((uint4)a.y), as_half8(b[1]), pairs);
  pairs = HALF_MULTIPLY_ADD(as_half8((uint4)a.z), as_half8(b[2]), pairs);
  pairs = HALF_MULTIPLY_ADD(as_half8((uint4)a.w), as_half8(b[3]), pairs);
  return sums + convert_float4(pairs.even) + convert_float4(pairs.odd);
}
#else
INLINE float4 multiply_half_words(float4 sums, uint a, uint4 b) {
  const float2 x = split_halves(a);
  const float8 w = (float8)(split_halves(b.x), split_halves(b.y), split_halves(b.z), split_halves(b.w));
  return MULTIPLY_ADD((float4)x.y, w.odd, MULTIPLY_ADD((float4)x.x, w.even, sums));
}
INLINE float4 multiply_halves(float4 sums, uint4 a, const uint4* b) {
  sums = multiply_half_words(multiply_half_words(sums, a.x, b[0]), a.y, b[1]);
  return multiply_half_words(multiply_half_words(sums, a.z, b[2]), a.w, b[3]);
}
#endif

#if defined(PTX)
INLINE int add_byte_products(int sum, uint a, uint b) {
  __asm__("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}
#elif defined(HAS_cl_arm_integer_dot_product_accumulate_int8)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable
INLINE int add_byte_products(int sum, uint a, uint b) { return arm_dot_acc(as_char4(a), as_char4(b), sum); }
#elif defined(HAS_cl_arm_integer_dot_product_int8)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
INLINE int add_byte_products(int sum, uint a, uint b) { return sum + arm_dot(as_char4(a), as_char4(b)); }
#elif defined(HAS_cl_khr_integer_dot_product) && defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
INLINE int add_byte_products(int sum, uint a, uint b) { return sum + dot_4x8packed_ss_int(a, b); }
#else
INLINE int add_byte_products(int sum, uint a, uint b) {
  const int4 products = convert_int4(as_char4(a)) * convert_int4(as_char4(b));
  return sum + products.x + products.y + products.z + products.w;
}
#endif

INLINE int4 multiply_byte_words(int4 sums, uint a, uint4 b) {
  return (int4)(add_byte_products(sums.x, a, b.x), add_byte_products(sums.y, a, b.y), add_byte_products(sums.z, a, b.z),
                add_byte_products(sums.w, a, b.w));
}
INLINE int4 multiply_bytes(int4 sums, uint4 a, const uint4* b) {
  sums = multiply_byte_words(multiply_byte_words(sums, a.x, b[0]), a.y, b[1]);
  return multiply_byte_words(multiply_byte_words(sums, a.z, b[2]), a.w, b[3]);
}

// For 17 bits by 9, where a chunk's products fit an int.
INLINE long4 multiply_mixed(long4 sums, uint4 a, const uint4* b) {
  return sums + convert_long4(as_int4(a.x * b[0] + a.y * b[1] + a.z * b[2] + a.w * b[3]));
}
INLINE long4 multiply_wide(long4 sums, uint4 a, const uint4* b) {
  const long4 x = convert_long4(as_int4(a));
  return sums + x.x * convert_long4(as_int4(b[0])) + x.y * convert_long4(as_int4(b[1])) +
         x.z * convert_long4(as_int4(b[2])) + x.w * convert_long4(as_int4(b[3]));
}

// A float as two halves that add up to it. With one word's halves swapped as well, two products of words are that of
// the floats.
INLINE uint to_pair(float x) {
  const float head = as_float(as_uint(x) & 0xFFFFE000u);
  return join_halves(head, x - head);
}
INLINE uint4 to_pairs(float4 x) { return (uint4)(to_pair(x.x), to_pair(x.y), to_pair(x.z), to_pair(x.w)); }

// The matrix instructions are run by a warp of 32, in which lane 4g + t holds chunk t of row g of the data, and chunk t
// of the columns 4g to 4g + 3. It gets those columns' sums for the rows 2t and 2t + 1. The weights are the first
// operand, because pack.cl can put them in the order that its registers need, and the data is in the second's already.
#if defined(PTX) && defined(MATRIX_UNITS)
#define MMA_OPERANDS " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
INLINE float4 mma_halves(float4 c, uint4 a, uint2 b) {
  float x = c.x, y = c.y, z = c.z, w = c.w;
  __asm__ volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32" MMA_OPERANDS
                   : "+f"(x), "+f"(y), "+f"(z), "+f"(w)
                   : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
  return (float4)(x, y, z, w);
}
INLINE int4 mma_bytes(int4 c, uint4 a, uint2 b) {
  int x = c.x, y = c.y, z = c.z, w = c.w;
  __asm__ volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32" MMA_OPERANDS
                   : "+r"(x), "+r"(y), "+r"(z), "+r"(w)
                   : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
  return (int4)(x, y, z, w);
}

// Copies a chunk to local memory without waiting for it, or writes zeros there.
#define COPIES_IN_BACKGROUND 1
INLINE void start_copy(local uint4* to, global const void* from, bool present) {
  __asm__ volatile("cp.async.ca.shared.global.L2::256B [%0], [%1], 16, %2;" ::"r"((uint)(size_t)to), "l"(from),
                   "r"(present ? 16 : 0)
                   : "memory");
}
INLINE void commit_copies(void) { __asm__ volatile("cp.async.commit_group;" ::: "memory"); }
INLINE void finish_copies(void) { __asm__ volatile("cp.async.wait_group 0;" ::: "memory"); }

// The assembler moves no load or store across this.
INLINE void keep_order(void) { __asm__ volatile("bar.warp.sync 0xffffffff;" ::: "memory"); }
#else
#define COPIES_IN_BACKGROUND 0
INLINE void commit_copies(void) {}
INLINE void finish_copies(void) {}
INLINE void keep_order(void) {}
#endif
