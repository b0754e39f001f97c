// Elementwise operators over broadcast operands with any strides.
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
  Scaling scaling{};
};

/// Registers hold the inputs, and then the result of each instruction in turn.
struct MapInstruction {
  Fn fn;
  double a = 0, b = 0;
  std::array<uint8_t, 3> operands{};
  DType dtype = DType::f32;  ///< Of its result.
  /// If that is quantized; its bounds are those of the type. Unless it is the last, it is dequantized again, by
  /// `scale`.
  std::optional<Rounding> rounding{};
  float scale = 1;
};

/// The most instructions in a program, so that its temporaries fit the cache.
constexpr size_t kMostMapInstructions = 16;

/// (result, inputs...). The result is the last instruction's.
struct MapSpec {
  Shape shape;
  std::vector<MapOperand> operands;
  std::vector<MapInstruction> program;
};

/// Whether a program can hold values of the type between its instructions.
constexpr bool is_map_type(DType dtype) {
  return dtype == DType::f32 || dtype == DType::i32 || dtype == DType::i16 || size_of(dtype) == 1;
}

/// An instruction on int32 computes in that, and any other in float32.
std::unique_ptr<Operator> make_map(const Kernels& kernels, MapSpec spec);

/// One instruction by its plain definition, with nothing quantized, in lanes of float64, int32, int64 or uint64.
std::unique_ptr<Operator> make_plain_map(MapSpec spec, DType lane);

// Operators on bytes. `strides` has those of the result and of each input.

/// (result, input, table): each byte is replaced by its entry among the 256 of the table.
std::unique_ptr<Operator> make_look_up(const Kernels& kernels, const Shape& shape, std::vector<Shape> strides);
/// (result, input): from one signedness to the other.
std::unique_ptr<Operator> make_flip(const Kernels& kernels, const Shape& shape, std::vector<Shape> strides);
/// (result, input, input): the greater or the lesser, as they are stored.
std::unique_ptr<Operator> make_extreme(const Kernels& kernels, const Shape& shape, std::vector<Shape> strides, Fn fn,
                                       DType dtype);

}  // namespace dunnock::kernels
