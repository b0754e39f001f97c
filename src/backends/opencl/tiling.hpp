// The ways to cut a step into work groups, and the model that says which is likely to be quickest.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "backends/opencl/device.hpp"

namespace dunnock::opencl {

/// What the tuner chooses.
struct Choice {
  std::array<int32_t, 10> knobs{};  ///< The values of the macros that the kernel lists.
  int32_t items = 0;                ///< In a work group.
  int32_t chained = 0;              ///< Whether it runs within a chain.

  friend bool operator==(const Choice&, const Choice&) = default;
};

struct Tiling {
  Choice choice;
  int64_t tiles = 0;
  size_t scratch_bytes = 0;  ///< Of local memory.
  double clocks = 0;         ///< An estimate.
};

/// What one tile takes, in clocks of a compute unit.
struct Cost {
  double busy;         ///< While it keeps some part of the unit from other tiles.
  double waiting;      ///< For memory, which other tiles can hide.
  int registers = 32;  ///< For each work item.
};

/// Round figures for a compute unit: Hopper's if the device is NVIDIA's, and otherwise about those of a Valhall core.
struct Machine {
  explicit Machine(const Traits& traits);

  double lanes;        ///< Float32 operations in a clock.
  double near_bytes;   ///< From its own cache or local memory, in a clock.
  double far_bytes;    ///< From the shared cache.
  double latency;      ///< Of the shared cache.
  double launch;       ///< What leaving a chain costs.
  int registers;       ///< All of them.
  int most_registers;  ///< For one work item.
  int items;           ///< The usual size of a work group, and that of every chain.
};

/// Collects the tilings that a kernel offers.
class Offers {
 public:
  /// It keeps the `most` best; or just `wanted`, if that is offered.
  Offers(const Traits& limits, size_t most, std::optional<Choice> wanted = {});

  const Traits& traits;
  const Machine machine;

  /// Whether tilings that are plainly too large for the problem may be left out.
  bool prunes() const { return !wanted_; }
  size_t most_scratch() const;
  int most_registers(int items) const { return std::min(machine.most_registers, machine.registers / items); }
  /// The sizes of work group that are worth trying.
  std::vector<int> group_sizes() const;

  void add(const Choice& choice, int64_t tiles, size_t scratch_bytes, const Cost& cost);
  /// Best first.
  const std::vector<Tiling>& list() const { return list_; }

 private:
  void keep(const Tiling& tiling);

  size_t most_;
  std::optional<Choice> wanted_;
  std::vector<Tiling> list_;
};

}  // namespace dunnock::opencl
