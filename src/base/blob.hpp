// The bytes of a model file, on disk or in memory.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "base/digest.hpp"
#include "base/locks.hpp"
#include "base/watch.hpp"
#include "dunnock/tensor.hpp"

namespace dunnock {

/// A file is read and never mapped: touching a mapping after somebody has cut its file short ends the process, and what
/// a parser has checked in one can change behind it.
class Blob : public std::enable_shared_from_this<Blob> {
 public:
  struct Range {
    size_t offset = 0, size = 0;
    size_t end() const { return offset + size; }
  };

  /// Throws a ModelError that gives the cause, and leaves it to the caller to name the file.
  static std::shared_ptr<const Blob> open(const std::filesystem::path& path);
  static std::shared_ptr<const Blob> own(std::vector<std::byte> bytes);

  Blob(const Blob&) = delete;
  Blob& operator=(const Blob&) = delete;
  ~Blob();

  size_t size() const { return size_; }
  const Digest& identity() const { return identity_; }
  /// Null for a file on disk.
  const std::byte* in_memory() const { return owned_.data(); }

  /// Throws if the file has been cut short.
  void read(Range range, void* to) const;
  /// A range, for as long as the pointer is held. Its room then serves for the next, which saves asking for new pages.
  std::shared_ptr<const void> borrow(Range range) const;
  /// Frees that room.
  void trim() const;

  /// Throws if the file was written to since it was opened: what was read from it can then no longer be trusted.
  void require_unchanged() const;

 private:
  Blob() = default;

  Tensor swap_spare(Tensor room) const;

  size_t size_ = 0;
  Digest identity_ = Digest::unique();
  std::vector<std::byte> owned_;
  Charge charge_;
  int descriptor_ = -1;
  int64_t modified_ns_ = 0;
  mutable Mutex mutex_;
  mutable Tensor spare_;
};

/// The real path of `name` in `folder`. Throws a ModelError if it is missing, or leads out by its path or by a link.
std::filesystem::path file_within(const std::filesystem::path& folder, std::string_view name);

using BlobPtr = std::shared_ptr<const Blob>;

}  // namespace dunnock
