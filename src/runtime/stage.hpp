// A run is a path of stages. Most models have one. Where a value or a loop's result decides a shape or a branch, a
// stage ends, and the next is chosen by the answer.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/plan.hpp"

namespace dunnock::runtime {

class LoopRunner;

/// A tensor that lasts from one run to the next.
struct StateRead {
  size_t index;  ///< Into the stream's state.
  ir::Type type;
  Tensor initial;
};

/// A run keeps its tensors in slots: its inputs, then for each stage the states that it reads, its plan's results, and
/// its loop's results.
struct Stage {
  ~Stage();

  std::vector<StateRead> states;
  std::vector<size_t> reads;  ///< The slots that are the plan's inputs.
  std::unique_ptr<Plan> plan;
  std::vector<ir::Type> results;
  /// The value in each slot that this stage adds. Tracing again after the same answers gives the same values.
  std::vector<ir::ValueId> slots;

  /// The last stage's results are the outputs, and then these states.
  bool last = false;
  std::vector<size_t> writes;

  /// Any other stage ends in a loop on these slots, or, if there is no loop, in looking at this one slot.
  std::vector<size_t> operands;
  size_t decided_bytes = 0;
  std::shared_ptr<LoopRunner> loop;
  /// By the slot's bytes, or by the digest of the types of the loop's results. The executable's mutex guards it.
  mutable std::map<std::string, std::shared_ptr<const Stage>, std::less<>> next;
};

using Path = std::vector<std::shared_ptr<const Stage>>;

/// What was found at the end of a stage.
struct Answer {
  std::string key;
  std::vector<ir::Type> loop_results;
};

}  // namespace dunnock::runtime
