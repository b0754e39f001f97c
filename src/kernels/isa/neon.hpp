// AArch64 NEON, and its dot product. See level.hpp.
#pragma once

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

using Byte = int8_t;
constexpr int kTileRows[] = {8, 8, 8, 5};
constexpr double kFloatRate = 12;

DUNNOCK_INLINE I dot_words(I sums, I a, I b) {
  const int16x8_t x = vreinterpretq_s16_s32(a.raw);
  const int16x8_t y = vreinterpretq_s16_s32(b.raw);
  // The halves of each operand are parted once, for all the products that it takes part in.
  const int32x4_t low = vmlal_s16(sums.raw, vmovn_s32(vreinterpretq_s32_s16(x)), vmovn_s32(vreinterpretq_s32_s16(y)));
  return I(vmlal_s16(low, vshrn_n_s32(a.raw, 16), vshrn_n_s32(b.raw, 16)));
}

#ifdef __ARM_FEATURE_DOTPROD
#define DUNNOCK_DOT_BYTES
DUNNOCK_INLINE I dot_bytes(I sums, I a, I b) {
  return I(vdotq_s32(sums.raw, vreinterpretq_s8_s32(a.raw), vreinterpretq_s8_s32(b.raw)));
}
#endif

DUNNOCK_INLINE I load_few(const void* from, int64_t bytes) {
  int32_t lanes[kLanes] = {};
  copy_few(lanes, from, bytes);
  return hn::LoadU(kInts, lanes);
}

DUNNOCK_INLINE void store_few(I v, void* to, int64_t bytes) { copy_few(to, &v.raw, bytes); }

DUNNOCK_INLINE I round_to_int(F x) { return I(vcvtnq_s32_f32(x.raw)); }

DUNNOCK_INLINE F bound(F x, F lo, F hi) { return F(vminq_f32(vmaxq_f32(x.raw, lo.raw), hi.raw)); }

DUNNOCK_INLINE I narrow(I a, I b, I c, I d, int32_t zero) {
  const int16x8_t offset = vdupq_n_s16(static_cast<int16_t>(zero));
  const int16x8_t first = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(a.raw), b.raw), offset);
  const int16x8_t second = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(c.raw), d.raw), offset);
  return I(vreinterpretq_s32_s8(vqmovn_high_s16(vqmovn_s16(first), second)));
}

template <int kQuarter>
DUNNOCK_INLINE void store_quarter(I v, void* to, int64_t bytes) {
  const int32_t quarter = vgetq_lane_s32(v.raw, kQuarter);
  copy_few<kLanes>(to, &quarter, bytes);
}

#define DUNNOCK_OWN_LOOK_UP
inline int64_t look_up_vectors(const uint8_t* table, const uint8_t* in, int64_t count, uint8_t* out) {
  const uint8x16x4_t parts[4] = {vld1q_u8_x4(table), vld1q_u8_x4(table + 64), vld1q_u8_x4(table + 128),
                                 vld1q_u8_x4(table + 192)};
  int64_t done = 0;
  for (; done + kVectorBytes <= count; done += kVectorBytes) {
    const uint8x16_t index = vld1q_u8(in + done);
    uint8x16_t found = vqtbl4q_u8(parts[0], index);
    DUNNOCK_UNROLL
    for (int i = 1; i < 4; ++i) found = vqtbx4q_u8(found, parts[i], vsubq_u8(index, vdupq_n_u8(64 * i)));
    vst1q_u8(out + done, found);
  }
  return done;
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
