// Conversions and functions over dense arrays.
#include "base/numbers.hpp"
#include "kernels/vector/elements.hpp"
#include "kernels/vector/others.hpp"
#include "kernels/vector/root.hpp"
#include "kernels/vector/trigonometry.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

template <class T, class Count>
DUNNOCK_INLINE void cast_few(const T* __restrict in, Count count, float* __restrict out) {
  for (int64_t i = 0; i < count; ++i) out[i] = cast<float>(in[i]);
}

/// Whole vectors have a known length, which is what the compiler needs to make vector code of a plain loop.
template <class T>
void cast_to_floats(const std::byte* data, int64_t count, float* floats) {
  for_each_vector(count, [&](int64_t i, auto some)
                             DUNNOCK_LAMBDA { cast_few(reinterpret_cast<const T*>(data) + i, some, floats + i); });
}

[[gnu::flatten]] void to_floats(const std::byte* data, DType dtype, const Scaling& scaling, int64_t count,
                                float* floats) {
  const F scale = splat(scaling.scale);
  const I zero_point = splat(scaling.zero_point);
  const auto dequantize = [&]<class T>(T) DUNNOCK_LAMBDA {
    for_each_vector(count, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
      store<float>(as_floats(load<T>(data + i * sizeof(T), some) - zero_point) * scale, floats + i, some);
    });
  };
  switch (dtype) {
    case DType::f32: return cast_to_floats<float>(data, count, floats);
    case DType::f64: return cast_to_floats<double>(data, count, floats);
    case DType::bf16: return cast_to_floats<BFloat>(data, count, floats);
    case DType::u16: return cast_to_floats<uint16_t>(data, count, floats);
    case DType::i32: return cast_to_floats<int32_t>(data, count, floats);
    case DType::u32: return cast_to_floats<uint32_t>(data, count, floats);
    case DType::i64: return cast_to_floats<int64_t>(data, count, floats);
    case DType::u64: return cast_to_floats<uint64_t>(data, count, floats);
    case DType::boolean: return cast_to_floats<Boolean>(data, count, floats);
    case DType::f16:
      if constexpr (kLanes == 1) return cast_to_floats<Half>(data, count, floats);
      return for_each_vector(count, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
        const auto bits = load_lanes(hn::Rebind<uint16_t, decltype(kFloats)>(), data + 2 * i, some);
        store<float>(hn::PromoteTo(kFloats, hn::BitCast(hn::Rebind<hwy::float16_t, decltype(kFloats)>(), bits)),
                     floats + i, some);
      });
    default: return with_narrow_integer(dtype, dequantize);
  }
}

void from_floats(const float* floats, int64_t count, DType dtype, const Rounding& rounding, std::byte* data) {
  const Rounder rounder(rounding);
  const int32_t zero = rounding.zero_point;
  with_narrow_integer(dtype, [&]<class T>(T) DUNNOCK_LAMBDA {
    int64_t done = 0;
    if constexpr (sizeof(T) == 1) {
      for (; done + kVectorBytes <= count; done += kVectorBytes) {
        const auto real = [&](int64_t v) DUNNOCK_LAMBDA { return load<float>(floats + done + v * kLanes); };
        store<int32_t>(to_bytes<T>(rounder, real(0), real(1), real(2), real(3), zero), data + done);
      }
    }
    for_each_vector(count - done, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
      store<T>(rounder.stored(load<float>(floats + done + i, some)), data + (done + i) * sizeof(T), some);
    });
  });
}

/// Stores `f(load)` for each vector of bytes, where `load(array)` gives that vector of an operand.
template <class Function>
DUNNOCK_INLINE void map_bytes(int64_t count, uint8_t* out, Function f) {
  constexpr std::integral_constant<int64_t, hn::MaxLanes(hn::ScalableTag<uint8_t>())> kFull;
  const auto at = [&](int64_t i, auto some) DUNNOCK_LAMBDA {
    store_packed<uint8_t>(f([&](const uint8_t* in) DUNNOCK_LAMBDA { return load_packed<uint8_t>(in + i, some); }),
                          out + i, some);
  };
  int64_t i = 0;
  for (; i + kFull <= count; i += kFull) at(i, kFull);
  if (i < count) at(i, count - i);
}

void flip(const uint8_t* in, int64_t count, uint8_t* out) {
  const auto top = hn::Set(hn::ScalableTag<uint8_t>(), 0x80);
  map_bytes(count, out, [&](auto load_from) DUNNOCK_LAMBDA { return load_from(in) ^ top; });
}

void pick(const uint8_t* a, const uint8_t* b, int64_t count, uint8_t order, uint8_t* out) {
  const auto mask = hn::Set(hn::ScalableTag<uint8_t>(), order);
  map_bytes(count, out,
            [&](auto load_from) DUNNOCK_LAMBDA { return hn::Max(load_from(a) ^ mask, load_from(b) ^ mask) ^ mask; });
}

/// The operands and the result of a function, whose lanes are T.
template <class T>
struct Arrays {
  using V = hn::Vec<hn::ScalableTag<T>>;
  const T *x, *y, *z;
  int64_t count;
  T* out;

  /// `f` takes one, two or three vectors. It has several in hand at once, since each is a long chain of steps.
  template <class Function>
  [[gnu::noinline]] void map(Function f) const {
    constexpr int kAtOnce = kLanes == 1 ? 1 : 4;
    const Arrays self = *this;
    const auto compute = [&](int64_t i, auto some) DUNNOCK_LAMBDA {
      const V first = load<T>(self.x + i, some);
      if constexpr (std::is_invocable_v<Function, V>) {
        return f(first);
      } else if constexpr (std::is_invocable_v<Function, V, V>) {
        return f(first, load<T>(self.y + i, some));
      } else {
        return f(first, load<T>(self.y + i, some), load<T>(self.z + i, some));
      }
    };
    int64_t i = 0;
    for (; i + kAtOnce * kLanes <= self.count; i += kAtOnce * kLanes) {
      decltype(compute(0, Whole{})) results[kAtOnce];
      DUNNOCK_UNROLL
      for (int v = 0; v < kAtOnce; ++v) results[v] = compute(i + v * kLanes, Whole{});
      DUNNOCK_UNROLL
      for (int v = 0; v < kAtOnce; ++v) store<int32_t>(bits_of(results[v]), self.out + i + v * kLanes);
    }
    for (; i < self.count; i += kLanes) {
      const int64_t some = least(kLanes, self.count - i);
      store<int32_t>(bits_of(compute(i, some)), self.out + i, some);
    }
  }

  void map_plainly(const MapStep& step) const { apply<T>(step.fn, step.a, step.b, {x, 1}, {y, 1}, {z, 1}, out, count); }
};

bool all_within(const float* x, int64_t count, float limit) {
  F greatest = hn::Zero(kFloats);
  for_each_vector(count, [&](int64_t i, auto some)
                             DUNNOCK_LAMBDA { greatest = hn::Max(hn::Abs(load<float>(x + i, some)), greatest); });
  return hn::AllTrue(kFloats, greatest <= splat(limit));
}

#define DUNNOCK_CASE(name, parameters, ...) \
  case Fn::name: return arrays.map([=] parameters DUNNOCK_LAMBDA { return __VA_ARGS__; })

// The simplest functions are steps of the interpreter. One that is in neither place runs by its plain definition.
void apply_to_floats(const MapStep& step, const Arrays<float>& arrays) {
  const auto a = static_cast<float>(step.a);
  const auto b = static_cast<float>(step.b);
  const bool turns = step.fn == Fn::sin || step.fn == Fn::cos || step.fn == Fn::tan;
  if (turns && !all_within(arrays.x, arrays.count, kLargestAngle)) return arrays.map_plainly(step);
  switch (step.fn) {
    DUNNOCK_CASE(abs, (F u), hn::Abs(u));
    DUNNOCK_CASE(neg, (F u), hn::Neg(u));
    DUNNOCK_CASE(sqrt, (F u), square_root(u));
    DUNNOCK_CASE(rsqrt, (F u), inverse_root(u));
    DUNNOCK_CASE(exp, (F u), exp(u));
    DUNNOCK_CASE(log, (F u), log(u));
    DUNNOCK_CASE(sin, (F u), sin(u));
    DUNNOCK_CASE(cos, (F u), cos(u));
    DUNNOCK_CASE(tan, (F u), sin(u) / cos(u));
    DUNNOCK_CASE(atan, (F u), atan(u));
    DUNNOCK_CASE(tanh, (F u), tanh(u));
    DUNNOCK_CASE(erf, (F u), erf(u));
    DUNNOCK_CASE(sigmoid, (F u), sigmoid(u));
    DUNNOCK_CASE(hard_sigmoid, (F u), unit_line(u, splat(a), splat(b)));
    DUNNOCK_CASE(hard_swish, (F u), hard_swish(u));
    DUNNOCK_CASE(silu, (F u), silu(u));
    DUNNOCK_CASE(gelu, (F u), gelu(u));
    DUNNOCK_CASE(gelu_tanh, (F u), gelu_tanh(u));
    DUNNOCK_CASE(softplus, (F u), softplus(u));
    DUNNOCK_CASE(elu, (F u), elu(u, splat(a)));
    DUNNOCK_CASE(equal, (F u, F v), truth(u == v));
    DUNNOCK_CASE(not_equal, (F u, F v), truth(hn::Not(u == v)));
    DUNNOCK_CASE(less_equal, (F u, F v), truth(u <= v));
    DUNNOCK_CASE(select, (F u, F v, F w), hn::IfThenElse(u == hn::Zero(kFloats), w, v));
#if HWY_TARGET != HWY_SCALAR
    DUNNOCK_CASE(floor, (F u), hn::Floor(u));
    DUNNOCK_CASE(ceil, (F u), hn::Ceil(u));
    DUNNOCK_CASE(floor_div, (F u, F v), hn::Floor(u / v));
#endif
#ifdef DUNNOCK_VECTOR_POW
    DUNNOCK_CASE(pow, (F u, F v), pow(u, v));
#endif
    default: return arrays.map_plainly(step);
  }
}

#if HWY_TARGET != HWY_SCALAR
/// The top half of 2 * x * y + 2^31.
DUNNOCK_INLINE I doubled_high(I x, I y) {
  const hn::Repartition<int64_t, decltype(kInts)> wide;
  const auto odd = [&](I v) DUNNOCK_LAMBDA { return hn::BitCast(kInts, hn::ShiftRight<32>(hn::BitCast(wide, v))); };
  const auto product = [&](I u, I v) DUNNOCK_LAMBDA { return hn::MulEven(u, v) + hn::Set(wide, 1 << 30); };
  return hn::OddEven(hn::BitCast(kInts, hn::ShiftLeft<1>(product(odd(x), odd(y)))),
                     hn::BitCast(kInts, hn::ShiftRight<31>(product(x, y))));
}

DUNNOCK_INLINE I rescale(I x, I multiplier, I shift) {
  const I zero = hn::Zero(kInts);
  const I one = splat(1);
  const I raised = x << hn::Min(hn::Max(shift, zero), splat(31));
  const I right = zero - hn::Max(hn::Min(shift, zero), splat(-31));
  const I high = doubled_high(raised, multiplier);
  // Only the least number times itself reaches 2^31, which looks negative here.
  const auto wrapped = hn::And(raised == splat(INT32_MIN), multiplier == raised);
  const I mask = (one << right) - one;
  const I half = hn::ShiftRight<1>(mask) - hn::BroadcastSignBit(high);
  const I rounded = (high >> right) + hn::IfThenElseZero((high & mask) > half, one);
  return hn::IfThenElse(wrapped, zero - rounded, rounded);
}
#endif

void apply_to_ints(const MapStep& step, const Arrays<int32_t>& arrays) {
  const auto limit = [](double x) { return x >= INT32_MAX ? INT32_MAX : x <= INT32_MIN ? INT32_MIN : int32_t(x); };
  switch (step.fn) {
    case Fn::clamp:
      return arrays.map([lo = limit(__builtin_ceil(step.a)), hi = limit(__builtin_floor(step.b))](I u)
                            DUNNOCK_LAMBDA { return hn::Min(hn::Max(u, splat(lo)), splat(hi)); });
      DUNNOCK_CASE(min, (I u, I v), hn::Min(u, v));
      DUNNOCK_CASE(max, (I u, I v), hn::Max(u, v));
      DUNNOCK_CASE(bit_and, (I u, I v), u & v);
      DUNNOCK_CASE(bit_or, (I u, I v), u | v);
      DUNNOCK_CASE(bit_xor, (I u, I v), u ^ v);
      DUNNOCK_CASE(not_equal, (I u, I v), truth(hn::Not(u == v)));
      DUNNOCK_CASE(less, (I u, I v), truth(u < v));
      DUNNOCK_CASE(less_equal, (I u, I v), truth(hn::Not(v < u)));
      DUNNOCK_CASE(select, (I u, I v, I w), hn::IfThenElse(u == hn::Zero(kInts), w, v));
#if HWY_TARGET != HWY_SCALAR
      DUNNOCK_CASE(shift_left, (I u, I v), hn::IfThenElseZero((v & splat(~31)) == splat(0), u << (v & splat(31))));
      DUNNOCK_CASE(shift_right, (I u, I v), u >> hn::IfThenElse((v & splat(~31)) == splat(0), v, splat(31)));
      DUNNOCK_CASE(rescale, (I u, I v, I w), rescale(u, v, w));
#endif
    default: return arrays.map_plainly(step);
  }
}

#undef DUNNOCK_CASE

}  // namespace

void apply_step(const MapStep& step, const void* x, const void* y, const void* z, int64_t count, void* out) {
  const auto as = [&]<class T>(T) {
    return Arrays<T>{static_cast<const T*>(x), static_cast<const T*>(y), static_cast<const T*>(z), count,
                     static_cast<T*>(out)};
  };
  step.op == MapOp::call ? apply_to_floats(step, as(float{})) : apply_to_ints(step, as(int32_t{}));
}

void add_functions(Routines& routines) {
  routines.to_floats = to_floats;
  routines.from_floats = from_floats;
  routines.apply = apply_step;
  routines.flip = flip;
  routines.pick = pick;
}

}  // namespace dunnock::kernels::DUNNOCK_LEVEL
