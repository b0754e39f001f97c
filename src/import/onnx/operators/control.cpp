// If, Loop and Scan.
#include "ops/control.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/operators/functions.hpp"
#include "ops/indexing.hpp"

namespace dunnock::import::onnx {
namespace {

using Operands = std::span<const Value>;

Values branch(const Call& c) {
  const auto body = c.subgraph(ops::holds(c.in(0)) ? "then_branch" : "else_branch");
  return lower(*body, c.graph(), {}, c.captured(*body));
}

Values plain_inputs(const Call& c, size_t first) {
  Values values = c.inputs(first);
  for (Value& value : values) value = ops::dequantize(value);
  return values;
}

/// The types of the body's outputs from `first` on, as far as the file says. Any other dimension is taken as 0.
std::vector<ir::Type> declared_types(const Body& body, size_t first) {
  require(body.outputs.size() >= first, "its body has {} outputs, and needs {} at least", body.outputs.size(), first);
  std::vector<ir::Type> types;
  for (const Port& port : std::span(body.outputs).subspan(first)) {
    types.push_back({body.slot(port.slot).dtype, port.info.shape});
    std::ranges::replace(types.back().shape, -1, 0);
  }
  return types;
}

Values loop(const Call& c) {
  const auto body = c.subgraph("body");
  const Values carried = plain_inputs(c, 2);
  const size_t count = carried.size();
  const bool has_condition = static_cast<bool>(c.maybe(1));
  const auto step = [=](Graph& graph, Operands operands) {
    const Value yes = ops::scalar(graph, 1, DType::boolean);
    Values inputs{operands[0], yes};
    for (size_t i = 0; i < std::min<size_t>(2, body->inputs.size()); ++i) {
      inputs[i] = ops::with_rank(inputs[i], std::ssize(body->inputs[i].info.shape));
    }
    inputs.insert(inputs.end(), operands.begin() + 1, operands.begin() + 1 + static_cast<ptrdiff_t>(count));
    Values results = lower(*body, graph, inputs, operands.subspan(1 + count));
    if (!has_condition) results[0] = yes;
    return results;
  };
  require(has_condition || c.maybe(0), "it has neither a trip count nor a condition, so it never ends");
  return count_loop(c.maybe(0), has_condition ? c.in(1) : ops::scalar(c.graph(), 1, DType::boolean), carried,
                    c.captured(*body), step, declared_types(*body, 1 + count));
}

int64_t entry(const Call& c, const char* name, size_t i) {
  const Ints& list = c.list(name).ints;
  require(list.empty() || i < list.size(), "{} has too few entries", name);
  return list.empty() ? 0 : list[i];
}

/// `inputs` are the states and then the sequences. At most `limit` steps of those are read.
Values scan_once(const Call& c, Values inputs, std::optional<int64_t> limit = {}) {
  const auto body = c.subgraph("body");
  const auto sequences = static_cast<size_t>(c.size("num_scan_inputs"));
  require(sequences <= inputs.size(), "it has fewer inputs than num_scan_inputs");
  const size_t states = inputs.size() - sequences;
  Values invariant;
  for (size_t i = 0; i < sequences; ++i) {
    const Value x = ops::slice(ops::move_axis(inputs[states + i], entry(c, "scan_input_axes", i), 0), 0, {0, limit});
    const bool reversed = entry(c, c.opset() < 9 ? "directions" : "scan_input_directions", i) != 0;
    invariant.push_back(reversed ? ops::reverse(x, {0}) : x);
    require(x.dim(0) == invariant[0].dim(0), "its sequences have {} and {} steps", invariant[0].dim(0), x.dim(0));
  }
  const int64_t steps = invariant[0].dim(0);
  for (const Value value : c.captured(*body)) invariant.push_back(value);
  inputs.resize(states);

  const auto step = [=](Graph& graph, Operands operands) {
    const Operands given = operands.subspan(1, states + sequences);
    Values now(given.begin(), given.end());
    for (Value& x : std::span(now).subspan(states)) x = ops::gather(x, operands[0], 0);
    Values results = lower(*body, graph, now, operands.subspan(1 + now.size()));
    results.insert(results.begin(), ops::scalar(graph, 1, DType::boolean));
    return results;
  };
  Values results = repeat(c.graph(), steps, inputs, invariant, step, declared_types(*body, states));
  for (size_t i = 0; states + i < results.size(); ++i) {
    Value& y = results[states + i];
    if (entry(c, "scan_output_directions", i) != 0) y = ops::reverse(y, {0});
    y = ops::move_axis(y, 0, entry(c, "scan_output_axes", i));
  }
  return results;
}

/// In opset 8 every tensor starts with a batch axis, and each row may have its own length.
Values scan_batches(const Call& c) {
  const Values inputs = plain_inputs(c, 1);
  require(!inputs.empty() && inputs.back().dim(0) > 0, "it has no batch to scan");
  const Value sequence = inputs.back();
  const Ints lengths = c.maybe(0) ? ops::reshape(c.in(0), {sequence.dim(0)}).ints() : Ints();
  std::vector<Values> rows;
  for (int64_t row = 0; row < sequence.dim(0); ++row) {
    Values own = inputs;
    for (Value& x : own) x = ops::index(x, 0, row);
    const Values results = scan_once(c, own, lengths.empty() ? sequence.dim(1) : lengths[static_cast<size_t>(row)]);
    rows.resize(results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      const bool is_state = i + static_cast<size_t>(c.size("num_scan_inputs")) < inputs.size();
      rows[i].push_back(is_state ? results[i] : ops::pad_axis(results[i], 0, 0, sequence.dim(1) - results[i].dim(0)));
    }
  }
  Values outputs;
  for (const Values& parts : rows) outputs.push_back(ops::stack(parts, 0));
  return outputs;
}

Values scan(const Call& c) { return c.opset() < 9 ? scan_batches(c) : scan_once(c, plain_inputs(c, 0)); }

}  // namespace

/// Their results have the types of their subgraphs' outputs.
Operators control_operators() { return {{"If", branch}, {"Loop", loop}, {"Scan", scan}}; }

}  // namespace dunnock::import::onnx
