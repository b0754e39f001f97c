#include "formats/labels.hpp"

#include <charconv>
#include <cstdlib>
#include <map>

#include "files.hpp"
#include "terminal.hpp"

namespace dunnock::cli {
namespace {

constexpr std::string_view kBlank = " \t\r\n";

std::vector<std::string> read_lines(const std::filesystem::path& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const std::string contents = read_file(path);
  std::string_view rest = contents;
  if (rest.contains('\0') || std::mbstowcs(nullptr, contents.c_str(), 0) == SIZE_MAX)
    refuse("{} is not UTF-8 text: save it as UTF-8", path.string());
  if (rest.starts_with(kByteOrderMark)) rest.remove_prefix(kByteOrderMark.size());
  rest = rest.substr(0, rest.find_last_not_of(kBlank) + 1);

  std::vector<std::string> labels;
  while (!rest.empty()) {
    const size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    std::string_view line = rest.substr(0, end);
    line.remove_prefix(std::min(line.find_first_not_of(kBlank), line.size()));
    labels.emplace_back(line.substr(0, line.find_last_not_of(kBlank) + 1));
    rest.remove_prefix(std::min(end + (rest.substr(end).starts_with("\r\n") ? 2 : 1), rest.size()));
  }
  if (labels.empty()) refuse("{} has no labels", path.string());
  return labels;
}

/// The names by index, from lines such as "3 cat", "3: cat" or "3,cat". Empty unless all are so, with no index twice.
std::map<uint32_t, std::string> by_index(const std::vector<std::string>& lines) {
  std::map<uint32_t, std::string> names;
  for (const std::string& line : lines) {
    if (line.empty()) continue;
    uint32_t index = 0;
    const auto [end, error] = std::from_chars(line.data(), line.data() + line.size(), index);
    const auto digits = static_cast<size_t>(end - line.data());
    const size_t start = line.find_first_not_of(" \t:,;", digits);
    if (error != std::errc() || start == digits || start == std::string::npos) return {};
    if (!names.emplace(index, line.substr(start)).second) return {};
  }
  return names;
}

}  // namespace

std::vector<std::string> read_labels(const std::filesystem::path& path, const std::function<bool(size_t)>& fits) {
  constexpr size_t kMostClasses = size_t{1} << 22U;
  std::vector<std::string> lines = read_lines(path);
  const std::map<uint32_t, std::string> names = by_index(lines);
  if (names.empty() || names.rbegin()->first >= kMostClasses) return lines;
  const size_t classes = size_t{names.rbegin()->first} + 1;
  const bool from_zero = names.contains(0);
  if (fits(lines.size()) ? !(from_zero && fits(classes)) : !(from_zero || fits(classes))) return lines;
  std::vector<std::string> labels(classes);
  for (const auto& [index, name] : names) labels[index] = name;
  return labels;
}

}  // namespace dunnock::cli
