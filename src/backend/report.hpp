// What a plan's report says of the steps that fusion and layout made.
#pragma once

#include "backend/backend.hpp"
#include "backend/layout.hpp"

namespace dunnock::backend {

/// All but the name of its kernel, and the steps that it follows.
Step describe(const ir::Graph& graph, const Placement& placement);

/// What a cluster does after its lead, as " + add + clamp".
std::string epilogue_names(const ir::Graph& graph, const Cluster& cluster);

}  // namespace dunnock::backend
