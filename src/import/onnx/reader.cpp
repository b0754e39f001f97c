#include "import/onnx/reader.hpp"

#include <array>

#include "import/onnx/operators.hpp"
#include "import/onnx/parser.hpp"
#include "import/onnx/weights.hpp"

namespace dunnock::import {
namespace onnx {
namespace {

Message model_in(const Outline& file) {
  return Message({reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()});
}

FileInfo describe(const Message& model) {
  FileInfo info{.format = "onnx"};
  for (const auto& [key, field] : {std::pair("producer_name", ModelProto::kProducerName),
                                   std::pair("producer_version", ModelProto::kProducerVersion),
                                   std::pair("description", ModelProto::kDocString)}) {
    if (!model.bytes(field).empty()) info.header[key] = model.bytes(field);
  }
  for (const std::string_view item : model.list(ModelProto::kMetadata)) {
    const Message entry(item);
    info.metadata[std::string(entry.bytes(EntryProto::kKey))] = entry.bytes(EntryProto::kValue);
  }
  return info;
}

class OnnxModel final : public Model {
 public:
  explicit OnnxModel(const Request& request) {
    require<InputError>(request.signature.empty(), "an ONNX model has no signatures, so none is named '{}'",
                        request.signature);
    const Outline outline(request.blob, find_weights);
    const Message model = model_in(outline);
    TensorReader tensors(outline, request.folder);
    const std::shared_ptr<Body> body = parse(model, tensors, request.outputs);
    info_.format = "onnx";
    info_.operators = survey(*body);
    FileInfo file = describe(model);
    info_.metadata = std::move(file.metadata);
    info_.metadata.merge(file.header);
    for (const Port& port : body->inputs) {
      require(port.typed, "input '{}' has no type", port.info.name);
      info_.inputs.push_back(port.info);
    }
    for (const Port& port : body->outputs) {
      info_.outputs.push_back(port.info);
      if (!port.typed) info_.outputs.back().dtype = body->slot(port.slot).dtype;
    }
    body_ = body;
    blobs_ = tensors.blobs();
  }

  const ModelInfo& info() const override { return info_; }
  std::vector<BlobPtr> blobs() const override { return blobs_; }

  Values build(Graph& graph, std::span<const Value> inputs) const override {
    Values outputs = lower(*body_, graph, inputs, {});
    for (size_t i = 0; i < outputs.size(); ++i) {
      const TensorInfo& declared = info_.outputs[i];
      require(outputs[i].dtype() == declared.dtype, "output '{}' is declared as {}, but its operator gives {}",
              declared.name, declared.dtype, outputs[i].dtype());
    }
    return outputs;
  }

 private:
  ModelInfo info_;
  std::shared_ptr<const Body> body_;
  std::vector<BlobPtr> blobs_;
};

}  // namespace
}  // namespace onnx

bool is_onnx(std::span<const std::byte> bytes) {
  // Writers go by field number. So a model starts with its IR version, and goes on with a later field of ModelProto.
  constexpr std::array<uint8_t, 7> kNextKeys{0x12, 0x1A, 0x22, 0x28, 0x32, 0x3A, 0x42};
  const auto at = [&](size_t i) { return std::to_integer<uint8_t>(bytes[i]); };
  return bytes.size() >= 3 && at(0) == 0x08 && at(1) < 0x80 && std::ranges::contains(kNextKeys, at(2));
}

std::shared_ptr<const Model> read_onnx(const Request& request) { return std::make_shared<onnx::OnnxModel>(request); }

FileInfo describe_onnx(const BlobPtr& blob) {
  using namespace onnx;
  const Outline outline(blob, find_weights);
  const Message model = model_in(outline);
  const Message graph = model.message(ModelProto::kGraph);
  FileInfo info = describe(model);
  info.header["domain"] = model.bytes(ModelProto::kDomain);
  if (model.has(ModelProto::kModelVersion))
    info.header["version"] = text("{}", model.integer(ModelProto::kModelVersion));
  info.header["graph_name"] = graph.bytes(GraphProto::kName);
  info.header["graph_description"] = graph.bytes(GraphProto::kDocString);
  return info;
}

std::vector<std::string> onnx_operators() {
  std::vector<std::string> names{"Constant"};  // The parser makes these stored tensors.
  for (const auto& entry : onnx::operators()) names.emplace_back(entry.first);
  std::ranges::sort(names);
  return names;
}

}  // namespace dunnock::import
