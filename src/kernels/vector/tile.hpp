// A tile of sums in registers, of kRows pixels by kVectors vectors of channels, and how it grows.
#pragma once

#include "kernels/vector/memory.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

#ifdef DUNNOCK_WORDS_APART
constexpr bool kWordsApart = true;
#else
constexpr bool kWordsApart = false;
#endif
constexpr int kPanelVectors = sizeof kTileRows / sizeof kTileRows[0];

template <Arithmetic kArithmetic>
struct Dot {
  using Lane = std::conditional_t<kArithmetic == Arithmetic::floats, float, int32_t>;
  using V = hn::Vec<hn::ScalableTag<Lane>>;

  /// kCount lanes, again and again.
  template <int kCount>
  static DUNNOCK_INLINE V broadcast(const std::byte* from) {
    using Unit = std::conditional_t<kCount == 1, Lane, uint64_t>;
    if constexpr (kCount == 4) {
      return hn::LoadDup128(hn::ScalableTag<Lane>(), reinterpret_cast<const Lane*>(from));
    } else {
      Unit unit;
      std::memcpy(&unit, from, sizeof unit);
      return arranged(hn::BitCast(hn::ScalableTag<Lane>(), hn::Set(hn::ScalableTag<Unit>(), unit)));
    }
  }

  /// Lanes of data, as `add` takes them.
  static DUNNOCK_INLINE V arranged(V data) {
#ifdef DUNNOCK_WORDS_APART
    if constexpr (kArithmetic == Arithmetic::words) return words_apart(data);
#endif
    return data;
  }

  static DUNNOCK_INLINE V add(V sums, V data, V weights) {
    if constexpr (kArithmetic == Arithmetic::floats) {
      return hn::MulAdd(data, weights, sums);
    } else if constexpr (kArithmetic == Arithmetic::words) {
      return dot_words(sums, data, weights);
    } else {
#ifdef DUNNOCK_DOT_BYTES
      return dot_bytes(sums, data, weights);
#endif
    }
  }

  /// The same data times a row of weights.
  template <int kVectors>
  static DUNNOCK_INLINE void add_row(V (&sums)[kVectors], V data, const V (&weights)[kVectors]) {
#ifdef DUNNOCK_WORDS_IN_PAIRS
    if constexpr (kArithmetic == Arithmetic::words && kVectors == 2) return dot_words(sums, data, weights);
#endif
    DUNNOCK_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[v] = add(sums[v], data, weights[v]);
  }
};

/// Brings the next panel into the second-level cache, a little at each step.
struct Fetcher {
  uintptr_t upcoming = 0;
  int64_t step = 0;

  template <int kLines>
  DUNNOCK_INLINE void fetch() {
    DUNNOCK_UNROLL
    for (int line = 0; line < kLines; ++line)  // NOLINTNEXTLINE(performance-no-int-to-ptr)
      __builtin_prefetch(reinterpret_cast<const void*>(upcoming + line * kCacheLine), 0, 2);
    if (kLines > 0) upcoming += step;
  }
};

/// Its lines for each step. A low tile reads its weights as fast as they can come, and a narrow one has no load to
/// spare. Arm's cores multiply slowly enough for their own prefetching.
template <int kRows, int kVectors>
constexpr int kFetches =
    HWY_ARCH_ARM || kVectors == 1 || kRows < 3 ? 0 : (kVectors * kVectorBytes / 2 + kCacheLine - 1) / kCacheLine;

/// Places that are evenly spaced. On x86 an address can add 1, 2 or 4 times a register, so a pointer serves five of
/// them. Elsewhere it steps to each.
template <class Pointer>
struct Spaced {
  Pointer at;
  intptr_t step, triple = HWY_ARCH_X86 ? running(3 * step) : 0;

  /// Call it for each `i` in turn.
  DUNNOCK_INLINE Pointer next(int i) {
    constexpr int kServed = HWY_ARCH_X86 ? 5 : 1;
    if (i > 0 && i % kServed == 0) at = running(at + kServed * step);
    asm volatile("" : "+r"(step));  // or the compiler works out all its multiples beforehand, and spills them
    return at + (i % kServed == 3 ? triple : i % kServed * step);
  }
};

/// Calls `f(row, vector)` for the whole tile.
template <int kRows, int kVectors, class Body>
DUNNOCK_INLINE void for_tile(Body f) {
  DUNNOCK_UNROLL
  for (int row = 0; row < kRows; ++row) {
    DUNNOCK_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) f(row, vector);
  }
}

/// Calls `f.template operator()<i>()` for each i below kCount.
template <int kCount, class Body>
DUNNOCK_INLINE void for_constants(Body f) {
  if constexpr (kCount > 0) {
    for_constants<kCount - 1>(f);
    f.template operator()<kCount - 1>();
  }
}

/// Calls `f.template operator()<n>()` with the number of units, from 1 to kMost, that the channels take.
template <int kMost, int64_t kUnit, class Body>
DUNNOCK_INLINE void with_width(int64_t channels, Body f) {
  if constexpr (kMost > 1) {
    if (channels <= (kMost - 1) * kUnit) return with_width<kMost - 1, kUnit>(channels, f);
  }
  f.template operator()<kMost>();
}

/// Compiles `f` once for each value of a condition that it tests again and again.
template <class Body>
DUNNOCK_INLINE void unswitched(bool condition, Body f) {
  condition ? f() : f();  // NOLINT(bugprone-branch-clone,misc-redundant-expression)
}

/// For the end of a loop that sums. GCC would otherwise keep a copy of the sums in it for each type that they are later
/// used as, and spill.
template <class V, int kRows, int kVectors>
DUNNOCK_INLINE void settle(V (&sums)[kRows][kVectors]) {
  for_tile<kRows, kVectors>([&](int r, int v) DUNNOCK_LAMBDA { sums[r][v] = in_register(sums[r][v]); });
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
