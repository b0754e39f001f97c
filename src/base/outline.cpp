#include "base/outline.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "base/pages.hpp"

namespace dunnock {
namespace {

/// Zeros, which take memory only where they are written.
std::shared_ptr<void> reserve_pages(size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  madvise(pages, bytes, MADV_NOHUGEPAGE);
  return {pages, [bytes](void* start) { munmap(start, bytes); }};
}

}  // namespace

std::string_view Scout::at(uint64_t offset) {
  constexpr size_t kLeast = 32, kWindow = 2048;
  if (offset >= size()) return {};
  poll(kLeast);
  const auto first = static_cast<size_t>(offset);
  Window& window = windows_[0];
  const auto has_it = [&] {
    return first >= window.start && first + std::min(kLeast, size() - first) <= window.start + window.bytes.size();
  };
  if (!has_it()) std::swap(window, windows_[1]);
  if (!has_it()) {
    window.start = first - std::min(first, kWindow / 2);  // a flatbuffer is as often followed backwards
    window.bytes.resize(std::min(kWindow, size() - window.start));
    blob_.read({window.start, window.bytes.size()}, window.bytes.data());
  }
  return std::string_view(window.bytes).substr(first - window.start);
}

void Scout::leave_out(uint64_t offset, uint64_t size) {
  if (size < kLeastHole || offset > blob_.size() || size > blob_.size() - offset) return;
  // Any more would overlap.
  if (holes_.size() < blob_.size() / kLeastHole)
    holes_.push_back({static_cast<size_t>(offset), static_cast<size_t>(size)});
}

Outline::Outline(BlobPtr blob, void (*find_weights)(Scout&))
    : blob_(std::move(blob)), bytes_(blob_->in_memory(), blob_->in_memory() != nullptr ? blob_->size() : 0) {
  if (bytes_.size() == blob_->size()) return;
  Scout scout(*blob_);
  if (find_weights != nullptr) find_weights(scout);
  std::ranges::sort(scout.holes_, {}, &Blob::Range::offset);

  pages_ = reserve_pages(blob_->size());
  const std::span pages(static_cast<std::byte*>(pages_.get()), blob_->size());
  size_t done = 0;
  const auto read_up_to = [&](size_t end) {
    charge_.add("reading the model", end - done);
    fill_pages(pages.subspan(done, end - done));
    blob_->read({done, end - done}, pages.data() + done);
  };
  for (const Blob::Range& hole : scout.holes_) {
    if (hole.offset < done) continue;
    read_up_to(hole.offset);
    done = holes_.emplace_back(hole).end();
  }
  read_up_to(pages.size());
  bytes_ = pages;
}

Blob::Range Outline::range_of(std::span<const std::byte> part) const {
  return {part.empty() ? 0 : static_cast<size_t>(part.data() - bytes_.data()), part.size()};
}

std::string Outline::contents(std::span<const std::byte> part) const {
  const Blob::Range range = range_of(part);
  const auto hole = std::ranges::upper_bound(holes_, range.offset, {}, &Blob::Range::end);
  if (hole == holes_.end() || hole->offset >= range.end())
    return {reinterpret_cast<const char*>(part.data()), part.size()};
  std::string copy(range.size, '\0');
  blob_->read(range, copy.data());
  return copy;
}

}  // namespace dunnock
