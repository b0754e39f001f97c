// Reductions, and the composites that are built on them.
#pragma once

#include "kernels/vector/transcendental.hpp"
#include "kernels/vector/windows.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

/// Float sums are made in runs of this many vectors, and then the runs are summed, to keep the rounding error small.
constexpr int64_t kSumRun = 256;

/// Folds `item(0)` to `item(count - 1)`, in four chains so that none waits for another.
template <class V, class Item, class Combine>
DUNNOCK_INLINE V fold(int64_t count, V identity, Item item, Combine combine) {
  V total = identity;
  for (int64_t first = 0; first < count; first += kSumRun) {
    const int64_t end = least(first + kSumRun, count);
    V chains[4] = {identity, identity, identity, identity};
    int64_t i = first;
    for (; i + 4 <= end; i += 4) {
      DUNNOCK_UNROLL
      for (int chain = 0; chain < 4; ++chain) chains[chain] = combine(chains[chain], item(i + chain));
    }
    for (; i < end; ++i) chains[0] = combine(chains[0], item(i));
    total = combine(total, combine(combine(chains[0], chains[1]), combine(chains[2], chains[3])));
  }
  return total;
}

/// Folds `item(first, count)` over the vectors of a line. Each lane has its own result.
template <class V, class Item, class Combine>
DUNNOCK_INLINE V fold_line(int64_t length, V identity, Item item, Combine combine) {
  const V total = fold(
      length / kLanes, identity, [&](int64_t i) DUNNOCK_LAMBDA { return item(i * kLanes, Whole{}); }, combine);
  const int64_t rest = length % kLanes;
  if (rest == 0) return total;
  return combine(total, hn::IfThenElse(hn::FirstN(hn::DFromV<V>(), rest), item(length - rest, rest), identity));
}

constexpr auto kAdd = [](auto a, auto b) DUNNOCK_LAMBDA { return a + b; };
constexpr auto kGreater = [](F a, F b) DUNNOCK_LAMBDA { return greater_of(a, b); };

template <class Item>
DUNNOCK_INLINE float sum_of(int64_t length, Item item) {
  return hn::GetLane(hn::SumOfLanes(kFloats, fold_line(length, splat(0.0F), item, kAdd)));
}

template <class Item>
DUNNOCK_INLINE float greatest_of(int64_t length, Item item) {
  const F lanes = fold_line(length, splat(-__builtin_inff()), item, kGreater);
  return hn::AllFalse(kFloats, hn::IsNaN(lanes)) ? hn::GetLane(hn::MaxOfLanes(kFloats, lanes)) : __builtin_nanf("");
}

/// The least is the greatest of the negatives.
DUNNOCK_INLINE float sign_for(Reduction kind) {
  return kind == Reduction::min || kind == Reduction::argmin ? -1.0F : 1.0F;
}

inline void reduce_columns(const ReduceCall& shared) {
  const ReduceCall call = shared;
  const F sign = splat(sign_for(call.kind));
  with_element(call.dtype, [&]<class T>(T) DUNNOCK_LAMBDA {
    using Lane = std::conditional_t<std::is_integral_v<T>, int32_t, float>;
    for_each_vector(call.count, [&](int64_t c, auto some) DUNNOCK_LAMBDA {
      const auto row = [&](int64_t i)
                           DUNNOCK_LAMBDA { return load<T>(call.data + i * call.step + c * sizeof(T), some); };
      const auto signed_row = [&](int64_t i) DUNNOCK_LAMBDA { return as_floats(row(i)) * sign; };
      std::byte* result = static_cast<std::byte*>(call.results) + c * kLaneBytes;
      if (call.kind == Reduction::sum) return store<Lane>(fold(call.length, splat(Lane{0}), row, kAdd), result, some);
      if (call.kind <= Reduction::min)
        return store<float>(fold(call.length, splat(-__builtin_inff()), signed_row, kGreater) * sign, result, some);
      F best = signed_row(0);
      I place = hn::Zero(kInts);
      for (int32_t i = 1; i < call.length; ++i) {
        const F next = signed_row(i);
        const auto better = hn::AndNot(hn::IsNaN(best), hn::Not(next <= best));
        best = hn::IfThenElse(better, next, best);
        place = hn::IfThenElse(hn::RebindMask(kInts, better), splat(i), place);
      }
      store<int32_t>(place, result, some);
    });
  });
}

inline void reduce_lines(const ReduceCall& shared) {
  const ReduceCall call = shared;
  const float sign = sign_for(call.kind);
  with_element(call.dtype, [&]<class T>(T) DUNNOCK_LAMBDA {
    using Lane = std::conditional_t<std::is_integral_v<T>, int32_t, float>;
    for (int64_t line = 0; line < call.count; ++line) {
      const auto* data = reinterpret_cast<const T*>(call.data + line * call.step);
      const auto item = [&](int64_t i, auto some) DUNNOCK_LAMBDA { return load<T>(data + i, some); };
      if (call.kind == Reduction::sum) {
        const auto lanes = fold_line(call.length, splat(Lane{0}), item, kAdd);
        static_cast<Lane*>(call.results)[line] = hn::GetLane(hn::SumOfLanes(hn::ScalableTag<Lane>(), lanes));
        continue;
      }
      const float best = sign * greatest_of(call.length, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
                           return as_floats(item(i, some)) * splat(sign);
                         });
      if (call.kind <= Reduction::min) {
        static_cast<float*>(call.results)[line] = best;
        continue;
      }
      int32_t place = 0;
      while (place + 1 < call.length && static_cast<float>(data[place]) != best &&
             !__builtin_isnan(static_cast<float>(data[place])))
        ++place;
      static_cast<int32_t*>(call.results)[line] = place;
    }
  });
}

inline void softmax(const SoftmaxCall& call) {
  const int64_t count = call.count;
  const bool logarithmic = call.log;
  float* const out = call.out;
  const auto scored = [out, in = call.in, mask = call.mask, scale = call.scale](int64_t i, auto some) DUNNOCK_LAMBDA {
    F x = load<float>(in + i, some) * splat(scale);
    if (mask != nullptr) x += load<float>(mask + i, some);
    store<float>(x, out + i, some);
    return x;
  };
  // A NaN that this loses still reaches the sum.
  const auto greater = [](F a, F b) DUNNOCK_LAMBDA { return hn::Max(a, b); };
  const F top = hn::MaxOfLanes(kFloats, fold_line(count, splat(-__builtin_inff()), scored, greater));
  const float total = sum_of(count, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
    const F shifted = load<float>(out + i, some) - top;
    const F power = exp_negative(shifted);
    store<float>(logarithmic ? shifted : power, out + i, some);
    return power;
  });
  const F factor = splat(logarithmic ? 1 : 1 / total);
  F offset = logarithmic ? log(splat(total)) : splat(0.0F);
  if (logarithmic && total < 1.01F) {
    // The total has lost most of the small terms to the greatest, which is 1. So they are summed again without it.
    const float rest = sum_of(count, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
      const F shifted = load<float>(out + i, some);
      return hn::IfThenElseZero(shifted < splat(0.0F), exp_negative(shifted));
    });
    offset = splat(rest * (1 - rest * (0.5F - rest / 3)));  // log(1 + rest)
  }
  for_each_vector(count, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
    store<float>(load<float>(out + i, some) * factor - offset, out + i, some);
  });
}

inline void normalize(const float* in, int64_t count, float epsilon, bool center, float* out) {
  const auto size = static_cast<float>(count);
  const F mean = splat(
      center ? sum_of(count, [&](int64_t i, auto some) DUNNOCK_LAMBDA { return load<float>(in + i, some); }) / size
             : 0.0F);
  const auto centered = [&](int64_t i, auto some) DUNNOCK_LAMBDA { return load<float>(in + i, some) - mean; };
  const float squares = sum_of(count, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
    const F x = centered(i, some);
    return x * x;
  });
  const F factor = splat(1 / __builtin_sqrtf(squares / size + epsilon));
  for_each_vector(
      count, [&](int64_t i, auto some) DUNNOCK_LAMBDA { store<float>(centered(i, some) * factor, out + i, some); });
}

inline void fft(const FftCall& call) {
  const auto [in, real_input, factor, n, reversed, roots, data] = call;
  for (int64_t i = 0; i < n; ++i) {
    const float* from = in + reversed[i] * (real_input ? 1 : 2) * kLanes;
    store<float>(load<float>(from) * splat(factor), data + 2 * i * kLanes);
    store<float>(real_input ? splat(0.0F) : load<float>(from + kLanes) * splat(factor), data + (2 * i + 1) * kLanes);
  }
  for (int64_t half = 1; half < n; half *= 2) {
    const int64_t spacing = n / half;
    for (int64_t k = 0; k < half; ++k) {
      const F cosine = splat(roots[k * spacing]);
      const F sine = splat(roots[k * spacing + 1]);
      for (int64_t i = k; i < n; i += 2 * half) {
        float* low = data + 2 * i * kLanes;
        float* high = low + 2 * half * kLanes;
        const F real = hn::NegMulAdd(load<float>(high + kLanes), sine, load<float>(high) * cosine);
        const F imaginary = hn::MulAdd(load<float>(high), sine, load<float>(high + kLanes) * cosine);
        store<float>(load<float>(low) - real, high);
        store<float>(load<float>(low + kLanes) - imaginary, high + kLanes);
        store<float>(load<float>(low) + real, low);
        store<float>(load<float>(low + kLanes) + imaginary, low + kLanes);
      }
    }
  }
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
