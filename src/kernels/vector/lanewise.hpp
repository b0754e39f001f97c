// The GEMM's inner loop for levels that multiply by a lane of a register, and so load a vector of each pixel at once.
#pragma once

#include "kernels/vector/tile.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

#ifdef DUNNOCK_BY_LANE

/// Adds the products for all the whole vectors of data from `k` up to `stop`, and moves `k` and `weights` past them.
///
/// Weights pass through two registers, each loaded while the other is in use, and a pixel's next vector is loaded as
/// soon as its last product has been issued. A core that runs in order then never waits.
template <class Op, class V, int kRows, int kVectors>
DUNNOCK_INLINE void multiply_whole_vectors(V (&sums)[kRows][kVectors], const std::byte* const (&data)[kRows],
                                           const std::byte*& weights, intptr_t& k, intptr_t stop) {
  constexpr int kSteps = Op::kElements * kVectors;
  if (stop - k < kVectorBytes) return;
  V w = load_in_turn<V, 0>(weights);
  V x[kRows];
  for_tile<1, kRows>([&](int, int r) DUNNOCK_LAMBDA { x[r] = load_in_turn<V>(data[r], k); });
  const auto multiply_vector = [&]<bool kMore>() DUNNOCK_LAMBDA {
    k += kVectorBytes;
    for_constants<kSteps>([&]<int kStep>() DUNNOCK_LAMBDA {
      const V current = w;
      if (kMore || kStep + 1 < kSteps) w = load_in_turn<V, (kStep + 1) * kVectorBytes>(weights);
      for_constants<Op::kParts>([&]<int kPart>() DUNNOCK_LAMBDA {
        DUNNOCK_UNROLL
        for (int r = 0; r < kRows; ++r) {
          Op::template add<kStep / kVectors, kPart>(sums[r][kStep % kVectors], x[r], current);
          if (kMore && kStep + 1 == kSteps && kPart + 1 == Op::kParts) x[r] = load_in_turn<V>(data[r], k);
        }
      });
    });
    weights += kSteps * kVectorBytes;
  };
  const intptr_t last = stop - 2 * kVectorBytes;
  while (k <= last) multiply_vector.template operator()<true>();
  multiply_vector.template operator()<false>();
}

/// The same for all the data up to `stop`.
template <class Op, class V, int kRows, int kVectors>
DUNNOCK_INLINE void multiply_lanewise(V (&sums)[kRows][kVectors], const std::byte* const (&data)[kRows],
                                      const std::byte*& weights, intptr_t& k, intptr_t stop) {
  constexpr int kElementBytes = kVectorBytes / Op::kElements;
  multiply_whole_vectors<Op>(sums, data, weights, k, stop);
  for (; k != stop; k += kElementBytes, weights += kVectors * kVectorBytes) {
    V w[kVectors];
    for_constants<kVectors>([&]<int kV>() DUNNOCK_LAMBDA { w[kV] = load_in_turn<V, kV * kVectorBytes>(weights); });
    for_constants<kRows>([&]<int kRow>() DUNNOCK_LAMBDA {
      const V x = load_in_turn<V, kElementBytes>(data[kRow], k);
      for_constants<Op::kParts * kVectors>([&]<int kI>() DUNNOCK_LAMBDA {
        Op::template add<0, kI / kVectors>(sums[kRow][kI % kVectors], x, w[kI % kVectors]);
      });
    });
  }
}

#endif

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
