// Sliding windows and their padding, which the graph and the kernels share.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <tuple>

namespace dunnock {

/// For [1 2 3] and two before it: reflect gives [3 2], symmetric [2 1], edge [1 1] and wrap [2 3].
enum class PadMode : uint8_t { constant, reflect, symmetric, edge, wrap };

/// Which element of an axis of `size` a position outside it repeats, or -1 in constant mode.
int64_t repeated_source(int64_t position, int64_t size, PadMode mode);

/// The same for any position.
inline int64_t padded_source(int64_t position, int64_t size, PadMode mode) {
  return position >= 0 && position < size ? position
         : mode == PadMode::constant      ? -1
                                          : repeated_source(position, size, mode);
}

/// A sliding window along one axis. `before` and `after` are padding.
struct Window {
  int64_t size = 1, stride = 1, dilation = 1, before = 0, after = 0;

  int64_t extent() const { return (size - 1) * dilation + 1; }
  int64_t outputs(int64_t inputs) const {
    const int64_t room = inputs + before + after - extent();
    return room < 0 ? 0 : room / stride + 1;
  }
  /// The input position of one tap of one output.
  int64_t position(int64_t output, int64_t tap) const { return output * stride - before + tap * dilation; }
  /// How many taps of an output lie before `limit`.
  int64_t taps_before(int64_t output, int64_t limit) const {
    const int64_t room = std::max<int64_t>(limit - position(output, 0), 0);
    return std::min(dilation == 1 ? room : (room + dilation - 1) / dilation, size);
  }
  /// Whether each output is just the input in the same place.
  bool is_identity() const { return size == 1 && stride == 1 && before == 0 && after == 0; }

  auto fields() const { return std::tie(size, stride, dilation, before, after); }
  friend bool operator==(const Window&, const Window&) = default;
};

/// Whether each output pixel depends only on the input pixel in the same place.
inline bool is_pointwise(const std::array<Window, 2>& window) {
  return window[0].is_identity() && window[1].is_identity();
}

}  // namespace dunnock
