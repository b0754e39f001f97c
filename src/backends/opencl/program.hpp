// A compiled graph on the device, and what the programs of one session share.
#pragma once

#include "backends/opencl/overrides.hpp"
#include "backends/opencl/sequence.hpp"
#include "base/locks.hpp"

namespace dunnock::opencl {

/// Whoever uses more than the constants has the turn, so a session's runs take turns and can share one arena.
struct Workshop {
  Workshop(const SessionOptions& options, const Overrides& changes);

  const std::shared_ptr<const Device> device;
  const Overrides overrides;
  const Traits traits;
  const Cache cache;

  /// Takes the turn.
  std::unique_lock<Turn> enter();

  Compiler compiler;
  Owned<cl_command_queue> queue;
  Owned<cl_mem> arena;
  size_t arena_bytes = 0;

  cl_command_queue profiling_queue();
  void reserve_arena(size_t bytes);

 private:
  Turn turn_;
  Owned<cl_command_queue> profiling_queue_;
};

/// An input or output as the caller has it.
struct Edge {
  ir::Type type;
  Shape strides;
};

/// The steps have their tilings, and their slabs are allocated. The caller has the turn. `edges` are the inputs and
/// then the outputs, as are the first storages.
std::unique_ptr<backend::Program> make_program(std::shared_ptr<Workshop> workshop, Steps steps, Baking baking,
                                               std::vector<Edge> edges);

/// The tiling that the model prefers.
Tiling best_tiling(const Kernel& kernel, const Traits& traits);

}  // namespace dunnock::opencl
