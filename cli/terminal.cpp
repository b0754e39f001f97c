#include "terminal.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cwchar>
#include <print>
#include <ranges>

namespace dunnock::cli {
namespace {

bool continues(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

/// The length of the character that `bytes` starts with, or 0 if that is a control character or is not UTF-8.
size_t printable_prefix(std::string_view bytes) {
  const auto first = static_cast<unsigned char>(bytes[0]);
  if (first < 0x80) return first >= ' ' && first != 0x7F ? 1 : 0;
  const auto length = static_cast<size_t>(std::countl_one(first));
  if (first < 0xC2 || first > 0xF4 || length > bytes.size()) return 0;
  if (!std::ranges::all_of(bytes.substr(1, length - 1), continues)) return 0;
  const auto second = static_cast<unsigned char>(bytes[1]);
  const bool control = first == 0xC2 && second < 0xA0;
  const bool overlong = (first == 0xE0 && second < 0xA0) || (first == 0xF0 && second < 0x90);
  const bool no_character = (first == 0xED && second >= 0xA0) || (first == 0xF4 && second >= 0x90);
  return control || overlong || no_character ? 0 : length;
}

/// In columns, of which a Chinese character takes two and a combining accent none.
size_t width_of(const std::string& cell) {
  std::wstring characters(cell.size(), 0);
  const size_t count = std::mbstowcs(characters.data(), cell.c_str(), cell.size());
  size_t width = 0;
  for (const wchar_t character : characters.substr(0, count)) width += std::abs(wcwidth(character));
  return width;
}

}  // namespace

std::string vformat(std::string_view pattern, std::format_args args) { return std::vformat(pattern, args); }

std::string printable(std::string_view bytes) {
  std::string out;
  while (!bytes.empty()) {
    const size_t length = printable_prefix(bytes);
    out += length > 0 ? std::string(bytes.substr(0, length)) : text("\\x{:02x}", static_cast<unsigned char>(bytes[0]));
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return out;
}

void print(std::string_view line) { std::println("{}", printable(line)); }
void print_json(std::string_view json) { std::println("{}", json); }

void warn(std::string_view message) {
  show_progress({}, 0, 0);
  std::fputs(text("dunnock: {}\n", printable(message)).c_str(), stderr);
}

void show_progress(std::string_view label, size_t done, size_t total) {
  constexpr size_t kWidth = 40;
  if (isatty(STDERR_FILENO) == 0) return;
  const std::string bar =
      done >= total ? ""
                    : text("{} [{:{}}] {}/{}", label, std::string(kWidth * done / total, '#'), kWidth, done, total);
  std::fputs(("\r\x1b[K" + bar).c_str(), stderr);
}

void Table::add(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

void Table::print() const {
  std::vector<size_t> widths(alignment_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths.at(i) = std::max(widths.at(i), width_of(row[i]));
  }
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - width_of(row[i]), ' ');
      line += "  " + (alignment_[i] == 'r' ? padding + row[i] : row[i] + padding);
    }
    cli::print(line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::string show_seconds(double seconds) {
  if (seconds < 1e-3) return text("{:.2f} us", seconds * 1e6);
  return seconds < 1 ? text("{:.3f} ms", seconds * 1e3) : text("{:.3f} s", seconds);
}

std::string show_bytes(size_t bytes) {
  constexpr double kKiB = 1024;
  const auto count = static_cast<double>(bytes);
  if (count < kKiB) return text("{} bytes", bytes);
  return count < kKiB * kKiB ? text("{:.1f} KiB", count / kKiB) : text("{:.1f} MiB", count / kKiB / kKiB);
}

std::string show_numbers(const std::vector<float>& numbers) {
  const auto shown = numbers | std::views::transform([](float number) { return text("{:g}", number); });
  return shown | std::views::join_with(',') | std::ranges::to<std::string>();
}

std::string show_type(const TensorInfo& tensor) {
  std::vector<std::string> dims;
  for (size_t i = 0; i < tensor.shape.size(); ++i) {
    const bool named = i < tensor.dim_names.size() && !tensor.dim_names[i].empty();
    dims.push_back(tensor.shape[i] >= 0 ? std::to_string(tensor.shape[i]) : named ? tensor.dim_names[i] : "?");
  }
  return text("{} [{}]", to_string(tensor.dtype), tensor.has_rank ? join(dims) : "...");
}

std::string show_sources(const StepInfo& step) {
  constexpr size_t kLongest = 60;  // converters join many names into one
  if (step.sources.empty()) return {};
  std::string first = step.sources[0];
  if (first.size() > kLongest) {
    size_t cut = kLongest;
    while (cut > 0 && continues(first[cut])) --cut;
    first = first.substr(0, cut) + "...";
  }
  return step.sources.size() > 1 ? text("{} (+{})", first, step.sources.size() - 1) : first;
}

std::string join(const std::vector<std::string>& items) {
  return items | std::views::join_with(std::string_view(", ")) | std::ranges::to<std::string>();
}

}  // namespace dunnock::cli
