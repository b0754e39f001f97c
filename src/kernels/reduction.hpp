// Operators that work along one axis. The operands are (result, input), and both are dense.
#pragma once

#include <memory>
#include <optional>

#include "kernels/operator.hpp"

namespace dunnock::kernels {

/// [outer, length, inner] to [outer, inner]. The input is float32, int32, int16 or bytes. Positions are int64, and
/// without a `rounding` anything else keeps the input's type.
struct ReduceSpec {
  Reduction kind;
  int64_t outer, length, inner;
  DType input, result;
  /// For a sum of real numbers, whose result is rounding.factor * (the sum - length * input_zero_point), as float32 or
  /// quantized.
  int32_t input_zero_point = 0;
  std::optional<Rounding> rounding{};
};
std::unique_ptr<Operator> make_reduce(const Kernels& kernels, const ReduceSpec& spec);

/// These work on float32. A line is the last axis for the softmax, and the axes from `first` on for the other.
std::unique_ptr<Operator> make_softmax(const Kernels& kernels, const Shape& shape, bool log);
std::unique_ptr<Operator> make_normalize(const Kernels& kernels, const Shape& shape, size_t first, float epsilon,
                                         bool center);

/// Transforms of [count, n, 2] in float32, or of [count, n] if `real`, where n is a power of two, and not 1.
std::unique_ptr<Operator> make_fft(const Kernels& kernels, int64_t count, int64_t n, bool real, bool inverse);

}  // namespace dunnock::kernels
