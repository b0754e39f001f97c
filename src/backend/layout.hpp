// Decides where every value lives, so that movement costs nothing wherever a backend's kernels can take strides.
//
// A reshape, transpose, slice or broadcast is a view of its operand. The operands of a concatenation or a pad, and the
// graph's outputs, are written straight into their places. What a kernel cannot take goes through one strided copy.
#pragma once

#include <functional>
#include <vector>

#include "backend/edges.hpp"
#include "backend/fusion.hpp"

namespace dunnock::backend {

struct Storage {
  enum class Kind : uint8_t { arena, input, output, constant };
  Kind kind;
  int32_t index;  ///< The position among the inputs or outputs, or the constant's ValueId.
  size_t bytes;   ///< Up to the end of its last element, so with any gaps of an input or output.
};

/// Offsets and strides are in bytes.
struct View {
  int32_t storage = ir::kNone;
  int64_t offset = 0;
  Shape strides;
  std::vector<ir::NodeId> through;  ///< The movements that it stands for.

  explicit operator bool() const { return storage != ir::kNone; }
};

/// A cluster with a view for each of its reads and results; or, with no cluster, a copy of `copied` from its one read
/// to its one result.
struct Placement {
  const Cluster* cluster = nullptr;
  std::vector<View> reads, results;
  ir::Type copied{};

  /// Of a value that the cluster reads or gives.
  const View& view(const ir::Graph& graph, ir::ValueId value) const;
};

struct Layout {
  std::vector<Storage> storages;
  std::vector<Placement> steps;
};

/// Whether a cluster can read or write `value` with these strides. Dense ones are always taken.
using TakesStrides = std::function<bool(const Cluster&, ir::ValueId value, const Shape& strides)>;

Layout lay_out(const ir::Graph& graph, const Edges& edges, const std::vector<Cluster>& clusters,
               const TakesStrides& takes);

/// Whether two sets of strides are the same wherever it matters.
bool same_strides(const Shape& shape, const Shape& a, const Shape& b);

}  // namespace dunnock::backend
