// Runs a loop. Its body is an executable of its own, so the values that it carries may change shape.
#pragma once

#include "runtime/executable.hpp"

namespace dunnock::runtime {

class LoopRunner {
 public:
  /// `operands` are the types of (go on, carried..., invariant...).
  LoopRunner(ir::Loop loop, std::vector<ir::Type> operands, Environment& environment);

  struct Results {
    std::vector<ir::Type> types;
    std::vector<Tensor> tensors;
  };
  /// If there is a `report`, the loop is added to it as one step.
  Results run(std::span<void* const> operands, PlanInfo* report);

  /// Adds the loop, and the steps of its latest turn.
  void describe(PlanInfo& report) const;

 private:
  void add_step(PlanInfo& report) const;

  ir::Loop loop_;
  std::vector<ir::Type> operands_;
  std::string backend_;
  Executable body_;
};

/// What tells one set of results from another, in the choice of the next stage.
std::string key_of(std::span<const ir::Type> results);

}  // namespace dunnock::runtime
