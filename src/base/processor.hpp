// The few things that need a processor's own instructions, outside the kernels.
#pragma once

#include <cstdint>

namespace dunnock::processor {

#if defined(__x86_64__)

inline void pause() { __builtin_ia32_pause(); }
using FloatMode = unsigned;
constexpr FloatMode kFlushBits = 0x8040;  // flush to zero, and denormals are zero
inline FloatMode float_mode() { return __builtin_ia32_stmxcsr(); }
inline void set_float_mode(FloatMode mode) { __builtin_ia32_ldmxcsr(mode); }

#elif defined(__aarch64__)

inline void pause() { asm volatile("isb"); }  // `yield` does not delay at all on most cores
using FloatMode = uint64_t;
constexpr FloatMode kFlushBits = FloatMode{1} << 24U;
inline FloatMode float_mode() {
  FloatMode mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
inline void set_float_mode(FloatMode mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }

#else

inline void pause() {}
using FloatMode = unsigned;
constexpr FloatMode kFlushBits = 0;
inline FloatMode float_mode() { return 0; }
inline void set_float_mode(FloatMode /*mode*/) {}

#endif

/// Takes denormal numbers as zero on this thread, and then puts the caller's mode back.
class FlushDenormals {
 public:
  FlushDenormals() { set_float_mode(before_ | kFlushBits); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { set_float_mode(before_); }

 private:
  FloatMode before_ = float_mode();
};

}  // namespace dunnock::processor
