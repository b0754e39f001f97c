// An nnpackage is a folder or zip with a manifest, in JSON, that names its models.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/outline.hpp"
#include "base/text.hpp"
#include "import/tflite/reader.hpp"
#include "import/tflite/zip.hpp"

namespace dunnock::import {
namespace {

constexpr std::string_view kManifest = "metadata/MANIFEST";
/// Parsed JSON can take this many times the room of its text.
constexpr size_t kJsonGrowth = 100;

/// Published manifests have commas before closing brackets, which JSON does not allow.
std::string without_trailing_commas(std::span<const std::byte> manifest) {
  std::string json;
  bool quoted = false;
  bool escaped = false;
  for (const std::byte byte : manifest) {
    const auto c = static_cast<char>(byte);
    if (!quoted && (c == ']' || c == '}')) {
      const size_t last = json.find_last_not_of(" \t\r\n");
      if (last != std::string::npos && json[last] == ',') json.erase(last, 1);
    }
    if (c == '"' && !escaped) quoted = !quoted;
    escaped = quoted && c == '\\' && !escaped;
    json += c;
  }
  return json;
}

std::string model_name(std::span<const std::byte> manifest) {
  const Charge charge("the nnpackage's manifest", uint64_t{manifest.size()} * kJsonGrowth);
  const auto json = nlohmann::json::parse(without_trailing_commas(manifest), nullptr, false);
  require(json.is_object(), "the nnpackage's {} is not a JSON object", kManifest);
  const auto models = json.find("models");
  require(models != json.end() && models->is_array() && !models->empty() && models->front().is_string(),
          "the nnpackage's {} names no model", kManifest);
  require<UnsupportedError>(models->size() == 1, "the nnpackage has {} models, and only one is supported",
                            models->size());
  return models->front().get<std::string>();
}

}  // namespace

bool is_zipped_nnpackage(std::span<const std::byte> bytes) {
  return std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()).starts_with("PK\3\4");
}

std::shared_ptr<const Model> read_zipped_nnpackage(const Request& request) {
  const Outline archive(request.blob);
  tflite::Zip zip(archive.bytes());
  // The package may be the whole archive, or a folder in it.
  const auto manifest = std::ranges::find_if(zip.names(), [](const std::string& name) {
    return name == kManifest || name.ends_with("/" + std::string(kManifest));
  });
  require(manifest != zip.names().end(), "the zip is damaged or is not an nnpackage: it has no {}", kManifest);
  const std::filesystem::path root = manifest->substr(0, manifest->size() - kManifest.size());
  const auto path = (root / model_name(zip.read(*manifest))).lexically_normal();
  Request inner = request;
  inner.blob = Blob::own(zip.read(path.generic_string()));
  return read_tflite(inner);
}

std::filesystem::path nnpackage_model(const std::filesystem::path& folder) {
  std::error_code error;
  require(std::filesystem::exists(folder / kManifest, error), "it is a folder, and has no {} to make it an nnpackage",
          kManifest);
  const auto entry = [&](std::string_view name) {
    try {
      return file_within(folder, name);
    } catch (const Error&) {
      rethrow_within(text("the nnpackage's '{}'", name));
    }
  };
  return entry(model_name(Outline(Blob::open(entry(kManifest))).bytes()));
}

}  // namespace dunnock::import
