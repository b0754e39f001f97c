#include "base/blob.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "base/text.hpp"

namespace dunnock {
namespace {

[[noreturn]] void refuse(const char* action) {
  fail("cannot {} the file: {}", action, std::generic_category().message(errno));
}

struct stat status_of(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) refuse("examine");
  return status;
}

int64_t modified_ns(const struct stat& status) {
  return int64_t{status.st_mtim.tv_sec} * 1'000'000'000 + status.st_mtim.tv_nsec;
}

}  // namespace

BlobPtr Blob::map(const std::filesystem::path& path) {
  const std::shared_ptr<Blob> blob(new Blob);
  blob->descriptor_ = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (blob->descriptor_ < 0) refuse("open");
  const struct stat status = status_of(blob->descriptor_);
  require(S_ISREG(status.st_mode), "it is not a regular file");
  require(std::in_range<size_t>(status.st_size), "the file is too large for this machine");
  blob->modified_ns_ = modified_ns(status);
  if (const auto size = static_cast<size_t>(status.st_size); size > 0) {
    void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, blob->descriptor_, 0);
    if (data == MAP_FAILED) refuse("map");
    blob->bytes_ = {static_cast<const std::byte*>(data), size};
  }
  return blob;
}

BlobPtr Blob::own(std::vector<std::byte> bytes) {
  const std::shared_ptr<Blob> blob(new Blob);
  blob->owned_ = std::move(bytes);
  blob->bytes_ = blob->owned_;
  return blob;
}

Blob::~Blob() {
  if (descriptor_ < 0) return;
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
  close(descriptor_);
}

void Blob::require_unchanged() const {
  if (descriptor_ < 0) return;
  const struct stat status = status_of(descriptor_);
  require(std::cmp_equal(status.st_size, bytes_.size()) && modified_ns(status) == modified_ns_,
          "the file was overwritten after it was loaded, and planning for a new shape needs it; load it again");
}

void Blob::done_with(size_t bytes) const {
  constexpr size_t kMostKept = 256 << 10;
  if (bytes_read_.fetch_add(bytes) + bytes >= kMostKept) release_pages();
}

void Blob::release_pages() const {
  bytes_read_ = 0;
  if (descriptor_ >= 0 && !bytes_.empty()) madvise(const_cast<std::byte*>(bytes_.data()), bytes_.size(), MADV_DONTNEED);
}

}  // namespace dunnock
