#include "base/blob.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "base/pages.hpp"
#include "base/text.hpp"

namespace dunnock {
namespace {

[[noreturn]] void refuse(const char* action) {
  fail("cannot {} the file: {}", action, std::generic_category().message(errno));
}

struct stat status_of(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) refuse("examine");
  return status;
}

int64_t modified_ns(const struct stat& status) {
  return int64_t{status.st_mtim.tv_sec} * 1'000'000'000 + status.st_mtim.tv_nsec;
}

[[noreturn]] void refuse_change() {
  fail("the file was overwritten after it was opened, and is still needed for planning; load it again");
}

bool stays_inside(const std::filesystem::path& path) {
  return !path.empty() && path.is_relative() && *path.begin() != "..";
}

}  // namespace

std::filesystem::path file_within(const std::filesystem::path& folder, std::string_view name) {
  namespace fs = std::filesystem;
  const fs::path relative = fs::path(name).lexically_normal();
  require(stays_inside(relative) && !name.contains('\0'), "it is outside the model's folder");
  std::error_code error;
  const fs::path root = fs::canonical(folder / ".", error);
  fs::path path = error ? fs::path() : fs::canonical(root / relative, error);
  require(!error, "{}", error.message());
  require(stays_inside(path.lexically_relative(root)), "it is a link to something outside the model's folder");
  require(fs::is_regular_file(path, error), "it is not a regular file");
  return path;
}

BlobPtr Blob::open(const std::filesystem::path& path) {
  require(!path.native().contains('\0'), "its path has a null character");
  const std::shared_ptr<Blob> blob(new Blob);
  blob->descriptor_ = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (blob->descriptor_ < 0) refuse("open");
  const struct stat status = status_of(blob->descriptor_);
  require(S_ISREG(status.st_mode), "it is not a regular file");
  require(std::in_range<size_t>(status.st_size), "the file is too large for this machine");
  blob->modified_ns_ = modified_ns(status);
  blob->size_ = static_cast<size_t>(status.st_size);
  return blob;
}

BlobPtr Blob::own(std::vector<std::byte> bytes) {
  const std::shared_ptr<Blob> blob(new Blob);
  blob->charge_.add("the model's file", bytes.size());
  blob->owned_ = std::move(bytes);
  blob->size_ = blob->owned_.size();
  return blob;
}

Blob::~Blob() {
  if (descriptor_ >= 0) close(descriptor_);
}

void Blob::require_unchanged() const {
  if (descriptor_ < 0) return;
  const struct stat status = status_of(descriptor_);
  if (std::cmp_not_equal(status.st_size, size_) || modified_ns(status) != modified_ns_) refuse_change();
}

void Blob::read(Range range, void* to) const {
  constexpr size_t kPiece = 1 << 20;
  for (size_t done = 0; done < range.size;) {
    size_t count = std::min(kPiece, range.size - done);
    std::byte* next = static_cast<std::byte*>(to) + done;
    if (descriptor_ < 0) {
      std::copy_n(&owned_[range.offset + done], count, next);
    } else {
      const ssize_t got = pread(descriptor_, next, count, static_cast<off_t>(range.offset + done));
      if (got < 0 && errno != EINTR) refuse("read");
      if (got == 0) refuse_change();
      count = std::max<ssize_t>(got, 0);
    }
    done += count;
    poll(static_cast<int64_t>(count));
  }
}

std::shared_ptr<const void> Blob::borrow(Range range) const {
  if (descriptor_ < 0) return {shared_from_this(), owned_.data() + range.offset};
  Tensor room = swap_spare({});
  if (!room || room.size() < range.size) {
    room = {};
    room = allocate_filled(range.size);
  }
  read(range, room.data());
  return {room.data(), [blob = shared_from_this(), room](const void*) mutable {
            const Tensor other = blob->swap_spare(room);
            if (other && other.size() > room.size()) blob->swap_spare(other);
            room = {};  // a weak pointer may keep the deleter
          }};
}

void Blob::trim() const { swap_spare({}); }

Tensor Blob::swap_spare(Tensor room) const {
  const std::lock_guard lock(mutex_);
  return std::exchange(spare_, std::move(room));
}

}  // namespace dunnock
