// Depthwise convolution. DepthwiseCall has its layout and contract.
//
// Integers go through the same loops as floats. For that, the rows under the window are first interleaved, so that one
// lane holds a channel's values from two or four rows, and one dot product covers that much of a column of the window.
#pragma once

#include "kernels/vector/tile.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

/// kOutputs neighbouring outputs, for all the channels. Each input column is loaded once for all the taps that read it.
template <Arithmetic kArithmetic, int kOutputs, int kTaps, int kStride, bool kAtEdge>
[[gnu::noinline]] void depthwise_tile(const DepthwiseCall& call, int64_t first) {
  using D = Dot<kArithmetic>;
  using Lane = typename D::Lane;
  constexpr int kColumns = (kOutputs - 1) * kStride + kTaps;
  const int64_t spacing = kTaps == 1 ? call.stride : 1;  // a single tap serves any stride
  const int64_t step = call.column_step * spacing;
  const std::byte* block = call.weights;
  for (int64_t channel = 0; channel < call.channels; channel += kLanes, block += call.block_bytes) {
    typename D::V sums[kOutputs][1];
    for_tile<kOutputs, 1>([&](int x, int) DUNNOCK_LAMBDA { sums[x][0] = load<Lane>(block); });
    for (const DepthwiseLine* line = call.lines; line != call.lines + call.line_count; ++line) {
      const int64_t column = first * call.stride + line->shift;
      uintptr_t data = reinterpret_cast<uintptr_t>(line->data) + column * call.column_step + channel * kLaneBytes;
      typename D::V w[kTaps];
      DUNNOCK_UNROLL
      for (int tap = 0; tap < kTaps; ++tap) w[tap] = load<Lane>(block + (2 + line->weights + tap) * kVectorBytes);
      DUNNOCK_UNROLL
      for (int i = 0; i < kColumns; ++i, data += step) {
        asm("" : "+r"(data));  // one running pointer, and not a spilled offset for each column
        if (kAtEdge &&
            __builtin_expect(static_cast<uint64_t>(column + i * spacing) >= static_cast<uint64_t>(call.columns), 0))
          continue;
        const typename D::V x = load<Lane>(reinterpret_cast<const void*>(data));  // NOLINT(performance-no-int-to-ptr)
        DUNNOCK_UNROLL
        for (int tap = 0; tap < kTaps; ++tap) {
          const int output = (i - tap) / kStride;
          if (i >= tap && (i - tap) % kStride == 0 && output < kOutputs)
            sums[output][0] = D::add(sums[output][0], x, w[tap]);
        }
      }
    }
    store_tile(sums,
               target_of(call, block + kVectorBytes, first, call.first_channel + channel, call.channels - channel));
  }
}

template <Arithmetic kArithmetic, int kTaps, int kStride>
void depthwise_row(const DepthwiseCall& call) {
  int64_t least_shift = 0;
  int64_t most_shift = 0;
  for (int64_t i = 0; i < call.line_count; ++i) {
    least_shift = least(least_shift, call.lines[i].shift);
    most_shift = i == 0 ? call.lines[i].shift : most(most_shift, call.lines[i].shift);
  }
  // A last tile that is too wide reaches back over outputs that are done, and does them again.
  const auto tiles = [&]<int kOutputs>() {
    for (int64_t next = 0; next < call.outputs; next += kOutputs) {
      const int64_t first = least(next, call.outputs - kOutputs);
      if constexpr (kArithmetic == Arithmetic::floats) {  // staged rows have their padding
        if (first * call.stride + least_shift < 0 ||
            (first + kOutputs - 1) * call.stride + most_shift + kTaps > call.columns) {
          depthwise_tile<kArithmetic, kOutputs, kTaps, kStride, true>(call, first);
          continue;
        }
      }
      depthwise_tile<kArithmetic, kOutputs, kTaps, kStride, false>(call, first);
    }
  };
  const auto covered = [&](int64_t width) { return (call.outputs + width - 1) / width * (width + 1); };
  if (call.outputs < 3) return tiles.template operator()<1>();
  if (call.outputs < 4) return tiles.template operator()<3>();
  if (call.outputs < 7 || covered(4) < least(covered(7), covered(8))) return tiles.template operator()<4>();
  if (call.outputs < 8 || covered(7) < covered(8)) return tiles.template operator()<7>();
  tiles.template operator()<8>();
}

/// It takes 3 or 5 taps at a stride of 1 or 2, or one tap at any.
template <Arithmetic kArithmetic>
void depthwise(const DepthwiseCall& call) {
  if (call.taps == 3)
    return (call.stride == 1 ? depthwise_row<kArithmetic, 3, 1> : depthwise_row<kArithmetic, 3, 2>)(call);
  if (call.taps == 5)
    return (call.stride == 1 ? depthwise_row<kArithmetic, 5, 1> : depthwise_row<kArithmetic, 5, 2>)(call);
  depthwise_row<kArithmetic, 1, 1>(call);
}

/// Writes whole vectors.
inline void interleave_words(const std::byte* const* rows, DType dtype, int64_t count, std::byte* lanes) {
  const std::byte* const low = rows[0];
  const std::byte* const high = rows[1];
  const auto from = [&]<class T>(T) DUNNOCK_LAMBDA {
    for_each_vector(count, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
      const I first = load<T>(low + i * sizeof(T), some);
      const I halves = (std::is_signed_v<T> ? first & splat(0xFFFF) : first) |
                       hn::ShiftLeft<16>(load<T>(high + i * sizeof(T), some));
      store<int32_t>(halves, lanes + i * kLaneBytes);
    });
  };
  dtype == DType::i16 ? from(int16_t{}) : from(Byte{});
}

#ifdef DUNNOCK_DOT_BYTES
/// Writes whole groups of four vectors.
inline void interleave_quads(const std::byte* const* rows, DType /*dtype*/, int64_t count, std::byte* lanes) {
  const std::byte* const from[4] = {rows[0], rows[1], rows[2], rows[3]};
  const auto interleave = [&](int64_t i, auto load_row) DUNNOCK_LAMBDA {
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
  int64_t i = 0;
  for (; i + kVectorBytes <= count; i += kVectorBytes)
    interleave(i, [](const std::byte* at) DUNNOCK_LAMBDA { return load<int32_t>(at); });
  if (i < count) interleave(i, [&](const std::byte* at) DUNNOCK_LAMBDA { return load_few(at, count - i); });
}
#endif

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
