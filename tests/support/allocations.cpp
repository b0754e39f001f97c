#include "support/allocations.hpp"

#include <cstdlib>
#include <new>

std::atomic<int64_t> dunnock::testing::allocations{0};
std::atomic<int64_t> dunnock::testing::failing_allocation{0};

#ifndef __SANITIZE_THREAD__
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return ++dunnock::testing::allocations == dunnock::testing::failing_allocation ? nullptr : std::malloc(size);
}
void* operator new(size_t size) {
  void* memory = operator new(size, std::nothrow);
  return memory ? memory : throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
#endif
