// One table of operator cases, which every backend runs at seeded random shapes against `reference`.
#pragma once

#include <ostream>

#include "support/sketch.hpp"

namespace dunnock::testing {

struct Case {
  const char* name;
  Value (*make)(Sketch&, DType);
  std::vector<DType> types{DType::f32, DType::i8, DType::u8, DType::i16};
  /// How far a quantized result may be from the reference's. It is 0 wherever the contract promises the same bits.
  int steps = 0;
  int steps_of_int16 = steps;
  int seeds = 12;
  double tolerance = 1e-5;
  /// The CPU's kernels, by the start of their names, that the case is there to reach.
  std::vector<std::string> reaches{};

  friend std::ostream& operator<<(std::ostream& out, const Case& c) { return out << c.name; }
};

const std::vector<Case>& operator_cases();

}  // namespace dunnock::testing
