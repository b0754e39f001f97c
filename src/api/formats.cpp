#include "api/formats.hpp"

#include <array>
#include <vector>

#include "api/engine.hpp"
#include "import/onnx/reader.hpp"
#include "import/tflite/reader.hpp"

namespace dunnock {
namespace {

struct Format {
  bool (*recognises)(std::span<const std::byte> start);
  std::shared_ptr<const Model> (*read)(const import::Request&);
  FileInfo (*describe)(const BlobPtr&);
};

FileInfo describe_nnpackage(const BlobPtr& /*blob*/) { return {.format = "nnpackage"}; }

constexpr std::array kFormats{
    Format{import::is_tflite, import::read_tflite, import::describe_tflite},
    Format{import::is_zipped_nnpackage, import::read_zipped_nnpackage, describe_nnpackage},
    Format{import::is_onnx, import::read_onnx, import::describe_onnx},  // Last, because it has no magic number.
};

const Format& format_of(const Blob& blob) {
  blob.require_unchanged();
  require(blob.size() > 0, "it is empty");
  Scout scout(blob);
  const std::span start = std::as_bytes(std::span(scout.at(0)));
  for (const Format& format : kFormats) {
    if (format.recognises(start)) return format;
  }
  fail("it is not a TFLite, Circle or ONNX model");
}

}  // namespace

std::shared_ptr<const Model> api::read_model(const ModelFile::Source& file, const SessionOptions& options) {
  const auto folder = file.path.empty() ? std::nullopt : std::optional(file.path.parent_path());
  return format_of(*file.blob).read({file.blob, folder, options.signature, options.outputs});
}

ModelFile::ModelFile(const std::filesystem::path& path) {
  api::naming_errors(path.string(), [&] {
    std::error_code unreadable;  // Opening it then gives the cause.
    const auto file = is_directory(path, unreadable) ? import::nnpackage_model(path) : path;
    source_ = std::make_shared<Source>(Source{path.string(), Blob::open(file), absolute(file, unreadable)});
  });
}

ModelFile::ModelFile(std::span<const std::byte> model) {
  const std::string name = "the model in memory";
  api::naming_errors(
      name, [&] { source_ = std::make_shared<Source>(Source{name, Blob::own({model.begin(), model.end()})}); });
}

std::vector<std::byte> ModelFile::bytes() const {
  return api::naming_errors(source_->name, [&] {
    std::vector<std::byte> copy(source_->blob->size());
    source_->blob->read({0, copy.size()}, copy.data());
    source_->blob->require_unchanged();
    return copy;
  });
}

const std::filesystem::path& ModelFile::path() const { return source_->path; }

FileInfo ModelFile::describe() const {
  return api::naming_errors(source_->name, [&] {
    const auto allowance = std::make_shared<Allowance>(Limits(), nullptr);
    const Watch watch(allowance);
    return format_of(*source_->blob).describe(source_->blob);
  });
}

}  // namespace dunnock
