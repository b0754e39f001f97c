#include "backend/arena.hpp"

#include <map>
#include <vector>

#include "base/numbers.hpp"
#include "base/watch.hpp"

namespace dunnock::backend {
namespace {

/// Placed blocks are indexed by the spans of this many steps that they live in.
constexpr int kStepsPerBucket = 16;
/// The search for the lowest offset costs as much as the blocks overlap, so it is only made up to this mean lifetime.
constexpr int64_t kLongestMeanLife = 256;

size_t end_of(const Block& block) {
  const size_t end = round_up(block.offset + block.bytes, kArenaAlignment);
  require<RunError>(end <= std::numeric_limits<size_t>::max() / 4, "the model needs more memory than can be addressed");
  return end;
}

/// Largest first, each at the lowest offset that is free for its whole life.
size_t place_by_size(std::vector<Block*>& order, int steps) {
  std::ranges::stable_sort(order, std::greater(), &Block::bytes);
  struct Bucket {
    std::vector<const Block*> starting, continuing;
  };
  std::vector<Bucket> buckets(ceil_div(steps, kStepsPerBucket));
  std::vector<std::pair<size_t, size_t>> taken;
  size_t total = 0;
  for (Block* block : order) {
    const std::span spanned(&buckets[block->first / kStepsPerBucket], &buckets[block->last / kStepsPerBucket] + 1);
    const auto avoid = [&](const std::vector<const Block*>& others) {
      for (const Block* other : others) {
        if (other->first <= block->last && block->first <= other->last)
          taken.emplace_back(other->offset, other->offset + other->bytes);
      }
    };
    taken.clear();
    avoid(spanned[0].continuing);
    for (const Bucket& bucket : spanned) avoid(bucket.starting);
    poll(std::ssize(taken) + std::ssize(spanned));
    std::sort(taken.begin(), taken.end());
    block->offset = 0;
    for (const auto& [start, end] : taken) {
      if (block->offset + block->bytes <= start) break;
      block->offset = std::max(block->offset, round_up(end, kArenaAlignment));
    }
    spanned[0].starting.push_back(block);
    for (Bucket& bucket : spanned.subspan(1)) bucket.continuing.push_back(block);
    total = std::max(total, end_of(*block));
  }
  return total;
}

/// In order of birth, each in the smallest room that an earlier one has left.
size_t place_in_turn(std::vector<Block*>& order) {
  std::ranges::stable_sort(order, {}, &Block::first);
  std::multimap<int, const Block*> living;  // by their last steps
  std::multimap<size_t, size_t> rooms;      // their offsets, by their sizes
  size_t total = 0;
  for (Block* block : order) {
    for (; !living.empty() && living.begin()->first < block->first; living.erase(living.begin())) {
      const Block& dead = *living.begin()->second;
      rooms.emplace(end_of(dead) - dead.offset, dead.offset);
    }
    block->offset = total;
    if (const auto found = rooms.lower_bound(block->bytes); found != rooms.end()) {
      const auto [size, offset] = *found;
      rooms.erase(found);
      block->offset = offset;
      if (const size_t end = end_of(*block); end < offset + size) rooms.emplace(offset + size - end, end);
    }
    living.emplace(block->last, block);
    total = std::max(total, end_of(*block));
  }
  return total;
}

}  // namespace

size_t place_blocks(std::span<Block> blocks) {
  std::vector<Block*> used;
  int steps = 0;
  int64_t lives = 0;
  for (Block& block : blocks) {
    if (block.last < 0 || block.bytes == 0) continue;
    used.push_back(&block);
    steps = std::max(steps, block.last + 1);
    lives += block.last - block.first;
  }
  return lives <= kLongestMeanLife * std::ssize(used) ? place_by_size(used, steps) : place_in_turn(used);
}

}  // namespace dunnock::backend
