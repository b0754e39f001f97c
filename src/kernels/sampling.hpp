// Pooling and resizing. The operands are (result, input). Images are float32, bytes or int16.
#pragma once

#include <array>
#include <memory>

#include "kernels/operator.hpp"

namespace dunnock::kernels {

struct PoolSpec {
  Image input, result;
  std::array<Window, 2> window;
  /// Empty for the maximum. For a mean, what the sum is multiplied by, for each number of positions that count.
  std::vector<float> factors;
  /// How much padding counts: {top, bottom, left, right}.
  std::array<int64_t, 4> counted{};
  int32_t input_zero_point = 0;
  Rounding rounding;
};
/// The result of a mean is of the input's type, or float32.
std::unique_ptr<Operator> make_pool(const Kernels& kernels, PoolSpec spec);

struct ResizeSpec {
  Image input, result;
  std::vector<float> rows, columns;  ///< For each of the result's, its position in the input.
  bool nearest = false;              ///< This takes images of any type.
  Scaling scaling;
  Rounding rounding;
};
std::unique_ptr<Operator> make_resize(const Kernels& kernels, ResizeSpec spec);

}  // namespace dunnock::kernels
