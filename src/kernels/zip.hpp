// Transposing small blocks in the compiler's own 16-byte vectors. Every processor has these shuffles, and wider ones
// would gain little.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

namespace dunnock::kernels {

template <class T>
struct Zip {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from an alias
  typedef T Vector __attribute__((vector_size(16)));
  static constexpr int64_t kSize = sizeof(T);
  static constexpr int64_t kLanes = 16 / kSize;

  /// kCount vectors, taken as one array.
  template <int64_t kCount>
  struct Block {
    Vector vectors[kCount];

    void load(const std::byte* from, int64_t stride, int64_t count = kCount) {
#pragma GCC unroll 16
      for (int64_t i = 0; i < count; ++i) std::memcpy(&vectors[i], from + i * stride, sizeof(Vector));
    }

    void store(std::byte* to, int64_t stride) const {
#pragma GCC unroll 16
      for (int64_t i = 0; i < kCount; ++i) std::memcpy(to + i * stride, &vectors[i], sizeof(Vector));
    }

    /// Transposes the array as a matrix of kRows rows, which is a power of two. Each round interleaves its two halves.
    template <int64_t kRows>
    void transpose() {
      if constexpr (kRows > 1) {
        const Block before = *this;
#pragma GCC unroll 16
        for (int64_t i = 0; i < kCount / 2; ++i) {
          vectors[2 * i] =
              zip<0>(before.vectors[i], before.vectors[i + kCount / 2], std::make_index_sequence<kLanes>());
          vectors[2 * i + 1] =
              zip<kLanes / 2>(before.vectors[i], before.vectors[i + kCount / 2], std::make_index_sequence<kLanes>());
        }
        transpose<kRows / 2>();
      }
    }
  };

  template <size_t kFirst, size_t... kIndices>
  static Vector zip(Vector a, Vector b, std::index_sequence<kIndices...> /*lanes*/) {
    return __builtin_shufflevector(a, b, (kFirst + kIndices / 2 + kIndices % 2 * kLanes)...);
  }
};

}  // namespace dunnock::kernels
