#include "runtime/partition.hpp"

#include <algorithm>
#include <set>

#include "ir/quantized.hpp"
#include "ops/composite.hpp"
#include "rewrite/driver.hpp"

namespace dunnock::runtime {
namespace {

using ir::Value;
using ir::ValueId;

std::optional<std::string> refusal_by(const backend::Backend& backend, const ir::Graph& graph, const ir::Node& node) {
  if (std::holds_alternative<ir::Custom>(node.op) && !backend.runs_custom_operators())
    return "a custom operator runs its own code";
  return backend.refusal(graph, node);
}

/// Whether the node has a formula of its own that computing in float32 would not give.
bool sums_integers(const rewrite::Site& site) {
  const auto* reduce = std::get_if<ir::Reduce>(&site.op());
  const bool sums = std::holds_alternative<ir::Pool>(site.op()) || (reduce && reduce->kind != ir::Reduction::product);
  return ir::has_integer_sums(site.op(), ir::types_of(site.operands())) ||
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

class Partitioner {
 public:
  Partitioner(const ir::Graph& graph, const Environment& environment, const Failures& failures)
      : graph_(graph), environment_(environment), failures_(failures), seats_(graph.nodes().size()) {}

  std::vector<Part> run() {
    for (size_t id = 0; id < seats_.size(); ++id) assign(id);
    do group();
    while (parts_.size() > 1 && drop_islands());
    return std::move(parts_);
  }

 private:
  struct Seat {
    size_t backend = 0, part = 0;
    std::string reason;
  };

  void pass_on(Seat& seat, const std::string& why) const {
    seat.reason +=
        text("{}{}: {}", seat.reason.empty() ? "" : "; ", environment_.backends[seat.backend++]->name(), why);
  }

  void assign(size_t id) {
    Seat& seat = seats_[id];
    const auto refusal = [&] {
      return failures_.at(seat.backend) ? failures_[seat.backend]
                                        : refusal_by(*environment_.backends[seat.backend], graph_, graph_.nodes()[id]);
    };
    while (const std::optional<std::string> why = refusal()) pass_on(seat, *why);
  }

  /// Each node joins the earliest part that it can, which makes for the fewest changes of backend.
  void group() {
    parts_.clear();
    for (size_t id = 0; id < seats_.size(); ++id) {
      const ir::Node& node = graph_.nodes()[id];
      Seat& seat = seats_[id];
      seat.part = 0;
      for (const ValueId input : node.inputs) {
        if (graph_.producer(input) != ir::kNone) seat.part = std::max(seat.part, seats_[graph_.producer(input)].part);
      }
      while (seat.part < parts_.size() && parts_[seat.part].backend != seat.backend) ++seat.part;
      if (seat.part == parts_.size()) parts_.push_back({seat.backend});
      if (seat.backend > 0)
        parts_[seat.part].reasons.emplace_back(node.sources.empty() ? ir::kNone : node.sources[0], seat.reason);
    }
    if (parts_.empty()) parts_.push_back({first_working(failures_)});
    connect();
  }

  void connect() {
    std::set<std::pair<size_t, ValueId>> taken;
    std::vector<bool> given(graph_.value_count());
    const auto read = [&](size_t here, ValueId value) {
      const ir::NodeId producer = graph_.producer(value);
      const bool computed = producer != ir::kNone;
      if (graph_.constant(value) || (computed && seats_[producer].part == here) || !taken.emplace(here, value).second)
        return;
      if (computed && !given[value]) parts_[seats_[producer].part].outputs.push_back(value);
      given[value] = true;
      parts_[here].inputs.push_back(value);
    };
    for (size_t id = 0; id < seats_.size(); ++id) {
      for (const ValueId input : graph_.nodes()[id].inputs) read(seats_[id].part, input);
    }
    for (const ValueId output : graph_.outputs()) read(parts_.size() - 1, output);
    parts_.back().outputs = graph_.outputs();
  }

  /// Returns whether there were any.
  bool drop_islands() {
    // About what two small cores do.
    constexpr double kHostMacs = 20e9;
    constexpr double kHostBytes = 10e9;
    std::vector<double> gains;
    for (const Part& part : parts_) {
      size_t bytes = 0;
      for (const auto* values : {&part.inputs, &part.outputs}) {
        for (const ValueId value : *values) bytes += graph_.type(value).bytes();
      }
      gains.push_back(
          environment_.has_fallback(part.backend) ? -environment_.backends[part.backend]->visit_seconds(bytes) : 0);
    }
    for (size_t id = 0; id < seats_.size(); ++id) {
      const ir::Node& node = graph_.nodes()[id];
      if (gains[seats_[id].part] >= 0 || backend::only_moves(node.op)) continue;
      const StepInfo work = backend::describe(graph_, node).info;
      gains[seats_[id].part] +=
          static_cast<double>(work.macs) / kHostMacs + static_cast<double>(work.bytes) / kHostBytes;
    }
    for (size_t id = 0; id < seats_.size(); ++id) {
      if (gains[seats_[id].part] >= 0) continue;
      pass_on(seats_[id], "going to the device and back would cost more than it saves");
      assign(id);
    }
    return std::ranges::min(gains) < 0;
  }

  const ir::Graph& graph_;
  const Environment& environment_;
  const Failures& failures_;
  std::vector<Seat> seats_;
  std::vector<Part> parts_;
};

}  // namespace

size_t first_working(const Failures& failures) {
  return std::ranges::find(failures, std::optional<std::string>()) - failures.begin();
}

ir::Graph legalize(ir::Graph graph, const backend::Backend& backend) {
  return rewrite::apply_rule(std::move(graph), [&](const rewrite::Site& site) {
    const Value result = site.result();
    if (!refusal_by(backend, result.graph(), *result.producer())) return Value();
    if (const Value widened = in_float32(site)) return widened;
    return ir::is_composite(site.op()) ? ops::convert(ops::expand(site.op(), site.operands()), result.element())
                                       : Value();
  });
}

std::vector<Part> partition(const ir::Graph& graph, const Environment& environment, const Failures& failures) {
  return Partitioner(graph, environment, failures).run();
}

}  // namespace dunnock::runtime
