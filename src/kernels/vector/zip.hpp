// Shuffles of a few vectors as one array, in the compiler's own vector types: it knows each level's best instructions.
#pragma once

#include <utility>

#include "kernels/isa/level.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

/// Shuffles within a piece of this many bytes are the cheapest everywhere.
constexpr int64_t kPiece = 16;
constexpr int64_t kWidest = kVectorBytes > kPiece ? kVectorBytes : kPiece;

/// Vectors of kBytes.
template <class T, int64_t kBytes>
struct Zip {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from an alias
  typedef T Vector __attribute__((vector_size(kBytes)));
  static constexpr int64_t kSize = sizeof(T);
  static constexpr int64_t kCount = kBytes / kSize;

  static DUNNOCK_INLINE Vector load(const std::byte* from) {
    Vector v;
    std::memcpy(&v, from, kBytes);
    return v;
  }
  static DUNNOCK_INLINE void store(Vector v, std::byte* to) { std::memcpy(to, &v, kBytes); }

  /// Its pieces are `stride` bytes apart.
  static DUNNOCK_INLINE Vector load_pieces(const std::byte* from, int64_t stride) {
    if constexpr (kBytes == kPiece) {
      return load(from);
    } else {
      using Half = Zip<T, kBytes / 2>;
      return shuffle(Half::load_pieces(from, stride), Half::load_pieces(from + kBytes / 2 / kPiece * stride, stride),
                     [](int64_t i) { return i; });
    }
  }

  /// Element i is element `index(i)` of the two as one array.
  template <class From, class Index>
  static DUNNOCK_INLINE Vector shuffle(From a, From b, Index /*index*/) {
    return [&]<size_t... kLane>(std::index_sequence<kLane...>) DUNNOCK_LAMBDA {
      return __builtin_shufflevector(a, b, Index{}(kLane)...);
    }(std::make_index_sequence<kCount>());
  }

  /// Interleaves the two halves of the array, `kRounds` times. With a `kSpan` of less than a vector, the spans at each
  /// place in the vectors make an array of their own.
  template <int64_t kRounds, int64_t kSpan = kCount, int64_t kVectors>
  static DUNNOCK_INLINE void zip(Vector (&v)[kVectors]) {
    if constexpr (kRounds > 0) {
      Vector next[kVectors];
      DUNNOCK_UNROLL
      for (int64_t j = 0; j < kVectors / 2; ++j) {
        constexpr auto kLow = [](int64_t i) { return i / kSpan * kSpan + i % kSpan / 2 + i % 2 * kCount; };
        next[2 * j] = shuffle(v[j], v[j + kVectors / 2], kLow);
        next[2 * j + 1] = shuffle(v[j], v[j + kVectors / 2], [](int64_t i) { return decltype(kLow){}(i) + kSpan / 2; });
      }
      zip<kRounds - 1, kSpan>(next);
      assign(v, next);
    }
  }

  /// The inverse.
  template <int64_t kRounds, int64_t kVectors>
  static DUNNOCK_INLINE void unzip(Vector (&v)[kVectors]) {
    if constexpr (kRounds > 0) {
      Vector next[kVectors];
      DUNNOCK_UNROLL
      for (int64_t j = 0; j < kVectors / 2; ++j) {
        next[j] = shuffle(v[2 * j], v[2 * j + 1], [](int64_t i) { return 2 * i; });
        next[j + kVectors / 2] = shuffle(v[2 * j], v[2 * j + 1], [](int64_t i) { return 2 * i + 1; });
      }
      unzip<kRounds - 1>(next);
      assign(v, next);
    }
  }

  /// Transposes three vectors as a matrix of kRows rows.
  template <int64_t kRows>
  static DUNNOCK_INLINE void transpose_three(Vector (&v)[3]) {
    const Vector next[3] = {third<kRows, 0>(v), third<kRows, 1>(v), third<kRows, 2>(v)};
    assign(v, next);
  }

 private:
  template <int64_t kRows, int64_t kWhich>
  static DUNNOCK_INLINE Vector third(const Vector (&v)[3]) {
    using Source = decltype([](int64_t i) {
      return (kWhich * kCount + i) % kRows * (3 * kCount / kRows) + (kWhich * kCount + i) / kRows;
    });
    const Vector two = shuffle(v[0], v[1], [](int64_t i) { return Source{}(i) % (2 * kCount); });
    return shuffle(two, v[2], [](int64_t i) { return Source{}(i) < 2 * kCount ? i : Source{}(i)-kCount; });
  }

  template <int64_t kVectors>
  static DUNNOCK_INLINE void assign(Vector (&to)[kVectors], const Vector (&from)[kVectors]) {
    DUNNOCK_UNROLL
    for (int64_t j = 0; j < kVectors; ++j) to[j] = from[j];
  }
};

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
