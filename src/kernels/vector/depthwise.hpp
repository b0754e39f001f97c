// Depthwise convolution. DepthwiseCall has its layout and contract.
//
// Integers go through the same loops as floats. For that, the rows under the window are first interleaved, so that one
// lane holds a channel's values from two or four rows, and one dot product covers that much of a column of the window.
#pragma once

#include "kernels/vector/tile.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

/// The tiles of kOutputs neighbouring outputs from `first` up to `end`, for all the channels. Each input column is
/// loaded once for all the taps that read it. A last tile that is too wide reaches back, and does some outputs again.
template <Arithmetic kArithmetic, int kOutputs, int kTaps, int kStride, bool kAtEdge>
[[gnu::noinline]] void depthwise_tiles(const DepthwiseCall& shared, int64_t first, int64_t end) {
  using D = Dot<kArithmetic>;
  using Lane = typename D::Lane;
  constexpr int kColumns = (kOutputs - 1) * kStride + kTaps;
  const DepthwiseCall call = shared;                     // a copy, which the stores cannot change
  const int64_t spacing = kTaps == 1 ? call.stride : 1;  // a single tap serves any stride
  const int64_t step = call.column_step * spacing;
  const DepthwiseLine* const lines_end = call.lines + call.line_count;
  const int64_t result_step = kLanes * size_of_result(*call.stage);
  for (int64_t next = first; next < end; next += kOutputs) {
    const int64_t output = least(next, call.outputs - kOutputs);
    const std::byte* block = call.weights;
    Target target = target_of(call, nullptr, output, call.first_channel, call.channels);
    for (int64_t offset = output * call.stride * call.column_step; target.channels > 0; offset += kVectorBytes) {
      typename D::V sums[kOutputs][1];
      for_tile<kOutputs, 1>([&](int x, int) DUNNOCK_LAMBDA { sums[x][0] = load<Lane>(block); });
      for (const DepthwiseLine* line = call.lines; line != lines_end; ++line) {
        const int64_t column = output * call.stride + line->shift;
        uintptr_t data = line->data + offset;
        typename D::V x[kColumns];
        DUNNOCK_UNROLL
        for (int i = 0; i < kColumns; ++i, data = running(data + step)) {
          const bool outside =
              kAtEdge && static_cast<uint64_t>(column + i * spacing) >= static_cast<uint64_t>(call.columns);
          const auto* from = reinterpret_cast<const void*>(data);  // NOLINT(performance-no-int-to-ptr)
          x[i] = __builtin_expect(outside, 0) ? splat(Lane{0}) : in_register(load<Lane>(from));
        }
        // A tap at a time, so that no product waits for the one before it.
        for_tile<kTaps, kOutputs>([&](int tap, int at) DUNNOCK_LAMBDA {
          sums[at][0] =
              D::add(sums[at][0], x[at * kStride + tap], load<Lane>(block + line->weights + tap * kVectorBytes));
        });
      }
      target.factors = block + kVectorBytes;
      store_tile(sums, target);
      block += call.block_bytes;
      target.result += result_step;
      if (target.residual_channels > 0) target.residual += result_step;
      target.channels -= kLanes;
      target.residual_channels -= kLanes;
    }
  }
}

template <Arithmetic kArithmetic, int kOutputs, int kTaps, int kStride>
void depthwise_row(const DepthwiseCall& call) {
  int64_t first = 0;
  int64_t end = call.outputs;
  if constexpr (kArithmetic == Arithmetic::floats) {  // staged rows have their padding
    if (call.line_count > 0) {
      // The lines go from left to right within each row of the window.
      while (first < end && least(first, end - kOutputs) * call.stride + call.lines[0].shift < 0) first += kOutputs;
      const int64_t reach = call.lines[call.line_count - 1].shift + kTaps;
      while (end > first && (end - 1) * call.stride + reach > call.columns) end = (end - 1) / kOutputs * kOutputs;
    }
    if (first > 0) depthwise_tiles<kArithmetic, kOutputs, kTaps, kStride, true>(call, 0, first);
  }
  if (first < end) depthwise_tiles<kArithmetic, kOutputs, kTaps, kStride, false>(call, first, end);
  if constexpr (kArithmetic == Arithmetic::floats) {
    if (end < call.outputs) depthwise_tiles<kArithmetic, kOutputs, kTaps, kStride, true>(call, end, call.outputs);
  }
}

/// With the width of tile that wastes least.
template <Arithmetic kArithmetic, int kTaps, int kStride>
void depthwise_row(const DepthwiseCall& call) {
  const auto cost = [&](int64_t width) { return (call.outputs + width - 1) / width * (width + 2); };
  if (call.outputs < 4) return depthwise_row<kArithmetic, 1, kTaps, kStride>(call);
  if (call.outputs < 7 || cost(4) < least(cost(7), cost(8))) return depthwise_row<kArithmetic, 4, kTaps, kStride>(call);
  if (call.outputs < 8 || cost(7) < cost(8)) return depthwise_row<kArithmetic, 7, kTaps, kStride>(call);
  depthwise_row<kArithmetic, 8, kTaps, kStride>(call);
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

inline void interleave_one(const std::byte* const* rows, DType /*dtype*/, int64_t count, std::byte* lanes) {
  std::memcpy(lanes, rows[0], count * kLaneBytes);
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
