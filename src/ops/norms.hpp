// Builder functions that are made of sums of powers. Images are channels-last.
#pragma once

#include "ops/spatial.hpp"

namespace dunnock::ops {

/// x over its p-norm along an axis. A norm below `floor` counts as `floor`.
Value lp_normalize(Value x, int64_t axis, double p, double floor);

/// The p-norm of each window. With `mean`, the sum of powers is first divided by the elements that are not padding.
Value lp_pool(Value x, const Windows& windows, double p, bool mean = false);

/// x / (bias + alpha * sum)^beta, where the sum is of the squares from `before` channels below to `after` above.
Value local_response_norm(Value x, int64_t before, int64_t after, double bias, double alpha, double beta);

}  // namespace dunnock::ops
