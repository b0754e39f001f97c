// Elementwise operators: a small program over broadcast operands, run on blocks that stay in the first-level cache.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include "kernels/operator.hpp"

namespace dunnock::kernels {

struct MapOperand {
  DType dtype;
  Shape strides;  ///< In bytes, with 0 where it is broadcast.
  /// If it is quantized, which it may be as int8, uint8 or int16.
  std::optional<Scaling> scaling{};
};

/// Registers hold the inputs, and then the result of each instruction in turn.
struct MapInstruction {
  Fn fn;
  double a = 0, b = 0;
  std::array<uint8_t, 3> operands{};
  /// If its result is quantized. Unless it is the last, that is dequantized again, by `scale`.
  std::optional<Rounding> rounding{};
  float scale = 1;
};

/// The most instructions in a program, so that its registers fit the cache.
constexpr size_t kMostMapInstructions = 16;

/// (result, inputs...). The result is the last instruction's.
struct MapSpec {
  Shape shape;
  /// What it computes in: float32, float64, int32, int64 or uint64. Only float32 takes quantized values.
  DType lane = DType::f32;
  std::vector<MapOperand> operands;
  std::vector<MapInstruction> program;
};
std::unique_ptr<Operator> make_map(const Kernels& kernels, MapSpec spec);

/// (result, input, table), all of bytes: each byte is replaced by its entry among the 256 of the table.
std::unique_ptr<Operator> make_look_up(const Kernels& kernels, const Shape& shape, const Shape& to_strides,
                                       const Shape& from_strides);

}  // namespace dunnock::kernels
