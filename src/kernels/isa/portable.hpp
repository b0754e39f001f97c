// One lane, in plain C++: for any processor, and the definition of what the other levels do. See level.hpp.
#pragma once

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

using Byte = uint8_t;
constexpr int kTileRows[] = {4, 4, 3};
constexpr double kFloatRate = 3;
constexpr double kWordCost = 2;

DUNNOCK_INLINE I dot_words(I sums, I a, I b) {
  const auto low = static_cast<uint32_t>(static_cast<int16_t>(a.raw) * static_cast<int16_t>(b.raw));
  const auto high = static_cast<uint32_t>((a.raw >> 16) * (b.raw >> 16));
  return splat(static_cast<int32_t>(static_cast<uint32_t>(sums.raw) + low + high));
}

DUNNOCK_INLINE I load_few(const void* from, int64_t bytes) {
  int32_t lane = 0;
  copy_few(&lane, from, bytes);
  return splat(lane);
}

DUNNOCK_INLINE void store_few(I v, void* to, int64_t bytes) { copy_few(to, &v.raw, bytes); }

DUNNOCK_INLINE I round_to_int(F x) { return splat(static_cast<int32_t>(__builtin_lrintf(x.raw))); }

DUNNOCK_INLINE F bound(F x, F lo, F hi) { return x.raw < lo.raw ? lo : x.raw > hi.raw ? hi : x; }

DUNNOCK_INLINE I narrow(I a, I b, I c, I d, int32_t zero) {
  const auto byte = [&](I v) { return static_cast<uint32_t>(least(most(int64_t{v.raw} + zero, 0), 255)); };
  return splat(static_cast<int32_t>(byte(a) | byte(b) << 8U | byte(c) << 16U | byte(d) << 24U));
}

template <int kQuarter>
DUNNOCK_INLINE void store_quarter(I v, void* to, int64_t /*bytes*/) {
  *static_cast<uint8_t*>(to) = static_cast<uint8_t>(v.raw >> (8 * kQuarter));
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
