// Control flow. A branch needs no function of its own: take `holds(condition)`, and build only the side that it picks.
#pragma once

#include "ops/math.hpp"

namespace dunnock::ops {

/// Whether a one-element value is true. If only a run can tell, each answer gets its own plan.
bool holds(Value condition);

/// While `condition` holds: (condition, carried..., scanned...) = body(carried..., invariant...).
/// Returns (carried..., scanned..., each stacked on a new first axis). Carried values may change shape. `scanned` has
/// the type of one step of each scanned result, and is only used if the loop does not run at all.
///
/// A short loop whose conditions are constant is unrolled. Otherwise `body` is kept and called later on other graphs,
/// so it must own or outlive all that it refers to, and get every Value through its operands. Constants stay constant.
Values while_loop(Value condition, Values carried, const Values& invariant, const ir::Function& body,
                  std::vector<ir::Type> scanned = {});

}  // namespace dunnock::ops
