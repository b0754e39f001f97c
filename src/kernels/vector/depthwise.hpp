// Depthwise convolution. DepthwiseCall has its layout and contract.
//
// Integers go through the same loops as floats. For that, the rows under the window are first interleaved, so that one
// lane holds a channel's values from two or four rows, and one dot product covers that much of a column of the window.
#pragma once

#include "kernels/vector/output.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

/// A tile keeps its sums and one line's weights in registers.
constexpr int kBlockVectors = kPanelVectors / 2;

/// Adds one line. Each column is loaded once for all the taps that read it, unless its bit is set in `outside`. That is
/// only looked at for kMargin columns at either end.
template <Arithmetic kArithmetic, int kTaps, int kStride, int kMargin, class V, int kOutputs, int kVectors>
DUNNOCK_INLINE void add_line(V (&sums)[kOutputs][kVectors], uintptr_t data, intptr_t step, const std::byte* weights,
                             uint32_t outside) {
  using D = Dot<kArithmetic>;
  using Lane = typename D::Lane;
  V w[kTaps][kVectors];
  for_tile<kTaps, kVectors>([&](int tap, int v) DUNNOCK_LAMBDA {
    w[tap][v] = in_register(load<Lane>(weights + (tap * kVectors + v) * kVectorBytes));
  });
  constexpr int kColumns = (kOutputs - 1) * kStride + kTaps;
  Spaced<uintptr_t> columns{data, step};
  DUNNOCK_UNROLL
  for (int column = 0; column < kColumns; ++column) {
    data = columns.next(column);
    if (kArithmetic == Arithmetic::floats && least(column, kColumns - 1 - column) < kMargin) {
      asm volatile("" : "+r"(outside));  // or the compiler takes all the bits apart first, and spills them
      if (__builtin_expect((outside & 1U << column) != 0, 0)) continue;
    }
    DUNNOCK_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      const V x = in_register(D::arranged(load<Lane>(reinterpret_cast<const void*>(data + v * kVectorBytes))));
      DUNNOCK_UNROLL
      for (int tap = 0; tap < kTaps; ++tap) {
        const int output = (column - tap) / kStride;
        if (column >= tap && (column - tap) % kStride == 0 && output < kOutputs)
          sums[output][v] = D::add(sums[output][v], x, w[tap][v]);
      }
    }
  }
}

/// A bit for each column, from `first` on and `spacing` apart, that lies outside [0, columns).
DUNNOCK_INLINE uint32_t columns_outside(int64_t first, int64_t spacing, int64_t columns) {
  const auto before = [&](int64_t limit) {
    const int64_t distance = most(limit - first, 0);
    return (1U << least(spacing == 1 ? distance : (distance + spacing - 1) / spacing, 31)) - 1;
  };
  return before(0) | ~before(columns);
}

/// The commonest windows have code of their own: each row of them is one line of kTaps, and at most half of that lies
/// outside. AnyWindow has all the others.
template <int kTaps, int kStride>
struct PlainWindow {
  static constexpr int kMargin = kTaps / 2;
  uint32_t outside = 0;

  static DUNNOCK_INLINE bool suits(const DepthwiseCall& call) {
    return call.taps == kTaps && call.stride == kStride && call.shift >= -kMargin &&
           (call.outputs - 1) * kStride + call.shift + kTaps <= call.columns + kMargin;
  }

  PlainWindow() = default;
  DUNNOCK_INLINE PlainWindow(const DepthwiseCall& call, int64_t output, bool at_edge)
      : outside(at_edge ? columns_outside(output * kStride + call.shift, 1, call.columns) : 0) {}

  template <Arithmetic kArithmetic, class Sums>
  DUNNOCK_INLINE void add(Sums& sums, const DepthwiseCall& call, const DepthwiseLine& /*line*/, uintptr_t data,
                          const std::byte* weights) const {
    add_line<kArithmetic, kTaps, kStride, kMargin>(sums, data, call.column_step, weights, outside);
  }
};

struct AnyWindow {
  int64_t first;
  bool at_edge;

  DUNNOCK_INLINE AnyWindow(const DepthwiseCall& call, int64_t output, bool edge)
      : first(output * call.stride), at_edge(edge) {}

  template <Arithmetic kArithmetic, class Sums>
  DUNNOCK_INLINE void add(Sums& sums, const DepthwiseCall& call, const DepthwiseLine& line, uintptr_t data,
                          const std::byte* weights) const {
    const auto add_as = [&]<int kTaps, int kStride>(int64_t spacing) DUNNOCK_LAMBDA {
      add_line<kArithmetic, kTaps, kStride, 32>(
          sums, data, call.column_step * spacing, weights,
          at_edge ? columns_outside(first + line.shift, spacing, call.columns) : 0);
    };
    const bool slides = std::extent_v<Sums> == 1 || call.stride == 1;
    if (__builtin_expect(line.taps == 3, 1)) {
      slides ? add_as.template operator()<3, 1>(1) : add_as.template operator()<3, 2>(1);
    } else if (line.taps == 5) {
      slides ? add_as.template operator()<5, 1>(1) : add_as.template operator()<5, 2>(1);
    } else {
      add_as.template operator()<1, 1>(call.stride);
    }
  }
};

/// The tiles of kOutputs neighbouring outputs for channels [first, end) of the call. The channels are the innermost
/// loop, so that memory is read in order, and the rows the next, so that what they share is still in the first-level
/// cache. A last tile that is too wide reaches back, and does some outputs again.
template <Arithmetic kArithmetic, class Window, int kOutputs, int kVectors>
[[gnu::noinline]] void depthwise_tiles(const DepthwiseCall& shared, int64_t first, int64_t end) {
  using D = Dot<kArithmetic>;
  constexpr int64_t kArrayBytes = kVectors * kVectorBytes;
  constexpr int64_t kBlockChannels = kBlockVectors * kLanes;
  const DepthwiseCall call = shared;  // a copy, which the stores cannot change
  for (int64_t next = 0; next < call.outputs; next += kOutputs) {
    const int64_t output = least(next, call.outputs - kOutputs);
    const Window window(
        call, output,  // staged rows have their padding
        kArithmetic == Arithmetic::floats && (output < call.first_inside || output + kOutputs > call.end_inside));
    for (const DepthwiseRow* row = call.rows; row != call.rows + call.row_count; ++row) {
      Target target = target_of(*call.stage, *row, call.weights + first / kBlockChannels * call.block_bytes,
                                kArrayBytes, output, call.first_channel + first, call.channels - first);
      const int64_t result_step =
          kVectors * kLanes * (kArithmetic == Arithmetic::floats ? kLaneBytes : size_of_result(*call.stage));
      uintptr_t origin = call.origin + output * call.stride * call.column_step + first * kLaneBytes;
      for (int64_t channel = first; channel < end; channel += kVectors * kLanes, origin += kArrayBytes) {
        const bool remainders = kArithmetic == Arithmetic::bytes && call.has_remainders != nullptr &&
                                call.has_remainders[channel / kBlockChannels] != std::byte{0};
        typename D::V sums[kOutputs][kVectors];
        for_tile<kOutputs, kVectors>(
            [&](int x, int v) DUNNOCK_LAMBDA { sums[x][v] = load<typename D::Lane>(target.head + v * kVectorBytes); });
        const DepthwiseLine* const last = remainders ? row->end : row->remainders;
        for (const DepthwiseLine* line = row->lines; line != last; ++line) {
          window.template add<kArithmetic>(sums, call, *line, origin + line->data,
                                           target.head + (kHeadArrays + line->first_tap) * kArrayBytes);
        }
        settle(sums);
        store_tile(sums, target);
        target.head += call.block_bytes;
        target.advance_channels(kVectors * kLanes, result_step);
      }
    }
  }
}

template <Arithmetic kArithmetic, int kOutputs, class Window = AnyWindow>
void depthwise_blocks(const DepthwiseCall& call) {
  constexpr int64_t kBlockChannels = kBlockVectors * kLanes;
  const int64_t wide = (call.channels + kLanes - 1) / kBlockChannels * kBlockChannels;
  constexpr int64_t kAtOnce = 64;  // channels, of which a few rows of tiles fit the first-level cache
  for (int64_t first = 0; first < wide; first += kAtOnce)
    depthwise_tiles<kArithmetic, Window, kOutputs, kBlockVectors>(call, first, least(first + kAtOnce, wide));
  if (wide < call.channels) depthwise_tiles<kArithmetic, AnyWindow, kOutputs, 1>(call, wide, call.channels);
}

template <Arithmetic kArithmetic, int kOutputs>
DUNNOCK_INLINE void depthwise_by_window(const DepthwiseCall& call) {
  [[maybe_unused]] const auto ran = [&]<class Window>(Window) DUNNOCK_LAMBDA {
    return Window::suits(call) && (depthwise_blocks<kArithmetic, kOutputs, Window>(call), true);
  };
  if constexpr (kArithmetic != Arithmetic::words && kLanes > 1) {  // words take too long for it to show
    if (ran(PlainWindow<3, 1>()) || ran(PlainWindow<3, 2>()) || ran(PlainWindow<5, 1>()) || ran(PlainWindow<5, 2>()))
      return;
  }
  depthwise_blocks<kArithmetic, kOutputs>(call);
}

/// With the width of tile that wastes least.
template <Arithmetic kArithmetic>
void depthwise(const DepthwiseCall& call) {
  const auto cost = [&](int64_t width) {
    return width > call.outputs ? INT64_MAX : (call.outputs + width - 1) / width * (width + (width < 7 ? 4 : 2));
  };
  if (call.outputs < 3) return depthwise_blocks<kArithmetic, 1>(call);
  if constexpr (kLanes > 1) {
    const int64_t best = least(cost(7), least(cost(5), cost(3)));
    if constexpr (!(kWordsApart && kArithmetic == Arithmetic::words)) {  // parting them takes registers
      if (call.outputs >= 8 && cost(8) <= best) return depthwise_by_window<kArithmetic, 8>(call);
    }
    if (cost(7) == best) return depthwise_by_window<kArithmetic, 7>(call);
    if (cost(5) == best) return depthwise_blocks<kArithmetic, 5>(call);
  }
  depthwise_blocks<kArithmetic, 3>(call);
}

/// `between(to)` writes the lanes between the padding.
template <class Between>
DUNNOCK_INLINE void with_padding(const InterleaveCall& call, Between between) {
  const I padding = splat(static_cast<int32_t>(call.padding));
  const auto pad = [&](std::byte* to, int64_t count) DUNNOCK_LAMBDA {
    for (int64_t i = 0; i < count; i += kLanes) store<int32_t>(padding, running(to + i * kLaneBytes));
  };
  pad(call.lanes, call.before);
  between(call.lanes + call.before * kLaneBytes);
  pad(call.lanes + (call.before + call.count) * kLaneBytes, call.after);
}

inline void interleave_one(const InterleaveCall& call) {
  with_padding(call, [&](std::byte* lanes) { std::memcpy(lanes, call.rows[0], call.count * kLaneBytes); });
}

inline void interleave_words(const InterleaveCall& call) {
  const std::byte* const low = call.rows[0];
  const std::byte* const high = call.rows[1];
  const auto from = [&]<class T>(T, std::byte* lanes) DUNNOCK_LAMBDA {
    for_each_vector(call.count, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
      const I first = load<T>(low + i * sizeof(T), some);
      const I halves = (std::is_signed_v<T> ? first & splat(0xFFFF) : first) |
                       hn::ShiftLeft<16>(load<T>(high + i * sizeof(T), some));
      store<int32_t>(halves, lanes + i * kLaneBytes);
    });
  };
  with_padding(call,
               [&](std::byte* lanes) { call.dtype == DType::i16 ? from(int16_t{}, lanes) : from(Byte{}, lanes); });
}

#ifdef DUNNOCK_DOT_BYTES
inline void interleave_quads(const InterleaveCall& call) {
  const std::byte* const from[4] = {call.rows[0], call.rows[1], call.rows[2], call.rows[3]};
  const int64_t count = call.count;
  const auto interleave = [&](std::byte* lanes, int64_t i, auto load_row) DUNNOCK_LAMBDA {
    const I in[4] = {load_row(from[0] + i), load_row(from[1] + i), load_row(from[2] + i), load_row(from[3] + i)};
#ifdef DUNNOCK_OWN_INTERLEAVE
    I out[4];
    interleave_bytes(in, out);
    DUNNOCK_UNROLL
    for (int v = 0; v < 4; ++v) store<int32_t>(out[v], lanes + i * kLaneBytes + v * kVectorBytes);
#else
    const hn::ScalableTag<uint8_t> tag;
    hn::StoreInterleaved4(hn::BitCast(tag, in[0]), hn::BitCast(tag, in[1]), hn::BitCast(tag, in[2]),
                          hn::BitCast(tag, in[3]), tag, reinterpret_cast<uint8_t*>(lanes + i * kLaneBytes));
#endif
  };
  with_padding(call, [&](std::byte* lanes) DUNNOCK_LAMBDA {
    int64_t i = 0;
    for (; i + kVectorBytes <= count; i += kVectorBytes)
      interleave(lanes, i, [](const std::byte* at) DUNNOCK_LAMBDA { return load<int32_t>(at); });
    if (i < count) interleave(lanes, i, [&](const std::byte* at) DUNNOCK_LAMBDA { return load_few(at, count - i); });
  });
}
#endif

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
