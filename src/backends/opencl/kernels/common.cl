// What every program starts with: element types, the formulas of ir/quantized.hpp, and padding.
//
// The other files are either shared like this one, or templates. A template is pasted once for each step, after that
// step's macros, and defines `STEP(run)`, which computes one tile with one work group of ITEMS. It calls AWAIT() once,
// in every work item, before it touches local memory or anything that another step writes.
//
// PTX is defined on NVIDIA's devices, whose compiler takes inline assembly, and HAS_NAME for an extension NAME.

#pragma OPENCL FP_CONTRACT OFF
#ifdef HAS_cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

#define INLINE static inline __attribute__((always_inline))
#define JOIN_EXPANDED(a, b) a##b
#define JOIN(a, b) JOIN_EXPANDED(a, b)
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))

// The chunks of local memory before a step's own. A test that emulates the matrix instructions asks for some.
#ifndef SPARE_SCRATCH
#define SPARE_SCRATCH 0
#endif

// Where fma is not known to be fast, it may be emulated.
#if defined(PTX) || defined(FP_FAST_FMAF)
#define MULTIPLY_ADD fma
#else
#define MULTIPLY_ADD mad
#endif

// Both kinds of 16-bit float are kept in memory as ushort.

#ifdef PTX
INLINE float from_f16(ushort bits) {
  float x;
  __asm__("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
INLINE ushort to_f16(float x) {
  ushort bits;
  __asm__("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
// A product that is rounded. The assembler may fuse a plain one with an addition, whatever the source says.
INLINE float times(float x, float y) {
  float product;
  __asm__("mul.rn.f32 %0, %1, %2;" : "=f"(product) : "f"(x), "f"(y));
  return product;
}
#else
INLINE float from_f16(ushort bits) { return vload_half(0, (const private half*)&bits); }
INLINE ushort to_f16(float x) {
  ushort bits;
  vstore_half_rte(x, 0, (private half*)&bits);
  return bits;
}
INLINE float times(float x, float y) { return x * y; }
#endif

INLINE float from_bf16(ushort bits) { return as_float((uint)bits << 16); }
INLINE ushort to_bf16(float x) {
  const uint bits = as_uint(x);
  return isnan(x) ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

INLINE float4 from_f16x4(ushort4 v) { return (float4)(from_f16(v.x), from_f16(v.y), from_f16(v.z), from_f16(v.w)); }
INLINE float4 from_bf16x4(ushort4 v) { return as_float4(convert_uint4(v) << 16); }

// For types of up to 16 bits. fmax turns NaN into the least value.
INLINE int to_steps(float scaled, int zero_point, int lo, int hi) {
  return convert_int_rte(fmin(fmax(scaled, (float)(lo - zero_point)), (float)(hi - zero_point))) + zero_point;
}

INLINE long to_wide_steps(float scaled, int zero_point, long lo, long hi) {
  return clamp(convert_long_rte(fmin(fmax(scaled, -0x1p40f), 0x1p40f)) + zero_point, lo, hi);
}

// The exact sum, rounded once. If it overflows, half of it with a sticky last bit rounds in the same way.
INLINE float biased_sum(int sum, int bias) {
  const int wrapped = as_int(as_uint(sum) + as_uint(bias));
  return ((wrapped ^ sum) & (wrapped ^ bias)) < 0 ? 2 * (float)(hadd(sum, bias) | (wrapped & 1)) : (float)wrapped;
}

// base/window.hpp's PadMode.
#define PAD_CONSTANT 0
#define PAD_REFLECT 1
#define PAD_SYMMETRIC 2
#define PAD_EDGE 3
#define PAD_WRAP 4

// The element of an axis that a position repeats. In constant mode it is only some element that can be read.
INLINE int padded_source(int position, int size, int mode) {
  if (mode == PAD_CONSTANT || mode == PAD_EDGE) return clamp(position, 0, size - 1);
  if ((uint)position < (uint)size) return position;
  const int period = mode == PAD_WRAP ? size : mode == PAD_SYMMETRIC ? 2 * size : max(2 * size - 2, 1);
  const int at = (position % period + period) % period;
  return at < size ? at : period - at - (mode == PAD_SYMMETRIC);
}

// Combines `value` over `count` work items that are `stride` apart, of which this is number `place`. All get the total.
#define COMBINE_ITEMS(value, combine, memory, item, place, count, stride)                              \
  if ((count) > 1) {                                                                                   \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                      \
    (memory)[item] = value;                                                                            \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                      \
    const uint first = (item) - (place) * (stride), radix = (count) > 32 ? (count) / 16 : 1;           \
    if (radix > 1) {                                                                                   \
      if ((place) < 16) {                                                                              \
        for (uint i = 1; i < radix; ++i) {                                                             \
          const uint other = (item) + 16 * i * (stride);                                               \
          value = combine(value, (memory)[other]);                                                     \
        }                                                                                              \
        (memory)[item] = value;                                                                        \
      }                                                                                                \
      barrier(CLK_LOCAL_MEM_FENCE);                                                                    \
    }                                                                                                  \
    value = (memory)[first];                                                                           \
    for (uint i = 1; i < (count) / radix; ++i) value = combine(value, (memory)[first + i * (stride)]); \
  }

#define SUM_OF(x, y) ((x) + (y))
#define PRODUCT_OF(x, y) ((x) * (y))
// These two give NaN if either operand is, for scalars and vectors alike.
#define MAX_OF(x, y) ((((x) > (y)) | ((x) != (x))) ? (x) : (y))
#define MIN_OF(x, y) ((((x) < (y)) | ((x) != (x))) ? (x) : (y))
