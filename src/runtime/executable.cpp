#include "runtime/executable.hpp"

#include <algorithm>

#include "base/pages.hpp"
#include "runtime/loop.hpp"
#include "runtime/tracer.hpp"

namespace dunnock::runtime {
namespace {

/// The plan cache's bounds: sets of input shapes, and stages under each. Plans share their weights, so each is small.
constexpr size_t kMostShapes = 32;
constexpr size_t kMostStages = 512;

/// The model's files, while a plan is being made from them.
class Reading {
 public:
  explicit Reading(std::vector<BlobPtr> blobs) : blobs_(std::move(blobs)) {}
  Reading(const Reading&) = delete;
  Reading& operator=(const Reading&) = delete;
  ~Reading() { std::ranges::for_each(blobs_, &Blob::trim); }

  void require_unchanged() const { std::ranges::for_each(blobs_, &Blob::require_unchanged); }

 private:
  std::vector<BlobPtr> blobs_;
};

bool has_type(const Tensor& tensor, const ir::Type& type) {
  return tensor.owner() && tensor.dtype() == type.dtype() && tensor.shape() == type.shape;
}

// Gets the stage's answer. If the last run had another, the rest of that run's path is of no use.
void finish_stage(const Stage& stage, size_t depth, Workspace& workspace, PlanInfo* report) {
  workspace.answers.resize(std::max(workspace.answers.size(), depth + 1));
  Answer& answer = workspace.answers[depth];
  const auto settle = [&](std::string_view key) {
    if (key != answer.key) workspace.path.resize(depth + 1);
    answer.key = key;
  };
  if (!stage.loop) return settle({static_cast<const char*>(workspace.slots[stage.operands[0]]), stage.decided_bytes});
  std::vector<void*> operands;
  operands.reserve(stage.operands.size());
  for (const size_t slot : stage.operands) operands.push_back(workspace.slots[slot]);
  const LoopRunner::Results results = stage.loop->run(operands, report);
  for (const Tensor& result : results.tensors) {
    workspace.held.resize(std::max(workspace.held.size(), workspace.slots.size() + 1));
    workspace.held[workspace.slots.size()] = result;
    workspace.slots.push_back(result.data());
  }
  answer.loop_results = results.types;
  settle(key_of(results.types));
}

}  // namespace

// A path may be as long as the model, so its stages are not left to free each other by recursion.
Stage::~Stage() {
  constinit thread_local std::shared_ptr<const Stage>* successor = nullptr;
  if (next.empty()) return;
  if (successor != nullptr && !*successor) {
    *successor = std::move(next.begin()->second);
    return;
  }
  std::shared_ptr<const Stage> following;
  std::shared_ptr<const Stage>* const outer = std::exchange(successor, &following);
  for (auto& branch : next) {
    for (following = std::move(branch.second); following;) std::exchange(following, nullptr).reset();
  }
  successor = outer;
}

void* State::read(const StateRead& read) {
  require<InputError>(
      !in_use, "the model has state, and this stream is running on another thread; give each thread its own stream");
  if (variables.size() <= read.index) variables.resize(read.index + 1);
  Variable& variable = variables[read.index];
  if (variable.current && !variable.next) {
    require<InputError>(has_type(variable.current, read.type), "a tensor of the state must be {}, not {} {}", read.type,
                        variable.current.dtype(), variable.current.shape());
    variable = {read.type, variable.current, Tensor(read.type.dtype(), read.type.shape)};
  }
  if (!variable.current || variable.type != read.type) {
    variable = {read.type, read.initial.clone(), Tensor(read.type.dtype(), read.type.shape)};
  }
  return variable.current.data();
}

Executable::Executable(ir::Function function, std::vector<ir::Element> inputs, Environment& environment)
    : function_(std::move(function)), elements_(std::move(inputs)), environment_(environment) {}

// The stage that follows `path`, which is the first if that is empty.
std::shared_ptr<const Stage> Executable::find_or_trace(std::span<const Shape> shapes, const Path& path,
                                                       const Workspace* workspace, State* state) {
  const auto entry = [&] {
    return std::find_if(cache_.begin(), cache_.end(),
                        [&](const Entry& e) { return std::ranges::equal(e.shapes, shapes); });
  };
  const auto find = [&]() -> std::shared_ptr<const Stage> {
    const std::lock_guard lock(mutex_);
    if (!path.empty()) {
      const auto found = path.back()->next.find(workspace->answers[path.size() - 1].key);
      return found == path.back()->next.end() ? nullptr : found->second;
    }
    const auto found = entry();
    if (found == cache_.end()) return nullptr;
    cache_.splice(cache_.begin(), cache_, found);
    return found->first;
  };
  if (auto stage = find()) return stage;
  const std::lock_guard tracing(tracing_);
  if (auto stage = find()) return stage;

  std::vector<ir::Type> types;
  for (size_t i = 0; i < shapes.size(); ++i) types.push_back({elements_[i], shapes[i]});
  const Reading reading(environment_.model->blobs());
  reading.require_unchanged();
  const Path stages = trace(function_, types, {environment_, state_names_, path, workspace, state});
  reading.require_unchanged();
  if (stages.empty()) return nullptr;

  Path dropped;  // outlives the lock
  const std::lock_guard lock(mutex_);
  if (path.empty()) {
    cache_.push_front({{shapes.begin(), shapes.end()}, stages[0], stages.size()});
    if (cache_.size() > kMostShapes) {
      dropped.push_back(cache_.back().first);
      cache_.pop_back();
    }
    return stages[0];
  }
  const auto found = entry();
  if (found != cache_.end()) found->stages += stages.size();
  if (found == cache_.end() || found->stages > kMostStages) {
    // The new stages hold the weights, so all the other answers can be forgotten.
    for (size_t i = 0; i < path.size(); ++i) {
      for (const auto& branch : path[i]->next) dropped.push_back(branch.second);
      std::erase_if(path[i]->next, [&](const auto& branch) { return branch.first != workspace->answers[i].key; });
    }
    if (found != cache_.end()) found->stages = path.size() + stages.size();
  }
  return path.back()->next[workspace->answers[path.size() - 1].key] = stages[0];
}

void Executable::set_latest(Path path) {
  const std::lock_guard lock(mutex_);
  latest_.swap(path);  // the old one outlives the lock
}

std::optional<std::vector<ir::Type>> Executable::prepare(std::span<const Shape> shapes) {
  State state;
  const std::shared_ptr<const Stage> stage = find_or_trace(shapes, {}, nullptr, &state);
  if (!stage || !stage->last) return {};
  set_latest({stage});
  return std::vector(stage->results.begin(), stage->results.end() - std::ssize(stage->writes));
}

void Executable::run(std::span<const Tensor> inputs, const PlaceOutputs& place_outputs, Workspace& workspace,
                     State* state, PlanInfo* report) {
  auto& [arena, shapes, path, slots, arguments, held, answers] = workspace;
  slots.clear();
  for (const Tensor& input : inputs) slots.push_back(input.data());
  if (!std::ranges::equal(inputs, shapes, {}, &Tensor::shape)) {
    path.clear();
    shapes.clear();
    for (const Tensor& input : inputs) shapes.push_back(input.shape());
  }
  for (size_t depth = 0;; ++depth) {
    if (depth == path.size()) {
      path.push_back(find_or_trace(shapes, path, &workspace, state));
      if (path.back()->last) set_latest(path);
    }
    const Stage& stage = *path[depth];
    for (const StateRead& read : stage.states) slots.push_back(state->read(read));
    arguments.clear();
    for (const size_t slot : stage.reads) arguments.push_back(slots[slot]);
    if (stage.last) {
      place_outputs(std::span(stage.results).first(stage.results.size() - stage.writes.size()), arguments);
      for (const size_t index : stage.writes) arguments.push_back(state->variables[index].next.data());
    } else {
      held.resize(std::max(held.size(), slots.size() + stage.results.size()));
      for (const ir::Type& type : stage.results) {
        Tensor& tensor = held[slots.size()];
        if (!has_type(tensor, type)) tensor = Tensor(type.dtype(), type.shape);
        arguments.push_back(slots.emplace_back(tensor.data()));
      }
    }
    if (const auto needed = static_cast<int64_t>(stage.plan->arena_bytes()); !arena || arena.shape()[0] < needed) {
      arena = {};
      arena = allocate_filled(needed);
    }
    stage.plan->run(arguments.data(), arguments.data() + stage.reads.size(), static_cast<std::byte*>(arena.data()),
                    report);
    if (stage.last) {
      for (const size_t index : stage.writes) std::swap(state->variables[index].current, state->variables[index].next);
      return;
    }
    poll(kWorkPerOperator);
    finish_stage(stage, depth, workspace, report);
  }
}

std::map<std::string, Tensor> Executable::export_state(const State& state) {
  std::map<std::string, Tensor> variables;
  for (const auto& [name, index] : state_names_.all()) {
    if (index < state.variables.size() && state.variables[index].current)
      variables[name] = state.variables[index].current.clone();
  }
  return variables;
}

State Executable::import_state(const std::map<std::string, Tensor>& variables) {
  State state;
  for (const auto& [name, tensor] : variables) {
    require<InputError>(tensor && (tensor.data() != nullptr || tensor.size() == 0), "the state '{}' is missing", name);
    const size_t index = state_names_.index_of(name);
    state.variables.resize(std::max(state.variables.size(), index + 1));
    state.variables[index].current = tensor.clone();
  }
  return state;
}

bool Executable::describe(PlanInfo& report) const {
  std::unique_lock lock(mutex_);
  const Path path = latest_;
  lock.unlock();
  for (const auto& stage : path) {
    stage->plan->describe(report);
    if (stage->loop) stage->loop->describe(report);
  }
  return !path.empty();
}

}  // namespace dunnock::runtime
