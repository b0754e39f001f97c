#include "files.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <random>
#include <set>

#include "dunnock/spelling.hpp"
#include "terminal.hpp"

namespace dunnock::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void report(const char* action, const fs::path& path, int cause = errno) {
  refuse("cannot {} {}: {}", action, path.string(), std::strerror(cause));
}

/// False, with errno set, if it fails.
bool write_all(const fs::path& path, const char* mode, std::string_view contents) {
  std::FILE* file = std::fopen(path.c_str(), mode);
  if (file == nullptr) return false;
  const bool written = std::fwrite(contents.data(), 1, contents.size(), file) == contents.size();
  return std::fclose(file) == 0 && written;
}

}  // namespace

void require_present(const fs::path& path) {
  std::error_code error;
  if (exists(path, error) || error) return;  // Opening it reports any other trouble.
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(path.has_parent_path() ? path.parent_path() : ".", error))
    names.push_back(entry.path().filename());
  std::ranges::sort(names);
  refuse("cannot read {}: {}{}", path.string(), std::strerror(ENOENT), did_you_mean(path.filename().string(), names));
}

std::string read_file(const fs::path& path) {
  require_present(path);
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) report("read", path);
  std::string contents;
  std::array<char, 1U << 16U> buffer{};
  while (const size_t count = std::fread(buffer.data(), 1, buffer.size(), file.get()))
    contents.append(buffer.data(), count);
  if (std::ferror(file.get()) != 0) report("read", path);
  return contents;
}

void replace_file(const fs::path& path, std::string_view contents) {
  const fs::path partial = path.parent_path() / text(".dunnock-{}-{:08x}", getpid(), std::random_device()());
  if (write_all(partial, "wbx", contents) && std::rename(partial.c_str(), path.c_str()) == 0) return;
  const int cause = errno;
  std::remove(partial.c_str());
  report("write", path, cause);
}

void save_file(const fs::path& path, std::string_view contents) {
  std::error_code ignored;
  const fs::file_status status = fs::symlink_status(path, ignored);
  if (!fs::exists(status) || fs::is_regular_file(status)) {
    replace_file(path, contents);
  } else if (!write_all(path, "wb", contents)) {
    report("write", path);
  }
}

std::vector<std::string> file_names(const std::vector<std::string>& names, std::string_view extension) {
  constexpr size_t kLongest = 120;  // well inside the 255 bytes that file systems allow
  std::vector<std::string> files;
  std::set<std::string> taken;
  for (const std::string& name : names) {
    std::string stem = name.empty() ? "output" : name.substr(0, kLongest);
    for (size_t i = 0; i < stem.size(); ++i) {
      const bool inner_mark = i > 0 && (stem[i] == '.' || stem[i] == '-');
      if (std::isalnum(static_cast<unsigned char>(stem[i])) == 0 && !inner_mark) stem[i] = '_';
    }
    std::string unique = stem;
    for (int copy = 2; !taken.insert(lowercase(unique)).second; ++copy) unique = text("{}_{}", stem, copy);
    files.push_back(unique.append(extension));
  }
  return files;
}

}  // namespace dunnock::cli
