// Text for people: messages, units and tables. All that is printed goes through here, so that a name from a model
// cannot send commands to the terminal.
#pragma once

#include <format>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/info.hpp"

namespace dunnock::cli {

/// Out of line, so that only one file compiles the formatters.
std::string vformat(std::string_view pattern, std::format_args args);

template <class... Args>
std::string text(std::format_string<const Args&...> pattern, const Args&... args) {
  return cli::vformat(pattern.get(), std::make_format_args(args...));
}

template <class... Args>
[[noreturn]] void refuse(std::format_string<const Args&...> pattern, const Args&... args) {
  throw InputError(text<Args...>(pattern, args...));
}

/// With control characters, and bytes that are not UTF-8, spelled as \xNN.
std::string printable(std::string_view bytes);

/// One line on standard output.
void print(std::string_view line = {});
/// A JSON document on standard output.
void print_json(std::string_view json);
/// One line on standard error.
void warn(std::string_view message);
/// A bar on standard error, if that is a terminal. It is erased once all is done.
void show_progress(std::string_view label, size_t done, size_t total);

/// Columns that line up.
class Table {
 public:
  /// One letter for each column: 'l' aligns it left, and 'r' right.
  explicit Table(std::string alignment) : alignment_(std::move(alignment)) {}
  void add(std::vector<std::string> cells);
  void print() const;

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

std::string show_seconds(double seconds);
std::string show_bytes(size_t bytes);
/// As "0.5,0.25,1".
std::string show_numbers(const std::vector<float>& numbers);
/// As "float32 [batch, 3, ?, ?]".
std::string show_type(const TensorInfo& tensor);
/// The first, and how many more there are.
std::string show_sources(const StepInfo& step);
std::string join(const std::vector<std::string>& items);

}  // namespace dunnock::cli
