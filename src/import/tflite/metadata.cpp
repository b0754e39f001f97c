#include "import/tflite/metadata.hpp"

#include <algorithm>
#include <sstream>

#include "import/tflite/zip.hpp"
#include "tflite_generated/metadata_generated.h"

namespace dunnock::import::tflite {
namespace {

namespace meta = tflite_metadata;

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Entries that hold binary data mean nothing to a user, and are left out.
void add_if_text(const std::string& name, std::string_view value, ModelInfo& info) {
  value = value.substr(0, value.find_last_not_of('\0') + 1);
  const auto is_control = [](unsigned char c) { return c < ' ' && c != '\n' && c != '\r' && c != '\t'; };
  if (!value.empty() && std::ranges::none_of(value, is_control)) info.metadata[name] = value;
}

void read_normalization(const Source& source, const meta::Port& port, TensorInfo& input) {
  for (const meta::Stage* stage : items(port.stages())) {
    if (const meta::Normalization* found = stage->process_as_Normalization()) {
      source.count((size_t{items(found->mean()).size()} + items(found->stdev()).size()) * sizeof(float));
      input.mean.assign(items(found->mean()).begin(), items(found->mean()).end());
      input.stdev.assign(items(found->stdev()).begin(), items(found->stdev()).end());
    }
  }
}

void read_sound(const meta::Port& port, ModelInfo& info) {
  const meta::Sound* sound = port.content() ? port.content()->properties_as_Sound() : nullptr;
  if (!sound) return;
  if (sound->sample_rate() > 0) info.metadata["sample_rate"] = text("{}", sound->sample_rate());
  if (sound->channels() > 0) info.metadata["channels"] = text("{}", sound->channels());
  if (port.statistics() && items(port.statistics()->most()).size() > 0)
    info.metadata["sample_scale"] = text("{}", port.statistics()->most()->Get(0));
}

/// The first list of labels that an output has.
std::vector<std::string> read_labels(const Source& source, const meta::Subgraph& subgraph) {
  std::optional<Zip> zip;
  for (const meta::Port* port : items(subgraph.outputs())) {
    for (const meta::Attachment* attachment : items(port->attachments())) {
      const meta::Purpose purpose = attachment->purpose();
      if (purpose != meta::Purpose::axis_labels && purpose != meta::Purpose::value_labels) continue;
      const std::string name = source.string(attachment->name());
      if (!zip) zip.emplace(source.outline().bytes());
      poll(std::ssize(zip->names()));
      if (!std::ranges::contains(zip->names(), name)) continue;
      std::istringstream lines{std::string(as_text(zip->read(name)))};
      std::vector<std::string> labels;
      for (std::string line; std::getline(lines, line);) {
        source.count(2 * sizeof(std::string) + line.size());
        labels.push_back(line.substr(0, line.find('\r')));
      }
      return labels;
    }
  }
  return {};
}

void read_description(const Source& source, const std::string& stored, size_t subgraph, ModelInfo& info) {
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(stored.data()),
                                 std::min<size_t>(stored.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  require(meta::VerifyModelBuffer(verifier), "the model's metadata is damaged");
  const meta::Model& model = *meta::GetModel(stored.data());
  for (const auto& [name, value] : {std::pair{"name", model.name()},
                                    {"description", model.description()},
                                    {"version", model.version()},
                                    {"author", model.author()},
                                    {"license", model.license()}}) {
    add_if_text(name, flatbuffers::GetString(value), info);
  }
  if (subgraph >= items(model.subgraphs()).size()) return;

  const meta::Subgraph& described = *model.subgraphs()->Get(static_cast<uint32_t>(subgraph));
  const auto& tensors = items(source.model().subgraphs()->Get(static_cast<uint32_t>(subgraph))->inputs());
  for (uint32_t i = 0; i < std::min(tensors.size(), items(described.inputs()).size()); ++i) {
    const auto input = std::ranges::find(info.inputs, tensors[i], &TensorInfo::index);
    poll(std::ssize(info.inputs));
    if (input != info.inputs.end()) read_normalization(source, *described.inputs()->Get(i), *input);
    read_sound(*described.inputs()->Get(i), info);
  }
  info.labels = read_labels(source, described);
}

}  // namespace

void read_metadata(const Source& source, size_t subgraph, ModelInfo& info) {
  add_if_text("producer", flatbuffers::GetString(source.model().description()), info);
  for (const fb::Entry* entry : items(source.model().metadata())) {
    const std::string name = source.string(entry->name());
    source.count(source.buffer(entry->buffer()).size());
    const std::string contents = source.outline().contents(source.buffer(entry->buffer()));
    if (name == "TFLITE_METADATA") {
      read_description(source, contents, subgraph, info);
    } else {
      add_if_text(name, contents, info);
    }
  }
}

}  // namespace dunnock::import::tflite
