// OpenCL C expressions that load, decode and encode elements.
//
// In a register, every kind of float is a `float`, and an integer or quantized value is what is stored.
#pragma once

#include "backends/opencl/kernel.hpp"
#include "ir/type.hpp"

namespace dunnock::opencl {

/// A tensor in a storage.
struct Operand {
  Place place;
  DType dtype;    ///< As it is stored, which for float32 may be float16.
  Shape strides;  ///< In elements, and 0 where a dimension is 1.

  /// How many elements, up to `most`, can be loaded as one from any multiple of that along the last axis, in a run of
  /// `run` elements that starts at such a multiple.
  int64_t piece(int64_t most, int64_t run) const;
};

/// The unsigned type of the same size.
DType bits_of(DType dtype);
std::string memory_type(DType dtype);
std::string register_type(DType dtype);
/// As "float4", or "float" for one lane.
std::string vector_of(std::string_view type, int lanes);

std::string from_memory(DType dtype, const std::string& loaded, int lanes = 1);
std::string to_memory(DType dtype, const std::string& value);

/// The way along an operand's columns.
struct Columns {
  int lanes;
  std::string step;  ///< From one to the next, in elements.
  bool whole;        ///< Whether every vector has all its lanes.
  bool aligned;      ///< Whether it can be loaded as one, too.

  /// The operand's last axis, in runs of `run`.
  static Columns of(Kernel& kernel, const Operand& operand, int lanes, int64_t run);
  /// A vector of what is in memory. Lanes from `count` on repeat an earlier one.
  std::string load(const std::string& pointer, DType dtype, const std::string& at, const std::string& count) const;
};

enum class Meaning : uint8_t {
  stored,
  steps,  ///< Less the zero point.
  real,
};

/// Defines `macro(at, column, count)`, which loads a vector from column `column` of the row at `at`, as `type`s.
void define_reader(Kernel& kernel, std::string_view macro, const Operand& operand, const ir::Element& element,
                   Meaning meaning, std::string_view type, int lanes, int64_t run);

/// Expressions for an element's quantization.
struct Scaling {
  std::string scale, factor, zero_point;
};

/// A value in a register as a float.
std::string to_real(const ir::Element& element, const Scaling& scaling, const std::string& value);
/// A float, which has been divided by the scale if the element has one, as that element.
std::string from_scaled(const ir::Element& element, const std::string& zero_point, const std::string& scaled);
/// An integer as an element that is not quantized.
std::string from_integer(DType dtype, const std::string& integer);

}  // namespace dunnock::opencl
