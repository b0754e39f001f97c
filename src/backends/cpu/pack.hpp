// Fills new memory with packed weights, on several threads if there are enough of them.
#pragma once

#include <functional>

#include "backends/cpu/team.hpp"
#include "dunnock/tensor.hpp"

namespace dunnock::cpu {

/// The parts are about equal, and lie in order.
struct PackingWork {
  int64_t bytes;
  int64_t parts = 1;
  size_t scratch_bytes = 0;
};

/// `pack(part, packed, scratch)` is given the start of the whole. It must not throw if there is more than one part.
Tensor pack_in_parts(const PackingWork& work, const Team& team,
                     const std::function<void(int64_t, std::byte*, std::byte*)>& pack);

}  // namespace dunnock::cpu
