#include "base/pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "base/numbers.hpp"

namespace dunnock {

namespace {

/// For the whole pages within `memory`. It is only advice, which an older system declines.
void advise(std::span<std::byte> memory, int advice) {
  static const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* start = memory.data();
  size_t bytes = memory.size();
  if (std::align(page, page, start, bytes) != nullptr) madvise(start, bytes / page * page, advice);
}

}  // namespace

Tensor allocate_large(size_t bytes) {
  constexpr size_t kHoldsAHugePage = 3 << 20;
  Tensor tensor(DType::u8, {static_cast<int64_t>(bytes)});
  if (bytes >= kHoldsAHugePage) advise({static_cast<std::byte*>(tensor.data()), bytes}, MADV_HUGEPAGE);
  return tensor;
}

void fill_pages(std::span<std::byte> memory) {
  constexpr size_t kWorthACall = 32 << 10;
  if (memory.size() >= kWorthACall) advise(memory, MADV_POPULATE_WRITE);
}

Tensor allocate_filled(size_t bytes) {
  Tensor tensor = allocate_large(bytes);
  fill_pages({static_cast<std::byte*>(tensor.data()), bytes});
  return tensor;
}

}  // namespace dunnock
