// The files that fill in one level's kernels, other than those that multiply.
#pragma once

#include "kernels/routines.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {

void add_copies(Routines& routines);
void add_functions(Routines& routines);
void add_map(Routines& routines);
void add_orders(Routines& routines);
void add_reductions(Routines& routines);
void add_windows(Routines& routines);

// The functions that other files here call.
void apply_step(const MapStep& step, const void* x, const void* y, const void* z, int64_t count, void* out);
void copy(const CopyCall& call);

}  // namespace dunnock::kernels::DUNNOCK_LEVEL
