// The reader of TFLite files, of their dialect Circle, and of nnpackages that hold one of either.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "dunnock/file.hpp"
#include "import/request.hpp"

namespace dunnock::import {

/// Whether the bytes start as a TFLite or Circle file does.
bool is_tflite(std::span<const std::byte> bytes);
std::shared_ptr<const Model> read_tflite(const Request& request);
FileInfo describe_tflite(const BlobPtr& blob);

/// Whether the bytes start as a zip does.
bool is_zipped_nnpackage(std::span<const std::byte> bytes);
std::shared_ptr<const Model> read_zipped_nnpackage(const Request& request);
/// The model file that the manifest in an nnpackage's folder names.
std::filesystem::path nnpackage_model(const std::filesystem::path& folder);

/// The names of the operators that the reader has, sorted.
struct TfliteOperators {
  std::vector<std::string> builtin, circle, custom;
};
TfliteOperators tflite_operators();

}  // namespace dunnock::import
