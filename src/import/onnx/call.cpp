#include "import/onnx/call.hpp"

#include "import/onnx/operators.hpp"

namespace dunnock::import::onnx {
namespace {

using ir::kNone;

void lower_node(const Node& node, Frame& frame) try {
  poll(kWorkPerOperator + std::ssize(node.inputs));
  frame.graph.set_sources({node.source});
  const Call call(node, frame);
  const Values results = node.op->lower(call);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!call.wants(i)) continue;
    require(i < results.size() && results[i], "it has no output {}", i);
    require_rank(results[i].shape());
    const DType dtype = frame.body.slot(node.outputs[i]).dtype;
    const bool stays_quantized = dtype == DType::f32 && results[i].element().quantized();
    frame.values[static_cast<size_t>(node.outputs[i])] = stays_quantized ? results[i] : ops::convert(results[i], dtype);
  }
} catch (const Error&) {
  rethrow_within(text("{} '{}'", node.type, node.name));
}

template <class T, class Stored>
T only(const Node& node, std::string_view name, std::vector<Stored> Attribute::* list, std::optional<T> otherwise) {
  const Attribute* attribute = node.attribute(name);
  if (!attribute) {
    if (!otherwise) fail("attribute '{}' is missing", name);
    return *otherwise;
  }
  require((attribute->*list).size() == 1, "attribute '{}' has the wrong type", name);
  return (attribute->*list)[0];
}

}  // namespace

Values lower(const Body& body, Graph& graph, std::span<const Value> inputs, std::span<const Value> captured) {
  require(inputs.size() == body.inputs.size(), "a graph with {} inputs is given {}", body.inputs.size(), inputs.size());
  for (const Value input : inputs) require_rank(input.shape());
  poll(std::ssize(body.slots));
  Frame frame{body, graph, Values(body.slots.size())};
  for (size_t i = 0; i < inputs.size(); ++i) frame.values[static_cast<size_t>(body.inputs[i].slot)] = inputs[i];
  for (size_t i = 0; i < captured.size(); ++i) frame.values[static_cast<size_t>(body.captures[i].inner)] = captured[i];
  for (const Node& node : body.nodes) lower_node(node, frame);
  Values outputs;
  for (const Port& port : body.outputs) outputs.push_back(ops::dequantize(frame.get(port.slot)));
  return outputs;
}

Value Frame::get(SlotId slot) {
  Value& value = values[static_cast<size_t>(slot)];
  if (!value) {
    const std::shared_ptr<const Stored>& stored = body.slot(slot).stored;
    require(stored && stored->constant, "tensor '{}' has no value", body.slot(slot).name);
    value = graph.add_constant(stored->type, stored->constant);
  }
  return value;
}

Call Call::widened() const {
  Call wide = *this;
  wide.widen_ = true;
  return wide;
}

Value Call::maybe(size_t i) const {
  if (i >= node_.inputs.size() || node_.inputs[i] == kNone) return {};
  const Value x = frame_.get(node_.inputs[i]);
  return widen_ && is_half(x.dtype()) ? ops::convert(x, DType::f32) : x;
}

Value Call::in(size_t i) const {
  const Value x = maybe(i);
  require(static_cast<bool>(x), "input {} is missing", i);
  return x;
}

Values Call::inputs(size_t first) const {
  Values values;
  for (size_t i = first; i < input_count(); ++i) values.push_back(in(i));
  return values;
}

int64_t Call::scalar_in(size_t i) const {
  const Value x = in(i);
  require(x.elements() == 1, "input {} must have one element, and has shape {}", i, x.shape());
  return x.ints()[0];
}

const DataType* Call::stored_type(size_t i) const {
  if (i >= node_.inputs.size() || node_.inputs[i] == kNone) return nullptr;
  const std::shared_ptr<const Stored>& stored = frame_.body.slot(node_.inputs[i]).stored;
  return stored ? stored->declared : nullptr;
}

bool Call::wants(size_t output) const {
  return output < output_count() && node_.outputs[output] != kNone && frame_.body.slot(node_.outputs[output]).used;
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> otherwise) const {
  return only(node_, name, &Attribute::ints, otherwise);
}

int64_t Call::size(std::string_view name, std::optional<int64_t> otherwise) const {
  return checked_size(name, integer(name, otherwise));
}

float Call::real(std::string_view name, std::optional<float> otherwise) const {
  return only(node_, name, &Attribute::floats, otherwise);
}

std::string_view Call::word(std::string_view name, std::optional<std::string_view> otherwise) const {
  return only(node_, name, &Attribute::strings, otherwise);
}

size_t Call::choice(std::string_view name, std::initializer_list<std::string_view> words) const {
  const std::string_view given = word(name, *words.begin());
  const auto* found = std::ranges::find(words, given);
  if (found == words.end()) fail("{} is '{}', and not one of: {}", name, given, join(words));
  return static_cast<size_t>(found - words.begin());
}

DType Call::result_type() const {
  require(output_count() > 0 && node_.outputs[0] != kNone, "its first output has no name");
  return frame_.body.slot(node_.outputs[0]).dtype;
}

const Attribute& Call::list(std::string_view name) const {
  static const Attribute kAbsent;
  const Attribute* attribute = node_.attribute(name);
  return attribute ? *attribute : kAbsent;
}

Ints Call::ints(std::string_view name, size_t input) const {
  const Value x = maybe(input);
  return x ? x.ints() : list(name).ints;
}

std::shared_ptr<const Body> Call::subgraph(std::string_view name) const {
  require(list(name).graph != nullptr, "attribute '{}' is missing", name);
  return list(name).graph;
}

Values Call::captured(const Body& subgraph) const {
  Values values;
  for (const Capture& capture : subgraph.captures) values.push_back(frame_.get(capture.outer));
  return values;
}

Element Call::remember(size_t key, const Digest& recipe, const std::function<Element()>& make) const {
  std::unique_lock lock(frame_.body.elements_mutex);
  auto& kept = frame_.body.elements[{&node_, key}];
  if (kept.first == recipe) return kept.second;
  lock.unlock();
  Element made = make();
  lock.lock();
  kept = {recipe, made};
  return made;
}

int64_t checked_size(std::string_view what, int64_t value, int64_t least) {
  require(value >= least && value <= Call::kMaxSize, "{} is {}, and must be from {} to {}", what, value, least,
          Call::kMaxSize);
  return value;
}

Value ranked(Value x, int64_t least, int64_t most) {
  require(x.rank() >= least, "an input of shape {} needs rank {} at least", x.shape(), least);
  require(x.rank() <= most, "an input of shape {} may have rank {} at most", x.shape(), most);
  return x;
}

}  // namespace dunnock::import::onnx
