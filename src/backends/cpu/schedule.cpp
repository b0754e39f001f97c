#include "backends/cpu/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace dunnock::cpu {
namespace {

using kernels::Range;

// The model's figures, in nanoseconds. They are a desktop core's, and only their proportions matter.
constexpr double kCall = 40;
constexpr double kBarrier = 100;
constexpr double kBarrierPerTask = 150;
constexpr double kWakeUp = 1500;
constexpr double kLeastCall = 1200;          // so that calls cost a few percent at most
constexpr double kPerNearByte = 1.0 / 250;   // from the second-level cache, of what prefetching does not hide
constexpr double kPerFarByte = 1.0 / 50;     // from beyond it
constexpr double kPerSharedByte = 1.0 / 25;  // from another core
/// Longer groups repeat too many rows between threads, and take too long to weigh.
constexpr size_t kLongestGroup = 12;

/// How much of the second-level cache a working set can count on.
constexpr double kNearShare = 0.6;

double time_for(const kernels::Operator& op, double rows) {
  return op.nanoseconds * static_cast<double>(round_up<int64_t>(std::llround(rows), op.tile_rows)) /
         static_cast<double>(round_up(op.rows, op.tile_rows));
}

struct Choice {
  Group group;
  double cost = std::numeric_limits<double>::infinity();
};

class Scheduler {
 public:
  Scheduler(const Steps& steps, const std::vector<Usage>& usage, const Team& team, int threads, const Caches& caches)
      : steps_(steps),
        usage_(usage),
        team_(team),
        threads_(threads),
        near_bytes_(kNearShare * static_cast<double>(caches.second)),
        per_weight_byte_(kPerFarByte * kernels::crowding(threads)),
        needed_(usage.size()) {}

  /// The best way to run the first n steps ends in `best_[n].group`.
  std::pair<std::vector<Group>, double> run() {
    best_.assign(steps_.list.size() + 1, {});
    best_[0].cost = 0;
    for (size_t last = 0; last < steps_.list.size(); ++last) {
      weigh_alone(last);
      int tried = 0;
      for (const int most : {threads_, std::min(threads_, team_.quick()), 1}) {
        const auto strips = static_cast<int>(std::min<int64_t>(most, op(last).rows));
        if (std::exchange(tried, strips) != strips) weigh_groups(last, strips);
      }
    }
    std::vector<Group> groups;
    for (size_t end = steps_.list.size(); end > 0; end = best_[end].group.first) groups.push_back(best_[end].group);
    std::reverse(groups.begin(), groups.end());
    return {std::move(groups), best_.back().cost};
  }

 private:
  const kernels::Operator& op(size_t step) const { return *steps_.list[step].op; }

  double bytes_of(size_t step, size_t operand) const {
    const kernels::Access& access = op(step).access[operand];
    const Storage& storage = steps_.storages[steps_.list[step].operands[operand].storage];
    if (storage.kind == Storage::Kind::constant) return 0;
    return static_cast<double>(access.rows > 0 ? std::min<size_t>(access.rows * access.bytes, storage.bytes)
                                               : storage.bytes);
  }

  /// Writing a group's result whole and reading it back, and waiting for the other threads. The memory that a thread
  /// writes was most likely last in another's cache.
  double boundary_cost(const Group& group) const {
    const double bytes = bytes_of(group.last, 0) / group.tasks();
    return bytes * (bytes > near_bytes_ / 2 ? 2 * kPerFarByte : kPerNearByte) +
           (group.tasks() > 1 ? kBarrier + kBarrierPerTask * group.tasks() + bytes * kPerSharedByte : 0);
  }

  /// What is read from other cores when a step is not split by rows, as its neighbours most likely are.
  double sharing_cost(size_t step, int strips) const {
    double bytes = 0;
    for (size_t i = 0; i < steps_.list[step].operands.size(); ++i) bytes += bytes_of(step, i) * (i == 0 ? 0.5 : 1);
    return bytes * (1.0 / strips - 1.0 / threads_) * kPerSharedByte;
  }

  void offer(const Group& group, double cost) {
    cost += best_[group.first].cost + boundary_cost(group);
    if (cost < best_[group.last + 1].cost) best_[group.last + 1] = {group, cost};
  }

  void weigh_alone(size_t step) {
    const kernels::Operator& alone = op(step);
    for (int strips = 1; strips <= std::min<int64_t>(threads_, alone.rows); ++strips) {
      // Unequal threads share out either rows or parts.
      const int room = (strips == 1 ? threads_ : std::min(threads_, team_.quick())) / strips;
      for (const int shares : {1, static_cast<int>(std::clamp<int64_t>(room, 1, alone.parts))}) {
        const double share = team_.longest(alone.parts, shares);
        const double work = time_for(alone, team_.longest(alone.rows, strips) * static_cast<double>(alone.rows)) +
                            static_cast<double>(alone.weight_bytes) * per_weight_byte_;
        offer({step, step, strips, shares}, kCall + work * share + sharing_cost(step, strips));
      }
    }
  }

  /// Grows a group backwards from its last step, following the rows that one strip needs: the middle one, or else the
  /// slowest, which loses most to the rows that strips repeat.
  void weigh_groups(size_t last, int strips) {
    const int watched = strips > team_.quick() ? strips - 1 : strips / 2;
    const Range strip = team_.share(op(last).rows, strips, watched);
    if (steps_.list[last].results > 1 || strip.size() == 0) return;
    const double slowness = strips > team_.quick()
                                ? team_.longest(op(last).rows, strips) * static_cast<double>(op(last).rows) /
                                      static_cast<double>(strip.size())
                                : 1;
    double work = 0;
    double weights = 0;
    double refetched = 0;  // of weights, if they are read again for each band
    double inner = 0;      // bytes that pass from step to step
    double rings = 0;
    size_t must_reach = last;
    const size_t earliest = last + 1 - std::min<size_t>(last + 1, kLongestGroup);
    for (size_t step = last + 1; step-- > earliest;) {
      const Step& current = steps_.list[step];
      const Usage& result = usage_[current.operands[0].storage];
      if (step < last && (result.rows == 0 || result.last > last || current.results > 1)) break;
      const Range rows = step == last ? strip : needed_[current.operands[0].storage];
      for (size_t i = 1; i < current.operands.size(); ++i) {
        const int32_t storage = current.operands[i].storage;
        if (usage_[storage].rows == 0) continue;
        const Range more = rows_needed(current, i, rows);
        Range& needed = needed_[storage];
        needed = usage_[storage].last == step
                     ? more
                     : Range{std::min(needed.first, more.first), std::max(needed.end, more.end)};
      }
      const auto count = static_cast<double>(rows.size());
      const auto band = static_cast<double>(band_rows(*current.op));
      const auto own_weights = static_cast<double>(current.op->weight_bytes);
      work += time_for(*current.op, count) * slowness + own_weights * per_weight_byte_ + kCall;
      weights += own_weights;
      refetched += (std::ceil(count / band) - 1) * (own_weights + kCall / kPerNearByte / 4);
      if (step == last) continue;
      const auto stride = static_cast<double>(result.stride);
      inner += count * stride;
      rings += std::min(count, 2 * band + 2) * stride;
      must_reach = std::min(must_reach, result.first);
      if (must_reach < step) continue;
      const double shared = sharing_cost(step, strips) / 2 + sharing_cost(last, strips) / 2;
      const bool near = rings + weights <= near_bytes_;
      offer({step, last, strips, 1, false},
            work + shared + (near ? refetched * kPerNearByte : (refetched + inner / 2) * kPerFarByte));
      if (strips > 1)
        offer({step, last, strips, 1, true},
              work + shared + inner * (inner > near_bytes_ ? 2 * kPerFarByte : kPerNearByte));
    }
  }

  const Steps& steps_;
  const std::vector<Usage>& usage_;
  const Team& team_;
  int threads_;
  double near_bytes_, per_weight_byte_;
  std::vector<Choice> best_;
  std::vector<Range> needed_;  // by storage
};

}  // namespace

std::vector<Usage> usage_of(const Steps& steps) {
  std::vector<Usage> usage(steps.storages.size());
  for (size_t index = 0; index < steps.list.size(); ++index) {
    const Step& step = steps.list[index];
    for (size_t i = 0; i < step.operands.size(); ++i) {
      const auto [id, offset] = step.operands[i];
      const kernels::Access& access = step.op->access[i];
      const Storage& storage = steps.storages[id];
      Usage& use = usage[id];
      const bool by_rows =
          storage.kind == Storage::Kind::arena && std::cmp_equal(access.rows * access.stride, storage.bytes) &&
          offset + access.bytes <= access.stride && access.rows <= std::numeric_limits<int32_t>::max() &&
          (i == 0 || id != step.operands[0].storage);
      use = {std::min(use.first, index), index, by_rows && (use.rows < 0 || use.rows == access.rows) ? access.rows : 0,
             access.stride};
    }
  }
  return usage;
}

int64_t band_rows(const kernels::Operator& op) {
  const double worth_a_call = kLeastCall * static_cast<double>(op.rows) / std::max(op.nanoseconds, 1.0);
  return std::min(round_up(static_cast<int64_t>(worth_a_call) + 1, op.efficient_rows), op.rows);
}

std::vector<Group> schedule(const Steps& steps, const std::vector<Usage>& usage, const Team& team,
                            const Caches& caches) {
  double work = 0;
  for (const Step& step : steps.list)
    work += step.op->nanoseconds + static_cast<double>(step.op->weight_bytes) * kPerFarByte;
  std::pair<std::vector<Group>, double> best{{}, std::numeric_limits<double>::infinity()};
  // Fewer threads are only worth weighing while they could beat the best even if they shared the work perfectly.
  int threads = team.size();
  while (threads >= 1 && work / threads < best.second) {
    auto candidate = Scheduler(steps, usage, team, threads, caches).run();
    candidate.second += kWakeUp * std::log2(threads);
    if (candidate.second < best.second) best = std::move(candidate);
    threads = threads > team.quick() ? team.quick() : threads / 2;
  }
  return std::move(best.first);
}

}  // namespace dunnock::cpu
