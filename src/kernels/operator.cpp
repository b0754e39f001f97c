#include "kernels/operator.hpp"

#include <algorithm>
#include <cmath>

namespace dunnock::kernels {

double crowding(int64_t threads) { return std::sqrt(std::max(static_cast<double>(threads) / 2, 1.0)); }

Range window_rows(const Window& window, PadMode padding, int64_t input_height, int64_t output_height, Range range) {
  const auto top = [&](int64_t row) {
    const int64_t position = window.position(row % output_height, 0);
    // Mirrored rows below the image come from as far above its end. Wrapped ones may come from anywhere.
    const int64_t mirrored = padding == PadMode::wrap       ? 0
                             : padding == PadMode::constant ? position
                                                            : input_height - 1 - window.after;
    return row / output_height * input_height + std::clamp<int64_t>(std::min(position, mirrored), 0, input_height - 1);
  };
  const auto bottom = [&](int64_t row) {
    const int64_t position = window.position(row % output_height, window.size - 1);
    const int64_t mirrored = padding == PadMode::wrap       ? input_height
                             : padding == PadMode::constant ? position
                                                            : window.before;
    return row / output_height * input_height + std::clamp<int64_t>(std::max(position, mirrored), 0, input_height - 1);
  };
  return {top(range.first), bottom(range.end - 1) + 1};
}

}  // namespace dunnock::kernels
