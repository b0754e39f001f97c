// Gives steps their tilings: the ones that were measured to be quickest, where there are any, and else the model's.
#pragma once

#include "backends/opencl/program.hpp"

namespace dunnock::opencl {

/// The tiling with this choice, if the kernel has it.
std::optional<Tiling> find_tiling(const Kernel& kernel, const Traits& traits, const Choice& choice);

Tiling choose_tiling(const Kernel& kernel, const Workshop& workshop);

/// Times the likely tilings of every step, and leaves the quickest in the cache.
void tune(Workshop& workshop, const Steps& steps, Baking baking, const Progress& progress);

}  // namespace dunnock::opencl
