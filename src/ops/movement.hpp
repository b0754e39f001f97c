// Builder functions that make constants and move data. A negative axis counts from the end, in all of ops/.
//
// Quantized values stay quantized. One whose scales cannot follow the movement is dequantized first.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/graph.hpp"

namespace dunnock::ops {

using ir::Element;
using ir::Graph;
using ir::PadMode;
using ir::Value;
using ir::Values;

/// `axis` within [0, rank). Throws if it is out of range.
size_t wrap_axis(int64_t axis, int64_t rank);
/// The axes from `first` up to, and not including, `last`.
Shape axis_range(int64_t first, int64_t last);
/// The order of the transpose that undoes one with `order`.
Shape inverse_of(const Shape& order);

Value constant(Graph& graph, const Tensor& tensor);
template <class T>
Value constant(Graph& graph, const std::vector<T>& values) {
  return constant(graph, Tensor(values.data(), {static_cast<int64_t>(values.size())}));
}
/// As a list of int64.
Value list(Graph& graph, const Shape& numbers);
/// A real number as `element`, of rank 0.
Value scalar(Graph& graph, double value, const Element& element = DType::f32);
Value full(Graph& graph, const Shape& shape, double value, const Element& element = DType::f32);
/// 0, 1, ... count - 1.
Value iota(Graph& graph, int64_t count, DType dtype = DType::i64);

/// One dimension may be -1, and is then inferred.
Value reshape(Value x, Shape shape);
/// Without the given axes, which must be 1; or without all dimensions of 1.
Value squeeze(Value x, const Shape& axes);
Value squeeze(Value x);
/// With dimensions of 1 at `axes`, which are positions in the result.
Value unsqueeze(Value x, const Shape& axes);
/// With dimensions of 1 in front, up to `rank`.
Value with_rank(Value x, int64_t rank);

/// The same bytes as another element, which is how quantization is put on raw integers and taken off them.
/// A narrower element adds a last axis, and a wider one takes it away.
Value bitcast(Value x, const Element& element);

Value transpose(Value x, const Shape& order);
Value move_axis(Value x, int64_t from, int64_t to);
Value swap_axes(Value x, int64_t a, int64_t b);

/// `start:stop:step` as in Python: negative positions count from the end, and both are clipped.
struct Range {
  std::optional<int64_t> start{}, stop{};
  int64_t step = 1;
};
/// One range for each of the leading axes.
Value slice(Value x, std::span<const Range> ranges);
Value slice(Value x, int64_t axis, const Range& range);
/// Position `index` of an axis, without that axis.
Value index(Value x, int64_t axis, int64_t index);
Value reverse(Value x, const Shape& axes);
/// One size may be -1, and is then inferred.
Values split(Value x, int64_t axis, std::span<const int64_t> sizes);
Values split_evenly(Value x, int64_t axis, int64_t parts);
Values unstack(Value x, int64_t axis);

/// Parts with different elements are all converted: to `element` if there is one, and else to float32.
Value concat(std::span<const Value> parts, int64_t axis, const std::optional<Element>& element = {});
Value stack(std::span<const Value> parts, int64_t axis, const std::optional<Element>& element = {});

/// The shape that two shapes broadcast to, as in NumPy.
Shape broadcast_shapes(const Shape& a, const Shape& b);
Value broadcast_to(Value x, const Shape& shape);
Value tile(Value x, const Shape& repeats);

/// A negative amount crops. `value` is for constant mode: one element, converted to x's. By default it is real zero.
Value pad(Value x, const Shape& before, const Shape& after, PadMode mode = PadMode::constant, Value value = {});
Value pad_axis(Value x, int64_t axis, int64_t before, int64_t after, Value value = {});
/// Puts `factor - 1` copies of `value` (real zero by default) between the elements along an axis.
Value dilate(Value x, int64_t axis, int64_t factor, Value value = {});

/// Channels-last. The channel axis is read as (row, column, channel), or with `channel_major` as (channel, row,
/// column).
Value depth_to_space(Value x, int64_t block, bool channel_major = false);
Value space_to_depth(Value x, int64_t block, bool channel_major = false);

}  // namespace dunnock::ops
