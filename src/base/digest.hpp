// 128-bit identities for constants and computations, so that equal ones are recognised without comparing them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

namespace dunnock {

struct Digest {
  uint64_t low = 0, high = 0;

  /// Anyone can make two inputs collide under a fixed key, so what comes from a model takes the process's secret one.
  enum class Key : uint8_t { secret, fixed };

  /// One that no other call returns, for data that is known by where it lives and not by its contents.
  static Digest unique();
  static Digest of_bytes(const void* data, size_t size, Key key = Key::secret);
  /// Of numbers, enums, digests, and any ranges and tuples of those.
  template <class... Parts>
  static Digest of(const Parts&... parts);
  /// The same in every process, if the digests among its parts are.
  template <class... Parts>
  static Digest lasting(const Parts&... parts);

  friend bool operator==(const Digest&, const Digest&) = default;
  struct Hash {
    size_t operator()(const Digest& digest) const { return static_cast<size_t>(digest.low); }
  };
};

/// Collects the parts of a digest.
class Digester {
 public:
  explicit Digester(Digest::Key key = Digest::Key::secret) : key_(key) {}

  template <class T>
  Digester& add(const T& part) {
    if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, Digest>) {
      append(&part, sizeof part);
    } else if constexpr (requires { part.digest(); }) {
      add(part.digest());
    } else if constexpr (requires { part.fields(); }) {
      add(part.fields());
    } else if constexpr (requires { part.begin(); }) {
      add(static_cast<size_t>(part.size()));
      if constexpr (std::is_arithmetic_v<std::remove_cvref_t<decltype(*part.begin())>>) {
        if (!part.empty()) append(&*part.begin(), part.size() * sizeof(*part.begin()));
      } else {
        for (const auto& item : part) add(item);
      }
    } else {
      std::apply([&](const auto&... items) { (add(items), ...); }, part);
    }
    return *this;
  }

  Digest finish() const { return Digest::of_bytes(buffer_, used_, key_); }

 private:
  void append(const void* data, size_t size);

  static constexpr size_t kCapacity = 512;
  Digest::Key key_;
  char buffer_[kCapacity];
  size_t used_ = 0;
};

template <class... Parts>
Digest Digest::of(const Parts&... parts) {
  Digester digester;
  (digester.add(parts), ...);
  return digester.finish();
}

template <class... Parts>
Digest Digest::lasting(const Parts&... parts) {
  Digester digester(Key::fixed);
  (digester.add(parts), ...);
  return digester.finish();
}

}  // namespace dunnock
