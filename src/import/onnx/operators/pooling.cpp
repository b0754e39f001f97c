// Pooling and unpooling.
#include "import/onnx/operators.hpp"
#include "import/onnx/operators/functions.hpp"
#include "import/onnx/operators/quantized.hpp"
#include "import/onnx/operators/windows.hpp"
#include "ops/indexing.hpp"
#include "ops/norms.hpp"

namespace dunnock::import::onnx {
namespace {

/// A pool's windows. `before` and `after` are its padding, without what `ceil_mode` adds.
struct Pooling {
  ops::Windows windows;
  Shape before, after;

  Pooling(const Call& c, Value x) : windows(windows_over(c, x, to_shape(c.list("kernel_shape").ints))) {
    for (size_t i = 0; i < windows.size(); ++i) {
      ops::Window& window = windows[i];
      before.push_back(window.before);
      after.push_back(window.after);
      if (!c.flag("ceil_mode") || auto_pad_of(c) >= AutoPad::same_upper) continue;
      // One more window covers what is left over, unless it would start in the padding.
      const int64_t inputs = x.shape()[i + 1];
      const int64_t start = window.outputs(inputs) * window.stride - window.before;
      const int64_t missing = start + window.extent() - inputs - window.after;
      if (missing < window.stride && start < inputs) window.after += missing;
    }
  }
};

Value average(const Call& c, Value x) {
  const Pooling pool(c, x);
  if (!c.flag("count_include_pad")) return ops::average_pool(x, pool.windows);
  return ops::average_pool(x, pool.windows, pool.before, pool.after);
}

Value spatial_reduce(Reduction kind, Value x) { return ops::reduce(kind, x, axis_range(1, x.rank() - 1), true); }
Value global_average(const Call& /*c*/, Value x) { return spatial_reduce(Reduction::mean, x); }
Value global_max(const Call& /*c*/, Value x) { return spatial_reduce(Reduction::max, x); }

/// It was a float in opset 1.
double exponent_of(const Call& c) {
  return c.list("p").floats.empty() ? static_cast<double>(c.size("p", 2)) : c.real("p");
}

Value lp(const Call& c, Value x) { return ops::lp_pool(x, Pooling(c, x).windows, exponent_of(c)); }

Value global_lp(const Call& c, Value x) {
  ops::Windows windows;
  for (const int64_t size : spatial_shape(x)) windows.push_back({.size = size});
  return ops::lp_pool(x, windows, exponent_of(c));
}

template <Value (*kPool)(const Call&, Value)>
Values pool(const Call& c) {
  return {to_channels_first(kPool(c, to_channels_last(c.in(0))))};
}

template <Value (*kPool)(const Call&, Value)>
Values quantized_pool(const Call& c) {
  return {in_either_layout(c, dequantized(c, 0), [&](Value x) { return quantized(c, kPool(c, x), 3); })};
}

/// Where in the whole channels-first input each of the `greatest` first occurs.
Value positions_of(const Call& c, Value greatest, Value x, const ops::Windows& windows) {
  Graph& graph = c.graph();
  const Shape image = spatial_shape(x);
  const auto area = static_cast<double>(image.elements());
  const Value is_less = ops::binary(Fn::less, window_contents(x, windows), ops::unsqueeze(greatest, {-2}));
  const Value candidates =
      keep_where(ops::logical_not(is_less), ops::unsqueeze(window_positions(graph, image, windows), {-1}), area);
  Value within = ops::reduce(Reduction::min, candidates, {-2}, false);
  if (c.flag("storage_order")) {
    Shape reversed = image;
    Shape order = axis_range(0, std::ssize(image));
    std::ranges::reverse(reversed);
    std::ranges::reverse(order);
    const Value column_major = ops::transpose(ops::reshape(ops::iota(graph, image.elements()), reversed), order);
    within = ops::gather(ops::reshape(column_major, {image.elements()}), within, 0);
  }
  const Shape planes = Shape{x.dim(0)} + Shape::filled(image.size(), 1) + Shape{x.dim(-1)};
  return within + ops::reshape(ops::iota(graph, planes.elements()), planes) * area;
}

Values max_pool(const Call& c) {
  const Value x = to_channels_last(c.in(0));
  const ops::Windows windows = Pooling(c, x).windows;
  const Value y = ops::max_pool(x, windows);
  return {to_channels_first(y), c.wants(1) ? to_channels_first(positions_of(c, y, x, windows)) : Value()};
}

Values max_unpool(const Call& c) {
  const Value x = ops::dequantize(ranked(c.in(0), 3));
  Shape shape = x.shape().sub(0, 2);
  for (const ops::Window& window : declared_windows(c, to_shape(c.list("kernel_shape").ints))) {
    const int64_t scaled = Shape{x.dim(std::ssize(shape)), window.stride}.elements();
    shape.push_back(scaled - window.stride + window.size - window.before - window.after);
  }
  if (c.maybe(2)) shape = to_shape(c.in(2).ints());
  const Value zeros = ops::full(c.graph(), {shape.elements()}, 0, x.element());
  return {ops::reshape(ops::scatter_nd(zeros, ops::unsqueeze(c.in(1), {-1}), x), shape)};
}

}  // namespace

Operators pooling_operators() {
  return {
      {"AveragePool", pool<average>},
      {"GlobalAveragePool", pool<global_average>},
      {"GlobalLpPool", widened<pool<global_lp>>},
      {"GlobalMaxPool", pool<global_max>},
      {"LpPool", widened<pool<lp>>},
      {"MaxPool", max_pool, {like(0), always(DType::i64)}},
      {"MaxUnpool", max_unpool},
      {"com.microsoft.QLinearAveragePool", quantized_pool<average>},
      {"com.microsoft.QLinearGlobalAveragePool", quantized_pool<global_average>},
  };
}

}  // namespace dunnock::import::onnx
