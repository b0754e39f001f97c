// TFLite's fixed-point arithmetic, for the operators whose results are too far from the real numbers to be had by
// rounding those. All of it is on plain integers, so every backend gives the same bits.
#pragma once

#include "ops/math.hpp"

namespace dunnock::import::tflite {

/// Int32 times real factors, rounded as `dunnock::rescale` has it. Each factor is for an equal part of the last axis.
ir::Value rescale(ir::Value x, const std::vector<double>& factors);
/// Int32 over 2^bits, with halves away from zero. The magnitude is at most 2^30.
ir::Value shift_down(ir::Value x, double bits);
/// Int32 steps as `element`: plus its zero point, and saturated.
ir::Value from_steps(ir::Value steps, const ir::Element& element);
/// The stored numbers, as int32.
ir::Value to_int32(ir::Value x);

/// Of int32s that fit 16 bits, with `integer_bits` before the point. The result is an int32 with 15 bits after it.
ir::Value fixed_sigmoid(ir::Value x, int integer_bits);
ir::Value fixed_tanh(ir::Value x, int integer_bits);

/// Int32 over the square root of a positive int32.
ir::Value divide_by_root(ir::Value x, ir::Value square);

/// A function from int16 to int16 that TFLite interpolates in a table. No value for any other function or elements.
ir::Value int16_function(Fn fn, ir::Value x, const ir::Element& result);
/// Likewise, softmax along the last axis.
ir::Value int16_softmax(ir::Value x, float beta, const ir::Element& result);

}  // namespace dunnock::import::tflite
