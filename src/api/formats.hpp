// The list of file formats.
#pragma once

#include <filesystem>
#include <memory>

#include "dunnock/file.hpp"
#include "import/request.hpp"

namespace dunnock {

struct __attribute__((visibility("hidden"))) ModelFile::Source {
  std::string name;  ///< How errors refer to it.
  BlobPtr blob;
  std::filesystem::path path{};
};

namespace api {

/// Tells the format by the contents.
std::shared_ptr<const Model> read_model(const ModelFile::Source& file, const SessionOptions& options);

}  // namespace api
}  // namespace dunnock
