// Zipped nnpackages, and folders. A zip's checksums keep most changes from reaching its manifest, so an input that is
// not a zip stands for a folder: the manifest, a null byte, and the model.
#include "exercise.hpp"

using namespace dunnock::fuzz;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view contents = as_text(data, size);
  if (contents.starts_with("PK\3\4")) {
    exercise(contents);
    return 0;
  }
  const size_t end = std::min(contents.find('\0'), size);
  write_file("package/metadata/MANIFEST", contents.substr(0, end));
  const auto folder = write_file("package/model", contents.substr(std::min(end + 1, size))).parent_path();
  exercise(contents, [&](const auto& options) { return dunnock::Session(folder, options); });
  return 0;
}
