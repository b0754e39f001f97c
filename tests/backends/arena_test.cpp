#include "backend/arena.hpp"

#include <gtest/gtest.h>

#include <random>

namespace dunnock::backend {
namespace {

TEST(TheArena, KeepsLivingBlocksApartAndReusesTheRest) {
  constexpr int kCount = 3000;
  std::mt19937 random(1);
  for (const int longest : {5, 100, 1000}) {  // the last is too crowded for a search
    std::vector<Block> blocks(kCount);
    size_t sum = 0;
    for (int i = 0; i < kCount; ++i) {
      sum += blocks[i].bytes = 1 + random() % 10'000;
      blocks[i].touch(i);
      blocks[i].touch(i + static_cast<int>(random() % longest));
    }
    const size_t total = place_blocks(blocks);
    EXPECT_LT(total, sum / 2);
    for (const Block& a : blocks) {
      ASSERT_TRUE(a.offset % kArenaAlignment == 0 && a.offset + a.bytes <= total);
      for (const Block* b = &a + 1; b != blocks.data() + kCount && b->first <= a.last; ++b)
        ASSERT_TRUE(a.offset + a.bytes <= b->offset || b->offset + b->bytes <= a.offset);
    }
  }
}

}  // namespace
}  // namespace dunnock::backend
