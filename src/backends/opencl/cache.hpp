// The folder that keeps program binaries and tuning results between processes.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/digest.hpp"

namespace dunnock::opencl {

/// As 32 hexadecimal digits.
std::string hex_of(const Digest& digest);

/// It only ever saves time: what cannot be read or is damaged is missing, and what cannot be written is dropped.
class Cache {
 public:
  /// An empty path means dunnock's folder in the user's cache. `owner` identifies the device and its driver.
  Cache(const std::filesystem::path& folder, const Digest& owner);
  /// One that keeps nothing.
  Cache() = default;

  std::optional<std::string> get(const Digest& key, std::string_view kind) const;
  /// The entry appears whole or not at all. Returns whether it did.
  bool put(const Digest& key, std::string_view kind, std::string_view contents) const;

  const std::filesystem::path& folder() const { return folder_; }

 private:
  std::filesystem::path path_of(const Digest& key, std::string_view kind) const;
  Digest seal(const Digest& key, std::string_view contents) const;

  std::filesystem::path folder_;
  Digest owner_;
};

}  // namespace dunnock::opencl
