// The graph of primitives, at concrete shapes.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/stable_vector.hpp"
#include "ir/constant.hpp"
#include "ir/primitives.hpp"

namespace dunnock::ir {

using ValueId = int32_t;
using NodeId = int32_t;
/// A position in the model's list of operators.
using SourceId = int32_t;
constexpr int32_t kNone = -1;

class Graph;

struct Node {
  Op op;
  std::vector<ValueId> inputs;
  ValueId output = kNone;  ///< The first result. Any others follow it.
  int output_count = 1;
  std::vector<SourceId> sources;
};

/// A handle on a value in a graph. `Value()` is no value, as for an optional operand that is left out.
class Value {
 public:
  Value() = default;
  Value(Graph& graph, ValueId id) : graph_(&graph), id_(id) {}

  explicit operator bool() const { return graph_ != nullptr; }
  /// All that follows throws a ModelError if there is no value.
  Graph& graph() const;
  ValueId id() const { return id_; }

  const Type& type() const;
  const Element& element() const { return type().element; }
  DType dtype() const { return type().dtype(); }
  const Shape& shape() const { return type().shape; }
  int64_t rank() const { return static_cast<int64_t>(shape().size()); }
  int64_t elements() const { return shape().elements(); }
  /// A negative axis counts from the end. Throws if there is no such axis.
  int64_t dim(int64_t axis) const;

  /// Null unless the value is known while planning.
  const ConstantPtr& constant() const;
  /// The node that computes it. Null for an input or a constant.
  const Node* producer() const;
  /// Operand i of that node.
  Value operand(size_t i) const { return {graph(), producer()->inputs.at(i)}; }
  /// That node's primitive, if it is a `Primitive`.
  template <class Primitive>
  const Primitive* made_by() const {
    const Node* node = producer();
    return node ? std::get_if<Primitive>(&node->op) : nullptr;
  }
  /// Result i of that node, when this is its first.
  Value result(int i) const { return {graph(), id_ + i}; }

  /// The contents, for a value that decides a shape or a branch. If they are only known at run time, the model is run
  /// up to here and the rest is planned on the answer, once for each answer. So do not use it on bulk data.
  Tensor resolve() const;
  /// The same, converted.
  std::vector<int64_t> ints() const;
  std::vector<double> reals() const;

  friend bool operator==(const Value&, const Value&) = default;

 private:
  Graph* graph_ = nullptr;
  ValueId id_ = kNone;
};

using Values = std::vector<Value>;

/// As the shape rules take them.
std::vector<const Type*> types_of(std::span<const Value> values);

/// Adds a computation to a graph. It is called again for each new set of shapes, and must then do the same again.
using Function = std::function<Values(Graph&, std::span<const Value>)>;

/// A loop that runs as one. ops/control.hpp has the way to make it.
struct Loop {
  /// (carried..., invariant...) gives (go on, carried..., scanned...).
  Function body;
  size_t carried = 0;
  /// The type of one step of each scanned result, for when the loop does not run at all.
  std::vector<Type> scanned;
};

/// What only a running session can give a graph that is being built.
class Host {
 public:
  virtual ~Host() = default;
  /// The contents of a value that is not constant.
  virtual Tensor decide(Value value) = 0;
  /// (go on, carried..., invariant...) gives (carried..., scanned..., each stacked on a new first axis).
  virtual Values loop(Loop loop, std::span<const Value> operands) = 0;
  /// The value that the last run left under `name`, or else `initial`, which is a constant. Not for loop bodies.
  virtual Value read_state(const std::string& name, Value initial) = 0;
  /// What the next run will read under `name`. Its type is that of the value that was read.
  virtual void write_state(const std::string& name, Value value) = 0;
};

/// Nodes and values are only ever added, so references to them stay valid.
class Graph {
 public:
  explicit Graph(Host* host = nullptr) : host_(host) {}

  Value add_input(Type type);
  Value add_constant(Type type, ConstantPtr constant);
  /// Checks the operands and adds a node, or a lazy constant if they are all constant. Returns the first result.
  /// An arithmetic primitive gives its result as `element`, if there is one.
  Value add(Op op, std::span<const Value> operands, const std::optional<Element>& element = {});
  Value add(Op op, std::initializer_list<Value> operands, const std::optional<Element>& element = {}) {
    return add(std::move(op), {operands.begin(), operands.size()}, element);
  }

  /// The model's operators that the nodes added from now on belong to.
  void set_sources(std::vector<SourceId> sources) { sources_ = std::move(sources); }
  /// Throws if there is none.
  Host& host() const;

  size_t value_count() const { return producers_.size(); }
  const Type& type(ValueId id) const { return values_[id].type; }
  const ConstantPtr& constant(ValueId id) const { return values_[id].constant; }
  NodeId producer(ValueId id) const { return producers_[id]; }
  /// The data of a constant value.
  Tensor load(ValueId id) const { return constant(id)->load(type(id).dtype(), type(id).shape); }

  StableVector<Node>& nodes() { return nodes_; }
  const StableVector<Node>& nodes() const { return nodes_; }
  const std::vector<ValueId>& inputs() const { return inputs_; }
  const std::vector<ValueId>& outputs() const { return outputs_; }
  void set_outputs(std::vector<ValueId> outputs) { outputs_ = std::move(outputs); }

  /// A graph of just what computes `outputs` from `inputs`, with each node after those that it reads.
  Graph extract(std::span<const ValueId> inputs, std::span<const ValueId> outputs) const&;
  /// The same, made of the parts of this one, which is left empty.
  Graph extract(std::span<const ValueId> inputs, std::span<const ValueId> outputs) &&;
  /// The nodes that `outputs` need, in that order. The search stops at values for which `given` holds.
  std::vector<NodeId> ancestors(std::span<const ValueId> outputs, const std::function<bool(ValueId)>& given) const;
  /// For each value, how many operands and outputs refer to it.
  std::vector<int> count_uses() const;

  /// Throws if a node reads a later one, or its results' types are not what its shape rule gives.
  void verify() const;

 private:
  struct Slot {
    Type type;
    ConstantPtr constant;
  };

  /// Holds the graph, which is about to get such a value, to the thread's limits.
  void admit(const Type& type, size_t operands = 0);
  ValueId add_value(Slot slot, NodeId producer = kNone);
  template <class Self>
  static Graph extract_from(Self& whole, std::span<const ValueId> inputs, std::span<const ValueId> outputs);
  Value fold(Op op, std::span<const Value> operands, std::vector<Type> results);

  Host* host_;
  StableVector<Slot> values_;
  std::vector<NodeId> producers_;  // by value, and apart from the rest because walks read little else
  StableVector<Node> nodes_;
  std::vector<ValueId> inputs_, outputs_;
  std::vector<SourceId> sources_;
  size_t bytes_ = 0;  // roughly, what has been added
};

/// The text form, a node to a line.
std::string to_string(const Graph& graph);

}  // namespace dunnock::ir
