// Sharing work among cores of unequal speed, and reading what the system says of them.
#include <fstream>

#include "backends/cpu/team.hpp"
#include "support/harness.hpp"

namespace dunnock::testing {
namespace {

TEST(Cores, AreRankedByKindWithAMarginForTheLittleOnes) {
  // An RK3588, whose two big clusters differ slightly.
  const std::vector<Core> cores = ranked({{0, 414}, {1, 414}, {4, 1002}, {5, 1002}, {6, 1024}, {7, 1024}});
  std::vector<int> order;
  for (const Core& core : cores) {
    order.push_back(core.id);
    EXPECT_NEAR(core.speed, core.id < 4 ? 0.283 : 1, core.id < 4 ? 0.001 : 0);
  }
  EXPECT_EQ(order, (std::vector{6, 7, 4, 5, 0, 1}));
  EXPECT_EQ(ranked({{0, 414}, {1, 414}}).back().speed, 1);
}

TEST(Cores, ShareASecondLevelCacheAmongThoseThatUseIt) {
  const std::filesystem::path core = std::filesystem::path(::testing::TempDir()) / text("dunnock-core-{}", getpid());
  const auto describe = [&](int index, const std::array<const char*, 4>& values) {
    const std::filesystem::path folder = core / text("cache/index{}", index);
    std::filesystem::create_directories(folder);
    for (size_t i = 0; const char* name : {"level", "type", "size", "shared_cpu_map"})
      std::ofstream(folder / name) << values[i++] << '\n';
  };
  EXPECT_EQ(caches_in(core).first, Caches().first);
  describe(0, {"1", "Data", "64K", "1"});
  describe(1, {"1", "Instruction", "48K", "1"});
  describe(2, {"2", "Unified", "512K", "00000000,0000000f"});
  describe(3, {"3", "Unified", "4096K", "ff"});
  const Caches caches = caches_in(core);
  std::filesystem::remove_all(core);
  EXPECT_EQ(caches.first, 64 << 10);
  EXPECT_EQ(caches.second, 128 << 10);
}

TEST(Team, CoversAllTheWorkAndNeverEndsOnASlowCore) {
  const std::vector<double> speeds{1, 1, 1, 0.6, 0.28, 0.28};
  const cpu::Team team(speeds);
  for (int64_t total = 1; total < 300; ++total) {
    for (int count = 1; count <= team.size(); ++count) {
      const double longest = team.longest(total, count) * static_cast<double>(total);
      int64_t covered = 0;
      double quick = 0;
      for (int i = 0; i < count; ++i) {
        const kernels::Range share = team.share(total, count, i);
        ASSERT_EQ(share.first, std::exchange(covered, share.end));
        const double time = static_cast<double>(share.size()) / speeds[i];
        if (speeds[i] == 1) quick = std::max(quick, time);
        ASSERT_LE(time, quick + 1e-9) << total << " among " << count;
      }
      ASSERT_EQ(covered, total);
      ASSERT_NEAR(longest, quick, 1e-9);
    }
  }
}

TEST(Team, OfBigAndLittleCoresGivesTheSameBits) {
  for (const int64_t size : {3, 9, 40}) {
    Sketch s(size);
    Value x = s.input({1, size, size, 16}, s.element(DType::i8));
    for (const auto& [outputs, taps, groups] :
         {std::array<int64_t, 3>{192, 1, 1}, {192, 3, 192}, {32, 1, 1}, {130, 3, 1}}) {
      const Value weights = s.constant({outputs, taps, taps, x.dim(3) / groups}, Element(DType::i8, 0.002F, 0));
      const ops::Window window = ops::pad_same({taps}, size);
      x = ops::convert(ops::conv(x, weights, {}, {window, window}, groups), s.element(DType::i8, 8));
    }
    const Outcome alone = run(s, {x}, {&kernels::best_level()});
    const Outcome shared = run(s, {x}, {.level = &kernels::best_level(), .speeds = {1, 1, 0.45, 0.45}});
    EXPECT_TRUE(matches(shared.outputs[0], alone.outputs[0]));
    if (size == 40) {
      EXPECT_EQ(shared.plan.threads, 4);
    }
  }
}

}  // namespace
}  // namespace dunnock::testing
