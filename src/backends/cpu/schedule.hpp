// Decides which steps run interleaved in bands of rows, and how threads share them.
#pragma once

#include <vector>

#include "backends/cpu/step.hpp"
#include "backends/cpu/team.hpp"

namespace dunnock::cpu {

/// Consecutive steps that run as one. Only the last one's result outlives the group: the others go through rings that
/// each thread has to itself. Threads take strips of that result, and each works out for itself the rows that overlap.
struct Group {
  size_t first = 0, last = 0;
  int strips = 1;
  int shares = 1;             ///< Of the parts, for a group of one step.
  bool whole_strips = false;  ///< Each step does its whole strip at once, so as to read its weights once.

  int tasks() const { return strips * shares; }
};

/// Who touches a storage, and whether all go through it by the same rows, so that it can be a ring.
struct Usage {
  size_t first = ~size_t{0}, last = 0;
  int64_t rows = -1;  ///< 0 if it cannot be a ring.
  int64_t stride = 0;
};

std::vector<Usage> usage_of(const Steps& steps);

/// The groups that a model of the caches says are quickest, on some or all of the team.
std::vector<Group> schedule(const Steps& steps, const std::vector<Usage>& usage, const Team& team,
                            const Caches& caches);

/// The rows of one operand that a range of a step's result needs.
inline kernels::Range rows_needed(const Step& step, size_t operand, kernels::Range range) {
  return step.op->access[operand].windowed ? step.op->input_rows(range) : range;
}

/// The fewest rows that are worth a call.
int64_t band_rows(const kernels::Operator& op);

/// What one thread does for one strip of a group.
struct Bands {
  struct Call {
    size_t step;
    kernels::Range rows;
  };
  struct Ring {
    int32_t storage;
    int64_t origin, rows;
  };
  std::vector<Call> calls;
  std::vector<Ring> rings;
};

Bands walk_bands(const Steps& steps, const Group& group, kernels::Range strip);

}  // namespace dunnock::cpu
