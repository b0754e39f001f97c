// Folding lines of elements to one number each.
#pragma once

#include "kernels/vector/elements.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

/// Float sums are made in runs of this many vectors, and then the runs are summed, to keep the rounding error small.
constexpr int64_t kSumRun = 256;

constexpr auto kAdd = [](auto a, auto b) DUNNOCK_LAMBDA { return a + b; };
constexpr auto kGreater = [](auto a, auto b) DUNNOCK_LAMBDA { return greater_of(a, b); };
constexpr auto kLesser = [](auto a, auto b) DUNNOCK_LAMBDA { return lesser_of(a, b); };

/// Folds `item(first, count)` over the vectors of a line. Each lane has its own result.
template <class V, class Item, class Combine>
DUNNOCK_INLINE V fold_line(int64_t length, V identity, Item item, Combine combine) {
  constexpr int kChains = 4;  // so that none waits for another
  V total = identity;
  int64_t i = 0;
  while (i + 2 * kChains * kLanes <= length) {
    V chains[kChains] = {identity, identity, identity, identity};
    for (const int64_t end = least(i + kSumRun * kLanes, length); i + kChains * kLanes <= end; i += kChains * kLanes) {
      DUNNOCK_UNROLL
      for (int c = 0; c < kChains; ++c) chains[c] = combine(chains[c], item(i + c * kLanes, Whole{}));
    }
    total = combine(total, combine(combine(chains[0], chains[1]), combine(chains[2], chains[3])));
  }
  for (; i + kLanes <= length; i += kLanes) total = combine(total, item(i, Whole{}));
  if (i == length) return total;
  return combine(total, hn::IfThenElse(hn::FirstN(hn::DFromV<V>(), length - i), item(i, length - i), identity));
}

/// Lane i gets the fold of all the lanes of `lanes_of(i)`, for up to a vector's worth of lines. Doing them together
/// takes two shuffles a line.
template <class V, class LanesOf, class Combine>
DUNNOCK_INLINE V fold_across(int64_t lines, V identity, LanesOf lanes_of, Combine combine) {
  V parts[kLanes];
  for (int64_t line = 0; line < lines; ++line) parts[line] = lanes_of(line);
#if HWY_TARGET != HWY_SCALAR
  const auto pair = [&](V first, V second) DUNNOCK_LAMBDA {
    const hn::DFromV<V> tag;
    return combine(hn::ConcatEven(tag, second, first), hn::ConcatOdd(tag, second, first));
  };
  if (lines == 1) {
    V only = parts[0];
    DUNNOCK_UNROLL
    for (int64_t width = kLanes; width > 1; width /= 2) only = pair(only, only);
    return only;
  }
  V pairs[kLanes / 2];
  for (int64_t line = lines; line < kLanes; ++line) parts[line] = identity;
  DUNNOCK_UNROLL
  for (int64_t i = 0; i < kLanes / 2; ++i) pairs[i] = pair(parts[2 * i], parts[2 * i + 1]);
  DUNNOCK_UNROLL
  for (int64_t count = kLanes / 4; count > 0; count /= 2) {
    DUNNOCK_UNROLL
    for (int64_t i = 0; i < count; ++i) pairs[i] = pair(pairs[2 * i], pairs[2 * i + 1]);
  }
  return pairs[0];
#else
  return combine(identity, parts[0]);
#endif
}

/// The same over `item(line, first, count)`.
template <class V, class Item, class Combine>
DUNNOCK_INLINE V fold_lines(int64_t lines, int64_t length, V identity, Item item, Combine combine) {
  const auto lanes_of = [&](int64_t line) DUNNOCK_LAMBDA {
    return fold_line(
        length, identity, [&](int64_t i, auto some) DUNNOCK_LAMBDA { return item(line, i, some); }, combine);
  };
  return fold_across(lines, identity, lanes_of, combine);
}

/// One number for each of those lines.
template <class T>
struct PerLine {
  alignas(kVectorBytes) T numbers[kLanes];

  template <class V>
  explicit DUNNOCK_INLINE PerLine(V v) {
    store<T>(v, numbers);
  }
  DUNNOCK_INLINE auto operator[](int64_t line) const { return splat(numbers[line]); }
};

/// How many lines to take together, if they are to stay in the first-level cache from pass to pass.
DUNNOCK_INLINE int64_t lines_at_once(int64_t length) {
  constexpr int64_t kCachedElements = 2048;
  return length * kLanes <= kCachedElements ? kLanes : most(kCachedElements / length, 1);
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
