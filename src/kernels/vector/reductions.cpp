// Reductions, and the composites that are built on them.
#include "kernels/vector/folds.hpp"
#include "kernels/vector/others.hpp"
#include "kernels/vector/root.hpp"
#include "kernels/vector/transcendental.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

/// Calls `f(T{}, combine, its identity)`.
template <class Body>
DUNNOCK_INLINE void with_fold(const ReduceCall& call, Body f) {
  with_element(call.dtype, [&]<class T>(T) DUNNOCK_LAMBDA {
    if (call.kind == Reduction::sum) return f(T{}, kAdd, T{0});
    if (call.kind == Reduction::max || call.kind == Reduction::argmax) return f(T{}, kGreater, lowest<T>());
    f(T{}, kLesser, highest<T>());
  });
}

/// Where `x` is the extreme. That is NaN if any element is.
DUNNOCK_INLINE auto is_at(F x, F extreme) { return hn::RebindMask(kInts, hn::Or(x == extreme, hn::IsNaN(x))); }
DUNNOCK_INLINE auto is_at(I x, I extreme) { return x == extreme; }

/// Folds rows into `totals`, which has room for whole vectors. It goes across a few rows at a time, in memory's order.
template <class T, class Combine>
[[gnu::noinline]] void fold_rows(const std::byte* data, int64_t rows, int64_t step, int64_t count, LaneOf<T>* totals,
                                 Combine combine) {
  using Lane = LaneOf<T>;
  constexpr int kRows = 8;
  int64_t row = 0;
  for (; row + kRows <= rows; row += kRows, data += kRows * step) {
    const auto fold = [&](auto item) DUNNOCK_LAMBDA {
      const auto four = [&](int r) DUNNOCK_LAMBDA {
        return combine(combine(item(r), item(r + 1)), combine(item(r + 2), item(r + 3)));
      };
      return combine(four(0), four(4));
    };
    const auto add = [&](int64_t c, auto more)
                         DUNNOCK_LAMBDA { store<Lane>(combine(load<Lane>(totals + c), more), totals + c); };
    int64_t done = 0;
#if HWY_TARGET != HWY_SCALAR
    if constexpr (sizeof(T) == 1) {  // twice as many bytes fit in lanes of 16 bits
      const hn::ScalableTag<int16_t> words;
      for (; done + 2 * kLanes <= count; done += 2 * kLanes) {
        const auto both = fold([&](int r) DUNNOCK_LAMBDA {
          return hn::PromoteTo(
              words, hn::LoadU(hn::Rebind<T, decltype(words)>(), reinterpret_cast<const T*>(data + r * step + done)));
        });
        add(done, hn::PromoteTo(kInts, hn::LowerHalf(both)));
        add(done + kLanes, hn::PromoteTo(kInts, hn::UpperHalf(hn::Half<decltype(words)>(), both)));
      }
    }
#endif
    for_each_vector(count - done, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
      add(done + i,
          fold([&](int r) DUNNOCK_LAMBDA { return load<T>(data + r * step + (done + i) * sizeof(T), some); }));
    });
  }
  for (; row < rows; ++row, data += step) {
    for_each_vector(count, [&](int64_t c, auto some) DUNNOCK_LAMBDA {
      const auto total = load<Lane>(totals + c);
      const auto within = hn::FirstN(hn::ScalableTag<Lane>(), some);
      store<Lane>(hn::IfThenElse(within, combine(total, load<T>(data + c * sizeof(T), some)), total), totals + c);
    });
  }
}

template <class T, class Combine>
void fold_columns(const ReduceCall& call, Combine combine, T identity, LaneOf<T>* results) {
  using Lane = LaneOf<T>;
  constexpr int64_t kRunRows = 8 * kSumRun;
  const int64_t count = call.count;
  const auto clear = [&](Lane* totals, int64_t size) DUNNOCK_LAMBDA {
    for (int64_t c = 0; c < size; c += kLanes) store<Lane>(splat(Lane{identity}), totals + c);
  };
  clear(results, count);
  // Dense rows that do not fill their vectors are taken several as one.
  int64_t joined = 1;
  if (call.step == count * int64_t{sizeof(T)}) {
    while (joined * count % (4 * kLanes) != 0 && 2 * joined * count <= kMostReduced && 32 * joined <= call.length)
      joined *= 2;
  }
  if (joined == 1 && call.length <= kRunRows)
    return fold_rows<T>(call.data, call.length, call.step, count, results, combine);
  alignas(kVectorBytes) Lane run[kMostReduced];
  for (int64_t first = 0; first < call.length; first += kRunRows * joined) {
    const int64_t rows = least(kRunRows * joined, call.length - first);
    const std::byte* data = call.data + first * call.step;
    clear(run, joined * count);
    fold_rows<T>(data, rows / joined, joined * call.step, joined * count, run, combine);
    fold_rows<T>(data + rows / joined * joined * call.step, 1, 0, rows % joined * count, run, combine);
    fold_rows<Lane>(reinterpret_cast<const std::byte*>(run), joined, count * kLaneBytes, count, results, combine);
  }
}

void reduce_columns(const ReduceCall& shared) {
  const ReduceCall call = shared;
  with_fold(call, [&]<class T>(T, auto combine, T identity) {
    using Lane = LaneOf<T>;
    alignas(kVectorBytes) Lane totals[kMostReduced];
    fold_columns<T>(call, combine, identity, totals);
    for_each_vector(call.count, [&](int64_t c, auto some) DUNNOCK_LAMBDA {
      const auto total = load<Lane>(totals + c);
      I result = bits_of(total);
      for (int64_t row = call.kind >= Reduction::argmax ? call.length : 0; row-- > 0;) {
        const auto found = is_at(load<T>(call.data + row * call.step + c * sizeof(T), some), total);
        result = hn::IfThenElse(found, splat(static_cast<int32_t>(row)), result);
      }
      store<int32_t>(result, static_cast<int32_t*>(call.results) + c, some);
    });
  });
}

/// Each lane's fold of a line of bytes. They need little or no widening, so a vector takes four times as many.
template <class T, class Combine>
DUNNOCK_INLINE I fold_bytes(const T* data, int64_t length, Combine combine) {
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<uint8_t> tag;
  constexpr int32_t kOffset = std::is_signed_v<T> ? 128 : 0;
  const auto at = [&](int64_t i) DUNNOCK_LAMBDA {
    return hn::BitCast(tag, load<int32_t>(data + i) ^ splat(kOffset == 0 ? 0 : kTopBits));
  };
  const int64_t last = length - kVectorBytes;  // this vector reaches back over those before it
  if constexpr (std::is_same_v<Combine, std::remove_const_t<decltype(kAdd)>>) {
    const auto repeated = hn::FirstN(tag, (kVectorBytes - length % kVectorBytes) % kVectorBytes);
    I sums = hn::BitCast(kInts, hn::SumsOf8(hn::IfThenZeroElse(repeated, at(last))));
    for (int64_t i = 0; i < last; i += kVectorBytes) sums += hn::BitCast(kInts, hn::SumsOf8(at(i)));
    return sums - hn::IfThenElseZero(hn::FirstN(kInts, 1), splat(static_cast<int32_t>(kOffset * length)));
  } else {
    auto best = at(last);
    for (int64_t i = 0; i < last; i += kVectorBytes) best = combine(best, at(i));
    best = combine(best, hn::BitCast(tag, hn::ShiftRight<16>(hn::BitCast(kInts, best))));
    best = combine(best, hn::BitCast(tag, hn::ShiftRight<8>(hn::BitCast(kInts, best))));
    return (hn::BitCast(kInts, best) & splat(0xFF)) - splat(kOffset);
  }
#else
  return fold_line(
      length, splat(std::is_same_v<Combine, std::remove_const_t<decltype(kAdd)>> ? 0 : int32_t{data[0]}),
      [&](int64_t i, auto some) DUNNOCK_LAMBDA { return load<T>(data + i, some); }, combine);
#endif
}

template <class T, class Combine>
[[gnu::noinline]] void fold_each_line(const ReduceCall call, Combine combine, T identity) {
  using Lane = LaneOf<T>;
  const auto start = splat(Lane{identity});
  for (int64_t first = 0; first < call.count; first += kLanes) {
    const int64_t lines = least(kLanes, call.count - first);
    const auto line_at = [&](int64_t line) DUNNOCK_LAMBDA {
      return reinterpret_cast<const T*>(call.data + (first + line) * call.step);
    };
    const auto item = [&](int64_t line, int64_t i, auto some)
                          DUNNOCK_LAMBDA { return load<T>(line_at(line) + i, some); };
    const auto totals = [&]() DUNNOCK_LAMBDA {
      if constexpr (sizeof(T) == 1) {
        const auto lanes_of = [&](int64_t line)
                                  DUNNOCK_LAMBDA { return fold_bytes(line_at(line), call.length, combine); };
        if (call.length >= kVectorBytes) return fold_across(lines, start, lanes_of, combine);
      }
      return fold_lines(lines, call.length, start, item, combine);
    }();
    Lane* const results = static_cast<Lane*>(call.results) + first;
    if (call.kind < Reduction::argmax) {
      store<Lane>(totals, results, lines);
      continue;
    }
    const PerLine<Lane> extremes(totals);
    const I none = splat(INT32_MAX);
    const I lanes = hn::Iota(kInts, 0);
    const auto position = [&](int64_t line, int64_t i, auto some) DUNNOCK_LAMBDA {
      return hn::IfThenElse(is_at(item(line, i, some), extremes[line]), lanes + splat(static_cast<int32_t>(i)), none);
    };
    store<int32_t>(fold_lines(lines, call.length, none, position, kLesser), results, lines);
  }
}

/// Lines that would leave much of their vectors empty are transposed, and taken as columns.
DUNNOCK_INLINE bool suit_columns(int64_t lines, int64_t length) { return length < 2 * kLanes && lines >= kLanes; }

/// Calls `f(tile, first line, lines, step)` for tiles of such columns, whose rows are `step` bytes apart.
template <class Body>
DUNNOCK_INLINE void as_columns(const void* data, int64_t lines, int64_t length, int64_t size, int64_t step, Body f) {
  constexpr int64_t kTileBytes = 8192;
  alignas(kCacheLine) std::byte tile[kTileBytes];
  const int64_t width = least(kTileBytes / (length * size) / kLanes * kLanes, kMostReduced);
  for (int64_t first = 0; first < lines; first += width) {
    const int64_t count = least(width, lines - first);
    std::byte* const from = const_cast<std::byte*>(static_cast<const std::byte*>(data)) + first * step;
    copy({{tile, width * size, size}, {from, size, step}, length, count, size});
    f(tile, first, count, width * size);
  }
}

/// Each line of floats is changed by `f(at)`, where `at(i)` is the place of element i of a vector of lines.
template <class Body>
DUNNOCK_INLINE void map_as_columns(const float* in, int64_t lines, int64_t length, int64_t line_step, float* out,
                                   Body f) {
  const int64_t bytes = line_step * kLaneBytes;
  as_columns(in, lines, length, kLaneBytes, bytes,
             [&](std::byte* tile, int64_t first, int64_t count, int64_t step) DUNNOCK_LAMBDA {
               for (int64_t c = 0; c < count; c += kLanes)
                 f([&](int64_t i) DUNNOCK_LAMBDA { return tile + i * step + c * kLaneBytes; });
               copy({{reinterpret_cast<std::byte*>(out + first * line_step), bytes, kLaneBytes},
                     {tile, kLaneBytes, step},
                     count,
                     length,
                     kLaneBytes});
             });
}

void reduce_lines(const ReduceCall& call) {
  if (suit_columns(call.count, call.length)) {
    const int64_t size = call.dtype == DType::i16 ? 2 : call.dtype == DType::i8 || call.dtype == DType::u8 ? 1 : 4;
    const auto reduce = [&](const std::byte* tile, int64_t first, int64_t count, int64_t step) {
      reduce_columns(
          {call.kind, call.dtype, tile, call.length, count, step, static_cast<int32_t*>(call.results) + first});
    };
    return as_columns(call.data, call.count, call.length, size, call.step, reduce);
  }
  with_fold(call, [&]<class T>(T, auto combine, T identity) { fold_each_line<T>(call, combine, identity); });
}

void normalize(const NormalizeCall& shared) {
  const NormalizeCall call = shared;
  const int64_t length = call.length;
  const F zero = hn::Zero(kFloats);
  const F size = splat(static_cast<float>(length));
  const auto factor_for = [&](F squares) DUNNOCK_LAMBDA {
    return splat(1.0F) / square_root(squares / size + splat(call.epsilon));
  };
  if (suit_columns(call.lines, length)) {
    return map_as_columns(call.in, call.lines, length, length, call.out, [&](auto at) DUNNOCK_LAMBDA {
      F mean = zero;
      F squares = zero;
      for (int64_t i = 0; i < length && call.center; ++i) mean += load<float>(at(i));
      mean = mean / size;
      for (int64_t i = 0; i < length; ++i) squares += (load<float>(at(i)) - mean) * (load<float>(at(i)) - mean);
      const F factor = factor_for(squares);
      for (int64_t i = 0; i < length; ++i) store<float>((load<float>(at(i)) - mean) * factor, at(i));
    });
  }
  for (int64_t first = 0, batch = lines_at_once(length); first < call.lines; first += batch) {
    const int64_t lines = least(batch, call.lines - first);
    const auto item = [&](int64_t line, int64_t i, auto some)
                          DUNNOCK_LAMBDA { return load<float>(call.in + (first + line) * length + i, some); };
    const PerLine<float> means(call.center ? fold_lines(lines, length, zero, item, kAdd) / size : zero);
    const auto square = [&](int64_t line, int64_t i, auto some) DUNNOCK_LAMBDA {
      const F x = item(line, i, some) - means[line];
      return x * x;
    };
    const PerLine<float> factors(factor_for(fold_lines(lines, length, zero, square, kAdd)));
    for (int64_t line = 0; line < lines; ++line) {
      const F mean = means[line];
      const F factor = factors[line];
      for_each_vector(length, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
        store<float>((item(line, i, some) - mean) * factor, call.out + (first + line) * length + i, some);
      });
    }
  }
}

/// The softmax of a few lines. `top_of` gives what their greatest are found among, and `score` the same again after it.
template <class First, class Again>
DUNNOCK_INLINE void softmax_of(int64_t lines, int64_t length, int64_t step, bool logarithmic, First top_of, Again score,
                               float* out) {
  const F zero = hn::Zero(kFloats);
  // A NaN that this loses still reaches the sum.
  const auto greater = [](F a, F b) DUNNOCK_LAMBDA { return hn::Max(a, b); };
  const PerLine<float> tops(fold_lines(lines, length, splat(lowest<float>()), top_of, greater));
  const auto power = [&](int64_t line, int64_t i, auto some) DUNNOCK_LAMBDA {
    const F shifted = score(line, i, some) - tops[line];
    const F result = exp_negative(shifted);
    store<float>(logarithmic ? shifted : result, out + line * step + i, some);
    return result;
  };
  const F totals = fold_lines(lines, length, zero, power, kAdd);
  F offsets = logarithmic ? log(totals) : zero;
  const auto peaked = hn::And(totals < splat(1.01F), hn::FirstN(kFloats, lines));
  if (logarithmic && !hn::AllFalse(kFloats, peaked)) {
    // Such a total has lost most of the small terms to the greatest, which is 1. So they are summed again without it.
    const auto lesser = [&](int64_t line, int64_t i, auto some) DUNNOCK_LAMBDA {
      const F shifted = load<float>(out + line * step + i, some);
      return hn::IfThenElseZero(shifted < zero, exp_negative(shifted));
    };
    offsets = hn::IfThenElse(peaked, log1p_unit(fold_lines(lines, length, zero, lesser, kAdd)), offsets);
  }
  const PerLine<float> factors(logarithmic ? splat(1.0F) : splat(1.0F) / totals);
  const PerLine<float> logarithms(offsets);
  for (int64_t line = 0; line < lines; ++line, out += step) {
    const F factor = factors[line];
    const F offset = logarithms[line];
    for_each_vector(length, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
      store<float>(hn::MulSub(load<float>(out + i, some), factor, offset), out + i, some);
    });
  }
}

void softmax(const SoftmaxCall& shared) {
  const SoftmaxCall call = shared;
  const int64_t length = call.length;
  const int64_t step = call.step;
  const F scale = splat(call.scale);
  if (suit_columns(call.lines, length) && call.mask == nullptr && !call.log) {
    return map_as_columns(call.in, call.lines, length, step, call.out, [&](auto at) DUNNOCK_LAMBDA {
      F top = splat(lowest<float>());
      F total = hn::Zero(kFloats);
      for (int64_t i = 0; i < length; ++i) top = hn::Max(top, load<float>(at(i)) * scale);
      for (int64_t i = 0; i < length; ++i) {
        const F power = exp_negative(load<float>(at(i)) * scale - top);
        store<float>(power, at(i));
        total += power;
      }
      const F factor = splat(1.0F) / total;
      for (int64_t i = 0; i < length; ++i) store<float>(load<float>(at(i)) * factor, at(i));
    });
  }
  for (int64_t first = 0, batch = lines_at_once(length); first < call.lines; first += batch) {
    const int64_t lines = least(batch, call.lines - first);
    float* const out = call.out + first * step;
    const auto from = [&](const float* data, int64_t down) DUNNOCK_LAMBDA {
      return [=](int64_t line, int64_t i, auto some)
                 DUNNOCK_LAMBDA { return load<float>(data + line * down + i, some); };
    };
    const auto scaled = [&, in = from(call.in + first * step, step)](int64_t line, int64_t i, auto some)
                            DUNNOCK_LAMBDA { return in(line, i, some) * scale; };
    if (call.mask == nullptr) {
      softmax_of(lines, length, step, call.log, scaled, scaled, out);
      continue;
    }
    const auto masked = [&, mask = from(call.mask + first * call.mask_step, call.mask_step)](int64_t line, int64_t i,
                                                                                             auto some) DUNNOCK_LAMBDA {
      const F x = scaled(line, i, some) + mask(line, i, some);
      store<float>(x, out + line * step + i, some);
      return x;
    };
    softmax_of(lines, length, step, call.log, masked, from(out, step), out);
  }
}

}  // namespace

void add_reductions(Routines& routines) {
  routines.reduce_columns = reduce_columns;
  routines.reduce_lines = reduce_lines;
  routines.normalize = normalize;
  routines.softmax = softmax;
}

}  // namespace dunnock::kernels::DUNNOCK_LEVEL
