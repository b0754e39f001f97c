// The cores that the process may use: how many, how quick, and how large their caches are.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace dunnock {

constexpr int kMostThreads = 64;

struct Core {
  int id = 0;
  /// What share of the quickest core's work it can be trusted with. Cores of one kind have the same.
  double speed = 1;
};

/// By its affinity and its container's quota, the quickest first. There is at least one.
std::vector<Core> usable_cores();

/// The same order and speeds, for cores whose `speed` is the system's figure for their capacity.
std::vector<Core> ranked(std::vector<Core> cores);

/// Bytes of data cache that one core can count on.
struct Caches {
  int64_t first = 32 << 10, second = 256 << 10;
};

/// Those of the quickest core.
Caches core_caches();

/// From a core's folder in sysfs. What that does not say keeps its default.
Caches caches_in(const std::filesystem::path& core);

}  // namespace dunnock
