// The backend interface: say what is supported, compile a graph, run it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/edges.hpp"
#include "backend/weights.hpp"
#include "dunnock/info.hpp"
#include "dunnock/session.hpp"
#include "ir/graph.hpp"

namespace dunnock::backend {

/// A step as a backend reports it. The runtime adds the backend's name and the names of the sources.
struct Step {
  StepInfo info;
  std::vector<ir::SourceId> sources;
  bool reads_input = false;
};

/// Whether the primitive only rearranges data.
bool only_moves(const ir::Op& op);

/// What any backend would say of a step that runs this node: its kind, result, sources and amount of work.
Step describe(const ir::Graph& graph, const ir::Node& node);

/// What one run has to itself.
struct RunContext {
  std::byte* arena;  ///< At least `arena_bytes`, aligned to a cache line. It holds nothing from earlier runs.
  double* seconds;   ///< Null, or a place for the time of each step, which starts at zero.
};

/// A compiled graph. It does not change, so any number of threads may run it at once.
class Program {
 public:
  virtual ~Program() = default;

  virtual size_t arena_bytes() const = 0;
  /// Working memory that it has on a device, beside the arena.
  virtual size_t device_bytes() const { return 0; }
  virtual int threads() const { return 1; }
  virtual std::vector<Step> steps() const = 0;

  /// Inputs and outputs lie as their `Edges` said, are aligned for their elements, and do not overlap. Nothing may
  /// touch a byte outside them. An output may be an input, a constant, or the same value as another output.
  virtual void run(void* const* inputs, void* const* outputs, const RunContext& context) const = 0;
};

/// One session's instance of a backend.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string name() const = 0;
  /// What the user should know, if it is not what they are likely to have meant.
  virtual std::optional<std::string> warning() const { return {}; }
  /// Why it cannot run anything, if it is only there to stand for one that was asked for.
  virtual std::optional<std::string> absence() const { return {}; }
  /// The time that running a program costs beyond its work, with so many bytes of inputs and outputs.
  virtual double visit_seconds(size_t /*bytes*/) const { return 0; }
  /// Any other backend is never asked about a custom operator.
  virtual bool runs_custom_operators() const { return false; }
  /// Nothing if it can run the node, and otherwise the reason that it cannot.
  virtual std::optional<std::string> refusal(const ir::Graph& graph, const ir::Node& node) const = 0;
  /// The graph has only nodes that it did not refuse. The program must not point into any constant's data, which may
  /// be borrowed: it keeps its own copies through `weights`. A RunError means that its device failed.
  virtual std::unique_ptr<Program> compile(ir::Graph graph, const Edges& edges, WeightStore& weights) const = 0;
};

}  // namespace dunnock::backend
