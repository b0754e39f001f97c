// What the values of a constant of bytes say about the best way to multiply by it. The plan keeps each answer, so the
// next need not read them.
#pragma once

#include "backends/cpu/lowering.hpp"

namespace dunnock::cpu {

/// The least and greatest of the stored bytes if they fit four bits, and else those of their type.
IntegerRange stored_range(Lowering& lowering, ValueId constant);

/// kernels::share_of_time_in_runs, for weights with one zero point. If they had to be computed, `loaded` holds them.
double share_of_time_in_runs(Lowering& lowering, ValueId constant, Tensor& loaded);

}  // namespace dunnock::cpu
