// The data transforms of Winograd's F(2, 3) and F(4, 3). The first evaluates at 0, 1, -1 and infinity.
#pragma once

#include "kernels/vector/tile.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

DUNNOCK_INLINE void to_points(F (&d)[4]) {
  const F first = d[0] - d[2];
  const F last = d[1] - d[3];
  const F sum = d[1] + d[2];
  d[2] = d[2] - d[1];
  d[0] = first;
  d[1] = sum;
  d[3] = last;
}

constexpr float kNearSquared = kNearPoint * kNearPoint;
constexpr float kFarSquared = kFarPoint * kFarPoint;

DUNNOCK_INLINE void to_points(F (&d)[6]) {
  const F even_near = hn::NegMulAdd(splat(kFarSquared), d[2], d[4]);
  const F odd_near = hn::NegMulAdd(splat(kFarSquared), d[1], d[3]);
  const F even_far = hn::NegMulAdd(splat(kNearSquared), d[2], d[4]);
  const F odd_far = hn::NegMulAdd(splat(kNearSquared), d[1], d[3]);
  d[0] = hn::NegMulAdd(splat(kFarSquared), hn::NegMulAdd(splat(kNearSquared), d[0], d[2]), even_far);
  d[5] = hn::NegMulAdd(splat(kFarSquared), odd_far, hn::NegMulAdd(splat(kNearSquared), d[3], d[5]));
  d[1] = hn::MulAdd(splat(kNearPoint), odd_near, even_near);
  d[2] = hn::NegMulAdd(splat(kNearPoint), odd_near, even_near);
  d[3] = hn::MulAdd(splat(kFarPoint), odd_far, even_far);
  d[4] = hn::NegMulAdd(splat(kFarPoint), odd_far, even_far);
}

// These leave the outputs in the first places.
DUNNOCK_INLINE void from_points(F (&m)[4]) {
  m[0] = m[0] + m[1] + m[2];
  m[1] = m[1] - m[2] - m[3];
}

DUNNOCK_INLINE void from_points(F (&m)[6]) {
  const F sum_near = m[1] + m[2];
  const F difference_near = (m[1] - m[2]) * splat(kNearPoint);
  const F sum_far = m[3] + m[4];
  const F difference_far = m[3] - m[4];
  m[0] = m[0] + sum_near + sum_far;
  m[1] = hn::MulAdd(splat(kFarPoint), difference_far, difference_near);
  m[2] = hn::MulAdd(splat(kFarSquared), sum_far, sum_near * splat(kNearSquared));
  m[3] = hn::MulAdd(splat(kFarPoint * kFarSquared), difference_far,
                    hn::MulAdd(splat(kNearSquared), difference_near, m[5]));
}

/// Loads a square with `item(row, column)`, transforms its columns, and keeps the first kRows of each.
template <int kSide, int kRows, class Item, class Transform>
DUNNOCK_INLINE void transform_columns(F (&square)[kRows][kSide], Item item, Transform transform) {
  DUNNOCK_UNROLL
  for (int column = 0; column < kSide; ++column) {
    F line[kSide];
    DUNNOCK_UNROLL
    for (int row = 0; row < kSide; ++row) line[row] = in_register(item(row, column));
    transform(line);
    DUNNOCK_UNROLL
    for (int row = 0; row < kRows; ++row) square[row][column] = line[row];
  }
}

template <int kSide>
void winograd_input(const std::byte* const* pixels, int64_t channels, std::byte* points, int64_t step) {
  for (int64_t at = 0; at < channels * kLaneBytes; at += kVectorBytes) {
    F square[kSide][kSide];
    transform_columns(
        square, [&](int row, int column) DUNNOCK_LAMBDA { return load<float>(pixels[row * kSide + column] + at); },
        [](auto& line) DUNNOCK_LAMBDA { to_points(line); });
    std::byte* to = points + at;
    for_tile<kSide, kSide>([&](int row, int column) DUNNOCK_LAMBDA {
      if (column == 0) to_points(square[row]);
      store<float>(square[row][column], to);
      to = running(to + step);
    });
  }
}

template <int kTile>
void winograd_output(const WinogradOutput& call) {
  constexpr int kSide = kTile + 2;
  const int64_t step = call.point_step;
  for (int64_t channel = 0; channel < call.channels; channel += kLanes) {
    F square[kTile][kSide];
    const std::byte* from = nullptr;
    const auto next = [&](int row, int column) DUNNOCK_LAMBDA {
      from = running(row == 0 ? call.sums + channel * kLaneBytes + column * step : from + kSide * step);
      return load<float>(from);
    };
    transform_columns(square, next, [](auto& line) DUNNOCK_LAMBDA { from_points(line); });
    Target target = target_of(*call.stage, call, call.slopes + channel * kLaneBytes, 0, call.first_channel + channel,
                              call.channels - channel);
    for (int64_t row = 0; row < call.rows; ++row) {
      from_points(square[row]);
      for_tile<kTile, 1>([&](int x, int)
                             DUNNOCK_LAMBDA { square[row][x] += load<float>(call.bias + channel * kLaneBytes); });
      if (call.columns == kTile) {
        F outputs[kTile][1];
        for_tile<kTile, 1>([&](int x, int) DUNNOCK_LAMBDA { outputs[x][0] = square[row][x]; });
        store_tile(outputs, target);
      }
      for (int64_t x = 0; x < call.columns && call.columns < kTile; ++x) {
        F output[1][1] = {{square[row][x]}};
        Target one = target;
        one.result += x * target.stage.stride;
        if (one.residual_channels > 0) one.residual += x * target.stage.residual_stride;
        store_tile(output, one);
      }
      target.result += call.result_step;
      if (target.residual_channels > 0) target.residual += call.residual_step;
    }
  }
}

inline void add_winograd(Kernels& table) {
  table.winograd_input = [](int64_t tile, const std::byte* const* pixels, int64_t channels, std::byte* points,
                            int64_t step) {
    (tile == 2 ? winograd_input<4> : winograd_input<6>)(pixels, channels, points, step);
  };
  table.winograd_output = [](const WinogradOutput& call) {
    (call.tile == 2 ? winograd_output<2> : winograd_output<4>)(call);
  };
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
