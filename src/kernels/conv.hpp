// Convolutions. A matrix product is a dense one with a window of 1 x 1.
#pragma once

#include <array>
#include <memory>

#include "kernels/packing.hpp"

namespace dunnock::kernels {

/// The operands are (result, input, packed weights), and then those that there are of: the residual, which has the
/// result's size, and the offsets, scales and shifts of the stage's `affine`.
struct ConvSpec {
  Image input, result;
  std::array<Window, 2> window;
  PadMode padding = PadMode::constant;
  int32_t input_zero_point = 0;
  /// For byte products, what `byte_zero_point` gives.
  int32_t weight_zero_point = 0;
  /// Less their zero points.
  bool weights_fit_int8 = false;
  /// Its strides are filled in from the images.
  OutputStage stage;
  Image residual{};
  bool has_offsets = false, has_scales = false, has_shifts = false;
  /// How many will share the work. It steers the choice of forms.
  int64_t threads = 1;

  bool has_residual() const { return stage.residual_channels > 0; }
  /// The columns under the windows of one row, padding and all.
  int64_t padded_width() const { return (result.width - 1) * window[1].stride + window[1].extent(); }
  /// How many threads should each have weights of their own. Where those outweigh the data, sharing out the rows would
  /// have every thread fetch them all.
  int64_t sharers() const {
    return window[0].size * window[1].size * result.channels > result.rows() * result.width ? threads : 1;
  }
  /// The pattern of 32 bits that is real zero throughout, when the input is staged for this arithmetic.
  uint32_t zero_pattern(Arithmetic arithmetic) const;
  /// Sets what the kinds of operator have in common, and returns the stage with its strides.
  OutputStage describe(Operator& op, bool windowed) const;
  /// The stage, pointing at the call's operands.
  OutputStage stage_for(const Call& call) const;
};

/// Does `gemm` for each of a range of panels.
void multiply_panels(const GemmPacking& packing, const std::byte* packed, Range panels, GemmCall& gemm);

/// How the weights of this dense convolution are packed.
GemmPacking packing_for(const Kernels& kernels, Arithmetic arithmetic, const ConvSpec& spec);

/// Whether a dense convolution of floats would be quicker with its products in float16. Its operands stay float32.
bool gains_from_halves(const Kernels& kernels, const ConvSpec& spec);

/// A float input may be in planes.
std::unique_ptr<Operator> make_conv(const Kernels& kernels, const GemmPacking& packing, const ConvSpec& spec);

/// One output channel for each input channel.
std::unique_ptr<Operator> make_depthwise(const Kernels& kernels, const DepthwisePacking& packing, const ConvSpec& spec);

/// Runs `inner` once for each group of a convolution or matrix of a batch. `offsets` has, for each, how far every
/// operand is moved. The repeats multiply the parts.
std::unique_ptr<Operator> make_repeated(std::unique_ptr<Operator> inner, std::vector<int64_t> offsets);

/// For the names of operators.
std::string name_of(Arithmetic arithmetic);

}  // namespace dunnock::kernels
