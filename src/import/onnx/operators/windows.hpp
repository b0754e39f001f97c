// The sliding windows of convolutions and pools.
#pragma once

#include "import/onnx/call.hpp"
#include "ops/spatial.hpp"

namespace dunnock::import::onnx {

enum class AutoPad : uint8_t { none, valid, same_upper, same_lower };
AutoPad auto_pad_of(const Call& c);

/// Windows of `sizes`, with the attributes `strides`, `dilations` and `pads` as they stand.
ops::Windows declared_windows(const Call& c, const Shape& sizes);

/// The same with `auto_pad` applied, for x [batch, spatial..., channels].
ops::Windows windows_over(const Call& c, Value x, const Shape& sizes);

/// The dimensions between the first and the last.
inline Shape spatial_shape(Value x) { return x.shape().sub(1, x.shape().size() - 1); }

/// For [batch, spatial..., channels], what each window covers: [batch, outputs..., taps, channels]. Padding is zero.
Value window_contents(Value x, const ops::Windows& windows);

/// The row-major position within `image` of each tap of each window, or the image's size where that is padding.
Value window_positions(Graph& graph, const Shape& image, const ops::Windows& windows);

}  // namespace dunnock::import::onnx
