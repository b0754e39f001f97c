#include "import/tflite/file.hpp"

#include <algorithm>
#include <map>

#include "import/tflite/operators/table.hpp"
#include "import/tflite/reader.hpp"
#include "import/tflite/tensors.hpp"
#include "import/tflite/weights.hpp"

namespace dunnock::import {
namespace {

constexpr const char* kTfliteIdentifier = "TFL3";
constexpr const char* kCircleIdentifier = "CIR0";

bool has_identifier(std::span<const std::byte> bytes, const char* identifier) {
  return bytes.size() >= sizeof(flatbuffers::uoffset_t) + flatbuffers::kFileIdentifierLength &&
         flatbuffers::BufferHasIdentifier(bytes.data(), identifier);
}

}  // namespace

bool is_tflite(std::span<const std::byte> bytes) {
  return has_identifier(bytes, kTfliteIdentifier) || has_identifier(bytes, kCircleIdentifier);
}

namespace tflite {
namespace {

struct Kind {
  std::string type;
  const Row* row = nullptr;
  std::shared_ptr<const Row> registered{};
};

Kind read_kind(const Source& source, const fb::OperatorCode& entry) {
  const bool circle = source.circle();
  // Codes outgrew their byte. TFLite takes the larger of the two fields, which would lose Circle's negative ones.
  const auto short_code = static_cast<fb::Code>(entry.short_code());
  const bool fits = short_code != fb::Code::PLACEHOLDER_FOR_GREATER_OP_CODES;
  const fb::Code code = circle ? (fits ? short_code : entry.code()) : std::max(short_code, entry.code());
  if (code == fb::Code::CUSTOM) {
    const std::string name = source.string(entry.custom());
    const std::shared_ptr<const Row> registered = find_registered(name);
    return {name, registered ? registered.get() : find_operator(code, name), registered};
  }
  const std::string name = circle || code >= fb::Code::ADD ? fb::EnumNameCode(code) : "";
  if (name.empty()) return {text("builtin operator {}", static_cast<int>(code))};
  return {name, find_operator(code, {})};
}

std::vector<int32_t> called_subgraphs(const OperatorDef& op) {
  switch (op.row ? op.row->code : fb::Code::CUSTOM) {
    case fb::Code::CALL: return {op.options<fb::Call>().subgraph};
    case fb::Code::CALL_ONCE: return {op.options<fb::CallOnce>().subgraph};
    case fb::Code::STABLEHLO_COMPOSITE: return {op.options<fb::Composite>().subgraph};
    case fb::Code::IF: return {op.options<fb::If>().then_subgraph, op.options<fb::If>().else_subgraph};
    case fb::Code::WHILE: return {op.options<fb::While>().condition_subgraph, op.options<fb::While>().body_subgraph};
    default: return {};
  }
}

template <class T>
size_t bytes_of(const flatbuffers::Vector<T>* list) {
  return items(list).size() * sizeof(T);
}

/// The size of an operator's lists, with those in its options.
size_t list_bytes(const fb::Operator& op) {
  size_t bytes = bytes_of(op.inputs()) + bytes_of(op.outputs()) + bytes_of(op.intermediates());
  if (const auto* options = op.options_as_Reshape()) bytes += bytes_of(options->shape());
  if (const auto* options = op.options_as_Squeeze()) bytes += bytes_of(options->axes());
  if (const auto* options = op.options_as_Bucketize()) bytes += bytes_of(options->boundaries());
  if (const auto* options = op.options_as_VarHandle()) {
    bytes += bytes_of<char>(options->container()) + bytes_of<char>(options->name());
  }
  return bytes + bytes_of(op.custom_options());
}

class Parser {
 public:
  explicit Parser(const Source& source) : source_(source) {
    for (const fb::OperatorCode* code : items(source.model().codes())) {
      kinds_.push_back(read_kind(source, *code));
    }
  }

  SubgraphDef subgraph(const fb::Subgraph& table) {
    require<UnsupportedError>(!source_.circle() || !table.circle_channels_first(),
                              "Circle's channels-first data format is not supported");
    require_operators(operator_count_ += items(table.operators()).size());
    source_.count(items(table.tensors()).size() * sizeof(TensorDef) + bytes_of(table.inputs()) +
                  bytes_of(table.outputs()));
    SubgraphDef graph{.inputs = {items(table.inputs()).begin(), items(table.inputs()).end()},
                      .outputs = {items(table.outputs()).begin(), items(table.outputs()).end()}};
    Names names;
    graph.tensors.reserve(items(table.tensors()).size());
    for (const fb::Tensor* entry : items(table.tensors())) {
      std::string name = names.next(source_.string(entry->name()));
      try {
        graph.tensors.push_back(read_tensor(source_, table, *entry));
      } catch (const Error&) {
        rethrow_within(text("tensor '{}'", name));
      }
      graph.tensors.back().name = std::move(name);
      if (entry->is_variable()) graph.tensors.back().variable = variable_count_++;
    }
    check(graph.inputs, graph);
    check(graph.outputs, graph);
    for (const int32_t input : graph.inputs) graph.tensors[static_cast<size_t>(input)].variable = kAbsent;
    graph.operators.reserve(items(table.operators()).size());
    for (const fb::Operator* entry : items(table.operators())) read_operator(*entry, graph);
    return graph;
  }

 private:
  static void check(std::span<const int32_t> indices, const SubgraphDef& graph, int32_t lowest = 0) {
    for (const int32_t index : indices) {
      require(index >= lowest && std::cmp_less(index, graph.tensors.size()),
              "tensor {} is referred to, but its subgraph has {}", index, graph.tensors.size());
    }
  }

  void read_operator(const fb::Operator& table, SubgraphDef& graph) {
    require(table.code_index() < kinds_.size(), "operator code {} is referred to, but the model has {}",
            table.code_index(), kinds_.size());
    const auto custom = source_.stored(table.custom_offset(), table.custom_size(), table.custom_options());
    source_.count(sizeof(OperatorDef) + 2 * kinds_[table.code_index()].type.size() + custom.size() + list_bytes(table));
    OperatorDef& op = graph.operators.emplace_back();
    table.UnPackTo(&op.fields);
    op.type = kinds_[table.code_index()].type;
    op.row = kinds_[table.code_index()].row;
    op.registered = kinds_[table.code_index()].registered;
    check(op.fields.inputs, graph, kAbsent);
    check(op.fields.outputs, graph);
    check(op.fields.intermediates, graph);

    const std::string options_of_custom = source_.outline().contents(custom);
    op.fields.custom_options.assign(options_of_custom.begin(), options_of_custom.end());

    for (const int32_t index : called_subgraphs(op)) {
      require(index >= 0 && std::cmp_less(index, source_.model().subgraphs()->size()),
              "{} runs subgraph {}, which the model does not have", op.type, index);
      op.subgraphs.push_back(static_cast<size_t>(index));
    }
    if (op.row && op.row->code == fb::Code::VAR_HANDLE) {
      const auto& options = op.options<fb::VarHandle>();
      const auto [entry, added] = resources_.try_emplace({options.container, options.name}, variable_count_);
      variable_count_ += added ? 1 : 0;
      op.variable = entry->second;
    }
  }

  const Source& source_;
  std::vector<Kind> kinds_;
  std::map<std::pair<std::string, std::string>, int32_t> resources_;
  int32_t variable_count_ = 0;
  uint64_t operator_count_ = 0;
};

}  // namespace

TensorInfo TensorDef::describe(const Source& source, std::string as, int64_t index) const {
  const Quantization* scaling = type.element.quantization();
  source.count(sizeof(TensorInfo) + (scaling ? 2 * std::span(scaling->scales).size_bytes() : 0));
  TensorInfo info{.name = std::move(as),
                  .dtype = type.dtype(),
                  .shape = signature,
                  .has_rank = has_rank,
                  .default_shape = type.shape,
                  .index = index};
  if (scaling) info.quantization = *scaling;
  return info;
}

std::string Names::next(std::string name) {
  const size_t position = taken_.size();
  if (name.empty()) name = text("tensor_{}", position);
  while (!taken_.insert(name).second) name += text("_{}", position);
  return name;
}

Source::Source(BlobPtr blob)
    : outline_(std::move(blob), find_weights), circle_(has_identifier(outline_.bytes(), kCircleIdentifier)) {
  const auto bytes = outline_.bytes();
  // A file may be longer than a flatbuffer can be, and then has its weights after it.
  const size_t size = std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  flatbuffers::Verifier::Options limits;
  limits.max_tables = static_cast<flatbuffers::uoffset_t>(size / sizeof(flatbuffers::uoffset_t));
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), size, limits);
  require(is_tflite(bytes), "it is not a TFLite or Circle model");
  require(fb::VerifyModelBuffer(verifier), "the {} model is damaged or cut short", circle_ ? "Circle" : "TFLite");
  model_ = fb::GetModel(bytes.data());
}

std::span<const std::byte> Source::buffer(uint32_t index) const {
  const auto& buffers = items(model_->buffers());
  if (index == 0 && buffers.size() == 0) return {};
  require(index < buffers.size(), "buffer {} is referred to, but the model has {}", index, buffers.size());
  return stored(buffers[index]->offset(), buffers[index]->size(), buffers[index]->data());
}

std::span<const std::byte> Source::stored(uint64_t offset, uint64_t size,
                                          const flatbuffers::Vector<uint8_t>* inside) const {
  if (offset <= 1) return std::as_bytes(std::span(items(inside).data(), items(inside).size()));
  const auto bytes = outline_.bytes();
  require(offset <= bytes.size() && size <= bytes.size() - offset,
          "the file is cut short: it has {} bytes, and {} are needed at position {}", bytes.size(), size, offset);
  return bytes.subspan(static_cast<size_t>(offset), static_cast<size_t>(size));
}

void Source::count(size_t bytes) const {
  copied_.add("reading the model", bytes);
  poll(static_cast<int64_t>(bytes));
}

std::string Source::string(const flatbuffers::String* stored) const {
  count(sizeof(std::string) + bytes_of<char>(stored));
  return flatbuffers::GetString(stored);
}

File parse(const Source& source) {
  require(items(source.model().subgraphs()).size() > 0, "the model has no graph");
  require<UnsupportedError>(items(source.model().external_buffers()).size() == 0,
                            "weights in other files are not supported for TFLite models");
  Parser parser(source);
  File file{.circle = source.circle()};
  for (const fb::Subgraph* table : *source.model().subgraphs()) file.subgraphs.push_back(parser.subgraph(*table));
  return file;
}

EntryPoint read_signature(const Source& source, const File& file, const fb::Signature& signature) {
  require(signature.subgraph() < file.subgraphs.size(), "the signature's subgraph {} does not exist",
          signature.subgraph());
  const auto read_ports = [&](const auto* tables) {
    Ports ports;
    for (const fb::Port* port : items(tables)) {
      require(port->tensor() < file.subgraphs[signature.subgraph()].tensors.size(),
              "the signature's tensor {} does not exist", port->tensor());
      ports.push_back({source.string(port->name()), static_cast<int32_t>(port->tensor())});
    }
    return ports;
  };
  return {signature.subgraph(), read_ports(signature.inputs()), read_ports(signature.outputs())};
}

}  // namespace tflite
}  // namespace dunnock::import
