// Files of class names.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace dunnock::cli {

/// One name to a line, in UTF-8. If each line starts with a number, those are taken as class indices, provided that one
/// is 0, or that only so do the labels come to a length that `fits` an output. Otherwise they are part of the names.
std::vector<std::string> read_labels(const std::filesystem::path& path, const std::function<bool(size_t)>& fits);

}  // namespace dunnock::cli
