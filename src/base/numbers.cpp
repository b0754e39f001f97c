#include "base/numbers.hpp"

#include <limits>

namespace dunnock {

IntegerRange range_of(DType type) {
  if (type == DType::boolean) return {0, 1};
  const size_t bits = 8 * size_of(type);
  const int64_t most = std::numeric_limits<int64_t>::max();
  if (is_unsigned(type)) return {0, bits == 64 ? most : (int64_t{1} << bits) - 1};
  const int64_t hi = most >> (64 - bits);
  return {-hi - 1, hi};
}

Half Half::from(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = bits >> 16U & 0x8000U;
  const uint32_t magnitude = bits & 0x7FFFFFFFU;
  const auto half = [&](uint32_t rest) { return Half{static_cast<uint16_t>(sign | rest)}; };
  if (magnitude > 0x7F800000U) return half(0x7E00U);
  if (magnitude >= std::bit_cast<uint32_t>(65520.0F)) return half(0x7C00U);
  if (magnitude < std::bit_cast<uint32_t>(0x1p-14F)) {
    // Floats near 0.5 are 2^-24 apart, as subnormal halves are, so this addition does the rounding.
    return half(std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<uint32_t>(0.5F));
  }
  const uint32_t rebiased = magnitude - ((127U - 15U) << 23U);
  return half((rebiased + 0xFFFU + (rebiased >> 13U & 1U)) >> 13U);
}

BFloat BFloat::from(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFFFFFFU) > 0x7F800000U) return {static_cast<uint16_t>(bits >> 16U | 0x40U)};
  return {static_cast<uint16_t>((bits + 0x7FFFU + (bits >> 16U & 1U)) >> 16U)};
}

}  // namespace dunnock
