// Small computations that operators of several subjects use.
#pragma once

#include "import/onnx/call.hpp"

namespace dunnock::import::onnx {

using ops::axis_range;

inline Value to_channels_last(Value x) { return ops::move_axis(ranked(x, 2), 1, -1); }
inline Value to_channels_first(Value x) { return ops::move_axis(x, -1, 1); }

/// `function`, which works on channels-last data, of x. That is channels-first, unless the call has `channels_last`.
template <class Function>
Value in_either_layout(const Call& c, Value x, Function function) {
  return c.flag("channels_last") ? function(ranked(x, 2)) : to_channels_first(function(to_channels_last(x)));
}

/// x, as float64 if it holds plain integers.
inline Value as_real(Value x) { return x.element().real() ? x : ops::convert(x, DType::f64); }

/// x with dimensions of 1 after it, so that it broadcasts from `axis` on against a value of `rank`.
Value align_at(Value x, int64_t axis, int64_t rank);

/// x as a matrix, whose rows are the axes before `axis`.
Value as_matrix(Value x, int64_t axis);

/// `function` of x along the call's axis. Before opset 13, the axes from that one on count as a single one.
Value apply_softmax_like(const Call& c, Value x, int64_t opset, Value (*function)(Value, int64_t));

/// Each slice along `axis`, `times` times in a row.
Value repeat_each(Value x, int64_t axis, int64_t times);

/// [batch, steps, heads * depth] as [batch, steps, heads, depth], and back.
Value split_heads(Value x, int64_t heads);
Value join_heads(Value x);

/// The call's `scale`. By default it is one over the root of the depth of a key.
double attention_scale(const Call& c, int64_t depth);

/// x where `condition` holds, and `otherwise` elsewhere.
Value keep_where(Value condition, Value x, double otherwise = 0);

/// The weight that cubic convolution with the coefficient `a` gives a neighbour at a distance, which is not negative.
Value cubic_weight(Value distance, double a);

Value softsign(Value x);
Value thresholded_relu(Value x, double threshold);

/// A loop that counts its steps. `body` of (step as int64, carried..., invariant...) gives (go on, carried...,
/// scanned...). Runs at most `limit` steps, or any number if that is no value. The rest is as for `ops::while_loop`.
Values count_loop(Value limit, Value condition, Values carried, Values invariant, const ir::Function& body,
                  std::vector<ir::Type> scanned);

/// The same, with nothing but a fixed number of steps to start it.
inline Values repeat(Graph& graph, int64_t steps, Values carried, Values invariant, const ir::Function& body,
                     std::vector<ir::Type> scanned) {
  return count_loop(ops::scalar(graph, static_cast<double>(steps), DType::i64), ops::scalar(graph, 1, DType::boolean),
                    std::move(carried), std::move(invariant), body, std::move(scanned));
}

}  // namespace dunnock::import::onnx
