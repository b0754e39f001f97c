// Exact products of bytes with an instruction that adds each two of them in 16 bits. RunOrder has the layout.
#pragma once

#include "kernels/vector/tile.hpp"

#ifdef DUNNOCK_BYTE_PAIRS
namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

constexpr hn::ScalableTag<int16_t> kWords;
constexpr hn::ScalableTag<uint8_t> kUnsignedBytes;
using Words = hn::Vec<decltype(kWords)>;
using Bytes = hn::Vec<decltype(kUnsignedBytes)>;

DUNNOCK_INLINE Bytes load_bytes(const std::byte* from) { return hn::BitCast(kUnsignedBytes, load<int32_t>(from)); }

/// The first or the second byte of each pair.
template <int kHalf>
DUNNOCK_INLINE Words half_of(Bytes pairs) {
  const auto both = hn::BitCast(hn::ScalableTag<uint16_t>(), pairs);
  return kHalf == 0 ? hn::BitCast(kWords, both) & hn::Set(kWords, 0xFF) : hn::BitCast(kWords, hn::ShiftRight<8>(both));
}

/// How much of a run's room a step of int8 weights takes: for each pair, the sum of its positive weights, and that of
/// its negative ones. Data is at most 255, so 16 bits hold the products for as long as both stay below 128.
DUNNOCK_INLINE Bytes burden_of(Bytes weights, Words zero) {
  const Bytes raised = weights ^ hn::Set(kUnsignedBytes, 0x80);
  const Words first = half_of<0>(raised) - zero;
  const Words second = half_of<1>(raised) - zero;
  const Words none = hn::Zero(kWords);
  const Words above = hn::Max(first, none) + hn::Max(second, none);
  return hn::BitCast(kUnsignedBytes, saturated_bytes(above, above - first - second));
}

/// The other two ways to pair the bytes of a lane, as shuffles.
alignas(kVectorBytes) constexpr struct Pairings {
  uint8_t indices[kOtherPairings][kVectorBytes]{};

  constexpr Pairings() {
    constexpr uint8_t kOrders[kOtherPairings][kLaneBytes] = {{0, 2, 1, 3}, {0, 3, 1, 2}};
    for (int way = 0; way < kOtherPairings; ++way) {
      for (int i = 0; i < kVectorBytes; ++i) indices[way][i] = i % 16 / 4 * 4 + kOrders[way][i % 4];
    }
  }
} kPairings;

DUNNOCK_INLINE Bytes reordered(Bytes bytes, int64_t way) {
  return hn::BitCast(kUnsignedBytes, shuffled(hn::BitCast(kInts, bytes), kPairings.indices[way]));
}

/// Runs up to this are not real ones: they are the steps for each of the other pairings, and then the wide ones.
constexpr int64_t kWideRun = kOtherPairings;

/// Puts each step in one of the last few runs that has room for it, or in a new one. Returns the number of runs.
template <int kVectors>
DUNNOCK_INLINE int64_t find_runs(const std::byte* weights, int64_t steps, Words zero, uint16_t* run_of,
                                 uint16_t* lengths) {
  constexpr int kOpen = 4;
  Bytes burdens[kOpen][kVectors];
  for_tile<kOpen, kVectors>([&](int i, int v) DUNNOCK_LAMBDA { burdens[i][v] = hn::Set(kUnsignedBytes, 0xFF); });
  int64_t runs = kWideRun + 1;
  std::memset(lengths, 0, runs * sizeof *lengths);
  for (int64_t step = 0; step < steps; ++step, weights += kVectors * kVectorBytes) {
    Bytes own[kVectors];
    for (int v = 0; v < kVectors; ++v) own[v] = burden_of(load_bytes(weights + v * kVectorBytes), zero);
    const auto fits = [&](const Bytes* others) DUNNOCK_LAMBDA {
      Bytes any = hn::Zero(kUnsignedBytes);
      for (int v = 0; v < kVectors; ++v) any |= others ? hn::SaturatedAdd(own[v], others[v]) : own[v];
      return hn::AllFalse(kUnsignedBytes, hn::TestBit(any, hn::Set(kUnsignedBytes, 0x80)));
    };
    int64_t run = 0;
    if (fits(nullptr)) {
      run = most(runs - kOpen, kWideRun + 1);
      while (run < runs && (lengths[run] == kLongestRun || !fits(burdens[run % kOpen]))) ++run;
      Bytes* const burden = burdens[run % kOpen];
      for (int v = 0; v < kVectors; ++v) burden[v] = run < runs ? burden[v] + own[v] : own[v];
      if (run == runs) lengths[runs++] = 0;
    } else {
      for (; run < kWideRun; ++run) {
        for (int v = 0; v < kVectors; ++v)
          own[v] = burden_of(reordered(load_bytes(weights + v * kVectorBytes), run), zero);
        if (fits(nullptr)) break;
      }
    }
    run_of[step] = static_cast<uint16_t>(run);
    ++lengths[run];
  }
  return runs;
}

inline void order_runs(const RunOrdering& call) {
  with_width<kPanelVectors, kLanes>(call.channels, [&]<int kVectors>() DUNNOCK_LAMBDA {
    constexpr int64_t kStepBytes = kVectors * kVectorBytes;
    const int64_t steps = call.steps;
    const std::byte* from = static_cast<std::byte*>(std::memcpy(call.scratch, call.weights, steps * kStepBytes));
    auto* const run_of = reinterpret_cast<uint16_t*>(call.scratch + steps * kStepBytes);
    uint16_t* const lengths = run_of + steps;
    RunOrder& order = *reinterpret_cast<RunOrder*>(call.weights + steps * kStepBytes);
    order = {.zero_point = static_cast<int16_t>(call.zero_point + 128)};
    const int64_t runs = find_runs<kVectors>(from, steps, hn::Set(kWords, order.zero_point), run_of, lengths);

    int64_t starts[kLongestRun + 1] = {};  // by length
    for (int64_t run = kWideRun + 1; run < runs; ++run) starts[lengths[run]] += lengths[run];
    order.alone = static_cast<uint16_t>(starts[1]);
    std::memcpy(order.reordered, lengths, sizeof order.reordered);
    order.wide = lengths[kWideRun];
    int64_t done = 0;
    for (int64_t length = kLongestRun; length > 0; --length) {
      const int64_t count = std::exchange(starts[length], done);
      done += count;
      if (length > 1 && count > 0)
        order.groups[order.group_count++] = {static_cast<uint16_t>(length), static_cast<uint16_t>(count)};
    }
    uint16_t* const next = lengths;  // where each run's next step goes
    for (int64_t run = 0; run < runs; ++run) {
      int64_t& start = run <= kWideRun ? done : starts[lengths[run]];
      next[run] = static_cast<uint16_t>(std::exchange(start, start + lengths[run]));
    }

    auto* const places = reinterpret_cast<RunOrder::Place*>(&order + 1);
    const Bytes zero = hn::Set(kUnsignedBytes, static_cast<uint8_t>(call.zero_point));
    for (int64_t step = 0; step < steps; ++step, from += kStepBytes) {
      const int64_t run = run_of[step];
      const int64_t place = next[run]++;
      places[place] = static_cast<RunOrder::Place>(step);
      for (int64_t at = 0; at < kStepBytes; at += kVectorBytes) {
        const Bytes given = load_bytes(from + at);
        const Bytes stored = run == kWideRun  ? given ^ hn::Set(kUnsignedBytes, 0x80)
                             : run < kWideRun ? reordered(given - zero, run)
                                              : given - zero;
        store<int32_t>(hn::BitCast(kInts, stored), call.weights + place * kStepBytes + at);
      }
    }
  });
}

/// As `multiply`, which it is for Arithmetic::pairs.
template <int kRows, int kVectors>
DUNNOCK_INLINE void multiply_runs(I (&sums)[kRows][kVectors], const std::byte* const (&data)[kRows],
                                  const std::byte* weights, const GemmCall& call, Fetcher& fetcher) {
  using D = Dot<Arithmetic::words>;
  using Row = I[kVectors];
  constexpr int64_t kStepBytes = kVectors * kVectorBytes;
  const RunOrder& order = *reinterpret_cast<const RunOrder*>(weights + call.segment_bytes * (kStepBytes / kLaneBytes));
  const auto* place = reinterpret_cast<const RunOrder::Place*>(&order + 1);
  // Calls `f(row, its data, weights)`, with each vector of weights as `prepare` makes it.
  const auto step = [&](auto prepare, auto f) DUNNOCK_LAMBDA {
    const int64_t k = *place * kLaneBytes;
    Row w;
    for_tile<1, kVectors>(
        [&](int, int v) DUNNOCK_LAMBDA { w[v] = in_register(prepare(load<int32_t>(weights + v * kVectorBytes))); });
    for_tile<kRows, 1>([&](int r, int) DUNNOCK_LAMBDA { f(r, D::broadcast<1>(data[r] + k), w); });
    fetcher.fetch<kFetches<kRows, kVectors>>();
    if constexpr (kRows == 1) __builtin_prefetch(weights + 1024);
    place = running(place + 1);
    weights = running(weights + kStepBytes);
  };
  constexpr auto kAsTheyAre = [](I w) DUNNOCK_LAMBDA { return w; };

  if (order.group_count > 0) {
    // The registers go to the sums of 16 bits. A tall tile's others wait in memory.
    I spilled[kRows][kVectors];
    Row* const totals = kRows * kVectors > 4 ? running(&spilled[0]) : spilled;
    for_tile<kRows, kVectors>([&](int r, int v) DUNNOCK_LAMBDA { totals[r][v] = sums[r][v]; });
    for (const auto* group = order.groups; group != order.groups + order.group_count; ++group) {
      const auto* const end = place + group->steps;
      do {
        const auto* const stop = place + group->length;
        I shorts[kRows][kVectors];
        step(kAsTheyAre, [&](int r, I x, const Row& w) DUNNOCK_LAMBDA {
          for_tile<1, kVectors>([&](int, int v) DUNNOCK_LAMBDA { shorts[r][v] = in_register(pair_sums(x, w[v])); });
        });
        do {
          step(kAsTheyAre, [&](int r, I x, const Row& w) DUNNOCK_LAMBDA { add_pair_sums(shorts[r], x, w); });
        } while (place != stop);
        for_tile<kRows, kVectors>([&](int r, int v) DUNNOCK_LAMBDA { totals[r][v] += word_sums(shorts[r][v]); });
      } while (place != end);
    }
    const Row* const again = kRows * kVectors > 4 ? running(totals) : totals;
    for_tile<kRows, kVectors>([&](int r, int v) DUNNOCK_LAMBDA { sums[r][v] = again[r][v]; });
  }
  for (const auto* const end = place + order.alone; place != end;)
    step(kAsTheyAre, [&](int r, I x, const Row& w) DUNNOCK_LAMBDA { dot_pairs(sums[r], x, w); });
  for_constants<kOtherPairings>([&]<int kWay>() DUNNOCK_LAMBDA {
    for (const auto* const end = place + order.reordered[kWay]; place != end;) {
      step(kAsTheyAre, [&](int r, I x, const Row& w)
                           DUNNOCK_LAMBDA { dot_pairs(sums[r], shuffled(x, kPairings.indices[kWay]), w); });
    }
  });
  if (order.wide > 0) {
    const auto* const end = place + order.wide;
    const Words zero = hn::Set(kWords, order.zero_point);
    for_constants<2>([&]<int kHalf>() DUNNOCK_LAMBDA {
      const auto half = [](I pairs) DUNNOCK_LAMBDA { return half_of<kHalf>(hn::BitCast(kUnsignedBytes, pairs)); };
      place -= kHalf * order.wide;
      weights -= kHalf * order.wide * kStepBytes;
      do {
        step([&](I w) DUNNOCK_LAMBDA { return hn::BitCast(kInts, half(w) - zero); },
             [&](int r, I x, const Row& w) DUNNOCK_LAMBDA { D::add_row(sums[r], hn::BitCast(kInts, half(x)), w); });
      } while (place != end);
    });
  }
  settle(sums);
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
#endif
