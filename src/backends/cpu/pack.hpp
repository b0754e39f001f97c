// Fills new memory with packed weights, on several threads if there are enough of them.
#pragma once

#include <functional>

#include "backends/cpu/team.hpp"
#include "ir/constant.hpp"

namespace dunnock::cpu {

/// The parts are about equal, and lie in order.
struct PackingWork {
  int64_t bytes;
  int64_t parts = 1;
  size_t scratch_bytes = 0;
  /// The bytes of the weights that a part needs, if those are one run. No part needs more than the first.
  std::function<kernels::Range(int64_t part)> source_of;
};

/// `pack(weights, part, packed, scratch)` is given the start of all the weights, and of the whole result. Only what the
/// part needs of the weights may be there.
using PackPart = std::function<void(const std::byte*, int64_t, std::byte*, std::byte*)>;

Tensor pack_in_parts(const ir::Constant& weights, const PackingWork& work, const Team& team, const PackPart& pack);

}  // namespace dunnock::cpu
