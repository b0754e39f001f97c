#include "base/digest.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <atomic>
#include <cstring>

namespace dunnock {

Digest Digest::unique() {
  static std::atomic<uint64_t> next{0};
  return of(std::string_view("unique"), next.fetch_add(1, std::memory_order_relaxed));
}

Digest Digest::of_bytes(const void* data, size_t size) {
  const XXH128_hash_t hash = XXH3_128bits(data, size);
  return {hash.low64, hash.high64};
}

void Digester::append(const void* data, size_t size) {
  if (size > kCapacity / 2) {
    add(Digest::of_bytes(data, size));
    return;
  }
  if (used_ + size > kCapacity) {
    const Digest so_far = finish();
    used_ = 0;
    add(so_far);
  }
  std::memcpy(buffer_ + used_, data, size);
  used_ += size;
}

}  // namespace dunnock
