#include "formats/labels.hpp"

#include "files.hpp"
#include "terminal.hpp"

namespace dunnock::cli {

std::vector<std::string> read_labels(const std::filesystem::path& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  constexpr std::string_view kBlank = " \t\r\n";
  const std::string contents = read_file(path);
  std::string_view rest = contents;
  if (rest.find('\0') != std::string_view::npos) refuse("{} is not UTF-8 text: save it as UTF-8", path.string());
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

}  // namespace dunnock::cli
