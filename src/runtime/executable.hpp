// A function that runs at any input shapes, with its cache of plans. It is a whole model, or the body of a loop.
#pragma once

#include <list>
#include <span>
#include <vector>

#include "base/locks.hpp"
#include "runtime/stage.hpp"

namespace dunnock::runtime {

/// The tensors that one stream carries from run to run. A run writes `next`, and they swap only if it succeeds.
struct State {
  struct Variable {
    ir::Type type;
    Tensor current, next;  ///< With only `current`, it was given from outside, and its type is not known yet.
  };
  std::vector<Variable> variables;
  bool in_use = false;  ///< It stands for a state that another run has, and refuses to be read.

  /// The variable's contents. They start again if it had another type.
  void* read(const StateRead& read);
};

/// Numbers the names of a model's states.
class StateNames {
 public:
  size_t index_of(const std::string& name) {
    const std::lock_guard lock(mutex_);
    return indices_.try_emplace(name, indices_.size()).first->second;
  }
  std::map<std::string, size_t> all() {
    const std::lock_guard lock(mutex_);
    return indices_;
  }

 private:
  Mutex mutex_;
  std::map<std::string, size_t> indices_;
};

/// The memory of one run. It is kept for the next, so that a steady run allocates nothing.
struct Workspace {
  Tensor arena;
  std::vector<Shape> shapes;  ///< The input shapes that `path` is for.
  Path path;
  std::vector<void*> slots, arguments;
  std::vector<Tensor> held;  ///< By slot, what one stage hands to another.
  std::vector<Answer> answers;
};

class Executable {
 public:
  Executable(ir::Function function, std::vector<ir::Element> inputs, Environment& environment);

  /// Plans ahead. Returns the types of the outputs, unless they depend on the data.
  std::optional<std::vector<ir::Type>> prepare(std::span<const Shape> shapes);

  /// `inputs` have the right elements, and are aligned. `place_outputs` is told the outputs' types, and must then add
  /// a pointer for each to the list. Without a `state`, a function that has any is refused.
  using PlaceOutputs = std::function<void(std::span<const ir::Type>, std::vector<void*>&)>;
  void run(std::span<const Tensor> inputs, const PlaceOutputs& place_outputs, Workspace& workspace, State* state,
           PlanInfo* report = nullptr);

  /// Copies of the variables that have a value, by name, and the state that holds such copies.
  std::map<std::string, Tensor> export_state(const State& state);
  State import_state(const std::map<std::string, Tensor>& variables);

  /// Adds the steps of the latest run, or of `prepare`. False if there has been neither.
  bool describe(PlanInfo& report) const;

 private:
  struct Entry {
    std::vector<Shape> shapes;
    std::shared_ptr<const Stage> first;
    size_t stages = 0;
  };

  std::shared_ptr<const Stage> find_or_trace(std::span<const Shape> shapes, const Path& path,
                                             const Workspace* workspace, State* state);
  void set_latest(Path path);

  ir::Function function_;
  std::vector<ir::Element> elements_;
  Environment& environment_;
  Turn tracing_;  // one thread plans at a time, so that weights are packed once
  StateNames state_names_;
  // No stage is freed under it: that runs the destructors of custom operators and plug-ins, which are the user's code.
  mutable Mutex mutex_;
  std::list<Entry> cache_;  // the latest first
  Path latest_;
};

}  // namespace dunnock::runtime
