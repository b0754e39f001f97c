// A program that links allocations.cpp counts its calls of `new`, and can make one fail.
#pragma once

#include <atomic>
#include <cstdint>

namespace dunnock::testing {

/// Stays 0 under the thread sanitizer, whose own `new` cannot be replaced.
extern std::atomic<int64_t> allocations;
/// The allocation that takes the count to this throws bad_alloc.
extern std::atomic<int64_t> failing_allocation;

}  // namespace dunnock::testing
