#include "api/formats.hpp"

#include <vector>

#include "base/text.hpp"
#include "import/onnx/reader.hpp"
#include "import/tflite/reader.hpp"

namespace dunnock::api {
namespace {

struct Format {
  bool (*recognises)(std::span<const std::byte>);
  std::shared_ptr<const Model> (*read)(const import::Request&);
};

const std::vector<Format> kFormats{
    {import::is_tflite, import::read_tflite},
    {import::is_zipped_nnpackage, import::read_zipped_nnpackage},
    {import::is_onnx, import::read_onnx},  // Last, because it has no magic number.
};

}  // namespace

std::shared_ptr<const Model> read_model(const import::Request& request) {
  require(!request.blob->bytes().empty(), "it is empty");
  for (const Format& format : kFormats) {
    if (format.recognises(request.blob->bytes())) return format.read(request);
  }
  fail("it is not a TFLite, Circle or ONNX model");
}

std::shared_ptr<const Model> read_model(const std::filesystem::path& path, const SessionOptions& options) {
  std::error_code unreadable;  // Mapping it then gives the cause.
  const auto file = is_directory(path, unreadable) ? import::nnpackage_model(path) : path;
  return read_model({Blob::map(file), file.parent_path(), options.signature, options.outputs});
}

}  // namespace dunnock::api
