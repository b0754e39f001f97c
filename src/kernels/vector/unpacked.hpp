// Products with so few rows that packing the second matrix would cost more than it saves.
#pragma once

#include "kernels/vector/tile.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

/// Adds kCount rows of `b`, from row `k` on, to every row of the result. They are read from end to end.
template <int kCount>
DUNNOCK_INLINE void add_rows(const UnpackedCall& call, const int64_t* offsets, int64_t k) {
  const std::byte* const b = call.data[2] + offsets[2] + k * call.steps[2];
  for (int64_t row = 0; row < call.rows; ++row) {
    auto* const result = reinterpret_cast<float*>(call.data[0] + offsets[0] + row * call.steps[0]);
    const auto* const a = reinterpret_cast<const float*>(call.data[1] + offsets[1] + row * call.steps[1]) + k;
    F factors[kCount];
    for_tile<1, kCount>([&](int, int i) DUNNOCK_LAMBDA { factors[i] = splat(a[i]); });
    for_each_vector(call.columns, [&](int64_t column, auto count) DUNNOCK_LAMBDA {
      F sum = k == 0 ? splat(0.0F) : load<float>(result + column, count);
      for_tile<1, kCount>([&](int, int i) DUNNOCK_LAMBDA {
        sum = hn::MulAdd(factors[i], load<float>(b + i * call.steps[2] + column * kLaneBytes, count), sum);
      });
      store<float>(sum, result + column, count);
    });
  }
}

/// kCount columns of the result, from a turned `b`.
template <int kCount>
DUNNOCK_INLINE void dot_columns(const UnpackedCall& call, const int64_t* offsets, int64_t column) {
  const std::byte* const b = call.data[2] + offsets[2] + column * call.steps[2];
  for (int64_t row = 0; row < call.rows; ++row) {
    auto* const result = reinterpret_cast<float*>(call.data[0] + offsets[0] + row * call.steps[0]) + column;
    const std::byte* const a = call.data[1] + offsets[1] + row * call.steps[1];
    F sums[kCount];
    for_tile<1, kCount>([&](int, int i) DUNNOCK_LAMBDA { sums[i] = splat(0.0F); });
    for_each_vector(call.depth, [&](int64_t k, auto count) DUNNOCK_LAMBDA {
      const F x = load<float>(a + k * kLaneBytes, count);
      for_tile<1, kCount>([&](int, int i) DUNNOCK_LAMBDA {
        sums[i] = hn::MulAdd(x, load<float>(b + i * call.steps[2] + k * kLaneBytes, count), sums[i]);
      });
    });
    for_tile<1, kCount>([&](int, int i) DUNNOCK_LAMBDA { result[i] = hn::GetLane(hn::SumOfLanes(kFloats, sums[i])); });
  }
}

inline void unpacked_product(const UnpackedCall& shared) {
  const UnpackedCall call = shared;
  for (const int64_t* offsets = call.offsets; offsets < call.offsets + 3 * call.products; offsets += 3) {
    if (int64_t column = 0; call.turned) {
      for (; column + 4 <= call.columns; column += 4) dot_columns<4>(call, offsets, column);
      for (; column < call.columns; ++column) dot_columns<1>(call, offsets, column);
      continue;
    }
    int64_t k = 0;
    for_constants<4>([&]<int kHalvings>() DUNNOCK_LAMBDA {
      constexpr int kCount = 8 >> kHalvings;
      for (; k + kCount <= call.depth; k += kCount) add_rows<kCount>(call, offsets, k);
    });
  }
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
