#include "runtime/tracer.hpp"

#include <algorithm>
#include <unordered_map>

#include "runtime/loop.hpp"

namespace dunnock::runtime {
namespace {

using ir::kNone;
using ir::Value;
using ir::ValueId;

struct NeedsData {};

/// The end of a stage.
struct Event {
  std::vector<ValueId> operands;
  std::shared_ptr<LoopRunner> loop;
  std::vector<ValueId> loop_results;
  std::string key;
  size_t states_read = 0;  ///< By the time of the event.
};

struct Variable {
  StateRead read;
  ValueId before, after;
};

class Tracer final : public ir::Host {
 public:
  Tracer(std::span<const ir::Type> inputs, const Progress& progress) : progress_(progress), graph_(this) {
    for (const ir::Type& type : inputs) slots_.push_back(inputs_.emplace_back(graph_.add_input(type)).id());
    for (const auto& stage : progress.path) slots_.append_range(stage->slots);
    for (size_t i = 0; i < slots_.size() && progress.workspace; ++i) known_[slots_[i]] = progress.workspace->slots[i];
  }

  Path run(const ir::Function& function) {
    Event end;
    for (const Value output : function(graph_, inputs_)) end.operands.push_back(output.id());
    for (const Variable& variable : variables_) {
      if (variable.after != variable.before) end.operands.push_back(variable.after);
    }
    end.states_read = variables_.size();
    events_.push_back(std::move(end));
    return cut();
  }

  Tensor decide(Value value) override {
    if (const auto found = decided_.find(value.id()); found != decided_.end()) return found->second;
    const bool replayed = events_.size() < progress_.path.size();
    const void* data = replayed ? progress_.workspace->answers[events_.size()].key.data() : compute({value.id()})[0];
    const Tensor tensor = Tensor(value.dtype(), value.shape(), data).clone();
    events_.push_back(
        {{value.id()}, nullptr, {}, {static_cast<const char*>(tensor.data()), tensor.bytes()}, variables_.size()});
    return decided_[value.id()] = tensor;
  }

  ir::Values loop(ir::Loop loop, std::span<const Value> operands) override {
    Event event{.states_read = variables_.size()};
    LoopRunner::Results found;
    if (events_.size() < progress_.path.size()) {
      found.types = progress_.workspace->answers[events_.size()].loop_results;
    } else {
      std::vector<ir::Type> types;
      for (const Value operand : operands) {
        event.operands.push_back(operand.id());
        types.push_back(operand.type());
      }
      event.loop = std::make_shared<LoopRunner>(std::move(loop), std::move(types), progress_.environment);
      found = event.loop->run(compute(event.operands), nullptr);
    }
    ir::Values results;
    for (const ir::Type& type : found.types)
      event.loop_results.push_back(results.emplace_back(graph_.add_input(type)).id());
    for (size_t i = 0; i < found.tensors.size(); ++i)
      known_[results[i].id()] = held_.emplace_back(found.tensors[i]).data();
    event.key = key_of(found.types);
    events_.push_back(std::move(event));
    return results;
  }

  Value read_state(const std::string& name, Value initial) override {
    require<UnsupportedError>(progress_.state != nullptr, "the state '{}' is used inside a loop", name);
    if (const Variable* variable = find_variable(name)) return {graph_, variable->after};
    const Value value = graph_.add_input(initial.type());
    const StateRead read{progress_.state_names.index_of(name), initial.type(), initial.resolve().clone()};
    variables_.push_back({read, value.id(), value.id()});
    known_[value.id()] = progress_.state->read(read);
    return value;
  }

  void write_state(const std::string& name, Value value) override {
    Variable* variable = find_variable(name);
    require<Error>(variable != nullptr, "the state '{}' is written before it is read", name);
    require<UnsupportedError>(value.type() == variable->read.type, "the state '{}' changes from {} to {}", name,
                              variable->read.type, value.type());
    variable->after = value.id();
  }

 private:
  Variable* find_variable(const std::string& name) {
    const size_t index = progress_.state_names.index_of(name);
    poll(std::ssize(variables_));
    const auto found =
        std::find_if(variables_.begin(), variables_.end(), [&](const Variable& v) { return v.read.index == index; });
    return found == variables_.end() ? nullptr : &*found;
  }

  /// The values that satisfy `given`, are not constant, and that computing `outputs` starts from.
  std::vector<ValueId> roots_of(std::span<const ValueId> outputs, const std::function<bool(ValueId)>& given) const {
    std::vector<ValueId> roots;
    const auto note = [&](std::span<const ValueId> values) {
      std::copy_if(values.begin(), values.end(), std::back_inserter(roots),
                   [&](ValueId v) { return !graph_.constant(v) && given(v); });
    };
    note(outputs);
    for (const ir::NodeId node : graph_.ancestors(outputs, given)) note(graph_.nodes()[node].inputs);
    std::sort(roots.begin(), roots.end());
    roots.erase(std::unique(roots.begin(), roots.end()), roots.end());
    return roots;
  }

  /// Runs a throwaway plan. It also keeps what other nodes are known to read, to spare the next one some work.
  std::vector<void*> compute(const std::vector<ValueId>& wanted) {
    if (progress_.workspace == nullptr) throw NeedsData{};
    poll();
    const auto is_known = [&](ValueId value) { return known_.contains(value); };
    const std::vector<ir::NodeId> nodes = graph_.ancestors(wanted, is_known);
    const auto count_reads = [&](ir::NodeId node, int change) {
      for (const ValueId input : graph_.nodes()[node].inputs) uses_[input] += change;
    };
    uses_.resize(graph_.value_count());
    for (; counted_ < std::ssize(graph_.nodes()); ++counted_) count_reads(counted_, 1);
    for (const ir::NodeId node : nodes) count_reads(node, -1);
    std::vector<ValueId> outputs = wanted;
    for (const ir::NodeId node : nodes) {
      if (uses_[graph_.nodes()[node].output] > 0) outputs.push_back(graph_.nodes()[node].output);
    }
    for (const ir::NodeId node : nodes) count_reads(node, 1);
    const std::vector<ValueId> inputs = roots_of(outputs, is_known);
    // The plan is kept until the real ones are made, so that they find its weights still packed.
    const Plan& plan = probes_.emplace_back(graph_.extract(inputs, outputs), progress_.environment);
    std::vector<void*> in;
    std::vector<void*> out;
    for (const ValueId input : inputs) in.push_back(known_.at(input));
    for (const ValueId output : outputs)
      out.push_back(held_.emplace_back(graph_.type(output).dtype(), graph_.type(output).shape).data());
    const Tensor arena(DType::u8, {static_cast<int64_t>(plan.arena_bytes())});
    plan.run(in.data(), out.data(), static_cast<std::byte*>(arena.data()), nullptr);
    for (size_t i = 0; i < outputs.size(); ++i) known_[outputs[i]] = out[i];
    out.resize(wanted.size());
    return out;
  }

  /// For each new event, the values that its stage must give: its operands, and what later stages read of its nodes.
  std::vector<std::vector<ValueId>> results_of_stages(std::span<const Event> events) const {
    if (events.size() == 1) return {events[0].operands};
    std::vector<std::vector<ValueId>> results(events.size());
    std::vector<int> home(graph_.value_count(), kNone);
    std::vector<bool> in_slot(graph_.value_count());
    for (const ValueId value : slots_) in_slot[value] = true;
    for (int stage = 0; stage < std::ssize(events); ++stage) {
      poll();
      const auto need = [&](ValueId value) {
        if (in_slot[value] || home[value] == kNone) return;
        results[home[value]].push_back(value);
        in_slot[value] = true;
      };
      for (const ir::NodeId id :
           graph_.ancestors(events[stage].operands, [&](ValueId v) { return in_slot[v] || home[v] != kNone; })) {
        const ir::Node& node = graph_.nodes()[id];
        for (const ValueId input : node.inputs) {
          if (home[input] != stage) need(input);
        }
        std::fill_n(&home[node.output], node.output_count, stage);
      }
      for (const ValueId operand : events[stage].operands) {
        if (graph_.constant(operand) && home[operand] == kNone) home[operand] = stage;
        need(operand);
      }
    }
    results.back() = events.back().operands;
    return results;
  }

  Path cut() {
    const size_t first = progress_.path.size();
    const std::span<const Event> events = std::span(events_).subspan(first);
    const std::vector<std::vector<ValueId>> results = results_of_stages(events);
    std::unordered_map<ValueId, size_t> slot_of;
    for (size_t i = 0; i < slots_.size(); ++i) slot_of[slots_[i]] = i;
    const auto add_slot = [&](ValueId value) {
      slot_of[value] = slots_.size();
      slots_.push_back(value);
    };
    Path path;
    size_t states_read = first == 0 ? 0 : events_[first - 1].states_read;
    for (size_t i = 0; i < events.size(); ++i) {
      poll();
      const Event& event = events[i];
      const auto stage = std::make_shared<Stage>();
      const auto earlier_slots = std::ssize(slots_);
      for (; states_read < event.states_read; ++states_read) {
        stage->states.push_back(variables_[states_read].read);
        add_slot(variables_[states_read].before);
      }
      const std::vector<ValueId> inputs = roots_of(results[i], [&](ValueId v) { return slot_of.contains(v); });
      for (const ValueId input : inputs) stage->reads.push_back(slot_of.at(input));
      for (const ValueId result : results[i]) stage->results.push_back(graph_.type(result));
      stage->last = i + 1 == events.size();
      stage->plan = std::make_unique<Plan>(
          stage->last ? std::move(graph_).extract(inputs, results[i]) : graph_.extract(inputs, results[i]),
          progress_.environment);
      if (stage->last) {
        for (const Variable& variable : variables_) {
          if (variable.after != variable.before) stage->writes.push_back(variable.read.index);
        }
      } else {
        for (const ValueId result : results[i]) add_slot(result);
        for (const ValueId operand : event.operands) stage->operands.push_back(slot_of.at(operand));
        for (const ValueId result : event.loop_results) add_slot(result);
        stage->decided_bytes = event.key.size();
        stage->loop = event.loop;
        stage->slots.assign(slots_.begin() + earlier_slots, slots_.end());
      }
      if (i > 0) path.back()->next[events[i - 1].key] = stage;
      path.push_back(stage);
    }
    return path;
  }

  const Progress& progress_;
  ir::Graph graph_;
  ir::Values inputs_;
  std::vector<ValueId> slots_;
  std::vector<Event> events_;
  std::vector<Variable> variables_;
  std::unordered_map<ValueId, void*> known_;
  std::unordered_map<ValueId, Tensor> decided_;
  std::vector<int> uses_;  // by the first `counted_` nodes
  ir::NodeId counted_ = 0;
  std::vector<Tensor> held_;
  std::list<Plan> probes_;
};

}  // namespace

Path trace(const ir::Function& function, std::span<const ir::Type> inputs, const Progress& progress) {
  try {
    return Tracer(inputs, progress).run(function);
  } catch (const NeedsData&) {
    return {};
  }
}

}  // namespace dunnock::runtime
