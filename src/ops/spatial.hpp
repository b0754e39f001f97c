// Builder functions for sliding windows and resizing. Data is [batch, spatial..., channels], with any number of spatial
// axes, and there is one Window for each.
#pragma once

#include "ops/math.hpp"

namespace dunnock::ops {

using ir::Window;
using Windows = std::vector<Window>;

/// Sets the padding so that there are ceil(inputs / stride) outputs. An odd one goes after, or else before.
Window pad_same(Window window, int64_t inputs, bool extra_before = false);

/// Weights are [outputs, spatial..., inputs / groups], and each window's size is taken from them.
/// For `raw_sums`, see MatMulOptions.
Value conv(Value x, Value weights, Value bias, Windows windows, int64_t groups = 1, bool raw_sums = false);

/// The gradient of `conv`, with weights [outputs, spatial..., inputs / groups]. Each axis gets
/// (inputs - 1) * stride + extent - before - after outputs; a negative `before` or `after` adds outputs.
Value conv_transpose(Value x, Value weights, Value bias, Windows windows, int64_t groups = 1);

Value max_pool(Value x, const Windows& windows);

/// Padding is left out of the divisor, except for the positions in `counted_before` and `counted_after`, which are
/// empty or have one entry per spatial axis.
Value average_pool(Value x, const Windows& windows, const Shape& counted_before = {}, const Shape& counted_after = {});

/// `position(i)` for each of so many outputs. The list is held to the thread's limits before it is made.
std::vector<float> list_positions(int64_t outputs, const std::function<float(int64_t)>& position);

/// Samples [batch, height, width, channels] at the given positions, which are clamped to the image. With `nearest`
/// they must be whole numbers; otherwise it interpolates linearly.
Value resize(Value x, std::vector<float> rows, std::vector<float> columns, bool nearest);

}  // namespace dunnock::ops
