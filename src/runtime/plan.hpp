// A graph at fixed shapes, optimized, shared out among backends and compiled. It does not change once it is made.
#pragma once

#include <memory>
#include <vector>

#include "runtime/partition.hpp"

namespace dunnock::runtime {

class Plan {
 public:
  Plan(ir::Graph graph, Environment& environment, const backend::Edges& edges = {});

  size_t arena_bytes() const { return arena_bytes_; }

  /// The rules of `backend::Program::run` hold. If there is a `report`, the steps are added to it with their times.
  void run(void* const* inputs, void* const* outputs, std::byte* arena, PlanInfo* report) const;

  /// Adds the steps to `report`.
  void describe(PlanInfo& report) const;

 private:
  /// Where a part finds a tensor: among the plan's inputs, or else in the arena.
  struct Place {
    bool is_input;
    size_t at;
  };
  struct Segment {
    Part part;
    std::unique_ptr<backend::Program> program;
    std::vector<Place> inputs, outputs;
    size_t arena_offset = 0;
  };

  /// `compiling` is left as the backend that was last asked to.
  void compile(ir::Graph graph, Environment& environment, const backend::Edges& edges, const Failures& failures,
               size_t& compiling);
  void place_tensors(const ir::Graph& graph);
  void describe(const Segment& segment, PlanInfo& report) const;

  const Environment& environment_;
  std::vector<Segment> segments_;
  size_t arena_bytes_ = 0;
};

}  // namespace dunnock::runtime
