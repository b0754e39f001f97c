#include "import/onnx/body.hpp"

#include <set>

#include "import/onnx/operators.hpp"

namespace dunnock::import::onnx {
namespace {

using ir::kNone;

/// Its inputs, and what its subgraphs capture.
std::vector<SlotId> reads_of(const Node& node) {
  std::vector<SlotId> reads = node.inputs;
  std::erase(reads, kNone);
  for (const Attribute& attribute : node.attributes) {
    if (!attribute.graph) continue;
    for (const Capture& capture : attribute.graph->captures) reads.push_back(capture.outer);
  }
  return reads;
}

/// A depth-first walk, with a stack of its own because a chain of nodes may be long.
class Walk {
 public:
  explicit Walk(const Body& body) : body_(body), makers_(body.slots.size(), kNone), marks_(body.nodes.size()) {
    for (size_t i = 0; i < body.nodes.size(); ++i) {
      for (const SlotId output : body.nodes[i].outputs) {
        if (output != kNone) makers_[static_cast<size_t>(output)] = static_cast<int32_t>(i);
      }
    }
  }

  /// Adds the node that makes `slot` to `order`, after the nodes that it needs.
  void visit(SlotId slot) {
    for (enter(slot); !stack_.empty();) {
      auto& [node, unread] = stack_.back();
      if (unread.empty()) {
        marks_[node] = Mark::done;
        order.push_back(node);
        stack_.pop_back();
      } else {
        const SlotId next = unread.back();
        unread.pop_back();
        enter(next);
      }
    }
  }

  std::vector<size_t> order;

 private:
  enum class Mark : uint8_t { fresh, open, done };

  void enter(SlotId slot) {
    const int32_t maker = makers_[static_cast<size_t>(slot)];
    if (maker == kNone) return;
    const auto node = static_cast<size_t>(maker);
    require(marks_[node] != Mark::open, "tensor '{}' depends on itself", body_.slot(slot).name);
    if (marks_[node] == Mark::done) return;
    marks_[node] = Mark::open;
    stack_.emplace_back(node, reads_of(body_.nodes[node]));
  }

  const Body& body_;
  std::vector<int32_t> makers_;
  std::vector<Mark> marks_;
  std::vector<std::pair<size_t, std::vector<SlotId>>> stack_;
};

class Survey {
 public:
  void visit(Body& body, bool is_main) {
    for (const Port& port : body.inputs) {
      if (port.typed) body.slot(port.slot).dtype = port.info.dtype;
    }
    for (Slot& slot : body.slots) {
      if (!slot.stored || !slot.used) continue;
      slot.dtype = slot.stored->type.dtype();
      if (!slot.stored->constant) types_.insert(slot.stored->declared->name);
    }
    for (Node& node : body.nodes) visit(body, node, is_main);
    for (const auto* ports : {&body.inputs, &body.outputs}) {
      for (const Port& port : *ports) {
        if (!port.unsupported.empty()) types_.insert(port.unsupported);
      }
    }
  }

  std::vector<OperatorInfo> finish() {
    std::vector<std::string> missing;
    if (!operators_.empty()) missing.push_back("unsupported operators: " + join(operators_));
    if (!types_.empty()) missing.push_back("unsupported tensor types: " + join(types_));
    require<UnsupportedError>(missing.empty(), "{}", join(missing, "; "));
    return std::move(listed_);
  }

 private:
  void visit(Body& body, Node& node, bool is_main) {
    node.source = static_cast<ir::SourceId>(listed_.size());
    listed_.push_back({node.type, node.name, {}});
    if (!node.op) operators_.insert(node.type);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == kNone) continue;
      Slot& slot = body.slot(node.outputs[i]);
      if (is_main && slot.used && !slot.name.empty()) listed_.back().outputs.push_back(slot.name);
      if (node.op) slot.dtype = result_type(body, node, i);
    }
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph) visit_subgraph(body, node, *attribute.graph);
    }
  }

  /// The node's last results are the subgraph's last outputs, and its last inputs are the subgraph's.
  void visit_subgraph(Body& body, const Node& node, Body& inner) {
    for (const Capture& capture : inner.captures) inner.slot(capture.inner).dtype = body.slot(capture.outer).dtype;
    auto input = inner.inputs.rbegin();
    for (auto id = node.inputs.rbegin(); id != node.inputs.rend() && input != inner.inputs.rend(); ++id, ++input) {
      if (*id != kNone) inner.slot(input->slot).dtype = body.slot(*id).dtype;
    }
    visit(inner, false);
    auto output = inner.outputs.rbegin();
    for (auto id = node.outputs.rbegin(); id != node.outputs.rend() && output != inner.outputs.rend(); ++id, ++output) {
      if (*id != kNone) body.slot(*id).dtype = inner.slot(output->slot).dtype;
    }
  }

  DType result_type(const Body& body, const Node& node, size_t result) {
    const ResultType& rule = node.op->types[std::min(result, node.op->types.size() - 1)];
    if (const Attribute* attribute = rule.attribute ? node.attribute(rule.attribute) : nullptr) {
      const int64_t code = attribute->ints.empty() ? 0 : attribute->ints[0];
      const DataType& type = attribute->tensor ? *attribute->tensor->declared : data_type(code);
      if (type.held_as && (type.narrow_bits == 0 || rule.may_be_narrow)) return *type.held_as;
      if (attribute->tensor || code != 0) types_.insert(type.name);
    }
    for (const size_t input : {rule.input, rule.second_input}) {
      if (input < node.inputs.size() && node.inputs[input] != kNone) return body.slot(node.inputs[input]).dtype;
    }
    return rule.dtype;
  }

  std::vector<OperatorInfo> listed_;
  std::set<std::string> operators_, types_;
};

}  // namespace

const Attribute* Node::attribute(std::string_view wanted) const {
  const auto found = std::ranges::find(attributes, wanted, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

void schedule(Body& body) {
  Walk needed(body);
  for (const Port& port : body.outputs) {
    needed.visit(port.slot);
    body.slot(port.slot).used = true;
  }
  // A second walk, from the needed nodes in turn, keeps the file's order wherever that is valid.
  std::ranges::sort(needed.order);
  Walk sorted(body);
  for (const size_t node : needed.order) {
    for (const SlotId output : body.nodes[node].outputs) {
      if (output != kNone) sorted.visit(output);
    }
    for (const SlotId read : reads_of(body.nodes[node])) body.slot(read).used = true;
  }
  std::vector<Node> nodes;
  nodes.reserve(sorted.order.size());
  for (const size_t node : sorted.order) nodes.push_back(std::move(body.nodes[node]));
  body.nodes = std::move(nodes);
}

std::vector<OperatorInfo> survey(Body& body) {
  Survey survey;
  survey.visit(body, true);
  return survey.finish();
}

}  // namespace dunnock::import::onnx
