#include "rewrite/driver.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "base/watch.hpp"
#include "ir/nodes.hpp"

namespace dunnock::rewrite {
namespace {

using ir::kNone;
using ir::NodeId;
using ir::ValueId;

/// A pass leaves work for the next only when it takes a reader away from something earlier.
constexpr int kMostPasses = 8;

/// Far more nodes for each that there was than any rule needs. Past this, two rules must be undoing each other.
constexpr size_t kMostGrowth = 200;

/// A node names no more of the model's operators than about this many, which are just for reports. A long chain that
/// folds link by link would otherwise copy an ever longer list.
constexpr size_t kMostSources = 128;

bool only_relabels(const ir::Op& op) {
  return std::holds_alternative<ir::Transpose>(op) || std::holds_alternative<ir::Reshape>(op);
}

/// Walks the nodes in order. A replacement's nodes are added at the end of the graph, and are visited at once.
class Driver {
 public:
  using Propose = std::function<Value(const Site&)>;

  Driver(Graph& graph, const Propose& propose)
      : graph_(graph), propose_(propose), uses_(graph.count_uses()), forward_(graph.value_count(), kNone) {}

  Graph run() {
    for (int pass = 0; pass < kMostPasses && std::exchange(left_a_sole_use_, false); ++pass) {
      equals_.clear();
      if (changed_) {
        pending_ = graph_.ancestors(graph_.outputs(), [](ValueId) { return false; });
      } else {
        pending_.resize(graph_.nodes().size());
        std::ranges::iota(pending_, 0);
      }
      std::reverse(pending_.begin(), pending_.end());
      while (!pending_.empty()) {
        Node& node = graph_.nodes()[pending_.back()];
        pending_.pop_back();
        if (is_live(node)) visit(node);
      }
      std::vector<ValueId> outputs = graph_.outputs();
      for (ValueId& output : outputs) output = current(output);
      graph_.set_outputs(std::move(outputs));
    }
    return changed_ ? std::move(graph_).extract(graph_.inputs(), graph_.outputs()) : std::move(graph_);
  }

 private:
  bool is_live(const Node& node) const {
    return std::any_of(&uses_[node.output], &uses_[node.output] + node.output_count, [](int n) { return n > 0; });
  }

  ValueId current(ValueId value) const {
    while (forward_[value] != kNone) value = forward_[value];
    return value;
  }

  void visit(Node& node) {
    poll(kWorkPerOperator);
    for (ValueId& input : node.inputs) input = current(input);
    if (node.output_count != 1) return;
    const auto first_new = static_cast<NodeId>(graph_.nodes().size());
    if (node.sources.size() > kMostSources) node.sources.resize(kMostSources);
    graph_.set_sources(node.sources);
    const Value replacement = replacement_for(node);
    uses_.resize(graph_.value_count());
    forward_.resize(graph_.value_count(), kNone);
    const auto end = static_cast<NodeId>(graph_.nodes().size());
    changed_ = changed_ || replacement || end > first_new;
    if (!replacement) return;

    require<Error>(replacement.type() == graph_.type(node.output), "a rewrite of {} gives {} in place of {}", node.op,
                   replacement.type(), graph_.type(node.output));
    uses_[replacement.id()] += std::exchange(uses_[node.output], 0);
    forward_[node.output] = replacement.id();
    for (NodeId added = end; added-- > first_new;) {
      if (!is_live(graph_.nodes()[added])) continue;
      for (const ValueId input : graph_.nodes()[added].inputs) ++uses_[input];
      pending_.push_back(added);
    }
    release(node, heir_of(replacement));
  }

  Value replacement_for(const Node& node) {
    const auto is_constant = [&](ValueId value) { return graph_.constant(value) != nullptr; };
    const Site site(graph_, node, uses_);
    if (std::all_of(node.inputs.begin(), node.inputs.end(), is_constant) && !ir::is_composite(node.op)) {
      return site.with(node.op, site.operands());
    }
    // Only a node whose operands all have other readers can have an equal.
    if (std::all_of(node.inputs.begin(), node.inputs.end(),
                    [&](ValueId v) { return is_constant(v) || uses_[v] > 1; })) {
      ValueId& equal = equals_.try_emplace(identity_of(node), node.output).first->second;
      if (equal != node.output && uses_[equal] > 0) return {graph_, equal};
      equal = node.output;
    }
    require<Error>(graph_.nodes().size() < most_nodes_, "the rewrites do not come to an end, at {}", node.op);
    return propose_(site);
  }

  Digest identity_of(const Node& node) const {
    Digester digester;
    digester.add(ir::digest_of(node.op)).add(graph_.type(node.output).element);
    for (const ValueId input : node.inputs) {
      if (const ir::ConstantPtr& constant = graph_.constant(input)) {
        digester.add(constant->digest()).add(graph_.type(input));
      } else {
        digester.add(input);
      }
    }
    return digester.finish();
  }

  /// The node that takes over the model's operators of the nodes that a replacement makes needless.
  Node* heir_of(Value replacement) {
    while (replacement.producer() && only_relabels(replacement.producer()->op)) replacement = replacement.operand(0);
    const NodeId node = graph_.producer(replacement.id());
    return node == kNone ? nullptr : &graph_.nodes()[node];
  }

  void release(const Node& dead, Node* heir) {
    std::vector<ValueId> survivors;
    for (std::vector<const Node*> stack{&dead}; !stack.empty();) {
      const Node& node = *stack.back();
      stack.pop_back();
      if (heir != nullptr && !only_relabels(node.op)) ir::add_sources(heir->sources, node);
      for (const ValueId input : node.inputs) {
        const NodeId producer = graph_.producer(input);
        --uses_[input];
        if (producer == kNone) continue;
        if (is_live(graph_.nodes()[producer])) {
          survivors.push_back(input);
        } else {
          stack.push_back(&graph_.nodes()[producer]);
        }
      }
    }
    left_a_sole_use_ |=
        std::any_of(survivors.begin(), survivors.end(), [&](ValueId value) { return uses_[value] == 1; });
  }

  Graph& graph_;
  const Propose& propose_;
  std::vector<int> uses_;
  std::vector<ValueId> forward_;
  std::vector<NodeId> pending_;
  std::unordered_map<Digest, ValueId, Digest::Hash> equals_;
  size_t most_nodes_ = kMostGrowth * (graph_.nodes().size() + kMostGrowth);
  bool left_a_sole_use_ = true;
  bool changed_ = false;
};

}  // namespace

Values Site::operands() const {
  Values values;
  values.reserve(arity());
  for (const ValueId input : node_.inputs) values.emplace_back(graph_, input);
  return values;
}

Value Site::with(ir::Op op, std::span<const Value> operands) const {
  const std::optional<Element> element = ir::is_arithmetic(op) ? std::optional(result().element()) : std::nullopt;
  return graph_.add(std::move(op), operands, element);
}

Graph apply_rule(Graph graph, const std::function<Value(const Site&)>& rule) { return Driver(graph, rule).run(); }

Graph apply_rules(Graph graph, std::span<const Rule> rules, Ledger& ledger) {
  return apply_rule(std::move(graph), [&](const Site& site) {
    for (size_t i = 0; i < rules.size() && ledger.remaining != 0; ++i) {
      if (const Value replacement = rules[i].apply(site)) {
        ledger.applied.push_back(rules[i].name);
        --ledger.remaining;
        return replacement;
      }
    }
    return Value();
  });
}

}  // namespace dunnock::rewrite
