// Batches of float products that are too small, or have too few rows, to pay for packing.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "kernels/operator.hpp"

namespace dunnock::kernels {

/// The operands are (result, a, b). `steps` and `offsets` are as UnpackedCall has them, but that b has two strides.
struct UnpackedSpec {
  int64_t rows, depth, columns;
  std::array<int64_t, 3> steps;
  int64_t column_stride;  ///< Of b.
  std::vector<int64_t> offsets;
};

/// False too if b is dense along neither axis.
bool is_quicker_unpacked(const Kernels& kernels, const UnpackedSpec& spec);

std::unique_ptr<Operator> make_unpacked(const Kernels& kernels, UnpackedSpec spec);

}  // namespace dunnock::kernels
