#include "api/formats.hpp"

#include <vector>

#include "base/text.hpp"

namespace dunnock::api {
namespace {

struct Format {
  bool (*recognises)(std::span<const std::byte>);
  std::shared_ptr<const Model> (*read)(const import::Request&);
};

const std::vector<Format> kFormats{};

}  // namespace

std::shared_ptr<const Model> read_model(const import::Request& request) {
  require(!request.blob->bytes().empty(), "it is empty");
  for (const Format& format : kFormats) {
    if (format.recognises(request.blob->bytes())) return format.read(request);
  }
  fail("it is not a TFLite, Circle or ONNX model");
}

std::shared_ptr<const Model> read_model(const std::filesystem::path& path, const SessionOptions& options) {
  return read_model({Blob::map(path), path.parent_path(), options.signature, options.outputs});
}

}  // namespace dunnock::api
