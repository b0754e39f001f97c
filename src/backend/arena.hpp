// The memory planner: places buffers in one arena, so that those which are never alive together share space.
#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <span>

namespace dunnock::backend {

/// Buffers start on cache lines, so that vector loads do not straddle two and threads do not share one.
constexpr size_t kArenaAlignment = 64;

struct Block {
  size_t bytes = 0;
  int first = std::numeric_limits<int>::max();  ///< The first and last steps that touch it.
  int last = -1;
  size_t offset = 0;  ///< What the planner decides.

  void touch(int step) {
    first = std::min(first, step);
    last = std::max(last, step);
  }
};

/// Sets the offsets of the blocks that some step touches, and returns the arena's size.
size_t place_blocks(std::span<Block> blocks);

}  // namespace dunnock::backend
