// Turns the instructions of an elementwise operator into steps for the interpreter, which has one accumulator.
#pragma once

#include "kernels/map.hpp"
#include "kernels/routines.hpp"

namespace dunnock::kernels {

/// An operand as the interpreter finds it: float32, int32, int16, bytes or booleans.
struct MapPort {
  DType dtype;
  Scaling scaling{};
  bool one = false;                ///< It is a single float32 or int32 for a whole row.
  double reach = __builtin_inf();  ///< No value is larger than this; or if it is infinite, one may even be NaN.
};

struct MapProgram {
  std::vector<MapStep> steps;
  size_t slots = 0;  ///< The result, the inputs, and then temporaries.
};

/// The most slots that any program has: each value is in at most one temporary, and each call has one for its result.
constexpr size_t kMostMapSlots = 2 * kMostOperands + 2 * kMostMapInstructions;

/// `ports` are the result and the inputs.
MapProgram compile(const std::vector<MapInstruction>& instructions, const std::vector<MapPort>& ports);

}  // namespace dunnock::kernels
