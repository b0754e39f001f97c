// The arithmetic of a matrix product, as a graph that any backend can compile.
#pragma once

#include "api/gemm_shapes.hpp"
#include "backend/edges.hpp"
#include "ir/graph.hpp"

namespace dunnock::api {

/// The type of the result. Throws an InputError unless the operands' types and the options fit together.
DType result_type(const GemmViews& views, const GemmOptions& options);

struct GemmGraph {
  ir::Graph graph;
  backend::Edges edges;
};

/// Its inputs are the operands that are there, in order, except those that `constants` has the dense data of.
GemmGraph make_graph(const GemmPiece& piece, const GemmViews& views,
                     const std::array<ir::ConstantPtr, kRoles>& constants, const GemmOptions& options);

}  // namespace dunnock::api
