// The Builder's spatial operations. Those of src/ops are channels-last, so the other layout is transposed around them.
#include <cmath>

#include "api/builder_recording.hpp"
#include "dunnock/builder.hpp"
#include "ops/spatial.hpp"

namespace dunnock {
namespace {

using ir::Value;

Value to_last(Value x, Layout layout) {
  require(x.rank() >= 3, "{} lacks a batch, a spatial or a channel axis", x.shape());
  return layout == Layout::channels_first ? ops::move_axis(x, 1, -1) : x;
}

Value from_last(Value x, Layout layout) { return layout == Layout::channels_first ? ops::move_axis(x, -1, 1) : x; }

Shape spatial_part(Value x) { return x.shape().sub(1, x.shape().size() - 1); }

/// One number for each spatial axis.
Shape per_axis(const char* what, const Shape& given, size_t axes, int64_t least) {
  const Shape all = given.size() > 1 ? given : Shape::filled(axes, given.empty() ? least : given[0]);
  require(all.size() == axes, "the {} {} does not fit {} spatial axes", what, given, axes);
  for (const int64_t number : all)
    require(number >= least && number <= INT32_MAX, "the {} {} is out of range", what, given);
  return all;
}

/// For a channels-last x. `same` is worked out for the larger side, which for a transposed window is its result.
ops::Windows windows_over(Value x, const Shape& sizes, const WindowOptions& options, bool transposed = false) {
  const Shape image = spatial_part(x);
  const size_t axes = image.size();
  const Shape size = per_axis("size", sizes, axes, 1), stride = per_axis("stride", options.stride, axes, 1),
              dilation = per_axis("dilation", options.dilation, axes, 1),
              before = per_axis("padding", options.before, axes, 0),
              after = per_axis("padding", options.after, axes, 0);
  require(!options.same || (options.before.empty() && options.after.empty()), "the padding is both given and 'same'");
  ops::Windows windows;
  for (size_t i = 0; i < axes; ++i) {
    ops::Window window{size[i], stride[i], dilation[i], before[i], after[i]};
    if (options.same) window = ops::pad_same(window, transposed ? image[i] * stride[i] : image[i]);
    if (options.same && transposed) window.after = window.extent() - window.stride - window.before;
    windows.push_back(window);
  }
  return windows;
}

ops::Windows pool_windows(Value x, const Shape& size, WindowOptions options) {
  if (options.stride.empty()) options.stride = size;
  return windows_over(x, size, options);
}

/// Where each of `count` new pixels lies among `size` old ones.
std::vector<float> sample_positions(int64_t size, int64_t count, bool nearest, bool align_corners) {
  constexpr int64_t kMost = 1 << 24;  // what a float counts exactly
  require(count > 0 && count <= kMost, "the size {} is out of range", count);
  return ops::list_positions(count, [&](int64_t i) {
    const double position =
        align_corners ? static_cast<double>(i * (size - 1)) / static_cast<double>(std::max<int64_t>(count - 1, 1))
                      : static_cast<double>((2 * i + 1) * size - count) / static_cast<double>(2 * count);
    return static_cast<float>(nearest ? std::floor(position + 0.5) : position);
  });
}

auto convolution(const WindowOptions& options, int64_t groups, bool transposed) {
  return [=](Value x, Value weights, Value bias) {
    require(x.rank() == weights.rank(), "the weights {} do not have the rank of {}", weights.shape(), x.shape());
    x = to_last(x, options.layout);
    weights = to_last(weights, options.layout);
    const ops::Windows windows = windows_over(x, spatial_part(weights), options, transposed);
    const Value y = transposed ? ops::conv_transpose(x, weights, bias, windows, groups)
                               : ops::conv(x, weights, bias, windows, groups);
    return from_last(y, options.layout);
  };
}

/// `function`, which is for channels-last data, on data in `layout`.
template <class Function>
auto in_layout(Layout layout, Function function) {
  return [=](Value x) { return from_last(function(to_last(x, layout)), layout); };
}

}  // namespace

Expr Builder::conv(const Expr& x, const Expr& weights, const Expr& bias, const WindowOptions& window, int64_t groups) {
  return recording_->add("conv", convolution(window, groups, false), x, weights, bias);
}

Expr Builder::conv_transpose(const Expr& x, const Expr& weights, const Expr& bias, const WindowOptions& window,
                             int64_t groups) {
  return recording_->add("conv_transpose", convolution(window, groups, true), x, weights, bias);
}

Expr Builder::max_pool(const Expr& x, const Shape& size, const WindowOptions& window) {
  const auto pool = [=](Value v) { return ops::max_pool(v, pool_windows(v, size, window)); };
  return recording_->add("max_pool", in_layout(window.layout, pool), x);
}

Expr Builder::average_pool(const Expr& x, const Shape& size, const WindowOptions& window, bool count_padding) {
  const auto pool = [=](Value v) {
    const ops::Windows windows = pool_windows(v, size, window);
    Shape before, after;
    for (const ops::Window& along : windows) {
      before.push_back(count_padding ? along.before : 0);
      after.push_back(count_padding ? along.after : 0);
    }
    return ops::average_pool(v, windows, before, after);
  };
  return recording_->add("average_pool", in_layout(window.layout, pool), x);
}

Expr Builder::resize(const Expr& x, int64_t height, int64_t width, Layout layout, bool nearest, bool align_corners) {
  const auto sample = [=](Value v) {
    return ops::resize(v, sample_positions(v.dim(1), height, nearest, align_corners),
                       sample_positions(v.dim(2), width, nearest, align_corners), nearest);
  };
  return recording_->add("resize", in_layout(layout, sample), x);
}

Expr Builder::depth_to_space(const Expr& x, int64_t block, Layout layout) {
  const auto move = [=](Value v) { return ops::depth_to_space(v, block, layout == Layout::channels_first); };
  return recording_->add("depth_to_space", in_layout(layout, move), x);
}

Expr Builder::space_to_depth(const Expr& x, int64_t block, Layout layout) {
  const auto move = [=](Value v) { return ops::space_to_depth(v, block, layout == Layout::channels_first); };
  return recording_->add("space_to_depth", in_layout(layout, move), x);
}

}  // namespace dunnock
