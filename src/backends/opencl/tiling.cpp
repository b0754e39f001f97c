#include "backends/opencl/tiling.hpp"

#include <algorithm>
#include <cmath>

#include "base/numbers.hpp"

namespace dunnock::opencl {

Machine::Machine(const Traits& traits)
    : lanes(traits.ptx ? 128 : 64),
      near_bytes(traits.ptx ? 128 : 64),
      far_bytes(traits.ptx ? 44 : 16),
      latency(traits.ptx ? 600 : 300),
      launch(traits.chains ? 8000 : 0),
      registers(traits.ptx ? 65536 : 32768),
      most_registers(traits.ptx ? 255 : 96),
      items(traits.ptx && traits.most_items >= 256 ? 256 : 64) {}

Offers::Offers(const Traits& limits, size_t most, std::optional<Choice> wanted)
    : traits(limits), machine(limits), most_(most), wanted_(wanted) {}

size_t Offers::most_scratch() const {
  constexpr size_t kReserved = 256;  // for a chain's mailbox, and for what a driver adds
  constexpr size_t kMost = 48 << 10;
  return std::min(traits.local_bytes, kMost) - kReserved;
}

std::vector<int> Offers::group_sizes() const {
  constexpr int kOther = 128;
  return traits.is_cpu || traits.most_items < kOther ? std::vector{machine.items} : std::vector{machine.items, kOther};
}

void Offers::add(const Choice& choice, int64_t tiles, size_t scratch_bytes, const Cost& cost) {
  constexpr int kMostResident = 16;
  if (scratch_bytes > most_scratch()) return;
  const auto each = static_cast<double>(ceil_div(tiles, traits.units));
  const int resident = std::clamp(machine.registers / (cost.registers * choice.items), 1, kMostResident);
  const double alone = cost.busy + cost.waiting;
  Tiling tiling{choice, tiles, scratch_bytes};
  tiling.clocks = machine.launch + std::max(each * cost.busy + cost.waiting, std::ceil(each / resident) * alone);
  keep(tiling);
  if (!traits.chains || choice.items != machine.items) return;
  tiling.choice.chained = 1;
  tiling.clocks = each * alone;
  keep(tiling);
}

void Offers::keep(const Tiling& tiling) {
  if (wanted_ ? tiling.choice != *wanted_ : list_.size() == most_ && tiling.clocks >= list_.back().clocks) return;
  list_.insert(std::ranges::upper_bound(list_, tiling.clocks, {}, &Tiling::clocks), tiling);
  if (list_.size() > most_) list_.pop_back();
}

}  // namespace dunnock::opencl
