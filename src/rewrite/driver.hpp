// The one driver of rewrites. It owns rewiring, the merging of equal nodes, and clean-up.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ops/math.hpp"

namespace dunnock::rewrite {

using ir::Element;
using ir::Graph;
using ir::Node;
using ir::Reduction;
using ir::Value;
using ir::Values;

/// The node that a rule is asked about.
class Site {
 public:
  Site(Graph& graph, const Node& node, const std::vector<int>& uses) : graph_(graph), node_(node), uses_(uses) {}

  const ir::Op& op() const { return node_.op; }
  Value result() const { return {graph_, node_.output}; }
  size_t arity() const { return node_.inputs.size(); }
  /// No value if there are fewer operands.
  Value operand(size_t i) const { return i < arity() ? Value(graph_, node_.inputs[i]) : Value(); }
  Values operands() const;
  /// Whether only one node reads the value, so that it disappears if that node stops reading it.
  bool sole_use(Value value) const { return uses(value) == 1; }
  /// A value that the rule has just made has none.
  int uses(Value value) const { return value.id() < std::ssize(uses_) ? uses_[value.id()] : 0; }

  /// `op` on other operands. If it is arithmetic, it gives the element that this node gives.
  Value with(ir::Op op, std::span<const Value> operands) const;
  Value with(ir::Op op, std::initializer_list<Value> operands) const {
    return with(std::move(op), {operands.begin(), operands.size()});
  }

 private:
  Graph& graph_;
  const Node& node_;
  const std::vector<int>& uses_;
};

/// A rule returns a value of the same type that can stand for the node's result, or no value. It is either
/// `Value f(const Site&)`, or `Value f(const Primitive&, const Site&)` to be asked about that primitive alone.
struct Rule {
  const char* name;
  Value (*apply)(const Site&);
};

template <class Primitive>
Value call_rule(Value (*rule)(const Primitive&, const Site&), const Site& site) {
  const auto* op = std::get_if<Primitive>(&site.op());
  return op ? rule(*op, site) : Value();
}
inline Value call_rule(Value (*rule)(const Site&), const Site& site) { return rule(site); }

template <auto kFunction>
constexpr Rule make_rule(const char* name) {
  return {name, [](const Site& site) { return call_rule(kFunction, site); }};
}
#define DUNNOCK_RULE(function) ::dunnock::rewrite::make_rule<function>(#function)

/// Counts rewrites, and can stop them.
struct Ledger {
  int64_t remaining = -1;            ///< Negative for no limit.
  std::vector<const char*> applied;  ///< The rules that fired, in order.
};

/// Applies the rules until none fires. The graph has its nodes in order, and none that is not needed; so has the
/// result.
Graph apply_rules(Graph graph, std::span<const Rule> rules, Ledger& ledger);

/// The same for one rule that carries state.
Graph apply_rule(Graph graph, const std::function<Value(const Site&)>& rule);

/// The portable optimizations, which suit every backend.
Graph optimize(Graph graph, Ledger& ledger);
std::vector<const char*> rule_names();

}  // namespace dunnock::rewrite
