// The functions of base/function.hpp: on floats as real_NAME, on integers as long_NAME and ulong_NAME.

#ifdef PTX  // these are known to be accurate to two units there
#define quick_exp native_exp
#define quick_divide native_divide
#else
#define quick_exp exp
#define quick_divide(x, y) ((x) / (y))
#endif

INLINE float real_clamp(float x, float lo, float hi) { return x < lo ? fmin(lo, hi) : x > hi ? hi : x; }
INLINE float real_sign(float x) { return x > 0 ? 1 : x < 0 ? -1 : x; }
INLINE float real_sigmoid(float x) { return quick_divide(1.0f, 1 + quick_exp(-x)); }
INLINE float real_hard_sigmoid(float x, float a, float b) { return real_clamp(times(a, x) + b, 0, 1); }
INLINE float real_hard_swish(float x) { return times(x, real_hard_sigmoid(x, 0x1.555556p-3f, 0.5f)); }
INLINE float real_silu(float x) { return x * real_sigmoid(x); }
INLINE float real_gelu(float x) { return x * (1 + erf(x * M_SQRT1_2_F)) * 0.5f; }
INLINE float real_gelu_tanh(float x) {
  return x * real_sigmoid(M_SQRT2_F * M_2_SQRTPI_F * (x + 0.044715f * x * x * x));
}
INLINE float real_softplus(float x) { return MAX_OF(x, 0.0f) + log1p(exp(-fabs(x))); }
INLINE float real_elu(float x, float a) { return x > 0 ? x : a * expm1(x); }
INLINE float real_prelu(float x, float slope) { return x < 0 ? times(x, slope) : x; }
INLINE float real_floor_mod(float x, float y) {
  const float rest = fmod(x, y);
  return rest == 0 ? copysign(rest, y) : (rest < 0) != (y < 0) ? rest + y : rest;
}

#define real_abs fabs
#define real_neg(x) (-(x))
#define real_floor floor
#define real_ceil ceil
#define real_round rint
#define real_sqrt sqrt
#define real_rsqrt(x) (1 / sqrt(x))
#define real_exp exp
#define real_log log
#define real_sin sin
#define real_cos cos
#define real_tan tan
#define real_asin asin
#define real_acos acos
#define real_atan atan
#define real_sinh sinh
#define real_cosh cosh
#define real_asinh asinh
#define real_acosh acosh
#define real_atanh atanh
#define real_tanh tanh
#define real_erf erf
#define real_add SUM_OF
#define real_sub(x, y) ((x) - (y))
#define real_mul times
#define real_div(x, y) ((x) / (y))
#define real_floor_div(x, y) floor((x) / (y))
#define real_rem fmod
#define real_pow pow
#define real_min MIN_OF
#define real_max MAX_OF
#define real_atan2 atan2

// T is long or ulong. What could overflow is done on ulong, which wraps.
#define INTEGER_FUNCTIONS(T)                                                                              \
  INLINE bool T##_is_minus_one(T x) { return x < 0 && x == (T) - 1; }                                     \
  INLINE T T##_floor(T x) { return x; }                                                                   \
  INLINE T T##_ceil(T x) { return x; }                                                                    \
  INLINE T T##_round(T x) { return x; }                                                                   \
  INLINE T T##_clamp(T x, T lo, T hi) { return min(max(x, lo), hi); }                                     \
  INLINE T T##_neg(T x) { return 0 - (ulong)x; }                                                          \
  INLINE T T##_abs(T x) { return x < 0 ? T##_neg(x) : x; }                                                \
  INLINE T T##_sign(T x) { return x < 0 ? -1 : x != 0; }                                                  \
  INLINE T T##_add(ulong x, ulong y) { return x + y; }                                                    \
  INLINE T T##_sub(ulong x, ulong y) { return x - y; }                                                    \
  INLINE T T##_mul(ulong x, ulong y) { return x * y; }                                                    \
  INLINE T T##_div(T x, T y) { return y == 0 ? 0 : T##_is_minus_one(y) ? T##_neg(x) : x / y; }            \
  INLINE T T##_rem(T x, T y) { return y == 0 || T##_is_minus_one(y) ? 0 : x % y; }                        \
  INLINE bool T##_rounds_up(T x, T y) { return T##_rem(x, y) != 0 && (x < 0) != (y < 0); }                \
  INLINE T T##_floor_div(T x, T y) { return T##_div(x, y) - T##_rounds_up(x, y); }                        \
  INLINE T T##_floor_mod(T x, T y) { return T##_rem(x, y) + (T##_rounds_up(x, y) ? y : 0); }              \
  INLINE T T##_min(T x, T y) { return min(x, y); }                                                        \
  INLINE T T##_max(T x, T y) { return max(x, y); }                                                        \
  INLINE T T##_prelu(T x, T slope) { return x < 0 ? T##_mul(x, slope) : x; }                              \
  INLINE T T##_bit_and(T x, T y) { return x & y; }                                                        \
  INLINE T T##_bit_or(T x, T y) { return x | y; }                                                         \
  INLINE T T##_bit_xor(T x, T y) { return x ^ y; }                                                        \
  INLINE T T##_shift_left(ulong x, ulong by) { return by < 64 ? x << by : 0; }                            \
  INLINE T T##_shift_right(T x, ulong by) { return by < 64 ? x >> by : x < 0 ? -1 : 0; }                  \
  INLINE T T##_rescale(T x, T multiplier, T shift) { return rescale(x, multiplier, shift); }              \
  INLINE T T##_pow(T base, T exponent) {                                                                  \
    if (exponent < 0) return base == 1 ? 1 : T##_is_minus_one(base) ? (exponent % 2 == 0 ? 1 : base) : 0; \
    ulong result = 1;                                                                                     \
    for (ulong square = base; exponent != 0; exponent /= 2, square *= square) {                           \
      if (exponent % 2 == 1) result *= square;                                                            \
    }                                                                                                     \
    return result;                                                                                        \
  }

INLINE int rescale(int x, int multiplier, int shift) {
  const int right = -clamp(shift, -31, 0);
  const long high = ((long)as_int(as_uint(x) << clamp(shift, 0, 31)) * multiplier + (1 << 30)) >> 31;
  return (int)((2 * high + (1L << right) + (high >> 63)) >> (right + 1));
}

INTEGER_FUNCTIONS(long)
INTEGER_FUNCTIONS(ulong)
