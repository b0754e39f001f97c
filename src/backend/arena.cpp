#include "backend/arena.hpp"

#include <vector>

#include "base/numbers.hpp"
#include "base/watch.hpp"

namespace dunnock::backend {
namespace {

/// Placed blocks are indexed by the spans of this many steps that they live in, which keeps long graphs near linear.
constexpr int kStepsPerBucket = 16;

}  // namespace

// Largest first, each at the lowest offset that is free for its whole life.
size_t place_blocks(std::span<Block> blocks) {
  std::vector<Block*> order;
  int steps = 0;
  for (Block& block : blocks) {
    if (block.last >= 0 && block.bytes > 0) order.push_back(&block);
    steps = std::max(steps, block.last + 1);
  }
  std::stable_sort(order.begin(), order.end(), [](const Block* a, const Block* b) { return a->bytes > b->bytes; });
  std::vector<std::vector<const Block*>> buckets(ceil_div(steps, kStepsPerBucket));
  std::vector<std::pair<size_t, size_t>> taken;
  size_t total = 0;
  for (Block* block : order) {
    const std::span spanned(&buckets[block->first / kStepsPerBucket], &buckets[block->last / kStepsPerBucket] + 1);
    taken.clear();
    for (const auto& bucket : spanned) {
      for (const Block* other : bucket) {
        if (other->first <= block->last && block->first <= other->last)
          taken.emplace_back(other->offset, other->offset + other->bytes);
      }
    }
    poll(std::ssize(taken) + std::ssize(spanned));
    std::sort(taken.begin(), taken.end());
    block->offset = 0;
    for (const auto& [start, end] : taken) {
      if (block->offset + block->bytes <= start) break;
      block->offset = std::max(block->offset, round_up(end, kArenaAlignment));
    }
    for (auto& bucket : spanned) bucket.push_back(block);
    total = std::max(total, round_up(block->offset + block->bytes, kArenaAlignment));
    require<RunError>(total <= std::numeric_limits<size_t>::max() / 4,
                      "the model needs more memory than can be addressed");
  }
  return total;
}

}  // namespace dunnock::backend
