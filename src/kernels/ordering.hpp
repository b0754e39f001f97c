// Operators that depend on the order along an axis. All their operands are dense.
#pragma once

#include <memory>

#include "kernels/operator.hpp"

namespace dunnock::kernels {

/// (values, int64 positions, input): the k greatest or least of each line, sorted. The input is float32, int32, int16
/// or bytes, and k is not 0.
struct TopKSpec {
  DType dtype;
  int64_t lines, length, k;
  bool largest;
};
std::unique_ptr<Operator> make_top_k(const Kernels& kernels, const TopKSpec& spec);

/// (result, input): running sums along the middle axis of [outer, length, inner], of float32, int32 or int64.
struct ScanSpec {
  DType dtype;
  int64_t outer, length, inner;
  bool exclusive, reverse;
};
std::unique_ptr<Operator> make_running_sum(const ScanSpec& spec);

}  // namespace dunnock::kernels
