#include "ir/graph.hpp"

#include <algorithm>

#include "base/watch.hpp"
#include "ir/evaluate.hpp"
#include "ir/nodes.hpp"

namespace dunnock::ir {
namespace {

/// Recipes for constants nest no deeper than this, so that following or freeing one cannot overflow the stack.
constexpr int kDeepestRecipe = 100;
/// A constant that two recipes share is made again for each, so a chain of those would double its cost at every link.
constexpr int kMostRecipes = 1000;

/// An operator may expand to any number of values. A graph has at most this many for each operator that is allowed,
/// beside those of a few unrolled loops.
constexpr int64_t kValuesPerOperator = 4;
constexpr int64_t kSpareValues = 50'000;
/// A value with its node or recipe, and a recipe's copy of one operand.
constexpr size_t kBytesPerValue = 600;
constexpr size_t kBytesPerOperand = 150;

template <class T>
std::vector<T> contents(const Value& value) {
  const Tensor converted = convert(value.resolve(), value.element(), dtype_of<T>());
  const std::span<T> values = converted.values<T>();
  return {values.begin(), values.end()};
}

/// A value for each of a graph's, which starts as kNone. Its cost goes with the pages that are used, so that taking
/// many small parts of a large graph is not quadratic.
class Renaming {
 public:
  explicit Renaming(size_t values) : pages_(values / kPage + 1) {}

  ValueId& operator[](ValueId value) {
    std::vector<ValueId>& page = pages_[value / kPage];
    if (page.empty()) page.assign(kPage, kNone);
    return page[value % kPage];
  }

 private:
  static constexpr size_t kPage = 1024;
  std::vector<std::vector<ValueId>> pages_;
};

/// Whether the result has the very bytes of the operand.
bool keeps_bytes(const Op& op, const Shape& shape) {
  const auto* transpose = std::get_if<Transpose>(&op);
  if (transpose == nullptr) return std::holds_alternative<Reshape>(op) || std::holds_alternative<Bitcast>(op);
  Shape moved;
  for (const int64_t axis : transpose->order) {
    if (shape[axis] > 1) moved.push_back(axis);
  }
  return std::is_sorted(moved.begin(), moved.end());
}

/// A node whose operands are all constant.
struct Recipe {
  Op op;
  std::vector<std::pair<Type, ConstantPtr>> operands;
  std::vector<Type> results;

  Tensor follow(size_t result) const {
    std::vector<Tensor> tensors;
    std::vector<Array> in;
    std::vector<Array> out;
    for (const auto& [type, constant] : operands) {
      in.push_back({type, tensors.emplace_back(constant->load(type.dtype(), type.shape)).data()});
    }
    for (const Type& type : results) out.push_back({type, tensors.emplace_back(type.dtype(), type.shape).data()});
    evaluate(op, in, out);
    return tensors[in.size() + result];
  }
};

}  // namespace

Graph& Value::graph() const {
  require(graph_ != nullptr, "a required operand is missing");
  return *graph_;
}

const Type& Value::type() const { return graph().type(id_); }
const ConstantPtr& Value::constant() const { return graph().constant(id_); }

const Node* Value::producer() const {
  const NodeId node = graph().producer(id_);
  return node == kNone ? nullptr : &graph().nodes()[node];
}

int64_t Value::dim(int64_t axis) const {
  require(axis >= -rank() && axis < rank(), "the shape {} has no axis {}", shape(), axis);
  return shape()[axis < 0 ? axis + rank() : axis];
}

Tensor Value::resolve() const { return constant() ? graph().load(id_) : graph().host().decide(*this); }
std::vector<int64_t> Value::ints() const { return contents<int64_t>(*this); }
std::vector<double> Value::reals() const { return contents<double>(*this); }

std::vector<const Type*> types_of(std::span<const Value> values) {
  std::vector<const Type*> types;
  types.reserve(values.size());
  for (const Value value : values) types.push_back(&value.type());
  return types;
}

void Graph::admit(const Type& type, size_t operands) {
  type.validate();
  // An empty tensor counts as if it had one element across, because work may go by its other dimensions.
  uint64_t bytes = size_of(type.dtype());
  for (const int64_t dim : type.shape) bytes *= std::max<int64_t>(dim, 1);
  require_size_within_memory("a tensor", bytes);
  require_size_within_memory("the graph", bytes_ += kBytesPerValue + operands * kBytesPerOperand);
  require<LimitError>(std::ssize(values_) < kValuesPerOperator * limits().operators + kSpareValues,
                      "its operators expand to too many steps: the operators limit is {}", limits().operators);
  poll(kWorkPerOperator);
}

ValueId Graph::add_value(Slot slot, NodeId producer) {
  producers_.push_back(producer);
  values_.push_back(std::move(slot));
  return static_cast<ValueId>(values_.size() - 1);
}

Value Graph::add_input(Type type) {
  admit(type);
  return {*this, inputs_.emplace_back(add_value({std::move(type)}))};
}

Value Graph::add_constant(Type type, ConstantPtr constant) {
  admit(type);
  require(constant->bytes() == type.bytes(), "a constant of {} has {} bytes, and needs {}", type, constant->bytes(),
          type.bytes());
  return {*this, add_value({std::move(type), std::move(constant)})};
}

Value Graph::add(Op op, std::span<const Value> operands, const std::optional<Element>& element) {
  bool constant = !is_composite(op);
  for (const Value& operand : operands) {
    require<Error>(&operand.graph() == this, "an operand belongs to another graph");
    constant = constant && operand.constant();
  }
  std::vector<Type> results = infer(op, types_of(operands));
  if (element && *element != results[0].element) {
    const auto* elementwise = std::get_if<Elementwise>(&op);
    require(is_arithmetic(op) && element->dtype() != DType::c64 &&
                (!element->varies() || (elementwise != nullptr && elementwise->fn == Fn::convert)),
            "{} cannot give {}", name_of(op), *element);
    results[0].element = *element;
  }
  if (const auto* resize = std::get_if<Resize>(&op))
    bytes_ += (resize->rows.size() + resize->columns.size()) * sizeof(float);
  for (const Type& result : results) admit(result, operands.size());
  const bool empty = std::all_of(results.begin(), results.end(), [](const Type& t) { return t.bytes() == 0; });
  if (constant || empty) return fold(std::move(op), empty ? operands.first(0) : operands, std::move(results));

  Node node{std::move(op), {}, static_cast<ValueId>(values_.size()), static_cast<int>(results.size()), sources_};
  node.inputs.reserve(operands.size());
  for (const Value& operand : operands) node.inputs.push_back(operand.id());
  for (Type& result : results) add_value({std::move(result)}, static_cast<NodeId>(nodes_.size()));
  return {*this, nodes_.push_back(std::move(node)).output};
}

Value Graph::fold(Op op, std::span<const Value> operands, std::vector<Type> results) {
  if (!operands.empty() && keeps_bytes(op, operands[0].shape())) {
    return {*this, add_value({std::move(results[0]), operands[0].constant()})};
  }
  const auto recipe = std::make_shared<Recipe>(Recipe{std::move(op), {}, std::move(results)});
  Digester digester;
  digester.add(digest_of(recipe->op)).add(recipe->results[0]);
  Constant::Effort effort{1, 1};
  recipe->operands.reserve(operands.size());
  for (const Value& operand : operands) {
    recipe->operands.emplace_back(operand.type(), operand.constant());
    digester.add(operand.type()).add(operand.constant()->digest());
    const auto [depth, recipes] = operand.constant()->effort();
    effort = {std::max(effort.depth, depth + 1), std::min(effort.recipes + recipes, kMostRecipes)};
  }
  const bool at_once = effort.depth > kDeepestRecipe || effort.recipes == kMostRecipes;
  const Value first(*this, static_cast<ValueId>(values_.size()));
  for (size_t i = 0; i < recipe->results.size(); ++i) {
    const Type& type = recipe->results[i];
    const auto follow = [recipe, i] { return recipe->follow(i); };
    add_value({type, at_once ? Constant::of(follow())
                             : Constant::lazy(digester.add(i).finish(), type.bytes(), follow, effort)});
  }
  return first;
}

Host& Graph::host() const {
  require<UnsupportedError>(host_ != nullptr, "this needs a value that is only known at run time");
  return *host_;
}

std::vector<NodeId> Graph::ancestors(std::span<const ValueId> outputs,
                                     const std::function<bool(ValueId)>& given) const {
  std::vector<NodeId> order;
  std::vector<bool> seen(nodes_.size());
  std::vector<std::pair<NodeId, size_t>> path;  // each with the next of its operands to visit
  const auto visit = [&](ValueId value) {
    const NodeId node = producer(value);
    if (node == kNone || seen[node] || given(value)) return;
    seen[node] = true;
    path.emplace_back(node, 0);
  };
  for (const ValueId output : outputs) {
    visit(output);
    while (!path.empty()) {
      auto& [node, next] = path.back();
      if (next < nodes_[node].inputs.size()) {
        visit(nodes_[node].inputs[next++]);
      } else {
        order.push_back(node);
        path.pop_back();
      }
    }
  }
  return order;
}

template <class Self>
Graph Graph::extract_from(Self& whole, std::span<const ValueId> inputs, std::span<const ValueId> outputs) {
  Graph part;
  Renaming renamed(whole.value_count());
  for (const ValueId input : inputs) renamed[input] = part.add_input(whole.type(input)).id();
  // Moving from a graph that is const copies.
  const auto take = [&](ValueId value, NodeId producer) {
    return part.add_value(std::move(whole.values_[value]), producer);
  };
  const auto rename = [&](ValueId value) {
    if (renamed[value] != kNone) return renamed[value];
    require<Error>(whole.constant(value) != nullptr, "a part of a graph needs a value that it is not given");
    return renamed[value] = take(value, kNone);
  };
  for (const NodeId id : whole.ancestors(outputs, [&](ValueId value) { return renamed[value] != kNone; })) {
    const auto new_id = static_cast<NodeId>(part.nodes_.size());
    Node& node = part.nodes_.push_back(std::move(whole.nodes_[id]));
    for (ValueId& input : node.inputs) input = rename(input);
    const ValueId first = std::exchange(node.output, static_cast<ValueId>(part.value_count()));
    for (ValueId result = first; result < first + node.output_count; ++result) {
      const ValueId taken = take(result, new_id);
      if (renamed[result] == kNone) renamed[result] = taken;
    }
  }
  for (const ValueId output : outputs) part.outputs_.push_back(rename(output));
  return part;
}

Graph Graph::extract(std::span<const ValueId> inputs, std::span<const ValueId> outputs) const& {
  return extract_from(*this, inputs, outputs);
}

Graph Graph::extract(std::span<const ValueId> inputs, std::span<const ValueId> outputs) && {
  Graph whole = std::move(*this);
  return extract_from(whole, inputs, outputs);
}

std::vector<int> Graph::count_uses() const {
  std::vector<int> uses(values_.size());
  for (const Node& node : nodes_) {
    for (const ValueId input : node.inputs) ++uses[input];
  }
  for (const ValueId output : outputs_) ++uses[output];
  return uses;
}

void Graph::verify() const {
  for (NodeId id = 0; id < std::ssize(nodes_); ++id) {
    const Node& node = nodes_[id];
    for (const ValueId input : node.inputs)
      require<Error>(producer(input) < id, "node {} reads the later node {}", id, producer(input));
    const std::vector<Type> expected = infer(node.op, operand_types(*this, node));
    require<Error>(std::ssize(expected) == node.output_count, "node {} has {} results", id, node.output_count);
    for (int i = 0; i < node.output_count; ++i) {
      const Type& actual = type(node.output + i);
      require<Error>(actual.shape == expected[i].shape && (is_arithmetic(node.op) || actual == expected[i]),
                     "node {} gives {}, not {}", id, expected[i], actual);
    }
  }
}

std::string to_string(const Graph& graph) {
  const auto name = [&](ValueId id) {
    return graph.constant(id) ? text("constant {}", graph.type(id)) : text("%{}", id);
  };
  std::string out;
  for (const ValueId input : graph.inputs()) out += text("%{}: {} = input\n", input, graph.type(input));
  for (const Node& node : graph.nodes()) {
    out += text("%{}: {} = {}({})\n", node.output, graph.type(node.output), node.op, join(node.inputs, ", ", name));
  }
  return out + "return " + join(graph.outputs(), ", ", name) + "\n";
}

}  // namespace dunnock::ir
