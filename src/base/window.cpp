#include "base/window.hpp"

namespace dunnock {

int64_t repeated_source(int64_t position, int64_t size, PadMode mode) {
  const auto within = [&](int64_t period) { return (position % period + period) % period; };
  switch (mode) {
    case PadMode::constant: break;
    case PadMode::edge: return position < 0 ? 0 : size - 1;
    case PadMode::wrap: return within(size);
    case PadMode::reflect: return size == 1 ? 0 : std::min(within(2 * size - 2), 2 * size - 2 - within(2 * size - 2));
    case PadMode::symmetric: return std::min(within(2 * size), 2 * size - 1 - within(2 * size));
  }
  return -1;
}

}  // namespace dunnock
