// Adding a subgraph's operators to a graph, one after another.
#pragma once

#include "import/tflite/file.hpp"
#include "import/tflite/variables.hpp"
#include "ops/math.hpp"

namespace dunnock::import::tflite {

using ir::Element;
using ir::Graph;
using ir::Value;
using ir::Values;

/// One call of a subgraph: the value of each of its tensors so far.
class Frame {
 public:
  Frame(const File& file, const SubgraphDef& subgraph, Graph& graph, Variables& variables)
      : file_(file), subgraph_(subgraph), graph_(graph), variables_(variables), values_(subgraph.tensors.size()) {}

  /// Returns the subgraph's outputs. At the entry point, each operator is the source of its own nodes.
  Values run(std::span<const Value> inputs, bool entry = false);

  const File& file() const { return file_; }
  const SubgraphDef& subgraph() const { return subgraph_; }
  Graph& graph() const { return graph_; }
  Variables& variables() const { return variables_; }

  Value get(int32_t tensor);
  /// Gives the value the element that the tensor declares.
  void set(int32_t tensor, Value value);

 private:
  void add(const OperatorDef& op);

  const File& file_;
  const SubgraphDef& subgraph_;
  Graph& graph_;
  Variables& variables_;
  Values values_;
};

/// One operator, as its function sees it.
class Call {
 public:
  Call(Frame& frame, const OperatorDef& def) : frame_(frame), def_(def) {}

  Frame& frame() const { return frame_; }
  Graph& graph() const { return frame_.graph(); }
  const OperatorDef& def() const { return def_; }
  template <class Table>
  const auto& options() const {
    return def_.options<Table>();
  }

  /// Input i. Throws if it is left out.
  Value operator[](size_t i) const { return frame_.get(input_index(i)); }
  bool has(size_t i) const { return i < def_.fields.inputs.size() && def_.fields.inputs[i] != kAbsent; }
  Value optional(size_t i) const { return has(i) ? (*this)[i] : Value(); }
  Values inputs() const;
  /// Its stored numbers, without any quantization.
  Value raw(size_t i) const;
  /// The contents of an input that decides a shape.
  std::vector<int64_t> ints(size_t i) const { return raw(i).ints(); }
  Shape dims(size_t i) const { return to_shape(ints(i)); }
  Shape dims(size_t i, int64_t count) const;
  int64_t integer(size_t i) const { return dims(i, 1)[0]; }

  /// An input that the operator updates in place, as `shape`.
  Value state(size_t i, const Shape& shape) const;
  void update(size_t i, Value value) const;

  size_t output_count() const { return def_.fields.outputs.size(); }
  /// What the file declares for the first output.
  const TensorDef& output() const;
  const Element& element() const { return output().type.element; }

 private:
  int32_t input_index(size_t i) const;

  Frame& frame_;
  const OperatorDef& def_;
};

}  // namespace dunnock::import::tflite
