// NEON on AArch64, with its dot product, and on 32-bit Armv7. See level.hpp.
#pragma once

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

using Byte = int8_t;
constexpr double kFloatRate = HWY_ARCH_ARM_A64 ? 12 : 3;
constexpr double kWordCost = 2;

// Words are multiplied four at a time, as they widen.
#define DUNNOCK_WORDS_APART
DUNNOCK_INLINE I words_apart(I lanes) {
  const int16x8_t words = vreinterpretq_s16_s32(lanes.raw);
#if HWY_ARCH_ARM_A64
  const uint8x16_t order = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
  return I(vreinterpretq_s32_s8(vqtbl1q_s8(vreinterpretq_s8_s16(words), order)));
#else
  const int16x4x2_t parts = vuzp_s16(vget_low_s16(words), vget_high_s16(words));
  return I(vreinterpretq_s32_s16(vcombine_s16(parts.val[0], parts.val[1])));
#endif
}

// In assembly, because with the intrinsics the compilers move the upper halves to registers of their own, and spill.
DUNNOCK_INLINE I dot_words(I sums, I a, I b) {
#if HWY_ARCH_ARM_A64
  asm("smlal %0.4s, %1.4h, %2.4h" : "+w"(sums.raw) : "w"(a.raw), "w"(b.raw));
  asm("smlal2 %0.4s, %1.8h, %2.8h" : "+w"(sums.raw) : "w"(a.raw), "w"(b.raw));
#else
  asm("vmlal.s16 %q0, %e1, %e2" : "+w"(sums.raw) : "w"(a.raw), "w"(b.raw));
  asm("vmlal.s16 %q0, %f1, %f2" : "+w"(sums.raw) : "w"(a.raw), "w"(b.raw));
#endif
  return sums;
}

#ifdef __ARM_FEATURE_DOTPROD
#define DUNNOCK_DOT_BYTES
DUNNOCK_INLINE I dot_bytes(I sums, I a, I b) {
  asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums.raw) : "w"(a.raw), "w"(b.raw));
  return sums;
}
#endif

#if HWY_ARCH_ARM_A64

constexpr int kTileRows[] = {8, 8, 6, 6};

// These stay in the order that they are written in, so that a tile can use every register. The loads are only for
// memory that the function does not write.
#define DUNNOCK_BY_LANE
template <class V, int kOffset>
DUNNOCK_INLINE V load_in_turn(const std::byte* base) {
  V v;
  asm volatile("ldr %q0, [%1, #%c2]" : "=w"(v.raw) : "r"(base), "i"(kOffset));
  return v;
}
/// Only its first kBytes.
template <class V, int kBytes = kVectorBytes>
DUNNOCK_INLINE V load_in_turn(const std::byte* base, intptr_t offset) {
  V v;
  if (kBytes == 2) asm volatile("ldr %h0, [%1, %2]" : "=w"(v.raw) : "r"(base), "r"(offset));
  if (kBytes == 4) asm volatile("ldr %s0, [%1, %2]" : "=w"(v.raw) : "r"(base), "r"(offset));
  if (kBytes > 4) asm volatile("ldr %q0, [%1, %2]" : "=w"(v.raw) : "r"(base), "r"(offset));
  return v;
}

template <Arithmetic kArithmetic>
struct ByLane {
  static constexpr int kElements = kLanes, kParts = kArithmetic == Arithmetic::words ? 2 : 1;

  template <int kLane, int kPart, class V>
  static DUNNOCK_INLINE void add(V& sums, V data, V weights) {
    if constexpr (kArithmetic == Arithmetic::floats) {
      asm volatile("fmla %0.4s, %1.4s, %2.s[%c3]" : "+w"(sums.raw) : "w"(weights.raw), "w"(data.raw), "i"(kLane));
    } else if constexpr (kArithmetic == Arithmetic::bytes) {
      asm volatile("sdot %0.4s, %1.16b, %2.4b[%c3]" : "+w"(sums.raw) : "w"(weights.raw), "w"(data.raw), "i"(kLane));
    } else if constexpr (kPart == 0) {
      asm volatile("smlal %0.4s, %1.4h, %2.h[%c3]" : "+w"(sums.raw) : "w"(weights.raw), "x"(data.raw), "i"(2 * kLane));
    } else {
      asm volatile("smlal2 %0.4s, %1.8h, %2.h[%c3]"
                   : "+w"(sums.raw)
                   : "w"(weights.raw), "x"(data.raw), "i"(2 * kLane + 1));
    }
  }
};

DUNNOCK_INLINE I round_to_int(F x) { return I(vcvtnq_s32_f32(x.raw)); }

#else

constexpr int kTileRows[] = {4, 4};

/// Armv7's vectors only estimate a quotient, so each lane goes through the scalar unit.
DUNNOCK_INLINE F operator/(F a, F b) {
  return F(float32x4_t{a.raw[0] / b.raw[0], a.raw[1] / b.raw[1], a.raw[2] / b.raw[2], a.raw[3] / b.raw[3]});
}

/// Armv7 converts only towards zero. Adding 2^23 rounds a smaller magnitude, and a larger one is whole already.
DUNNOCK_INLINE I round_to_int(F x) {
  const F shifter = hn::IfThenElseZero(hn::Abs(x) < splat(0x1p23F), hn::CopySignToAbs(splat(0x1p23F), x));
  return I(vcvtq_s32_f32((x + shifter - shifter).raw));
}

#endif

DUNNOCK_INLINE I load_few(const void* from, int64_t bytes) {
  int32_t lanes[kLanes] = {};
  copy_few(lanes, from, bytes);
  return hn::LoadU(kInts, lanes);
}

DUNNOCK_INLINE void store_few(I v, void* to, int64_t bytes) { store_through_memory(v, to, bytes); }

DUNNOCK_INLINE F bound(F x, F lo, F hi) { return F(vminq_f32(vmaxq_f32(x.raw, lo.raw), hi.raw)); }

DUNNOCK_INLINE I narrow(I a, I b, I c, I d, int32_t zero) {
  const int16x8_t offset = vdupq_n_s16(static_cast<int16_t>(zero));
  const int16x8_t first = vqaddq_s16(vcombine_s16(vqmovn_s32(a.raw), vqmovn_s32(b.raw)), offset);
  const int16x8_t second = vqaddq_s16(vcombine_s16(vqmovn_s32(c.raw), vqmovn_s32(d.raw)), offset);
  return I(vreinterpretq_s32_s8(vcombine_s8(vqmovn_s16(first), vqmovn_s16(second))));
}

template <int kQuarter>
DUNNOCK_INLINE void store_quarter(I v, void* to, int64_t bytes) {
  const int32_t quarter = vgetq_lane_s32(v.raw, kQuarter);
  copy_few<kLanes>(to, &quarter, bytes);
}

// Each look-up covers a part of the table, and leaves the bytes whose index is not in it.
#define DUNNOCK_OWN_LOOK_UP
inline int64_t look_up_vectors(const uint8_t* table, const uint8_t* in, int64_t count, uint8_t* out) {
#if HWY_ARCH_ARM_A64
  const uint8x16x4_t parts[4] = {vld1q_u8_x4(table), vld1q_u8_x4(table + 64), vld1q_u8_x4(table + 128),
                                 vld1q_u8_x4(table + 192)};
#endif
  int64_t done = 0;
  for (; done + kVectorBytes <= count; done += kVectorBytes) {
    const uint8x16_t index = vld1q_u8(in + done);
    uint8x16_t found = index;
#if HWY_ARCH_ARM_A64
    DUNNOCK_UNROLL
    for (int i = 0; i < 4; ++i) found = vqtbx4q_u8(found, parts[i], vsubq_u8(index, vdupq_n_u8(64 * i)));
#else
    DUNNOCK_UNROLL
    for (int i = 0; i < 8; ++i) {
      uint8x8x4_t part;
      std::memcpy(&part, table + 32 * i, sizeof part);
      const uint8x16_t within = vsubq_u8(index, vdupq_n_u8(32 * i));
      found = vcombine_u8(vtbx4_u8(vget_low_u8(found), part, vget_low_u8(within)),
                          vtbx4_u8(vget_high_u8(found), part, vget_high_u8(within)));
    }
#endif
    vst1q_u8(out + done, found);
  }
  return done;
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
