// Moving data that is quantized per channel. The movement primitives know nothing of scales that vary.
#pragma once

#include <functional>

#include "ops/movement.hpp"

namespace dunnock::ops {

/// x itself, unless its scales vary: then it is dequantized.
Value uniform(Value x);

/// The axis along which x's scales run, if it is quantized per channel with one zero point for all.
std::optional<size_t> channel_axis(Value x);

/// `move(x)`, for an x whose `channel_axis` ends up as `axis`. Channel i of the result is channel `source(i)` of x, or
/// the same one if there is no `source`. Any other x is made uniform first.
Value move_channels(Value x, const std::function<Value(Value)>& move, size_t axis,
                    const std::function<int64_t(int64_t)>& source = {});

}  // namespace dunnock::ops
