#include "runtime/partition.hpp"

#include <algorithm>

#include "ir/quantized.hpp"
#include "ops/composite.hpp"
#include "rewrite/driver.hpp"

namespace dunnock::runtime {
namespace {

using ir::Value;
using ir::ValueId;

/// Whether the node has a formula of its own that computing in float32 would not give.
bool sums_integers(const rewrite::Site& site) {
  const auto* reduce = std::get_if<ir::Reduce>(&site.op());
  const bool sums = std::holds_alternative<ir::Pool>(site.op()) || (reduce && reduce->kind != ir::Reduction::product);
  return ir::has_integer_sums(site.op(), ops::types_of(site.operands())) ||
         (sums && ir::is_summable(site.operand(0).element()));
}

/// The node in float32, between conversions. No value if that changes nothing, or would change the result.
Value in_float32(const rewrite::Site& site) {
  const auto* elementwise = std::get_if<ir::Elementwise>(&site.op());
  const Value result = site.result();
  if (!ir::is_arithmetic(site.op()) || (elementwise && elementwise->fn == Fn::convert)) return {};
  const bool exact = sums_integers(site);
  const auto narrow = [&](Value v) { return is_half(v.dtype()) || (v.element().quantized() && !exact); };
  ir::Values operands = site.operands();
  bool changed = narrow(result);
  for (size_t i = 0; i < operands.size(); ++i) {
    // Constant weights stay as they are, for the backend to expand as it packs them.
    if (!narrow(operands[i]) || (i > 0 && operands[i].constant() && !elementwise)) continue;
    operands[i] = ops::convert(operands[i], DType::f32);
    changed = true;
  }
  return changed ? ops::convert(result.graph().add(site.op(), operands, narrow(result) ? DType::f32 : result.element()),
                                result.element())
                 : Value();
}

}  // namespace

ir::Graph legalize(ir::Graph graph, const Environment& environment) {
  return rewrite::apply_rule(std::move(graph), [&](const rewrite::Site& site) {
    const Value result = site.result();
    if (!environment.backends[0]->refusal(result.graph(), *result.producer())) return Value();
    if (const Value widened = in_float32(site)) return widened;
    return ir::is_composite(site.op()) ? ops::convert(ops::expand(site.op(), site.operands()), result.element())
                                       : Value();
  });
}

std::vector<Part> partition(const ir::Graph& graph, const Environment& environment) {
  std::vector<Part> parts;
  constexpr size_t kOutside = ~size_t{0};
  std::vector<size_t> home(graph.value_count(), kOutside);  // the part that computes each value
  std::vector<size_t> last_reader(graph.value_count(), kOutside);
  const auto read = [&](ValueId value) {
    const size_t here = parts.size() - 1;
    if (graph.constant(value) || home[value] == here || last_reader[value] == here) return;
    if (home[value] != kOutside && last_reader[value] == kOutside) parts[home[value]].outputs.push_back(value);
    last_reader[value] = here;
    parts.back().inputs.push_back(value);
  };
  for (const ir::Node& node : graph.nodes()) {
    size_t chosen = 0;
    std::string reason;
    for (; const auto refusal = environment.backends.at(chosen)->refusal(graph, node); ++chosen) {
      reason += text("{}{}: {}", reason.empty() ? "" : "; ", environment.backends[chosen]->name(), *refusal);
    }
    if (parts.empty() || parts.back().backend != chosen) parts.push_back({chosen});
    if (chosen > 0) parts.back().reasons.emplace_back(node.sources.empty() ? ir::kNone : node.sources[0], reason);
    for (const ValueId input : node.inputs) read(input);
    std::fill_n(&home[node.output], node.output_count, parts.size() - 1);
  }
  if (parts.empty()) parts.emplace_back();
  for (const ValueId output : graph.outputs()) read(output);
  parts.back().outputs = graph.outputs();
  return parts;
}

}  // namespace dunnock::runtime
