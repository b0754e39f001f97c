// Convolutions: plain, transposed, quantized and streaming.
#include <array>

#include "import/onnx/operators.hpp"
#include "import/onnx/operators/functions.hpp"
#include "import/onnx/operators/quantized.hpp"
#include "import/onnx/operators/windows.hpp"
#include "ops/indexing.hpp"

namespace dunnock::import::onnx {
namespace {

/// x is channels-last already, and the weights are as the file has them.
Value convolve(const Call& c, Value x, Value weights, Value bias) {
  weights = to_channels_last(weights);
  return ops::conv(x, weights, bias, windows_over(c, x, spatial_shape(weights)), c.size("group", 1));
}

Values conv(const Call& c) { return {to_channels_first(convolve(c, to_channels_last(c.in(0)), c.in(1), c.maybe(2)))}; }

Values quantized_conv(const Call& c) {
  const Value weights = dequantized(c, 3, {.axis = 0});
  const Value bias = dequantized_bias(c, 8, 1, 4);
  return {
      in_either_layout(c, dequantized(c, 0), [&](Value x) { return quantized(c, convolve(c, x, weights, bias), 6); })};
}

Values conv_integer(const Call& c) {
  const Centered input = centered(c, 0, std::nullopt);
  const Centered filter = centered(c, 1, 0);
  Value x = to_channels_last(input.value);
  const Value weights = to_channels_last(filter.value);
  ops::Windows windows = windows_over(c, x, spatial_shape(weights));
  const Value x_zero = input.rest ? ops::reshape(input.rest, {}) : Value();
  if (x_zero) {
    // With the zero point written out as padding, every sum needs the same correction.
    Shape before{0};
    Shape after{0};
    for (ops::Window& window : windows) {
      before.push_back(std::exchange(window.before, 0));
      after.push_back(std::exchange(window.after, 0));
    }
    x = ops::pad(x, before + Shape{0}, after + Shape{0}, ops::PadMode::constant, x_zero);
  }
  const auto sums_with = [&](Value w) {
    const Value sums = ops::conv(x, w, {}, windows, c.size("group", 1), true);
    if (!x_zero) return sums;
    return sums - x_zero * ops::reduce(Reduction::sum, ops::convert(w, DType::i32), axis_range(1, w.rank()), false);
  };
  Value y = sums_with(weights);
  if (filter.rest) y = y - filter.rest * sums_with(ops::full(c.graph(), weights.shape(), 1, weights.element()));
  return {to_channels_first(y)};
}

Values conv_transpose(const Call& c) {
  const Value x = to_channels_last(c.in(0));
  const Value given = ranked(c.in(1), std::max<int64_t>(x.rank(), 3), x.rank());
  const int64_t groups = c.size("group", 1);
  // From [inputs, outputs / groups, spatial...] to [outputs, spatial..., inputs / groups].
  const Shape sizes = given.shape().sub(2);
  const Value grouped = ops::reshape(given, Shape{groups, given.dim(0) / groups} + given.shape().sub(1));
  const Value weights = ops::reshape(ops::move_axis(grouped, 1, -1), Shape{-1} + sizes + Shape{grouped.dim(1)});

  ops::Windows windows = declared_windows(c, sizes);
  const AutoPad padding = auto_pad_of(c);
  const Ints& extra = c.list("output_padding").ints;
  const Ints& wanted = c.list("output_shape").ints;
  require((extra.empty() || extra.size() == sizes.size()) && (wanted.empty() || wanted.size() >= sizes.size()),
          "output_padding and output_shape need {} entries", sizes.size());
  for (size_t i = 0; i < windows.size(); ++i) {
    ops::Window& window = windows[i];
    const int64_t added = extra.empty() ? 0 : checked_size("output_padding", extra[i], 0);
    if (!wanted.empty() || padding >= AutoPad::same_upper) {
      const int64_t scaled = Shape{x.shape()[i + 1], window.stride}.elements();
      const int64_t outputs =
          wanted.empty() ? scaled : checked_size("output_shape", wanted[wanted.size() - sizes.size() + i], 0);
      const int64_t total = scaled - window.stride + window.extent() + added - outputs;
      window.before = std::max<int64_t>(padding == AutoPad::same_upper ? total / 2 : total - total / 2, 0);
      window.after = total - window.before;
    }
    window.after -= added;
  }
  return {to_channels_first(ops::conv_transpose(x, weights, c.maybe(2), windows, groups))};
}

Values causal_conv_with_state(const Call& c) {
  const Value x = ranked(c.in(0), 3, 3);
  const Value weights = to_channels_last(ranked(c.in(1), 3, 3));
  const ops::Window window{.size = checked_size("the kernel's size", weights.dim(1)),
                           .dilation = c.size("dilation", 1)};
  const Shape history{x.dim(0), x.dim(1), window.extent() - 1};
  const Value past = c.maybe(3) ? c.in(3) : ops::full(c.graph(), history, 0, x.element());
  require(past.shape() == history, "the state has shape {} where {} is needed", past.shape(), history);
  const Value samples = ops::concat(std::array{past, x}, 2);
  Value y = ops::conv(to_channels_last(samples), weights, c.maybe(2), {window}, x.dim(1));
  if (c.choice("activation", {"none", "silu", "swish"}) != 0) y = ops::unary(Fn::silu, y);
  return {to_channels_first(y), ops::slice(samples, 2, {.start = x.dim(2)})};
}

Values col_to_image(const Call& c) {
  const Value x = ranked(c.in(0), 3, 3);
  const Shape image = to_shape(c.in(1).ints());
  const Shape block = to_shape(c.in(2).ints());
  require(image.size() == block.size(), "blocks of {} do not fit an image of {}", block, image);
  const Value positions = window_positions(c.graph(), image, declared_windows(c, block));
  const int64_t taps = block.elements();
  const Shape planes{x.dim(0), x.dim(1) / taps};
  const Value columns = ops::transpose(ops::reshape(x, planes + Shape{taps, x.dim(2)}), {3, 2, 0, 1});
  // What falls on the padding goes to a spare position at the end.
  const Value zeros = ops::full(c.graph(), Shape{image.elements() + 1} + planes, 0, ops::dequantize(x).element());
  const Value sums = ops::scatter_nd(zeros, ops::reshape(positions, {-1, taps, 1}), columns, Fn::add);
  return {ops::reshape(ops::move_axis(ops::slice(sums, 0, {0, image.elements()}), 0, -1), planes + image)};
}

}  // namespace

Operators convolution_operators() {
  return {
      {"CausalConvWithState", widened<causal_conv_with_state>},
      {"Col2Im", widened<col_to_image>},
      {"Conv", conv},
      {"ConvInteger", conv_integer, {always(DType::i32)}},
      {"ConvTranspose", conv_transpose},
      {"QLinearConv", quantized_conv, {like(7)}},
      {"com.microsoft.QLinearConv", quantized_conv, {like(7)}},
  };
}

}  // namespace dunnock::import::onnx
