#include "ops/norms.hpp"

#include <algorithm>

namespace dunnock::ops {
namespace {

Value power(Value x, double p) {
  if (p == 2) return square(x);
  const Value magnitude = unary(Fn::abs, x);
  return p == 1 ? magnitude : binary(Fn::pow, magnitude, p);
}

Value root(Value x, double p) {
  if (p == 2) return unary(Fn::sqrt, x);
  return p == 1 ? x : binary(Fn::pow, x, 1 / p);
}

/// Padding adds nothing.
Value sum_pool(Value x, const Windows& windows) {
  Shape before;
  Shape after;
  double size = 1;
  for (const Window& window : windows) {
    before.push_back(window.before);
    after.push_back(window.after);
    size *= static_cast<double>(window.size);
  }
  return average_pool(x, windows, before, after) * size;
}

}  // namespace

Value lp_normalize(Value x, int64_t axis, double p, double floor) {
  return x / clamp(root(reduce(Reduction::sum, power(x, p), {axis}, true), p), floor, kInfinity);
}

Value lp_pool(Value x, const Windows& windows, double p, bool mean) {
  return root(mean ? average_pool(power(x, p), windows) : sum_pool(power(x, p), windows), p);
}

Value local_response_norm(Value x, int64_t before, int64_t after, double bias, double alpha, double beta) {
  require(before >= 0 && after >= 0, "the window of channels, from {} below to {} above, is not valid", before, after);
  const int64_t channels = x.dim(-1);
  if (x.elements() == 0) return x;
  before = std::min(before, channels);
  after = std::min(after, channels);
  // With the channels as rows and all else as channels, the window sums are a pooling that runs along long vectors.
  const Value rows = swap_axes(reshape(square(x), {1, -1, channels}), 1, 2);
  const Value sums = sum_pool(rows, {{.size = before + after + 1, .before = before, .after = after}});
  const Value base = reshape(swap_axes(sums, 1, 2), x.shape()) * alpha + bias;
  constexpr double kUsualBeta = 0.75;  // which two roots give more quickly than a power
  return beta == kUsualBeta ? x / unary(Fn::sqrt, base * unary(Fn::sqrt, base)) : x * binary(Fn::pow, base, -beta);
}

}  // namespace dunnock::ops
