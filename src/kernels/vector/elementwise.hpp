// Conversions and functions over dense arrays. Results may be written over an operand.
#pragma once

#include "kernels/vector/memory.hpp"
#include "kernels/vector/transcendental.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

template <class Body>
DUNNOCK_INLINE void with_narrow_integer(DType dtype, Body f) {
  dtype == DType::i16 ? f(int16_t{}) : dtype == DType::i8 ? f(int8_t{}) : f(uint8_t{});
}

inline void to_floats(const std::byte* data, DType dtype, const Scaling& scaling, int64_t count, float* floats) {
  const F scale = splat(scaling.scale);
  const I zero_point = splat(scaling.zero_point);
  with_narrow_integer(dtype, [&]<class T>(T) DUNNOCK_LAMBDA {
    for_each_vector(count, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
      store<float>(as_floats(load<T>(data + i * sizeof(T), some) - zero_point) * scale, floats + i, some);
    });
  });
}

/// Quantizes `real(i, count)` for each vector.
template <class T, class Real>
DUNNOCK_INLINE void quantize_all(int64_t count, const Rounding& rounding, std::byte* data, Real real) {
  const Rounder rounder(rounding);
  int64_t done = 0;
  if constexpr (std::is_same_v<T, Byte>) {
    const int32_t zero = rounding.zero_point;
    for (; done + kVectorBytes <= count; done += kVectorBytes) {
      const auto steps = [&](int64_t v) DUNNOCK_LAMBDA {
        return rounder.steps(real(done + v * kLanes, Whole{}) * rounder.factor);
      };
      store<int32_t>(narrow(steps(0), steps(1), steps(2), steps(3), zero), data + done);
    }
  }
  for_each_vector(count - done, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
    store<T>(rounder.stored(real(done + i, some)), data + (done + i) * sizeof(T), some);
  });
}

inline void from_floats(const float* floats, int64_t count, DType dtype, const Rounding& rounding, std::byte* data) {
  with_narrow_integer(dtype, [&]<class T>(T) DUNNOCK_LAMBDA {
    quantize_all<T>(count, rounding, data,
                    [&](int64_t i, auto some) DUNNOCK_LAMBDA { return load<float>(floats + i, some); });
  });
}

inline void map_bytes(const ByteMapCall& shared) {
  const ByteMapCall call = shared;
  const auto with = [&](auto combine) DUNNOCK_LAMBDA {
    quantize_all<Byte>(call.count, call.rounding, call.out, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
      const F x = as_floats(load<Byte>(call.in + i, some) - splat(call.scaling.zero_point)) * splat(call.scaling.scale);
      return combine(x, load<float>(call.other + i, some));
    });
  };
  switch (call.fn) {
    case Fn::add: return with([](F x, F y) DUNNOCK_LAMBDA { return x + y; });
    case Fn::sub: return with([](F x, F y) DUNNOCK_LAMBDA { return x - y; });
    case Fn::mul: return with([](F x, F y) DUNNOCK_LAMBDA { return x * y; });
    case Fn::min: return with([](F x, F y) DUNNOCK_LAMBDA { return hn::Min(x, y); });
    default: return with([](F x, F y) DUNNOCK_LAMBDA { return hn::Max(x, y); });
  }
}

inline void round_trip(const float* in, int64_t count, const Rounding& rounding, float scale, float* out) {
  const Rounder rounder(rounding);
  for_each_vector(count, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
    store<float>(as_floats(rounder.steps(load<float>(in + i, some) * rounder.factor)) * splat(scale), out + i, some);
  });
}

inline void truncate(const float* in, int64_t count, float* out) {
  for_each_vector(count, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
    const F x = load<float>(in + i, some);
    store<float>(hn::IfThenZeroElse(hn::IsNaN(x), hn::Trunc(x)), out + i, some);
  });
}

inline void widen(const std::byte* bytes, int64_t count, int16_t* words) {
  const hn::ScalableTag<int16_t> wide;
  const hn::Rebind<Byte, decltype(wide)> narrow;
  constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(wide));
  const auto* from = reinterpret_cast<const Byte*>(bytes);
  int64_t i = 0;
  for (; i + kStep <= count; i += kStep) hn::StoreU(hn::PromoteTo(wide, hn::LoadU(narrow, from + i)), wide, words + i);
  for (; i < count; ++i) words[i] = from[i];  // NOLINT(bugprone-signed-char-misuse): these are numbers
}

inline void look_up(const uint8_t* table, const uint8_t* in, int64_t count, uint8_t* out) {
  int64_t done = 0;
#ifdef DUNNOCK_OWN_LOOK_UP
  if (count >= kVectorBytes) done = look_up_vectors(table, in, count, out);
#endif
  for (; done < count; ++done) out[done] = table[in[done]];
}

struct Arrays {
  const float *x, *y, *z;
  int64_t count;
  float* out;

  /// `f` takes one, two or three vectors.
  template <class Function>
  [[gnu::noinline]] void map(Function f) const {
    const Arrays self = *this;
    for_each_vector(self.count, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
      const F first = load<float>(self.x + i, some);
      if constexpr (std::is_invocable_v<Function, F>) {
        store<float>(f(first), self.out + i, some);
      } else if constexpr (std::is_invocable_v<Function, F, F>) {
        store<float>(f(first, load<float>(self.y + i, some)), self.out + i, some);
      } else {
        store<float>(f(first, load<float>(self.y + i, some), load<float>(self.z + i, some)), self.out + i, some);
      }
    });
  }
};

template <class Mask>
DUNNOCK_INLINE F truth(Mask mask) {
  return hn::IfThenElseZero(mask, splat(1.0F));
}

// A function that is not listed runs by its plain definition.
inline void apply_vectors(Fn fn, float a, float b, const float* x, const float* y, const float* z, int64_t count,
                          float* out) {
  const Arrays arrays{x, y, z, count, out};
#define DUNNOCK_CASE(name, parameters, ...) \
  case Fn::name: return arrays.map([=] parameters DUNNOCK_LAMBDA { return __VA_ARGS__; })
  switch (fn) {
    DUNNOCK_CASE(convert, (F u), u);
    DUNNOCK_CASE(clamp, (F u), bound(u, splat(a < b ? a : b), splat(b)));
    DUNNOCK_CASE(abs, (F u), hn::Abs(u));
    DUNNOCK_CASE(neg, (F u), hn::Neg(u));
    DUNNOCK_CASE(floor, (F u), hn::Floor(u));
    DUNNOCK_CASE(ceil, (F u), hn::Ceil(u));
    DUNNOCK_CASE(sqrt, (F u), hn::Sqrt(u));
    DUNNOCK_CASE(rsqrt, (F u), splat(1.0F) / hn::Sqrt(u));
    DUNNOCK_CASE(exp, (F u), exp(u));
    DUNNOCK_CASE(log, (F u), log(u));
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
    DUNNOCK_CASE(add, (F u, F v), u + v);
    DUNNOCK_CASE(sub, (F u, F v), u - v);
    DUNNOCK_CASE(mul, (F u, F v), u * v);
    DUNNOCK_CASE(div, (F u, F v), u / v);
    DUNNOCK_CASE(floor_div, (F u, F v), hn::Floor(u / v));
    DUNNOCK_CASE(min, (F u, F v), hn::IfThenElse(hn::Or(u < v, hn::IsNaN(u)), u, v));
    DUNNOCK_CASE(max, (F u, F v), hn::IfThenElse(hn::Or(u > v, hn::IsNaN(u)), u, v));
    DUNNOCK_CASE(prelu, (F u, F v), hn::IfThenElse(u < hn::Zero(kFloats), u * v, u));
    DUNNOCK_CASE(equal, (F u, F v), truth(u == v));
    DUNNOCK_CASE(not_equal, (F u, F v), truth(hn::Not(u == v)));
    DUNNOCK_CASE(less, (F u, F v), truth(u < v));
    DUNNOCK_CASE(less_equal, (F u, F v), truth(u <= v));
    DUNNOCK_CASE(select, (F u, F v, F w), hn::IfThenElse(u == hn::Zero(kFloats), w, v));
#if HWY_TARGET != HWY_SCALAR
    DUNNOCK_CASE(round, (F u), hn::Round(u));
#endif
    default: return apply<float>(fn, a, b, {x, 1}, {y, 1}, {z, 1}, out, count);
  }
#undef DUNNOCK_CASE
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
