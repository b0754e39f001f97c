#include "backends/cpu/team.hpp"

#include <algorithm>
#include <numeric>

#include "base/numbers.hpp"

namespace dunnock::cpu {

Team::Team(std::vector<double> speeds)
    : speeds_(std::move(speeds)), quick_(static_cast<int>(std::ranges::count(speeds_, 1.0))) {}

kernels::Range Team::share(int64_t total, int count, int index) const {
  const double unit =
      count <= quick_ ? 0 : static_cast<double>(total) / std::accumulate(speeds_.begin(), speeds_.begin() + count, 0.0);
  int64_t left = total;
  for (int slow = count; slow-- > quick_;) {
    const int64_t end = std::exchange(left, left - static_cast<int64_t>(unit * speeds_[slow]));
    if (slow == index) return {left, end};
  }
  const int even = std::min(count, quick_);
  return {left * index / even, left * (index + 1) / even};
}

double Team::longest(int64_t total, int count) const {
  const int even = std::min(count, quick_);
  return static_cast<double>(ceil_div(share(total, count, even - 1).end, even)) / static_cast<double>(total);
}

}  // namespace dunnock::cpu
