// AVX2 with FMA, and AVX-VNNI. See level.hpp.
#pragma once

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

using Byte = uint8_t;
constexpr int kTileRows[] = {8, 6};
constexpr double kFloatRate = 45;

// In assembly, because with the intrinsics GCC copies the sums between registers, and spills a full tile.
#ifdef __AVXVNNI__
#define DUNNOCK_DOT_BYTES
constexpr double kWordCost = 1;
DUNNOCK_INLINE I dot_words(I sums, I a, I b) {
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums.raw) : "x"(a.raw), "x"(b.raw));
  return sums;
}
DUNNOCK_INLINE I dot_bytes(I sums, I a, I b) {
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(a.raw), "x"(b.raw));
  return sums;
}
#else
constexpr double kWordCost = 1.3;
DUNNOCK_INLINE I dot_words(I sums, I a, I b) {
  __m256i products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sums.raw), "=&x"(products) : "x"(a.raw), "x"(b.raw));
  return sums;
}
// A Zen keeps its multipliers busier when both products come before their additions.
#define DUNNOCK_WORDS_IN_PAIRS
DUNNOCK_INLINE void dot_words(I (&sums)[2], I a, const I (&b)[2]) {
  __m256i first;
  asm("vpmaddwd %4, %3, %2\n\tvpmaddwd %5, %3, %3\n\tvpaddd %2, %0, %0\n\tvpaddd %3, %1, %1"
      : "+x"(sums[0].raw), "+x"(sums[1].raw), "=&x"(first), "+&x"(a.raw)
      : "x"(b[0].raw), "x"(b[1].raw));
}

#define DUNNOCK_BYTE_PAIRS
/// The products of a's unsigned bytes and b's signed ones, added in twos, in 16 bits. The weights must keep them there.
DUNNOCK_INLINE I pair_sums(I a, I b) { return I{_mm256_maddubs_epi16(a.raw, b.raw)}; }
DUNNOCK_INLINE I word_sums(I words) { return I{_mm256_madd_epi16(words.raw, _mm256_set1_epi16(1))}; }
/// The bytes of each half, in the order of `indices`, which stay in memory.
DUNNOCK_INLINE I shuffled(I bytes, const uint8_t (&indices)[kVectorBytes]) {
  asm("vpshufb %1, %0, %0" : "+x"(bytes.raw) : "m"(reinterpret_cast<const __m256i&>(indices)));
  return bytes;
}
template <class Words>
DUNNOCK_INLINE Words saturated_bytes(Words a, Words b) {
  return Words{_mm256_packus_epi16(a.raw, b.raw)};
}
/// Adds `pair_sums` to sums of 16 bits.
template <int kVectors>
DUNNOCK_INLINE void add_pair_sums(I (&sums)[kVectors], I a, const I (&b)[kVectors]) {
  if constexpr (__m256i first; kVectors == 2) {
    asm("vpmaddubsw %4, %3, %2\n\tvpmaddubsw %5, %3, %3\n\tvpaddw %2, %0, %0\n\tvpaddw %3, %1, %1"
        : "+x"(sums[0].raw), "+x"(sums[1].raw), "=&x"(first), "+&x"(a.raw)
        : "x"(b[0].raw), "x"(b[1].raw));
  } else {
    sums[0] = in_register(I{_mm256_add_epi16(sums[0].raw, pair_sums(a, b[0]).raw)});
  }
}
/// The same to sums of 32 bits. A full tile has no register for the ones.
template <int kVectors>
DUNNOCK_INLINE void dot_pairs(I (&sums)[kVectors], I a, const I (&b)[kVectors]) {
  static constexpr __v8si kOnes{0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001};
  if constexpr (__m256i first; kVectors == 2) {
    asm("vpmaddubsw %4, %3, %2\n\tvpmaddubsw %5, %3, %3\n\tvpmaddwd %6, %2, %2\n\tvpmaddwd %6, %3, %3\n\t"
        "vpaddd %2, %0, %0\n\tvpaddd %3, %1, %1"
        : "+x"(sums[0].raw), "+x"(sums[1].raw), "=&x"(first), "+&x"(a.raw)
        : "x"(b[0].raw), "x"(b[1].raw), "m"(kOnes));
  } else {
    sums[0] = dot_words(sums[0], pair_sums(a, b[0]), splat(kOnes[0]));
  }
}
#endif

// Made in registers: a load from memory that has just been written in pieces would wait for them.
DUNNOCK_INLINE I load_few(const void* from, int64_t bytes) {
  const int64_t whole = bytes / kLaneBytes;
  const I lanes = hn::MaskedLoad(hn::FirstN(kInts, whole), kInts, static_cast<const int32_t*>(from));
  const int64_t rest = bytes % kLaneBytes;
  if (rest == 0) return lanes;
  const auto byte = [&](int64_t i)
                        DUNNOCK_LAMBDA { return static_cast<const uint8_t*>(from)[bytes - rest + i] << 8 * i; };
  const I last = splat(byte(0) | byte(rest / 2) | byte(rest - 1));
  return hn::IfThenElse(hn::Iota(kInts, 0) == splat(static_cast<int32_t>(whole)), last, lanes);
}

DUNNOCK_INLINE void store_few(I v, void* to, int64_t bytes) { store_through_memory(v, to, bytes); }

DUNNOCK_INLINE I round_to_int(F x) { return I{_mm256_cvtps_epi32(x.raw)}; }

DUNNOCK_INLINE F bound(F x, F lo, F hi) { return F{_mm256_min_ps(hi.raw, _mm256_max_ps(lo.raw, x.raw))}; }

DUNNOCK_INLINE I narrow(I a, I b, I c, I d, int32_t zero) {
  const __m256i offset = _mm256_set1_epi16(static_cast<int16_t>(zero));
  const __m256i bytes = _mm256_packus_epi16(_mm256_adds_epi16(_mm256_packs_epi32(a.raw, b.raw), offset),
                                            _mm256_adds_epi16(_mm256_packs_epi32(c.raw, d.raw), offset));
  return I{_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))};
}

template <int kQuarter>
DUNNOCK_INLINE void store_quarter(I v, void* to, int64_t bytes) {
  const __m128i half = kQuarter < 2 ? _mm256_castsi256_si128(v.raw) : _mm256_extracti128_si256(v.raw, 1);
  const int64_t quarter = _mm_extract_epi64(half, kQuarter % 2);
  copy_few<kLanes>(to, &quarter, bytes);
}

// A shuffle looks among 16 entries and gives zero where the index has its top bit set. Each 16 are stored as their
// difference from the 16 before, so that the shuffles which an index has not yet fallen below add up to its entry.
#define DUNNOCK_OWN_LOOK_UP
inline int64_t look_up_vectors(const uint8_t* table, const uint8_t* in, int64_t count, uint8_t* out) {
  __m256i parts[16];
  for (int64_t i = 0; i < 16; ++i) {
    const auto* entries = reinterpret_cast<const __m128i*>(table) + i;
    const __m128i before = i % 8 == 0 ? _mm_setzero_si128() : _mm_loadu_si128(entries - 1);
    parts[i] = _mm256_broadcastsi128_si256(_mm_xor_si128(_mm_loadu_si128(entries), before));
  }
  int64_t done = 0;
  for (; done + kVectorBytes <= count; done += kVectorBytes) {
    const __m256i whole = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(in + done));
    __m256i index = _mm256_and_si256(whole, _mm256_set1_epi8(0x7F));
    __m256i low = _mm256_setzero_si256();
    __m256i high = low;
    DUNNOCK_UNROLL
    for (int i = 0; i < 8; ++i) {
      low = _mm256_xor_si256(low, _mm256_shuffle_epi8(parts[i], index));
      high = _mm256_xor_si256(high, _mm256_shuffle_epi8(parts[8 + i], index));
      index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
    }
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + done), _mm256_blendv_epi8(low, high, whole));
  }
  return done;
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
