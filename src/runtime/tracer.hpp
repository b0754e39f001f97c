// Builds a function's graph for one run, and cuts it into stages.
#pragma once

#include "runtime/executable.hpp"

namespace dunnock::runtime {

/// How far a run has got when it finds that it has no plan for the rest.
struct Progress {
  Environment& environment;
  StateNames& state_names;
  const Path& path;            ///< The stages that have run.
  const Workspace* workspace;  ///< Their slots and answers. Null if there is no data, only shapes.
  State* state;
};

/// The stages that follow, linked by the answers that this run will find. To learn those, it runs throwaway plans.
/// Returns no stages if it needs an answer and has no data.
Path trace(const ir::Function& function, std::span<const ir::Type> inputs, const Progress& progress);

}  // namespace dunnock::runtime
