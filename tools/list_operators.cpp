// Prints docs/operators.md from the importers' tables. Given a file, it instead checks that the file is up to date.
#include <fstream>
#include <iostream>
#include <sstream>

#include "base/text.hpp"
#include "import/onnx/reader.hpp"
#include "import/tflite/reader.hpp"

namespace dunnock {
namespace {

using Names = std::vector<std::string>;

/// One line for each first letter, so that a new operator is a small change.
std::string section(std::string_view title, const Names& names) {
  constexpr size_t kLongestShortList = 24;
  std::string out = text("\n## {} ({})\n", title, names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    const bool starts = i == 0 || (names.size() > kLongestShortList && names[i][0] != names[i - 1][0]);
    out += text("{}`{}`", starts ? "\n- " : ", ", names[i]);
  }
  return out + "\n";
}

std::string page() {
  const import::TfliteOperators tflite = import::tflite_operators();
  Names standard;
  Names other;
  for (const std::string& name : import::onnx_operators()) {
    (name.contains('.') ? other : standard).push_back(name);
  }
  return "# Operators\n\n"
         "What Dunnock imports. A model that needs anything else gets one error that lists all that is missing.\n"
         "[formats.md](formats.md) and [onnx.md](onnx.md) have the number formats and the limits.\n\n"
         "This page is generated. In a build with tests, update it with `bin/list_operators > docs/operators.md`.\n" +
         section("TFLite and Circle", tflite.builtin) + section("Circle only", tflite.circle) +
         section("Custom operators in TFLite and Circle", tflite.custom) + section("ONNX", standard) +
         section("ONNX, other domains", other);
}

}  // namespace
}  // namespace dunnock

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cout << dunnock::page();
    return 0;
  }
  std::ostringstream stored;
  stored << std::ifstream(argv[1]).rdbuf();
  if (stored.str() == dunnock::page()) return 0;
  std::cerr << argv[1] << " is out of date: replace it with the output of " << argv[0] << "\n";
  return 1;
}
