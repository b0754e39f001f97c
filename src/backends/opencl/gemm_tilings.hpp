// The tilings of kernels/gemm.cl.
#pragma once

#include "backends/opencl/packing.hpp"

namespace dunnock::opencl {

struct GemmProblem {
  Packing packing;
  int64_t batches, rows;
  int64_t pieces;  ///< The loads that one chunk of the data takes.
  bool windowed;
  bool copies_in_background;  ///< Whether chunks can go to local memory as they are.
};

void offer_gemm_tilings(Kernel& kernel, const GemmProblem& problem);

}  // namespace dunnock::opencl
