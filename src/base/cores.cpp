#include "base/cores.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <fstream>

#include "base/text.hpp"

namespace dunnock {
namespace {

std::filesystem::path folder_of(int core) { return text("/sys/devices/system/cpu/cpu{}", core); }

/// Or 1, where the system gives none.
int capacity_of(int core) {
  static std::array<std::atomic<int>, CPU_SETSIZE> known{};
  if (known[core] == 0) {
    int capacity = 0;
    std::ifstream(folder_of(core) / "cpu_capacity") >> capacity;
    known[core] = std::max(capacity, 1);
  }
  return known[core];
}

int64_t cores_in_quota() {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : kMostThreads;
}

}  // namespace

std::vector<Core> ranked(std::vector<Core> cores) {
  // Clusters of one kind differ a little by their clocks.
  constexpr double kSameKind = 0.85;
  // Capacity is measured on scalar code, and a little core is further behind on vectors. It must not be the last to
  // end.
  constexpr double kMargin = 0.7;
  std::ranges::stable_sort(cores, std::greater<>(), &Core::speed);
  const double best = cores.at(0).speed;
  double kind = best;
  for (Core& core : cores) {
    if (core.speed < kSameKind * kind) kind = core.speed;
    core.speed = kind == best ? 1 : kMargin * kind / best;
  }
  return cores;
}

std::vector<Core> usable_cores() {
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  std::vector<Core> cores;
  for (int id = 0; id < (known ? CPU_SETSIZE : kMostThreads); ++id) {
    const bool alike = !cores.empty() && cores[0].speed == 1;
    if (!known || CPU_ISSET(id, &allowed)) cores.push_back({id, alike ? 1.0 : capacity_of(id)});
  }
  cores = ranked(std::move(cores));
  cores.resize(std::clamp<int64_t>(cores_in_quota(), 1, std::min<int64_t>(std::ssize(cores), kMostThreads)));
  return cores;
}

Caches caches_in(const std::filesystem::path& core) {
  Caches caches;
  for (int index = 0;; ++index) {
    const std::filesystem::path folder = core / text("cache/index{}", index);
    int level = 0;
    if (!(std::ifstream(folder / "level") >> level) || level > 2) return caches;
    std::string type;
    std::string sharers;
    int64_t kibibytes = 0;
    std::ifstream(folder / "type") >> type;
    std::ifstream(folder / "shared_cpu_map") >> sharers;
    if (!(std::ifstream(folder / "size") >> kibibytes) || kibibytes <= 0 || type == "Instruction") continue;
    int count = 0;
    for (const char digit : sharers)
      count += digit == ',' ? 0 : std::popcount(std::string_view("0123456789abcdef").find(digit));
    (level == 1 ? caches.first : caches.second) = (kibibytes << 10) / (level == 1 ? 1 : std::max(count, 1));
  }
}

Caches core_caches() {
  const Caches reported{sysconf(_SC_LEVEL1_DCACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE)};  // on x86 alone
  return reported.first > 0 && reported.second > 0 ? reported : caches_in(folder_of(usable_cores()[0].id));
}

}  // namespace dunnock
