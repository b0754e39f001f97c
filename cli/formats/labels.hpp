// Lists of class names.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace dunnock::cli {

/// One name to a line, in UTF-8. A blank line is a class with no name, except at the end.
std::vector<std::string> read_labels(const std::filesystem::path& path);

}  // namespace dunnock::cli
