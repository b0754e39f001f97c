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

[[noreturn]] void refuse_change() {
  fail("the file was overwritten after it was loaded, and planning for a new shape needs it; load it again");
}

bool stays_inside(const std::filesystem::path& path) {
  return !path.empty() && path.is_relative() && *path.begin() != "..";
}

}  // namespace

std::filesystem::path file_within(const std::filesystem::path& folder, std::string_view name) {
  namespace fs = std::filesystem;
  const fs::path relative = fs::path(name).lexically_normal();
  require(stays_inside(relative) && name.find('\0') == std::string_view::npos, "it is outside the model's folder");
  std::error_code error;
  const fs::path root = fs::canonical(folder / ".", error);
  fs::path path = error ? fs::path() : fs::canonical(root / relative, error);
  require(!error, "{}", error.message());
  require(stays_inside(path.lexically_relative(root)), "it is a link to something outside the model's folder");
  require(fs::is_regular_file(path, error), "it is not a regular file");
  return path;
}

BlobPtr Blob::map(const std::filesystem::path& path) {
  require(path.native().find('\0') == std::string::npos, "its path has a null character");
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
  blob->charge_.add("the model's file", bytes.size());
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
  if (std::cmp_not_equal(status.st_size, bytes_.size()) || modified_ns(status) != modified_ns_) refuse_change();
}

void Blob::read(std::span<const std::byte> range, void* to) const {
  constexpr size_t kPiece = 1 << 20;
  for (size_t done = 0; done < range.size();) {
    size_t count = std::min(kPiece, range.size() - done);
    std::byte* next = static_cast<std::byte*>(to) + done;
    if (is_in_memory()) {
      std::copy_n(&range[done], count, next);
      done_with(count);
    } else {
      const ssize_t got = pread(descriptor_, next, count, &range[done] - bytes_.data());
      if (got < 0 && errno != EINTR) refuse("read");
      if (got == 0) refuse_change();
      count = std::max<ssize_t>(got, 0);
    }
    done += count;
    poll(static_cast<int64_t>(count));
  }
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
