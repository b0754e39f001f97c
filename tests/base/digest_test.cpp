#include "base/digest.hpp"

#include <gtest/gtest.h>

#include <array>

namespace dunnock {
namespace {

TEST(Digest, TellsApartDataThatWasMadeToCollide) {
  // XXH3 multiplies the halves of each word. These cancel its fixed key in one half, so only the others' sum counts.
  std::array<uint32_t, 128> a{};
  a[0] = 0x396CFEB8;
  a[16] = 0x2C81017C;
  std::array<uint32_t, 128> b = a;
  a[1] = b[17] = 1;
  EXPECT_EQ(Digest::lasting(a), Digest::lasting(b));
  EXPECT_NE(Digest::of(a), Digest::of(b));
  EXPECT_NE(Digest::of_bytes(a.data(), sizeof a), Digest::of_bytes(b.data(), sizeof b));
}

}  // namespace
}  // namespace dunnock
