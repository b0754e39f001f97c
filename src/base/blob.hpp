// The bytes of a model file, mapped or in memory.
#pragma once

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "base/digest.hpp"
#include "base/watch.hpp"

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

  /// For parsing, while the model is being loaded.
  std::span<const std::byte> bytes() const { return bytes_; }
  const Digest& identity() const { return identity_; }

  /// Says that the model has been loaded. From then on the file is read and its mapping is left alone, because touching
  /// that after somebody has cut the file short would end the process.
  void finish_loading() const { loaded_ = true; }
  /// Whether `bytes()` may be used.
  bool is_in_memory() const { return descriptor_ < 0 || !loaded_; }
  /// Copies a range of `bytes()`, which is safe at any time.
  void read(std::span<const std::byte> range, void* to) const;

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
  Charge charge_;
  int descriptor_ = -1;
  int64_t modified_ns_ = 0;
  mutable std::atomic<size_t> bytes_read_{0};
  mutable std::atomic<bool> loaded_{false};
};

/// The real path of `name` in `folder`. Throws a ModelError if it is missing, or leads out by its path or by a link.
std::filesystem::path file_within(const std::filesystem::path& folder, std::string_view name);

using BlobPtr = std::shared_ptr<const Blob>;

}  // namespace dunnock
