#include "import/onnx/parser.hpp"

#include <cstring>
#include <memory_resource>
#include <unordered_map>

#include "dunnock/spelling.hpp"
#include "import/onnx/operators.hpp"

namespace dunnock::import::onnx {
namespace {

using ir::kNone;

/// What a parsed node takes, beside the contents of its names and attributes.
constexpr size_t kNodeBytes = 512;

/// Encoded attributes, by name.
using Attributes = std::map<std::string_view, std::string_view>;

/// What the nodes of one graph, or of one call of a function, can see.
struct Scope {
  Body& body;
  Scope* outer;  ///< Null for the main graph and for a function.
  int64_t opset;
  int depth;
  const Attributes* arguments;                 ///< Those of the function that this is in, if any.
  std::pmr::monotonic_buffer_resource room{};  ///< Keeps the names together, for the cache.
  std::pmr::unordered_map<std::string_view, SlotId> names{&room};

  SlotId declare(std::string_view name) {
    const auto id = static_cast<SlotId>(body.slots.size());
    require(names.emplace(name, id).second, "tensor '{}' is defined twice", name);
    // A function's own tensors have no name in the model.
    body.slots.push_back({.name = arguments && !outer ? std::string() : std::string(name)});
    return id;
  }

  SlotId find(std::string_view name) {
    if (name.empty()) return kNone;
    if (const auto found = names.find(name); found != names.end()) return found->second;
    if (!outer) fail("tensor '{}' is not defined", name);
    const SlotId there = outer->find(name);
    if (there == kNone) return kNone;
    const SlotId here = declare(name);
    body.slot(here).stored = outer->body.slot(there).stored;
    if (!body.slot(here).stored) body.captures.push_back({there, here});
    return here;
  }
};

std::string qualified(std::string_view domain, std::string_view name) {
  return domain.empty() || domain == "ai.onnx" ? std::string(name) : text("{}.{}", domain, name);
}

/// The version of the default domain among `imports`.
int64_t opset_among(const std::vector<std::string_view>& imports, int64_t opset) {
  for (const std::string_view item : imports) {
    const Message entry(item);
    if (qualified(entry.bytes(OpsetProto::kDomain), "").empty()) opset = entry.integer(OpsetProto::kVersion);
  }
  require<UnsupportedError>(opset <= kNewestOpset, "it needs opset {}, and the newest that is supported is {}", opset,
                            kNewestOpset);
  return opset;
}

void read_shape(const Message& shape, TensorInfo& info) {
  for (const std::string_view item : shape.list(ShapeProto::kDim)) {
    const Message dim(item);
    // Some exporters write a negative size for a dynamic one.
    info.shape.push_back(dim.has(DimensionProto::kValue) ? std::max<int64_t>(dim.integer(DimensionProto::kValue), -1)
                                                         : -1);
    info.dim_names.emplace_back(dim.bytes(DimensionProto::kName));
  }
  if (std::ranges::all_of(info.dim_names, &std::string::empty)) info.dim_names.clear();
}

Port read_port(const Message& value_info) {
  Port port;
  port.info.name = value_info.bytes(ValueInfoProto::kName);
  const Message type = value_info.message(ValueInfoProto::kType);
  if (type.has(TypeProto::kSequenceType)) port.unsupported = "sequence";
  if (type.has(TypeProto::kMapType)) port.unsupported = "map";
  if (type.has(TypeProto::kSparseTensorType)) port.unsupported = "sparse";
  if (type.has(TypeProto::kOptionalType)) port.unsupported = "optional";

  const Message tensor = type.message(TypeProto::kTensorType);
  if (const int64_t code = tensor.integer(TensorTypeProto::kElementType); code != 0) {
    const DataType& element = data_type(code);
    port.typed = element.held_as && element.narrow_bits == 0;
    if (port.typed) {
      port.info.dtype = element.dtype();
    } else {
      port.unsupported = element.name;
    }
  }
  port.info.has_rank = tensor.has(TensorTypeProto::kShape);
  read_shape(tensor.message(TensorTypeProto::kShape), port.info);
  return port;
}

std::vector<float> read_floats(const Message& message, uint32_t number) {
  const std::string bytes = join(message.reals(number), "", std::identity());
  std::vector<float> values(bytes.size() / sizeof(float));
  if (!values.empty()) std::memcpy(values.data(), bytes.data(), values.size() * sizeof(float));
  return values;
}

/// What a Constant node holds.
std::shared_ptr<const Stored> constant_of(const std::vector<Attribute>& attributes) {
  require(attributes.size() == 1, "a Constant must have one attribute, and not {}", attributes.size());
  const Attribute& value = attributes[0];
  if (value.tensor) return value.tensor;
  const auto numbers = [&](const auto& list) {
    const Shape shape = value.name.ends_with('s') ? Shape{std::ssize(list)} : Shape{};
    require(shape.elements() == std::ssize(list), "attribute '{}' of a Constant has the wrong type", value.name);
    return std::make_shared<const Stored>(Stored::of(Tensor(list.data(), shape)));
  };
  if (value.name.starts_with("value_int")) return numbers(value.ints);
  if (value.name.starts_with("value_float")) return numbers(value.floats);
  require(value.name.starts_with("value_string"), "a Constant has no value");
  constexpr int64_t kString = 8;
  return std::make_shared<const Stored>(Stored{.declared = &data_type(kString)});
}

class Parser {
 public:
  Parser(const Message& model, TensorReader& tensors) : tensors_(tensors) {
    for (const std::string_view item : model.list(ModelProto::kFunctions)) {
      const Message function(item);
      functions_.emplace(
          std::pair(qualified(function.bytes(FunctionProto::kDomain), function.bytes(FunctionProto::kName)),
                    function.bytes(FunctionProto::kOverload)),
          function);
    }
  }

  void read_graph(const Message& graph, Scope& scope) {
    Body& body = scope.body;
    for (const std::string_view item : graph.list(GraphProto::kInitializer)) {
      const Message tensor(item);
      define(scope, tensor.bytes(TensorProto::kName), tensors_.dense(tensor));
    }
    for (const std::string_view item : graph.list(GraphProto::kSparseInitializer)) {
      const Message tensor(item);
      define(scope, tensor.message(SparseTensorProto::kValues).bytes(TensorProto::kName), tensors_.sparse(tensor));
    }
    for (const std::string_view item : graph.list(GraphProto::kInput)) {
      const Message input(item);
      const std::string_view name = input.bytes(ValueInfoProto::kName);
      // Old files list their weights as inputs too.
      if (scope.names.contains(name) && body.slot(scope.names[name]).stored) continue;
      body.inputs.push_back(read_port(input));
      body.inputs.back().slot = scope.declare(name);
    }
    read_nodes(graph.list(GraphProto::kNode), scope, {});
    for (const std::string_view item : graph.list(GraphProto::kOutput)) {
      const Message output(item);
      body.outputs.push_back(read_port(output));
      body.outputs.back().slot = scope.find(output.bytes(ValueInfoProto::kName));
      require(body.outputs.back().slot != kNone, "an output of a graph has no name");
    }
  }

 private:
  /// A function's outputs, by their names inside it, with the caller's slots for them.
  using Results = std::multimap<std::string_view, SlotId>;

  static void define(Scope& scope, std::string_view name, Stored stored) {
    scope.body.slot(scope.declare(name)).stored = std::make_shared<const Stored>(std::move(stored));
  }

  static int deeper(const Scope& scope) {
    require_nesting(scope.depth + 1);
    return scope.depth + 1;
  }

  /// Functions that call each other can multiply a small file.
  void count(uint64_t bytes) {
    copied_.add("reading the model", bytes);
    poll(static_cast<int64_t>(bytes));
  }

  /// All outputs are declared before any input is looked up, since files do not always list their nodes in order.
  void read_nodes(const std::vector<std::string_view>& items, Scope& scope, Results results) {
    require_operators(nodes_ += items.size());
    count(uint64_t{kNodeBytes} * items.size());
    std::vector<std::pair<Message, Node>> pending;
    pending.reserve(items.size());
    scope.names.reserve(scope.names.size() + items.size());
    if (scope.body.nodes.empty()) scope.body.nodes.reserve(items.size());
    for (const std::string_view item : items) {
      poll(kWorkPerOperator);
      if (scope.arguments) count(item.size());
      Message message(item);
      Node node = declare_node(message, scope, results);
      if (node.type == "Constant") {
        require(node.outputs.size() == 1 && node.outputs[0] != kNone, "a Constant must have one output");
        auto value = constant_of(read_attributes(message, scope));
        scope.body.slot(node.outputs[0]).stored = std::move(value);
      } else {
        pending.emplace_back(std::move(message), std::move(node));
      }
    }
    for (auto& [message, node] : pending) add_node(message, std::move(node), scope);
    // What is left is an input of the function, or one tensor that it returns twice.
    for (const auto& [name, slot] : results) {
      Node copy{.type = "Identity", .name = std::string(name), .op = find_operator("Identity")};
      copy.inputs = {scope.find(name)};
      copy.outputs = {slot};
      scope.body.nodes.push_back(std::move(copy));
    }
  }

  static Node declare_node(const Message& message, Scope& scope, Results& results) {
    Node node{.type = qualified(message.bytes(NodeProto::kDomain), message.bytes(NodeProto::kType)),
              .name = std::string(message.bytes(NodeProto::kName)),
              .opset = scope.opset};
    for (const std::string_view name : message.list(NodeProto::kOutput)) {
      if (node.name.empty()) node.name = name;
      const auto result = results.find(name);
      if (result != results.end() && scope.names.emplace(name, result->second).second) {
        node.outputs.push_back(results.extract(result).mapped());
      } else {
        node.outputs.push_back(name.empty() ? kNone : scope.declare(name));
      }
    }
    return node;
  }

  void add_node(const Message& message, Node node, Scope& scope) {
    for (const std::string_view name : message.list(NodeProto::kInput)) node.inputs.push_back(scope.find(name));
    if (const auto function = functions_.find({node.type, message.bytes(NodeProto::kOverload)});
        function != functions_.end()) {
      inline_call(function->second, node, encoded_attributes(message, scope), scope);
    } else {
      node.registered = find_registered(node.type);
      node.op = node.registered ? node.registered.get() : find_operator(node.type);
      node.attributes = read_attributes(message, scope);
      scope.body.nodes.push_back(std::move(node));
    }
  }

  void inline_call(const Message& function, const Node& call, Attributes arguments, const Scope& caller) {
    count(function.size());
    for (const std::string_view item : function.list(FunctionProto::kDefaults)) {
      arguments.emplace(Message(item).bytes(AttributeProto::kName), item);
    }
    Scope scope{caller.body, nullptr, opset_among(function.list(FunctionProto::kOpsetImport), caller.opset),
                deeper(caller), &arguments};
    const std::vector inputs = function.list(FunctionProto::kInput);
    const std::vector outputs = function.list(FunctionProto::kOutput);
    require(call.inputs.size() <= inputs.size() && call.outputs.size() <= outputs.size(),
            "'{}' has more inputs or outputs than function {}", call.name, call.type);
    for (size_t i = 0; i < inputs.size(); ++i) scope.names[inputs[i]] = i < call.inputs.size() ? call.inputs[i] : kNone;
    Results results;
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      if (call.outputs[i] != kNone) results.emplace(outputs[i], call.outputs[i]);
    }
    read_nodes(function.list(FunctionProto::kNode), scope, std::move(results));
  }

  /// One that refers to an attribute of the function is replaced by that, or left out if the caller gave none.
  Attributes encoded_attributes(const Message& node, const Scope& scope) {
    Attributes attributes;
    for (const std::string_view item : node.list(NodeProto::kAttribute)) {
      const Message attribute(item);
      const std::string_view name = attribute.bytes(AttributeProto::kName);
      const std::string_view reference = attribute.bytes(AttributeProto::kReference);
      if (reference.empty()) {
        attributes[name] = item;
      } else if (scope.arguments && scope.arguments->contains(reference)) {
        attributes[name] = scope.arguments->at(reference);
        count(attributes[name].size());
      }
    }
    return attributes;
  }

  std::vector<Attribute> read_attributes(const Message& node, Scope& scope) {
    std::vector<Attribute> attributes;
    for (const auto& [name, item] : encoded_attributes(node, scope)) {
      attributes.push_back(read_attribute(Message(item), scope));
      attributes.back().name = name;
    }
    return attributes;
  }

  Attribute read_attribute(const Message& message, Scope& scope) {
    using Field = AttributeProto;
    Attribute attribute{.ints = message.integers(Field::kInts), .floats = read_floats(message, Field::kFloats)};
    for (const std::string_view item : message.list(Field::kStrings)) attribute.strings.emplace_back(item);
    attribute.single = attribute.ints.empty() && attribute.floats.empty() && attribute.strings.empty();
    // Old files give no type, and some writers leave out a value that is zero.
    const int64_t type = message.integer(Field::kType);
    if (message.has(Field::kInt) || type == Field::kIsInt) attribute.ints = {message.integer(Field::kInt)};
    if (message.has(Field::kFloat) || type == Field::kIsFloat) {
      attribute.floats = read_floats(message, Field::kFloat);
      attribute.floats.resize(1);
    }
    if (message.has(Field::kString) || type == Field::kIsString) {
      attribute.strings = {std::string(message.bytes(Field::kString))};
    }
    if (message.has(Field::kTensor)) {
      attribute.tensor = std::make_shared<const Stored>(tensors_.dense(message.message(Field::kTensor)));
    }
    if (message.has(Field::kSparseTensor)) {
      attribute.tensor = std::make_shared<const Stored>(tensors_.sparse(message.message(Field::kSparseTensor)));
    }
    if (message.has(Field::kGraph)) {
      attribute.graph = std::make_shared<Body>();
      Scope inner{*attribute.graph, &scope, scope.opset, deeper(scope), scope.arguments};
      read_graph(message.message(Field::kGraph), inner);
      schedule(*attribute.graph);
    }
    return attribute;
  }

  TensorReader& tensors_;
  /// By qualified name and overload.
  std::map<std::pair<std::string, std::string_view>, Message> functions_;
  uint64_t nodes_ = 0;
  Charge copied_;
};

std::vector<Port> choose_outputs(const Message& graph, const Scope& scope, const std::vector<TensorRef>& wanted) {
  std::unordered_map<std::string_view, std::string_view> declared;
  for (const uint32_t field : {GraphProto::kValueInfo, GraphProto::kInput, GraphProto::kOutput}) {
    for (const std::string_view item : graph.list(field)) declared[Message(item).bytes(ValueInfoProto::kName)] = item;
  }
  std::vector<Port> ports;
  for (const TensorRef& reference : wanted) {
    const auto* name = std::get_if<std::string>(&reference);
    if (!name) fail<InputError>("the tensors of an ONNX model have no indices: ask for each output by its name");
    const auto found = scope.names.find(*name);
    if (found == scope.names.end()) {
      std::vector<std::string> names;
      for (const Slot& slot : scope.body.slots) names.push_back(slot.name);
      fail<InputError>("the model has no tensor named '{}'{}", *name, did_you_mean(*name, names));
    }
    // Only the shape is taken from the file. The type follows from the operators.
    ports.push_back({.slot = found->second, .info = read_port(Message(declared[found->first])).info});
    ports.back().info.name = *name;
  }
  return ports;
}

}  // namespace

std::shared_ptr<Body> parse(const Message& model, TensorReader& tensors, const std::vector<TensorRef>& outputs) {
  require(model.has(ModelProto::kGraph), "the file is cut short or damaged: it has no graph");
  const std::vector imports = model.list(ModelProto::kOpsetImport);
  // Opsets came with IR version 3. Writers put them after the graph, so a newer file without any has lost its end.
  require(!imports.empty() || model.integer(ModelProto::kIrVersion) < 3,
          "the file is cut short or damaged: it does not say which opset it uses");
  auto body = std::make_shared<Body>();
  Scope scope{*body, nullptr, opset_among(imports, 1), 0, nullptr};
  const Message graph = model.message(ModelProto::kGraph);
  Parser(model, tensors).read_graph(graph, scope);
  if (!outputs.empty()) body->outputs = choose_outputs(graph, scope, outputs);
  require(!body->outputs.empty(), "its graph has no outputs");
  schedule(*body);
  return body;
}

}  // namespace dunnock::import::onnx
