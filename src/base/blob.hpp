// The bytes of a model file, mapped or in memory.
#pragma once

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "base/digest.hpp"

namespace dunnock {

/// Read-only bytes, aligned to 16 at least.
class Blob {
 public:
  /// Throws a ModelError that gives the cause, and leaves it to the caller to name the file.
  static std::shared_ptr<const Blob> map(const std::filesystem::path& path);
  static std::shared_ptr<const Blob> own(std::vector<std::byte> bytes);

  Blob(const Blob&) = delete;
  Blob& operator=(const Blob&) = delete;
  ~Blob();

  std::span<const std::byte> bytes() const { return bytes_; }
  const Digest& identity() const { return identity_; }

  /// Throws if the mapped file was written to since it was opened: its pages can then no longer be trusted.
  void require_unchanged() const;
  /// Lets the system take back the mapped pages. They are read again if they are needed.
  void release_pages() const;
  /// Says that some bytes have been read and are done with. Every so often that releases the pages.
  void done_with(size_t bytes) const;

 private:
  Blob() = default;

  std::span<const std::byte> bytes_;
  Digest identity_ = Digest::unique();
  std::vector<std::byte> owned_;
  int descriptor_ = -1;
  int64_t modified_ns_ = 0;
  mutable std::atomic<size_t> bytes_read_{0};
};

using BlobPtr = std::shared_ptr<const Blob>;

}  // namespace dunnock
