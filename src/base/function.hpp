// The elementwise functions, with their meaning on one element, and the kinds of reduction.
#pragma once

#include <cstdint>
#include <string>

namespace dunnock {

/// Which operands a function takes, and what it returns.
enum class Domain : uint8_t {
  real,     ///< Floats, or quantized values.
  number,   ///< Those, integers and booleans.
  bits,     ///< Integers and booleans.
  compare,  ///< As `number`, and returns a boolean.
};

// X(name, operands, domain). `a` and `b` are the two parameters that an Elementwise carries.
#define DUNNOCK_FUNCTIONS(X)                                                         \
  X(convert, 1, number) /* the value itself, in the result's type */                 \
  X(clamp, 1, number)   /* to [a, b]; NaN stays NaN */                               \
  X(abs, 1, number)                                                                  \
  X(neg, 1, number)                                                                  \
  X(sign, 1, number)                                                                 \
  X(floor, 1, number)                                                                \
  X(ceil, 1, number)                                                                 \
  X(round, 1, number) /* halves go to even */                                        \
  X(sqrt, 1, real)                                                                   \
  X(rsqrt, 1, real)                                                                  \
  X(exp, 1, real)                                                                    \
  X(log, 1, real)                                                                    \
  X(sin, 1, real)                                                                    \
  X(cos, 1, real)                                                                    \
  X(tan, 1, real)                                                                    \
  X(asin, 1, real)                                                                   \
  X(acos, 1, real)                                                                   \
  X(atan, 1, real)                                                                   \
  X(sinh, 1, real)                                                                   \
  X(cosh, 1, real)                                                                   \
  X(asinh, 1, real)                                                                  \
  X(acosh, 1, real)                                                                  \
  X(atanh, 1, real)                                                                  \
  X(tanh, 1, real)                                                                   \
  X(erf, 1, real)                                                                    \
  X(sigmoid, 1, real)                                                                \
  X(hard_sigmoid, 1, real) /* a * x + b, clamped to [0, 1] */                        \
  X(hard_swish, 1, real)                                                             \
  X(silu, 1, real)                                                                   \
  X(gelu, 1, real)                                                                   \
  X(gelu_tanh, 1, real)                                                              \
  X(softplus, 1, real)                                                               \
  X(elu, 1, real)   /* x if positive, else a * (exp(x) - 1) */                       \
  X(add, 2, number) /* integers wrap */                                              \
  X(sub, 2, number)                                                                  \
  X(mul, 2, number)                                                                  \
  X(div, 2, number) /* integers round towards zero; dividing them by zero gives 0 */ \
  X(floor_div, 2, number)                                                            \
  X(floor_mod, 2, number) /* has the sign of the divisor */                          \
  X(rem, 2, number)       /* has the sign of the dividend */                         \
  X(pow, 2, number)                                                                  \
  X(min, 2, number) /* NaN if either is */                                           \
  X(max, 2, number)                                                                  \
  X(prelu, 2, number) /* x if positive, else x * slope */                            \
  X(atan2, 2, real)                                                                  \
  X(equal, 2, compare)                                                               \
  X(not_equal, 2, compare)                                                           \
  X(less, 2, compare)                                                                \
  X(less_equal, 2, compare)                                                          \
  X(bit_and, 2, bits)                                                                \
  X(bit_or, 2, bits)                                                                 \
  X(bit_xor, 2, bits)                                                                \
  X(shift_left, 2, bits)                                                             \
  X(shift_right, 2, bits) /* arithmetic for signed types */                          \
  X(rescale, 3, bits)     /* (x, multiplier, shift): see `rescale` below */          \
  X(select, 3, number)    /* (condition, if true, if false) */

enum class Fn : uint8_t {
#define DUNNOCK_ENUMERATOR(name, operands, domain) name,
  DUNNOCK_FUNCTIONS(DUNNOCK_ENUMERATOR)
#undef DUNNOCK_ENUMERATOR
};

struct FunctionInfo {
  const char* name;
  int operands;
  Domain domain;
};

const FunctionInfo& info_of(Fn fn);
inline std::string to_string(Fn fn) { return info_of(fn).name; }

/// The arg kinds take one axis, and give the first such index as int64.
enum class Reduction : uint8_t { sum, mean, product, max, min, argmax, argmin };

std::string to_string(Reduction kind);

/// x * multiplier * 2^(shift - 31), as 32-bit fixed-point hardware does it. A positive shift comes first, and wraps.
/// The product's halves then round up, and those of a negative shift away from zero.
constexpr int32_t rescale(int32_t x, int32_t multiplier, int32_t shift) {
  const int left = shift < 0 ? 0 : shift > 31 ? 31 : shift;
  const int right = shift > 0 ? 0 : shift < -31 ? 31 : -shift;
  const auto raised = static_cast<int32_t>(static_cast<uint32_t>(x) << left);
  const int64_t high = (int64_t{raised} * multiplier + (1 << 30)) >> 31;
  return static_cast<int32_t>((2 * high + (int64_t{1} << right) + (high >> 63)) >> (right + 1));
}

/// One operand of `apply`: element i is `data[i * step]`.
template <class T>
struct Run {
  const T* data = nullptr;
  int64_t step = 0;
};

/// The definition of every function, on `count` elements, for T of float, double, int32_t, int64_t and uint64_t.
/// Booleans are 0 and 1. Transcendentals are computed in double. Those that are made of base/portable_math.hpp give the
/// same bits everywhere; `pow`, `sinh`, `cosh` and the inverse functions are the C library's.
template <class T>
void apply(Fn fn, double a, double b, Run<T> x, Run<T> y, Run<T> z, T* out, int64_t count);

}  // namespace dunnock
