// Functions of one byte, as tables that hold the same bits on every backend.
#pragma once

#include <span>

#include "ir/graph.hpp"

namespace dunnock::backend {

/// The last of the elementwise `nodes` for each of the 256 bytes that `input` can be, as a lazy constant. Whatever else
/// they read is a constant of one element.
ir::ConstantPtr tabulate(const ir::Graph& graph, std::span<const ir::NodeId> nodes, ir::ValueId input);

}  // namespace dunnock::backend
