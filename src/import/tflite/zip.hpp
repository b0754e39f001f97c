// Reading a zip archive that is in memory, and that may follow other data.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace dunnock::import::tflite {

class Zip {
 public:
  /// Bytes that do not end in an archive have no files.
  explicit Zip(std::span<const std::byte> bytes);

  const std::vector<std::string>& names() const { return names_; }
  /// Throws if the file is missing, damaged, or over the memory limit.
  std::vector<std::byte> read(const std::string& name);

 private:
  struct Cursor;
  struct Close {
    void operator()(void* archive) const;
  };

  std::unique_ptr<void, Close> archive_;
  std::vector<std::string> names_;
};

}  // namespace dunnock::import::tflite
