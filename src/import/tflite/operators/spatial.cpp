// Convolution, pooling and resizing.
#include "ops/spatial.hpp"

#include <algorithm>
#include <cmath>

#include "import/tflite/operators/custom_options.hpp"
#include "import/tflite/operators/table.hpp"
#include "ops/norms.hpp"

namespace dunnock::import::tflite {
namespace {

using ir::Window;
using ops::Windows;

/// A window for each spatial axis of `image`, padded as asked.
Windows windows_over(const Shape& image, fb::Padding padding, const Shape& sizes, const Shape& strides,
                     const Shape& dilations = {1, 1, 1}) {
  require(image.size() == strides.size() + 2 && sizes.size() == strides.size(),
          "a window of {} with strides {} does not fit {}", sizes, strides, image);
  require(padding == fb::Padding::same || padding == fb::Padding::valid, "there is no padding {}",
          static_cast<int>(padding));
  Windows windows;
  for (size_t i = 0; i < strides.size(); ++i) {
    const Window window{sizes[i], strides[i], dilations[i]};
    require(window.size > 0 && window.size <= INT32_MAX && window.stride > 0 && window.dilation > 0,
            "a window of {} with strides {} and dilations {} is not valid", sizes, strides,
            dilations.sub(0, strides.size()));
    windows.push_back(padding == fb::Padding::same ? ops::pad_same(window, image[i + 1]) : window);
  }
  return windows;
}

/// The spatial sizes of weights [outputs, spatial..., inputs].
Shape taps_of(Value weights) { return weights.shape().sub(1, weights.shape().size() - 1); }

template <class Options>
Shape strides_of(const Options& options) {
  if constexpr (requires { options.stride_z; }) return {options.stride_z, options.stride_y, options.stride_x};
  return {options.stride_y, options.stride_x};
}

template <class Options>
Shape dilations_of(const Options& options) {
  if constexpr (requires { options.dilation_z; }) {
    return {options.dilation_z, options.dilation_y, options.dilation_x};
  } else if constexpr (requires { options.dilation_y; }) {
    return {options.dilation_y, options.dilation_x};
  }
  return {1, 1};
}

/// `order` puts the axes of the stored weights as [outputs, spatial..., inputs / groups].
template <class Options>
Value convolve(const Call& op, const Shape& order) {
  const auto& options = op.options<Options>();
  const Value x = op[0];
  const Value weights = ops::transpose(weights_for(x, op, 1), order);
  const Windows windows =
      windows_over(x.shape(), options.padding, taps_of(weights), strides_of(options), dilations_of(options));
  require(weights.dim(-1) > 0 && x.dim(-1) % weights.dim(-1) == 0, "weights of {} do not fit an input of {}",
          op[1].shape(), x.shape());
  const int64_t groups = x.dim(-1) / weights.dim(-1);
  return activate(ops::conv(x, weights, bias_for(x, weights, op, 2), windows, groups), options.activation);
}

/// Sets each window's padding after the image so that its transpose gives `sizes`.
Value convolve_back(Value x, Value weights, Value bias, Windows windows, const Shape& sizes) {
  require(x.shape().size() == sizes.size() + 2, "an output of {} does not fit an input of {}", sizes, x.shape());
  for (size_t i = 0; i < windows.size(); ++i) {
    Window& window = windows[i];
    window.after =
        Shape{x.shape()[i + 1], window.stride}.elements() - window.stride + window.extent() - window.before - sizes[i];
  }
  return ops::conv_transpose(x, weights, bias, std::move(windows));
}

/// The padding is that of the convolution which takes the output back to the input.
template <class Options>
Value transposed(const Call& op, const Shape& order) {
  const auto& options = op.options<Options>();
  const Value x = op[2];
  const Value weights = ops::transpose(weights_for(x, op, 1), order);
  const Shape output = op.dims(0, x.rank());
  require(output.elements() > 0, "it cannot give an output of {}", output);
  const Windows windows =
      windows_over(output, options.padding, taps_of(weights), strides_of(options), dilations_of(options));
  const Value y = convolve_back(x, weights, bias_for(x, weights, op, 3), windows, output.sub(1, output.size() - 1));
  return activate(y, options.activation);
}

/// MediaPipe's options are TFLite's C structs, which count paddings from 1.
fb::Padding struct_padding(int64_t field) {
  require(field == 1 || field == 2, "there is no padding {}", field);
  return field == 1 ? fb::Padding::same : fb::Padding::valid;
}

/// SAME padding trims as much as would pad a convolution over the input.
Results transposed_with_bias(const Call& op) {
  const Shape fields = struct_options(op, 3);
  const Windows windows =
      windows_over(op[0].shape(), struct_padding(fields[0]), taps_of(op[1]), {fields[2], fields[1]});
  return ops::conv_transpose(op[0], op[1], op[2], windows);
}

Value average(Value x, const Windows& windows) { return ops::average_pool(x, windows); }
Value root_mean_square(Value x, const Windows& windows) { return ops::lp_pool(x, windows, 2, true); }

using Pooling = Value (*)(Value, const Windows&);

template <Pooling kPool>
Results pool(const Call& op) {
  const auto& options = op.options<fb::Pool>();
  const Shape sizes{options.size_y, options.size_x};
  return activate(kPool(op[0], windows_over(op[0].shape(), options.padding, sizes, strides_of(options))),
                  options.activation);
}

template <Pooling kPool>
Results pool_3d(const Call& op) {
  const NamedOptions options(op);
  const std::string layout = options.string("data_format");
  require<UnsupportedError>(layout.empty() || layout == "NDHWC", "the data format {} is not supported", layout);
  const std::string padding = options.string("padding");
  require(padding == "SAME" || padding == "VALID", "there is no padding '{}'", padding);
  return kPool(op[0], windows_over(op[0].shape(), padding == "SAME" ? fb::Padding::same : fb::Padding::valid,
                                   options.ints("ksize").sub(1, 4), options.ints("strides").sub(1, 4)));
}

/// MediaPipe's poolings pass each maximum's position within its window, row by row, as a float.
struct IndexedPool {
  explicit IndexedPool(const Call& op) {
    const Shape fields = struct_options(op, 6);
    padding = struct_padding(fields[0]);
    strides = {fields[2], fields[1]};
    sizes = {fields[4], fields[3]};
    require(fields[5] >= 0 && fields[5] <= static_cast<int>(fb::Activation::MAX), "there is no activation {}",
            fields[5]);
    activation = static_cast<fb::Activation>(fields[5]);
    constexpr int64_t kLargestWindow = 1024;  // Each position is a step of its own.
    require<UnsupportedError>(sizes.elements() <= kLargestWindow, "a window of {} is too large", sizes);
  }

  fb::Padding padding;
  Shape strides, sizes;
  fb::Activation activation;
};

Results max_pool_with_positions(const Call& op) {
  const IndexedPool options(op);
  const Windows windows = windows_over(op[0].shape(), options.padding, options.sizes, options.strides);
  const Value greatest = ops::max_pool(op[0], windows);
  const Value padded =
      ops::pad(op[0], {0, windows[0].before, windows[1].before, 0}, {0, windows[0].after, windows[1].after, 0},
               ir::PadMode::constant, ops::scalar(op.graph(), -ops::kInfinity));
  const auto tap = [&](size_t axis, int64_t first) {
    return ops::Range{first, first + greatest.shape()[axis + 1] * windows[axis].stride, windows[axis].stride};
  };
  // From the last position to the first, so that the first of equals wins. The tenth makes truncation safe.
  constexpr double kMargin = 0.1;
  Value positions = ops::full(op.graph(), greatest.shape(), kMargin);
  for (int64_t at = greatest.elements() == 0 ? -1 : options.sizes.elements() - 1; at >= 0; --at) {
    const std::vector<ops::Range> ranges{{}, tap(0, at / windows[1].size), tap(1, at % windows[1].size)};
    const Value here = ops::binary(Fn::equal, ops::slice(padded, ranges), greatest);
    positions = ops::select(here, ops::scalar(op.graph(), static_cast<double>(at) + kMargin), positions);
  }
  return {activate(greatest, options.activation), positions};
}

Results max_unpool(const Call& op) {
  const IndexedPool options(op);
  const Value x = op[0];
  require(x.rank() == 4 && op[1].shape() == x.shape(), "positions of {} do not fit {}", op[1].shape(), x.shape());
  require<UnsupportedError>(options.sizes == options.strides, "windows of {} with strides {} are not supported",
                            options.sizes, options.strides);
  // Each element becomes a window: [batch, height, window row, width, window column, channels].
  const Value own = ops::reshape(ops::iota(op.graph(), options.sizes.elements(), DType::i32),
                                 {options.sizes[0], 1, options.sizes[1], 1});
  const Value here = ops::binary(Fn::equal, ops::unsqueeze(ops::convert(op[1], DType::i32), {2, 4}), own);
  const Value spread = ops::select(here, ops::unsqueeze(x, {2, 4}), ops::scalar_like(x, 0));
  return ops::reshape(spread, {x.dim(0), x.dim(1) * options.sizes[0], x.dim(2) * options.sizes[1], x.dim(3)});
}

/// Where each output falls in the input, in float32 as TFLite has it.
std::vector<float> sample_positions(int64_t inputs, int64_t outputs, bool nearest, bool align_corners,
                                    bool half_pixel) {
  const int64_t ends = align_corners && outputs > 1 ? 1 : 0;
  const float scale = static_cast<float>(inputs - ends) / static_cast<float>(outputs - ends);
  const float offset = half_pixel ? 0.5F : 0.0F;
  return ops::list_positions(outputs, [&](int64_t i) {
    const float position = (static_cast<float>(i) + offset) * scale;
    const float whole = align_corners ? std::round(position) : std::floor(position);
    return nearest ? whole : position - offset;
  });
}

template <class Options>
Results resize(const Call& op) {
  constexpr bool kNearest = std::is_same_v<Options, fb::Nearest>;
  constexpr int64_t kLongestSide = 1 << 24;  // Float32 cannot tell the positions of a longer one apart.
  const auto& options = op.options<Options>();
  const Shape size = op.dims(1, 2);
  require(op[0].rank() == 4 && size.elements() > 0 && std::ranges::max(size) <= kLongestSide,
          "it cannot resize {} to {}", op[0].shape(), size);
  const auto positions = [&](size_t i) {
    return sample_positions(op[0].shape()[i + 1], size[i], kNearest, options.align_corners, options.half_pixel);
  };
  return ops::resize(op[0], positions(0), positions(1), kNearest);
}

}  // namespace

Rows spatial_operators() {
  return {
      {Code::AVERAGE_POOL_2D, pool<average>},
      {Code::CONV_2D, [](const Call& op) -> Results { return convolve<fb::Conv>(op, {0, 1, 2, 3}); }},
      {Code::CONV_3D, [](const Call& op) -> Results { return convolve<fb::Conv3d>(op, {4, 0, 1, 2, 3}); }},
      {Code::CONV_3D_TRANSPOSE, [](const Call& op) -> Results { return transposed<fb::Conv3d>(op, {3, 0, 1, 2, 4}); }},
      {Code::DEPTHWISE_CONV_2D, [](const Call& op) -> Results { return convolve<fb::Depthwise>(op, {3, 1, 2, 0}); }},
      {Code::L2_POOL_2D, pool<root_mean_square>},
      {Code::MAX_POOL_2D, pool<ops::max_pool>},
      {Code::RESIZE_BILINEAR, resize<fb::Bilinear>},
      {Code::RESIZE_NEAREST_NEIGHBOR, resize<fb::Nearest>},
      {Code::TRANSPOSE_CONV, [](const Call& op) -> Results { return transposed<fb::TransposeConv>(op, {0, 1, 2, 3}); }},
      {"AveragePool3D", pool_3d<average>},
      {"Convolution2DTransposeBias", transposed_with_bias},
      {"MaxPool3D", pool_3d<ops::max_pool>},
      {"MaxPoolingWithArgmax2D", max_pool_with_positions},
      {"MaxUnpooling2D", max_unpool},
  };
}

}  // namespace dunnock::import::tflite
