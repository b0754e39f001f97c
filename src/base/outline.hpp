// A model file without its weights, for a parser to read in place.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "base/blob.hpp"

namespace dunnock {

/// Looks at a few bytes of a file at a time, to find where its weights lie.
class Scout {
 public:
  /// Shorter data is not worth leaving out.
  static constexpr size_t kLeastHole = 4096;

  explicit Scout(const Blob& blob) : blob_(blob) {}

  size_t size() const { return blob_.size(); }
  /// At least 32 bytes, unless the file ends sooner. They last until the next call.
  std::string_view at(uint64_t offset);
  /// Notes a run of weights. One that is not within the file is ignored, and is for the parser to refuse.
  void leave_out(uint64_t offset, uint64_t size);

 private:
  friend class Outline;

  struct Window {
    size_t start = 0;
    std::string bytes;
  };

  const Blob& blob_;
  std::array<Window, 2> windows_;  // the latest first: a flatbuffer's tables alternate with the layout that they share
  std::vector<Blob::Range> holes_;
};

/// The file's bytes at their own offsets, aligned to 16 at least. The weights are holes, which take no memory and read
/// as zeros. Nothing that happens to the file changes it.
class Outline {
 public:
  explicit Outline(BlobPtr blob, void (*find_weights)(Scout&) = nullptr);

  const BlobPtr& blob() const { return blob_; }
  std::span<const std::byte> bytes() const { return bytes_; }

  // For a part of `bytes()`, which may be in a hole.
  Blob::Range range_of(std::span<const std::byte> part) const;
  std::string contents(std::span<const std::byte> part) const;

 private:
  BlobPtr blob_;
  std::span<const std::byte> bytes_;
  std::vector<Blob::Range> holes_;  // in order, and apart
  std::shared_ptr<void> pages_;
  Charge charge_;
};

}  // namespace dunnock
