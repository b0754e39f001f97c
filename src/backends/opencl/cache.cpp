#include "backends/opencl/cache.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "base/text.hpp"

namespace dunnock::opencl {
namespace {

namespace fs = std::filesystem;

/// Far more than any program, and little enough to read if a stray file has an entry's name.
constexpr uintmax_t kLargestEntry = uintmax_t{1} << 28U;

fs::path users_folder() {
  const auto absolute = [](const char* name) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
    return value != nullptr && *value == '/' ? fs::path(value) : fs::path();
  };
  if (const fs::path cache = absolute("XDG_CACHE_HOME"); !cache.empty()) return cache / "dunnock";
  const fs::path home = absolute("HOME");
  return home.empty() ? home : home / ".cache" / "dunnock";
}

}  // namespace

std::string hex_of(const Digest& digest) { return text("{:016x}{:016x}", digest.high, digest.low); }

Cache::Cache(const fs::path& folder, const Digest& owner)
    : folder_(folder.empty() ? users_folder() : folder), owner_(owner) {}

fs::path Cache::path_of(const Digest& key, std::string_view kind) const {
  return folder_ / text("{}.{}", hex_of(Digest::lasting(owner_, key)), kind);
}

// A file ends with this, so that damage never reaches a driver.
Digest Cache::seal(const Digest& key, std::string_view contents) const {
  return Digest::lasting(owner_, key, contents);
}

std::optional<std::string> Cache::get(const Digest& key, std::string_view kind) const {
  if (folder_.empty()) return {};
  const fs::path path = path_of(key, kind);
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error || size < sizeof(Digest) || size > kLargestEntry) return {};
  std::string contents(size - sizeof(Digest), '\0');
  Digest found;
  std::ifstream file(path, std::ios::binary);
  file.read(contents.data(), std::ssize(contents)).read(reinterpret_cast<char*>(&found), sizeof found);
  return file && found == seal(key, contents) ? std::optional(std::move(contents)) : std::nullopt;
}

bool Cache::put(const Digest& key, std::string_view kind, std::string_view contents) const {
  if (folder_.empty()) return false;
  std::error_code error;
  fs::create_directories(folder_, error);
  std::string partial = folder_ / ".partial-XXXXXX";
  const int descriptor = mkstemp(partial.data());
  if (descriptor < 0) return false;
  const Digest sealed = seal(key, contents);
  const bool written = write(descriptor, contents.data(), contents.size()) == std::ssize(contents) &&
                       write(descriptor, &sealed, sizeof sealed) == sizeof sealed;
  if (close(descriptor) == 0 && written && std::rename(partial.c_str(), path_of(key, kind).c_str()) == 0) return true;
  unlink(partial.c_str());
  return false;
}

}  // namespace dunnock::opencl
