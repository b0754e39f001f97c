#include "base/pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "base/numbers.hpp"

namespace dunnock {

Tensor allocate_filled(size_t bytes) {
  constexpr size_t kWorthACall = 32 << 10;
  constexpr size_t kHoldsAHugePage = 3 << 20;
  Tensor tensor(DType::u8, {static_cast<int64_t>(bytes)});
  if (bytes < kWorthACall) return tensor;
  static const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* start = tensor.data();
  if (std::align(page, page, start, bytes) == nullptr) return tensor;
  // Both are only advice, which an older system declines.
  if (bytes >= kHoldsAHugePage) madvise(start, bytes / page * page, MADV_HUGEPAGE);
  madvise(start, bytes / page * page, MADV_POPULATE_WRITE);
  return tensor;
}

}  // namespace dunnock
