#include "ops/control.hpp"

namespace dunnock::ops {
namespace {

/// Unrolling lets counters, and the slices that they pick, fold away. Beyond this, planning would take too long.
constexpr int kMostUnrolledSteps = 128;
/// The same for long bodies, and for loops within loops.
constexpr size_t kMostUnrolledValues = 40'000;

Value as_condition(Value value) {
  require(value.elements() == 1, "a condition must have one element, and has the shape {}", value.shape());
  return convert(reshape(value, {}), DType::boolean);
}

Values joined(Values first, std::span<const Value> second) {
  first.append_range(second);
  return first;
}

/// The loop that takes only the invariants that are not constant, and makes the others anew in the body's own graph.
ir::Loop close_over_constants(ir::Loop loop, const Values& invariant) {
  std::vector<std::pair<ir::Type, ir::ConstantPtr>> known;
  for (const Value value : invariant) known.emplace_back(value.type(), value.constant());
  loop.body = [known, body = loop.body, carried = loop.carried](Graph& graph, std::span<const Value> given) {
    Values operands = joined({}, given.first(carried));
    size_t next = carried;
    for (const auto& [type, constant] : known)
      operands.push_back(constant ? graph.add_constant(type, constant) : given[next++]);
    return body(graph, operands);
  };
  return loop;
}

}  // namespace

bool holds(Value condition) { return as_condition(condition).ints()[0] != 0; }

Values while_loop(Value condition, Values carried, const Values& invariant, const ir::Function& body,
                  std::vector<ir::Type> scanned) {
  Graph& graph = condition.graph();
  const size_t count = carried.size();
  const ir::Function checked = [body, count, scans = scanned.size()](Graph& inner, std::span<const Value> operands) {
    Values results = body(inner, operands);
    require(results.size() == 1 + count + scans, "a loop's body gives {} results, not {}", results.size(),
            1 + count + scans);
    results[0] = as_condition(results[0]);
    return results;
  };
  std::vector<Values> stacks(scanned.size());
  condition = as_condition(condition);
  const size_t most_values = graph.value_count() + kMostUnrolledValues;
  for (int step = 0; step < kMostUnrolledSteps && condition.constant() && holds(condition); ++step) {
    if (graph.value_count() > most_values) break;
    const Values results = checked(graph, joined(carried, invariant));
    condition = results[0];
    carried = joined({}, std::span(results).subspan(1, count));
    for (size_t i = 0; i < stacks.size(); ++i) {
      scanned[i] = results[1 + count + i].type();
      stacks[i].push_back(unsqueeze(results[1 + count + i], {0}));
    }
  }
  if (!condition.constant() || holds(condition)) {
    Values operands = joined({condition}, carried);
    std::copy_if(invariant.begin(), invariant.end(), std::back_inserter(operands),
                 [](Value v) { return !v.constant(); });
    const Values results = graph.host().loop(close_over_constants({checked, count, scanned}, invariant), operands);
    carried = joined({}, std::span(results).first(count));
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push_back(results[count + i]);
  }
  for (size_t i = 0; i < stacks.size(); ++i) {
    carried.push_back(stacks[i].empty() ? full(graph, Shape{0} + scanned[i].shape, 0, scanned[i].element)
                                        : concat(stacks[i], 0));
  }
  return carried;
}

}  // namespace dunnock::ops
