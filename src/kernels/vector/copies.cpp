// Copying between any two sets of strides. All data movement comes down to this.
//
// A last vector or block that is too large reaches back over what is done.
#include "kernels/vector/others.hpp"
#include "kernels/vector/zip.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

/// From this many bytes on, the C library's copy is worth its call.
constexpr int64_t kLongCopy = 2048;

/// Calls `f(to, from)` for the start of each plane.
template <class Body>
DUNNOCK_INLINE void for_each_plane(const CopyCall& call, Body f) {
  for (int64_t i = 0; i < call.count; ++i) f(call.to.data + i * call.to_step, call.from.data + i * call.from_step);
}

template <class Body>
DUNNOCK_INLINE void for_each_row(const CopyCall& call, Body f) {
  for_each_plane(call, [&](std::byte* to, const std::byte* from) DUNNOCK_LAMBDA {
    for (int64_t row = 0; row < call.rows; ++row) f(to + row * call.to.row_stride, from + row * call.from.row_stride);
  });
}

/// Calls `f(first)` for blocks of `block` that cover a length of at least that.
template <class Body>
DUNNOCK_INLINE void cover(int64_t length, int64_t block, Body f) {
  for (int64_t next = 0; next < length; next += block) f(least(next, length - block));
}

DUNNOCK_INLINE CopyCall turned(CopyCall call) {
  const auto turn = [](Plane plane) { return Plane{plane.data, plane.column_stride, plane.row_stride}; };
  return {turn(call.to), turn(call.from), call.columns, call.rows, call.size, call.count, call.to_step, call.from_step};
}

/// Each element in turn, by `move(to, from)`.
template <class Move>
[[gnu::noinline]] void copy_each(const CopyCall& shared, Move move) {
  const CopyCall call = shared.columns < 4 && shared.rows > shared.columns ? turned(shared) : shared;
  for_each_row(call, [&](std::byte* to, const std::byte* from) DUNNOCK_LAMBDA {
#pragma GCC unroll 4
    for (int64_t i = 0; i < call.columns; ++i) move(to + i * call.to.column_stride, from + i * call.from.column_stride);
  });
}

template <int64_t kBytes>
DUNNOCK_INLINE void move_bytes(std::byte* to, const std::byte* from) {
  if constexpr (kBytes >= kPiece) {
    Zip<uint8_t, kBytes>::store(Zip<uint8_t, kBytes>::load(from), to);
  } else {
    std::memcpy(to, from, kBytes);
  }
}

template <int64_t kChunk = kWidest>
void copy_elements(const CopyCall& call) {
  const int64_t size = call.size;
  if constexpr (kChunk > 1) {
    if (size < kChunk) return copy_elements<kChunk / 2>(call);
  }
  if (size == kChunk) return copy_each(call, [](auto* to, auto* from) DUNNOCK_LAMBDA { move_bytes<kChunk>(to, from); });
  if (size <= 2 * kChunk) {
    return copy_each(call, [last = size - kChunk](auto* to, auto* from) DUNNOCK_LAMBDA {
      move_bytes<kChunk>(to, from);
      move_bytes<kChunk>(to + last, from + last);
    });
  }
  if constexpr (kChunk == kWidest) {
    if (size >= kLongCopy) return copy_each(call, [=](auto* to, auto* from) { std::memcpy(to, from, size); });
    copy_each(call, [=](auto* to, auto* from) DUNNOCK_LAMBDA {
      cover(size, kChunk, [&](int64_t at) DUNNOCK_LAMBDA { move_bytes<kChunk>(to + at, from + at); });
    });
  }
}

// In all that follows, the result is dense along its columns. Each returns whether it took the call, in vectors of
// kBytes or narrower ones. It works from a copy of the call, which the stores cannot change.

/// Each row is one element, repeated.
template <class T, int64_t kBytes = kWidest>
bool repeat(const CopyCall& shared) {
  using Z = Zip<T, kBytes>;
  if (shared.columns < Z::kCount) {
    if constexpr (kBytes > 2 * Z::kSize) return repeat<T, kBytes / 2>(shared);
    return false;
  }
  const CopyCall call = shared;
  for_each_row(call, [&](std::byte* to, const std::byte* from) DUNNOCK_LAMBDA {
    T value;
    std::memcpy(&value, from, sizeof value);
    const auto copies = typename Z::Vector{} + value;
    cover(call.columns, Z::kCount, [&](int64_t at) DUNNOCK_LAMBDA { Z::store(copies, to + at * Z::kSize); });
  });
  return true;
}

/// The source has a gap after each element, as the parts of complex numbers have.
template <class T, int64_t kBytes>
bool take_every_other(const CopyCall& shared) {
  using Z = Zip<T, kBytes>;
  if (shared.columns < Z::kCount) return false;
  const CopyCall call = shared;
  for_each_row(call, [&](std::byte* to, const std::byte* from) DUNNOCK_LAMBDA {
    cover(call.columns, Z::kCount, [&](int64_t at) DUNNOCK_LAMBDA {
      const std::byte* first = from + 2 * at * Z::kSize;  // the second vector ends with the last element, not its gap
      Z::store(Z::shuffle(Z::load(first), Z::load(first + kBytes - Z::kSize),
                          [](int64_t i) { return 2 * i + (2 * i >= Z::kCount ? 1 : 0); }),
               to + at * Z::kSize);
    });
  });
  return true;
}

// In these, the source is dense along its rows too.

/// Each vector is loaded as pieces of several squares, so that it only needs shuffles within pieces. But where a vector
/// is a whole cache line, and its lanes go anywhere in one instruction, it is one piece.
template <class T, int64_t kBytes = kWidest,
          int64_t kLoad = kBytes == kCacheLine && sizeof(T) >= kLaneBytes ? kBytes : kPiece>
bool transpose_squares(const CopyCall& shared) {
  using Z = Zip<T, kBytes>;
  constexpr int64_t kSide = kLoad / Z::kSize;
  constexpr int64_t kLine = kCacheLine / Z::kSize;
  if (shared.rows < kSide || shared.columns < Z::kCount) {
    constexpr int64_t kNext = kLoad == kBytes ? kBytes : kBytes / 2;
    if constexpr (kBytes > kPiece) return transpose_squares<T, kNext, kPiece>(shared);
    return false;
  }
  const CopyCall call = shared;
  const int64_t down = call.to.row_stride;
  const int64_t across = call.from.column_stride;
  // Where the result is written soon. The processor's own prefetching does not follow so many rows at once.
  const int64_t ahead = call.columns * Z::kSize <= 2048 ? kLine * down : 2 * kCacheLine;
  for_each_plane(call, [&](std::byte* to, const std::byte* from) DUNNOCK_LAMBDA {
    for (int64_t line = 0; line < call.rows; line += kLine) {
      cover(call.columns, Z::kCount, [&](int64_t column) DUNNOCK_LAMBDA {
        for (int64_t next = line; next < least(line + kLine, call.rows); next += kSide) {
          const int64_t row = least(next, call.rows - kSide);
          const std::byte* in = from + row * Z::kSize + column * across;
          std::byte* out = to + row * down + column * Z::kSize;
          typename Z::Vector block[kSide];
          DUNNOCK_UNROLL
          for (int64_t i = 0; i < kSide; ++i, in = running(in + across))
            block[i] = kLoad == kBytes ? Z::load(in) : Z::load_pieces(in, kSide * across);
          Z::template zip<__builtin_ctz(kSide), kSide>(block);
          DUNNOCK_UNROLL
          for (int64_t i = 0; i < kSide; ++i, out = running(out + down)) {
            Z::store(block[i], out);
            if (kBytes == kCacheLine) __builtin_prefetch(out + ahead);
          }
        }
      });
    }
  });
  return true;
}

/// A few long columns into dense rows; or, with `kApart`, dense columns into a few long rows.
template <class T, int64_t kBytes, int64_t kFew, bool kApart>
bool interleave(const CopyCall& shared) {
  using Z = Zip<T, kBytes>;
  const int64_t length = kApart ? shared.columns : shared.rows;
  if (length < Z::kCount) {
    if constexpr (kBytes > kPiece) return interleave<T, kPiece, kFew, kApart>(shared);
    return false;
  }
  const CopyCall call = shared;
  const int64_t in_step = kApart ? kBytes : call.from.column_stride;
  const int64_t out_step = kApart ? call.to.row_stride : kBytes;
  for_each_plane(call, [&](std::byte* to, const std::byte* from) DUNNOCK_LAMBDA {
    cover(length * Z::kSize, kBytes, [&](int64_t at) DUNNOCK_LAMBDA {
      typename Z::Vector block[kFew];
      DUNNOCK_UNROLL
      for (int64_t i = 0; i < kFew; ++i) block[i] = Z::load(from + (kApart ? at * kFew : at) + i * in_step);
      if constexpr (kFew == 3) {
        Z::template transpose_three<kApart ? Z::kCount : 3>(block);
      } else if constexpr (kApart) {
        Z::template unzip<__builtin_ctz(kFew)>(block);
      } else {
        Z::template zip<__builtin_ctz(kFew)>(block);
      }
      DUNNOCK_UNROLL
      for (int64_t i = 0; i < kFew; ++i) Z::store(block[i], to + (kApart ? at : at * kFew) + i * out_step);
    });
  });
  return true;
}

template <class T, int64_t kBytes, bool kApart>
bool interleave_few(const CopyCall& call) {
  const int64_t few = kApart ? call.rows : call.columns;
  if ((kApart ? call.from.column_stride : call.to.row_stride) != few * call.size) return false;
  return few == 2   ? interleave<T, kBytes, 2, kApart>(call)
         : few == 3 ? interleave<T, kBytes, 3, kApart>(call)
         : few == 4 ? interleave<T, kBytes, 4, kApart>(call)
                    : few == 8 && interleave<T, kBytes, 8, kApart>(call);
}

template <class T>
bool copy_in_vectors(const CopyCall& call) {
  // Only whole lanes can cross between pieces in one instruction.
  constexpr int64_t kBytes = sizeof(T) >= kLaneBytes ? kWidest : kPiece;
  const bool transposes = call.from.row_stride == call.size;
  if (transposes && (interleave_few<T, kBytes, false>(call) || interleave_few<T, kBytes, true>(call))) return true;
  if (call.from.column_stride == 0) return repeat<T>(call);
  if (call.from.column_stride == 2 * call.size) return take_every_other<T, kBytes>(call);
  return transposes && transpose_squares<T>(call);
}

}  // namespace

void copy(const CopyCall& call) {
  const int64_t size = call.size;
  if (size == 0 || call.rows == 0 || call.columns == 0) return;
  if (call.to.column_stride != size && call.to.row_stride == size) return copy(turned(call));
  const bool dense = call.to.column_stride == size;
  if (dense && call.from.column_stride == size && call.columns > 1) {  // rows are elements, and planes are rows
    return copy({{call.to.data, call.to_step, call.to.row_stride},
                 {call.from.data, call.from_step, call.from.row_stride},
                 call.count,
                 call.rows,
                 call.columns * size});
  }
  const bool done = dense && (size == 1   ? copy_in_vectors<uint8_t>(call)
                              : size == 2 ? copy_in_vectors<uint16_t>(call)
                              : size == 4 ? copy_in_vectors<uint32_t>(call)
                                          : size == 8 && copy_in_vectors<uint64_t>(call));
  if (!done) copy_elements(call);
}

void add_copies(Routines& routines) { routines.copy = copy; }

}  // namespace dunnock::kernels::DUNNOCK_LEVEL
