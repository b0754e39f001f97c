#pragma once

#include "backends/cpu/step.hpp"
#include "backends/cpu/team.hpp"

namespace dunnock::cpu {

/// Schedules the steps, places their memory, and lists every call of every thread, so that a run only follows the list.
std::unique_ptr<backend::Program> make_program(Steps steps, const Team& team, const Caches& caches);

}  // namespace dunnock::cpu
