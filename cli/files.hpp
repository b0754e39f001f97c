// Reading and writing whole files. Errors name the file.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace dunnock::cli {

/// Throws if there is nothing at that path, and names a neighbour that may be meant.
void require_present(const std::filesystem::path& path);

std::string read_file(const std::filesystem::path& path);

/// Replaces whatever has that name, a link included, with a file that appears whole or not at all.
void replace_file(const std::filesystem::path& path, std::string_view contents);

/// The same for a path that the user named, except that a link, pipe or device is written through.
void save_file(const std::filesystem::path& path, std::string_view contents);

/// A plain file name for each of a model's names. No two are alike, even where case does not count.
std::vector<std::string> file_names(const std::vector<std::string>& names, std::string_view extension);

}  // namespace dunnock::cli
