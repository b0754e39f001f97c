#include "base/digest.hpp"

#define XXH_INLINE_ALL
#include <sys/auxv.h>
#include <xxhash.h>

#include <array>
#include <atomic>
#include <cstring>

namespace dunnock {
namespace {

using Secret = std::array<std::byte, XXH3_SECRET_DEFAULT_SIZE>;

/// Made from the random bytes that the kernel gives each process.
const Secret& secret() {
  static const Secret made = [] {
    constexpr size_t kRandomBytes = 16;
    Secret bytes;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    XXH3_generateSecret(bytes.data(), bytes.size(), reinterpret_cast<const void*>(getauxval(AT_RANDOM)), kRandomBytes);
    return bytes;
  }();
  return made;
}

}  // namespace

Digest Digest::unique() {
  static std::atomic<uint64_t> next{0};
  return of(std::string_view("unique"), next.fetch_add(1, std::memory_order_relaxed));
}

Digest Digest::of_bytes(const void* data, size_t size, Key key) {
  const XXH128_hash_t hash = key == Key::fixed ? XXH3_128bits(data, size)
                                               : XXH3_128bits_withSecret(data, size, secret().data(), sizeof(Secret));
  return {hash.low64, hash.high64};
}

void Digester::append(const void* data, size_t size) {
  if (size > kCapacity / 2) {
    add(Digest::of_bytes(data, size, key_));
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
