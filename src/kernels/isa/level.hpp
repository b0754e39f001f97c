// The vectors of the level that a file of vector/ is being compiled for, and that level's own instructions.
//
// Nothing here or in vector/ may have external linkage, except the functions that fill the table: the linker could keep
// a copy that was compiled for a wide level, and hand it to a processor that cannot run it. A test checks that.
#pragma once

#include <hwy/highway.h>

#include <cstring>
#include <type_traits>
#include <utility>

#include "kernels/table.hpp"

#define DUNNOCK_INLINE inline __attribute__((always_inline))
#define DUNNOCK_LAMBDA __attribute__((always_inline))
#define DUNNOCK_UNROLL _Pragma("GCC unroll 32")

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<int32_t> kInts;
using F = hn::Vec<decltype(kFloats)>;
using I = hn::Vec<decltype(kInts)>;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);
constexpr int64_t kVectorBytes = kLanes * kLaneBytes;

DUNNOCK_INLINE F splat(float value) { return hn::Set(kFloats, value); }
DUNNOCK_INLINE I splat(int32_t value) { return hn::Set(kInts, value); }
DUNNOCK_INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
DUNNOCK_INLINE int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }

/// Keeps a vector in a register. GCC would otherwise load it again for each instruction that uses it.
template <class V>
DUNNOCK_INLINE V in_register(V v) {
#if HWY_TARGET != HWY_SCALAR && HWY_ARCH_X86
  asm("" : "+v"(v.raw));
#elif HWY_TARGET != HWY_SCALAR
  asm("" : "+w"(v.raw));
#endif
  return v;
}

/// Keeps a pointer as one register that runs on. The compiler would otherwise spill an offset for each step.
template <class Pointer>
DUNNOCK_INLINE Pointer running(Pointer pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

/// Copies from 1 to kMost bytes, without a call.
template <int64_t kMost = kVectorBytes>
DUNNOCK_INLINE void copy_few(void* to, const void* from, int64_t bytes) {
  constexpr int64_t kHalf = kMost / 2;
  if (kMost == 1 || bytes >= kMost) {
    std::memcpy(to, from, kMost);
  } else if constexpr (kMost > 1) {
    if (kHalf == 1 || bytes <= kHalf) return copy_few<kHalf>(to, from, bytes);
    std::memcpy(to, from, kHalf);
    std::memcpy(static_cast<char*>(to) + bytes - kHalf, static_cast<const char*>(from) + bytes - kHalf, kHalf);
  }
}

/// Stores the first bytes of a vector. If GCC saw them come from the vector itself, it would keep that on the stack for
/// all its life, even in the loop that sums it.
DUNNOCK_INLINE void store_through_memory(I v, void* to, int64_t bytes) {
  alignas(kVectorBytes) int32_t lanes[kLanes];
  hn::Store(v, kInts, lanes);
  copy_few(to, running(&lanes[0]), bytes);
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL

// Each of these defines:
//   Byte                       the type of quantized bytes
//   kTileRows                  the pixels in a GEMM tile of 1, 2, ... vectors of channels
//   kFloatRate, kWordCost      see Kernels
//   dot_words(sums, a, b)      adds the two products of 16-bit halves in each lane
//   dot_bytes(sums, a, b)      if DUNNOCK_DOT_BYTES: adds the four products of a's Bytes and b's int8s in each lane
//   load_few, store_few        up to a vector's worth of bytes; the rest loads as zero
//   round_to_int(x)            halves to even, for x within int32
//   bound(x, lo, hi)           keeps NaN
//   narrow(a, b, c, d, zero)   the lanes of the four, plus `zero`, as saturated Bytes, in order, in one vector
//   store_quarter<q>(v, to, n) the first n bytes of quarter q of such a vector
// and may define:
//   DUNNOCK_OWN_LOOK_UP        with look_up_vectors()
//   DUNNOCK_OWN_INTERLEAVE     with interleave_bytes()
//   DUNNOCK_WORDS_APART        with words_apart(), if dot_words takes its operands as Kernels::words_apart says
//   DUNNOCK_WORDS_IN_PAIRS     with a dot_words for two vectors of sums
//   DUNNOCK_BYTE_PAIRS         with pair_sums() and the others that vector/runs.hpp needs
//   DUNNOCK_BY_LANE            with ByLane and load_in_turn(), for vector/lanewise.hpp
#if HWY_TARGET == HWY_SCALAR
#include "kernels/isa/portable.hpp"
#elif HWY_ARCH_ARM
#include "kernels/isa/neon.hpp"
#elif HWY_TARGET <= HWY_AVX3
#include "kernels/isa/avx512.hpp"
#else
#include "kernels/isa/avx2.hpp"
#endif
