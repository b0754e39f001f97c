#include "kernels/plane.hpp"

#include <cstring>

#include "kernels/routines.hpp"

namespace dunnock::kernels {

void copy_plane(Plane to, Plane from, int64_t rows, int64_t columns, int64_t size) {
  static const auto copy = best_level().routines->copy;  // every level's gives the same bytes
  copy({to, from, rows, columns, size});
}

void fill_lanes(std::byte* to, int64_t count, uint32_t pattern) {
  constexpr int64_t kWorthACall = 64;
  if (count >= kWorthACall && pattern == (pattern & 0xFFU) * 0x1010101U) {
    std::memset(to, static_cast<int>(pattern & 0xFFU), count * sizeof pattern);
    return;
  }
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * sizeof pattern, &pattern, sizeof pattern);
}

}  // namespace dunnock::kernels
