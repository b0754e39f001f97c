// What every reader is given.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/blob.hpp"
#include "dunnock/session.hpp"
#include "ir/model.hpp"

namespace dunnock::import {

/// The session adds the file's name to any error that a reader throws.
struct Request {
  BlobPtr blob;
  /// Where files that the model refers to may be. A model from memory has no such place.
  std::optional<std::filesystem::path> folder;
  std::string signature;
  std::vector<TensorRef> outputs;
};

}  // namespace dunnock::import
