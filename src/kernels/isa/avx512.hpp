// AVX-512 (F, BW, DQ and VL), and its VNNI. See level.hpp.
#pragma once

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

using Byte = uint8_t;
constexpr int kTileRows[] = {8, 8, 8, 6};
constexpr double kFloatRate = 90;

// In assembly, because with the intrinsics GCC copies the sums between registers, and spills a full tile.
#ifdef __AVX512VNNI__
#define DUNNOCK_DOT_BYTES
constexpr double kWordCost = 1;
DUNNOCK_INLINE I dot_words(I sums, I a, I b) {
  asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
  return sums;
}
DUNNOCK_INLINE I dot_bytes(I sums, I a, I b) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
  return sums;
}
#else
constexpr double kWordCost = 1.3;
DUNNOCK_INLINE I dot_words(I sums, I a, I b) {
  __m512i products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sums.raw), "=&v"(products) : "v"(a.raw), "v"(b.raw));
  return sums;
}
#endif

DUNNOCK_INLINE __mmask64 first_bytes(int64_t count) { return _bzhi_u64(~0ULL, count); }

DUNNOCK_INLINE I load_few(const void* from, int64_t bytes) {
  return I{_mm512_maskz_loadu_epi8(first_bytes(bytes), from)};
}

DUNNOCK_INLINE void store_few(I v, void* to, int64_t bytes) { _mm512_mask_storeu_epi8(to, first_bytes(bytes), v.raw); }

DUNNOCK_INLINE I round_to_int(F x) { return I{_mm512_cvtps_epi32(x.raw)}; }

DUNNOCK_INLINE F bound(F x, F lo, F hi) { return F{_mm512_min_ps(hi.raw, _mm512_max_ps(lo.raw, x.raw))}; }

/// Transposes the 16 lanes as a 4 x 4 matrix, which undoes the way that packs and unpacks keep to 128-bit blocks.
DUNNOCK_INLINE __m512i across_blocks(__m512i v) {
  return _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), v);
}

DUNNOCK_INLINE I narrow(I a, I b, I c, I d, int32_t zero) {
  const __m512i offset = _mm512_set1_epi16(static_cast<int16_t>(zero));
  return I{across_blocks(_mm512_packus_epi16(_mm512_adds_epi16(_mm512_packs_epi32(a.raw, b.raw), offset),
                                             _mm512_adds_epi16(_mm512_packs_epi32(c.raw, d.raw), offset)))};
}

template <int kQuarter>
DUNNOCK_INLINE void store_quarter(I v, void* to, int64_t bytes) {
  const __m128i quarter = _mm512_extracti32x4_epi32(v.raw, kQuarter);
  if (__builtin_constant_p(bytes) && bytes == kLanes) {
    _mm_storeu_si128(static_cast<__m128i*>(to), quarter);
  } else {
    _mm_mask_storeu_epi8(to, static_cast<__mmask16>(first_bytes(bytes)), quarter);
  }
}

#define DUNNOCK_OWN_INTERLEAVE
DUNNOCK_INLINE void interleave_bytes(const I (&rows)[4], I (&lanes)[4]) {
  __m512i r[4];
  DUNNOCK_UNROLL
  for (int i = 0; i < 4; ++i) r[i] = across_blocks(rows[i].raw);
  const __m512i pairs[4] = {_mm512_unpacklo_epi8(r[0], r[1]), _mm512_unpacklo_epi8(r[2], r[3]),
                            _mm512_unpackhi_epi8(r[0], r[1]), _mm512_unpackhi_epi8(r[2], r[3])};
  DUNNOCK_UNROLL
  for (int i = 0; i < 4; i += 2) {
    lanes[i].raw = _mm512_unpacklo_epi16(pairs[i], pairs[i + 1]);
    lanes[i + 1].raw = _mm512_unpackhi_epi16(pairs[i], pairs[i + 1]);
  }
}

// The table is 128 pairs of entries, and each of two permutes of words looks among 64 of them.
#define DUNNOCK_OWN_LOOK_UP
inline int64_t look_up_vectors(const uint8_t* table, const uint8_t* in, int64_t count, uint8_t* out) {
  __m512i parts[4];
  for (int64_t i = 0; i < 4; ++i) parts[i] = _mm512_loadu_si512(table + i * kVectorBytes);
  // The pair for the byte in the top half of each word.
  const auto pair_for = [&](__m512i words) DUNNOCK_LAMBDA {
    const __m512i index = _mm512_srli_epi16(words, 9);
    return _mm512_mask_blend_epi16(_mm512_movepi16_mask(words), _mm512_permutex2var_epi16(parts[0], index, parts[1]),
                                   _mm512_permutex2var_epi16(parts[2], index, parts[3]));
  };
  for (int64_t done = 0; done < count; done += kVectorBytes) {
    const int64_t bytes = least(count - done, kVectorBytes);
    const __m512i v = load_few(in + done, bytes).raw;
    const __m512i even = pair_for(_mm512_slli_epi16(v, 8));
    const __m512i odd = pair_for(v);
    constexpr __mmask64 kOddBytes = 0xAAAAAAAAAAAAAAAAULL;
    const __m512i firsts = _mm512_mask_blend_epi8(kOddBytes, even, _mm512_slli_epi16(odd, 8));
    const __m512i seconds = _mm512_mask_blend_epi8(kOddBytes, _mm512_srli_epi16(even, 8), odd);
    store_few(I{_mm512_mask_blend_epi8(_mm512_test_epi8_mask(v, _mm512_set1_epi8(1)), firsts, seconds)}, out + done,
              bytes);
  }
  return count;
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
