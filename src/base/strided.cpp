#include "base/strided.hpp"

#include <cstring>

namespace dunnock {
namespace {

template <int64_t kSize>
void copy_elements(std::byte* to, const std::byte* from, const Shape& shape, const std::array<Shape, 2>& strides) {
  for_each_run(shape, strides, [&](auto offsets, int64_t count, auto steps) {
    std::byte* out = to + offsets[0] * kSize;
    const std::byte* in = from + offsets[1] * kSize;
    if (steps[0] == 1 && steps[1] == 1) {
      std::memcpy(out, in, count * kSize);
      return;
    }
    int64_t i = 0;
    // Stores are scarcer than loads, so small elements are gathered into words.
    constexpr int64_t kInWord = sizeof(uint64_t) / kSize;
    for (; steps[0] == 1 && i + kInWord <= count; i += kInWord) {
      uint64_t word = 0;
#pragma GCC unroll 8
      for (int64_t j = 0; j < kInWord; ++j) {
        uint64_t element = 0;
        std::memcpy(&element, in + (i + j) * steps[1] * kSize, kSize);
        word |= element << (j * kSize * 8);
      }
      std::memcpy(out + i * kSize, &word, sizeof word);
    }
    for (; i < count; ++i) std::memcpy(out + i * steps[0] * kSize, in + i * steps[1] * kSize, kSize);
  });
}

}  // namespace

Shape dense_strides(const Shape& shape, int64_t unit) {
  Shape strides = shape;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = unit;
    unit *= shape[axis];
  }
  return strides;
}

Shape broadcast_strides(const Shape& shape, Shape strides) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  return strides;
}

void simplify(Shape& shape, std::span<Shape> strides, size_t min_rank) {
  size_t kept = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool merges = kept > 0 && std::all_of(strides.begin(), strides.end(),
                                                [&](const Shape& s) { return s[kept - 1] == s[axis] * shape[axis]; });
    if (merges) {
      shape[kept - 1] *= shape[axis];
    } else {
      shape[kept++] = shape[axis];
    }
    for (Shape& s : strides) s[kept - 1] = s[axis];
  }
  const auto trim = [&](Shape& list, int64_t filler) {
    while (list.size() > kept) list.pop_back();
    while (list.size() < min_rank) list.insert(0, filler);
  };
  trim(shape, 1);
  for (Shape& s : strides) trim(s, 0);
}

std::optional<Shape> reshape_strides(Shape from, Shape strides, const Shape& to) {
  simplify(from, {&strides, 1});
  Shape result = dense_strides(to);
  if (to.elements() <= 1) return result;
  size_t run = from.size() - 1;  // each run of `from` must split exactly into axes of `to`
  int64_t taken = 1;
  for (size_t axis = to.size(); axis-- > 0;) {
    if (taken == from[run] && run > 0) {
      --run;
      taken = 1;
    }
    result[axis] = strides[run] * taken;
    taken *= to[axis];
    if (from[run] % taken != 0) return {};
  }
  return result;
}

void copy_strided(void* to, const Shape& to_strides, const void* from, const Shape& from_strides, const Shape& shape,
                  size_t element_size) {
  const auto copy = element_size == 1   ? copy_elements<1>
                    : element_size == 2 ? copy_elements<2>
                    : element_size == 4 ? copy_elements<4>
                                        : copy_elements<8>;
  copy(static_cast<std::byte*>(to), static_cast<const std::byte*>(from), shape, {to_strides, from_strides});
}

}  // namespace dunnock
