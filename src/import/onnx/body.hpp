// A parsed ONNX graph. Names have become positions, local functions are inlined, and nothing points into the file.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/locks.hpp"
#include "import/onnx/tensors.hpp"
#include "ir/graph.hpp"

namespace dunnock::import::onnx {

struct Body;
struct Operator;

/// A position in `Body::slots`, or `ir::kNone` for an input or output that is left out.
using SlotId = int32_t;

/// A single number or string is a list of one.
struct Attribute {
  std::string name;
  std::vector<int64_t> ints;
  std::vector<float> floats;
  std::vector<std::string> strings;
  std::shared_ptr<const Stored> tensor;
  std::shared_ptr<Body> graph;
  bool single = false;
};

struct Node {
  std::string type;  ///< With its domain in front, unless that is the default one.
  std::string name;
  const Operator* op = nullptr;  ///< Null if it is not supported.
  int64_t opset = 1;             ///< The version of the default domain.
  std::vector<SlotId> inputs, outputs;
  std::vector<Attribute> attributes;
  ir::SourceId source = ir::kNone;
  std::shared_ptr<const Operator> registered;  ///< Holds `op`, if that is the program's own.

  /// Null if there is none.
  const Attribute* attribute(std::string_view wanted) const;
};

/// A named tensor.
struct Slot {
  std::string name;
  std::shared_ptr<const Stored> stored;  ///< Null unless it is a constant.
  DType dtype = DType::f32;
  bool used = false;
};

/// An input or output, and what the file says about it.
struct Port {
  SlotId slot = ir::kNone;
  TensorInfo info;
  bool typed = false;
  std::string unsupported;  ///< Its type, if that is not supported.
};

/// A tensor that a subgraph takes from the graph around it.
struct Capture {
  SlotId outer, inner;
};

struct Body {
  std::vector<Slot> slots;
  std::vector<Port> inputs, outputs;
  std::vector<Capture> captures;
  /// Once it is scheduled: those that the outputs need, each after those that it reads.
  std::vector<Node> nodes;

  /// The quantized elements that were made so far, by operator and key, each with the digest of its recipe.
  mutable std::map<std::pair<const Node*, size_t>, std::pair<Digest, ir::Element>> elements;
  mutable Mutex elements_mutex;

  Slot& slot(SlotId id) { return slots[static_cast<size_t>(id)]; }
  const Slot& slot(SlotId id) const { return slots[static_cast<size_t>(id)]; }
};

/// Orders the nodes, and drops those that the outputs do not need. Throws if they form a cycle.
void schedule(Body& body);

/// Finds the type of every slot, and numbers the nodes, those of subgraphs included, as in the list that it returns.
/// Throws one error that names all the operators and types that are not supported.
std::vector<OperatorInfo> survey(Body& body);

}  // namespace dunnock::import::onnx
