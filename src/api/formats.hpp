// The list of file formats.
#pragma once

#include <filesystem>
#include <memory>

#include "import/request.hpp"

namespace dunnock::api {

/// Tells the format by the contents.
std::shared_ptr<const Model> read_model(const import::Request& request);

std::shared_ptr<const Model> read_model(const std::filesystem::path& path, const SessionOptions& options);

}  // namespace dunnock::api
