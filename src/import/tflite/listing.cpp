// A file's subgraphs, tensors and signatures, as it lists them.
#include "import/tflite/file.hpp"
#include "import/tflite/reader.hpp"

namespace dunnock::import {
namespace tflite {
namespace {

FileTensor list_tensor(const TensorDef& def, const fb::Tensor& table, size_t index, const Source& source) {
  FileTensor tensor{.info = def.describe(source, source.string(table.name()), static_cast<int64_t>(index)),
                    .numeric = def.unsupported.empty() && table.storage() != fb::Storage::RESOURCE,
                    .variable = def.variable != kAbsent};
  if (tensor.numeric && def.constant && !tensor.variable) {
    tensor.contents = [constant = def.constant, type = def.type, blob = source.outline().blob()] {
      const Tensor bytes = constant->copy();
      blob->trim();
      blob->require_unchanged();
      return Tensor(type.dtype(), type.shape, bytes.data(), bytes.owner());
    };
  }
  return tensor;
}

std::map<std::string, int32_t> by_name(const Ports& ports) {
  std::map<std::string, int32_t> tensors;
  for (const Port& port : ports) tensors[port.name] = port.tensor;
  return tensors;
}

}  // namespace
}  // namespace tflite

FileInfo describe_tflite(const BlobPtr& blob) {
  using namespace tflite;
  const Source source(blob);
  const File file = parse(source);
  FileInfo info{.format = file.circle ? "circle" : "tflite"};
  for (const SubgraphDef& def : file.subgraphs) {
    const auto& tables = items(source.model().subgraphs()->Get(static_cast<uint32_t>(info.graphs.size()))->tensors());
    FileGraph& graph = info.graphs.emplace_back(FileGraph{.inputs = def.inputs, .outputs = def.outputs});
    for (uint32_t i = 0; i < tables.size(); ++i)
      graph.tensors.push_back(list_tensor(def.tensors[i], *tables[i], i, source));
    for (const OperatorDef& op : def.operators)
      graph.operators.push_back({op.type, op.fields.inputs, op.fields.outputs});
  }
  for (const fb::Signature* table : items(source.model().signatures())) {
    const EntryPoint entry = read_signature(source, file, *table);
    info.signatures.push_back(
        {source.string(table->key()), entry.subgraph, by_name(entry.inputs), by_name(entry.outputs)});
  }
  return info;
}

}  // namespace dunnock::import
