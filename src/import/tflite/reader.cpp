// Choosing a file's entry point and outputs, and presenting that as a Model.
#include "import/tflite/reader.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "dunnock/spelling.hpp"
#include "import/tflite/frame.hpp"
#include "import/tflite/metadata.hpp"

namespace dunnock::import {
namespace tflite {
namespace {

EntryPoint first_subgraph(const Source& source, const File& file) {
  const SubgraphDef& graph = file.subgraphs[0];
  for (const auto* list : {&graph.inputs, &graph.outputs}) {
    for (const int32_t tensor : *list) source.count(graph.tensor(tensor).name.size());
  }
  EntryPoint entry;
  for (const int32_t input : graph.inputs) entry.inputs.push_back({graph.tensor(input).name, input});
  for (const int32_t output : graph.outputs) entry.outputs.push_back({graph.tensor(output).name, output});
  return entry;
}

Port find_tensor(const SubgraphDef& graph, const Ports& outputs, const TensorRef& ref) {
  if (const auto* index = std::get_if<int64_t>(&ref)) {
    require<InputError>(*index >= 0 && *index < std::ssize(graph.tensors), "there is no tensor {}: the model has {}",
                        *index, graph.tensors.size());
    return {graph.tensors[static_cast<size_t>(*index)].name, static_cast<int32_t>(*index)};
  }
  const auto& name = std::get<std::string>(ref);
  if (const auto port = std::ranges::find(outputs, name, &Port::name); port != outputs.end()) return *port;
  const auto tensor = std::ranges::find(graph.tensors, name, &TensorDef::name);
  if (tensor == graph.tensors.end()) {
    std::vector<std::string> names;
    for (const TensorDef& other : graph.tensors) names.push_back(other.name);
    fail<InputError>("there is no tensor named '{}'{}", name, did_you_mean(name, names));
  }
  return {name, static_cast<int32_t>(tensor - graph.tensors.begin())};
}

/// Drops the operators that neither lead to an output nor may change state.
void prune(SubgraphDef& graph) {
  std::set<int32_t> needed(graph.outputs.begin(), graph.outputs.end());
  const auto is_state = [&](int32_t tensor) { return tensor != kAbsent && graph.tensor(tensor).variable != kAbsent; };
  std::vector<OperatorDef> kept;
  for (auto op = graph.operators.rbegin(); op != graph.operators.rend(); ++op) {
    const fb::OperatorT& fields = op->fields;
    if (fields.outputs.empty() || !op->subgraphs.empty() || std::ranges::any_of(fields.inputs, is_state) ||
        std::ranges::any_of(fields.outputs, [&](int32_t tensor) { return needed.contains(tensor); })) {
      needed.insert(fields.inputs.begin(), fields.inputs.end());
      kept.push_back(std::move(*op));
    }
  }
  std::ranges::reverse(kept);
  graph.operators = std::move(kept);
}

/// Walks all that an entry point can run, and refuses it if that is recursive or needs anything that is lacking.
class Survey {
 public:
  Survey(const File& file, size_t entry) : file_(file) {
    visit(entry, 0);
    require<UnsupportedError>(operators_.empty(), "these operators are not supported: {}", join(operators_));
    require<UnsupportedError>(features_.empty(), "{} are not supported",
                              join(features_, " and ", [](const auto& feature) {
                                return text("{} (as in '{}')", feature.first, feature.second);
                              }));
  }

 private:
  struct Extent {
    uint64_t operators = 0;
    int64_t depth = 0;
  };

  Extent visit(size_t index, int64_t depth) {
    const auto seen = extents_.find(index);
    require_nesting(depth + (seen == extents_.end() ? 0 : seen->second.depth));
    if (seen != extents_.end()) return seen->second;

    const SubgraphDef& graph = file_.subgraphs[index];
    note(graph, graph.inputs);
    note(graph, graph.outputs);
    Extent extent{.operators = graph.operators.size()};
    for (const OperatorDef& op : graph.operators) {
      if (!op.row) operators_.insert(op.type);
      note(graph, op.fields.inputs);
      note(graph, op.fields.outputs);
      for (const size_t called : op.subgraphs) {
        const Extent inner = visit(called, depth + 1);
        extent = {extent.operators + inner.operators, std::max(extent.depth, inner.depth + 1)};
      }
    }
    require_operators(extent.operators);
    return extents_[index] = extent;
  }

  void note(const SubgraphDef& graph, std::span<const int32_t> tensors) {
    for (const int32_t index : tensors) {
      if (index == kAbsent || graph.tensor(index).unsupported.empty()) continue;
      features_.try_emplace(graph.tensor(index).unsupported, graph.tensor(index).name);
    }
  }

  const File& file_;
  std::map<size_t, Extent> extents_;
  std::set<std::string> operators_;
  std::map<std::string, std::string> features_;
};

/// A tensor may be listed twice, and then gets a second name.
std::vector<TensorInfo> describe(const Source& source, const SubgraphDef& graph, const Ports& ports) {
  std::vector<TensorInfo> infos;
  Names names;
  for (const Port& port : ports)
    infos.push_back(graph.tensor(port.tensor).describe(source, names.next(port.name), port.tensor));
  return infos;
}

class TfliteModel final : public Model {
 public:
  explicit TfliteModel(const Request& request) : blob_(request.blob) {
    const Source source(blob_);
    file_ = parse(source);
    info_.format = file_.circle ? "circle" : "tflite";
    EntryPoint entry = choose_entry(source, request.signature);
    entry_ = entry.subgraph;
    SubgraphDef& graph = file_.subgraphs[entry_];

    Ports requested;
    for (const TensorRef& ref : request.outputs) requested.push_back(find_tensor(graph, entry.outputs, ref));
    info_.inputs = describe(source, graph, entry.inputs);
    info_.outputs = describe(source, graph, requested.empty() ? entry.outputs : requested);
    read_metadata(source, entry_, info_);

    graph.inputs.clear();
    graph.outputs.clear();
    for (const TensorInfo& input : info_.inputs) graph.inputs.push_back(static_cast<int32_t>(input.index));
    for (const TensorInfo& output : info_.outputs) graph.outputs.push_back(static_cast<int32_t>(output.index));
    if (!requested.empty()) prune(graph);
    const Survey survey(file_, entry_);

    for (const OperatorDef& op : graph.operators) {
      OperatorInfo& described = info_.operators.emplace_back(OperatorInfo{op.type, graph.name_of(op)});
      for (const int32_t output : op.fields.outputs) {
        source.count(sizeof(std::string) + 2 * graph.tensor(output).name.size());
        described.outputs.push_back(graph.tensor(output).name);
      }
    }
  }

  const ModelInfo& info() const override { return info_; }
  std::vector<BlobPtr> blobs() const override { return {blob_}; }

  Values build(Graph& graph, std::span<const Value> inputs) const override {
    Variables variables(graph, Variables::Scope::run);
    Values outputs = Frame(file_, file_.subgraphs[entry_], graph, variables).run(inputs, true);
    variables.save();
    return outputs;
  }

 private:
  EntryPoint choose_entry(const Source& source, const std::string& key) {
    const auto& signatures = items(source.model().signatures());
    for (const fb::Signature* table : signatures) info_.signatures.push_back(source.string(table->key()));
    if (key.empty()) return first_subgraph(source, file_);
    const auto found = std::ranges::find(info_.signatures, key);
    require<InputError>(found != info_.signatures.end(), "there is no signature '{}': the model has {}", key,
                        info_.signatures.empty() ? "none" : join(info_.signatures));
    return read_signature(source, file_, *signatures[static_cast<uint32_t>(found - info_.signatures.begin())]);
  }

  BlobPtr blob_;
  File file_;
  size_t entry_ = 0;
  ModelInfo info_;
};

}  // namespace
}  // namespace tflite

std::shared_ptr<const Model> read_tflite(const Request& request) {
  return std::make_shared<tflite::TfliteModel>(request);
}

}  // namespace dunnock::import
