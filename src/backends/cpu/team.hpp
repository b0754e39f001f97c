// The threads that a plan may use, and how work is shared among cores of unequal speed.
#pragma once

#include <vector>

#include "kernels/operator.hpp"

namespace dunnock::cpu {

class Team {
 public:
  /// The speed of each thread's core. The first is 1, and none is above the one before it.
  explicit Team(std::vector<double> speeds);
  /// Threads on equal cores.
  explicit Team(int threads) : Team(std::vector<double>(threads, 1.0)) {}

  int size() const { return static_cast<int>(speeds_.size()); }
  /// How many are on the quickest kind of core.
  int quick() const { return quick_; }

  /// Share `index` of `count`, for the first so many threads. A slower one's is rounded down, and may be empty.
  kernels::Range share(int64_t total, int count, int index) const;
  /// The time of the longest of those shares, over that of the whole on one thread.
  double longest(int64_t total, int count) const;

 private:
  std::vector<double> speeds_;
  int quick_;
};

}  // namespace dunnock::cpu
