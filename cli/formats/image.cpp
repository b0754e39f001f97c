#include <algorithm>
#include <array>
#include <cmath>

#include "formats/media.hpp"
#include "formats/picture.hpp"
#include "tensors.hpp"
#include "terminal.hpp"

namespace dunnock::cli {
namespace {

/// Where an input keeps a picture's axes.
struct ImageLayout {
  size_t height_axis = 0;  ///< The width follows it.
  int channels = 1;
  bool planar = false;
};

ImageLayout image_layout(const TensorInfo& input) {
  const Shape& shape = input.shape;
  const size_t rank = shape.size();
  const auto fits = [&](size_t height_axis, int64_t channels) {
    const auto spans = [](int64_t size) { return size > 1 || size < 0; };
    return (channels == 1 || channels == 3 || channels == 4) && spans(shape[height_axis]) &&
           spans(shape[height_axis + 1]);
  };
  if (rank == 4 && shape[0] > 1) refuse("input '{}' takes a batch of {} pictures, not one", input.name, shape[0]);
  if (rank == 3 || rank == 4) {
    if (fits(rank - 3, shape.back())) return {rank - 3, static_cast<int>(shape.back()), false};
    if (fits(rank - 2, shape[rank - 3])) return {rank - 2, static_cast<int>(shape[rank - 3]), true};
  }
  const bool grey = rank == 2 || (rank == 3 && shape[0] < 0);
  if (grey && shape[rank - 2] > 1 && shape[rank - 1] > 1) return {rank - 2, 1, true};
  const bool open = !input.has_rank || (rank > 2 && shape.back() < 0);
  refuse("input '{}' is {}, which is not the shape of a picture{}", input.name, show_type(input),
         open ? " until --shape gives its channels" : "");
}

Picture fit_picture(const Picture& picture, int64_t height, int64_t width, Fit fit) {
  const auto rows = static_cast<double>(picture.height);
  const auto columns = static_cast<double>(picture.width);
  const double down = static_cast<double>(height) / rows;
  const double across = static_cast<double>(width) / columns;
  if (fit == Fit::stretch) return resample(picture, rows, columns, height, width);
  if (fit == Fit::crop) {
    const double scale = std::max(down, across);
    return resample(picture, rows * down / scale, columns * across / scale, height, width);
  }
  const auto scaled = [&](double size) { return std::max<int64_t>(1, std::llround(size * std::min(down, across))); };
  const Picture inner = resample(picture, rows, columns, scaled(rows), scaled(columns));
  Picture framed(height, width, picture.channels);
  for (int64_t y = 0; y < inner.height; ++y) {
    std::copy_n(inner.at(y, 0), inner.width * inner.channels,
                framed.at(y + (height - inner.height) / 2, (width - inner.width) / 2));
  }
  return framed;
}

/// (pixel - mean) / stdev, for each channel, is the value to store: through the input's quantization, if `real`.
struct Scaling {
  std::vector<float> mean, stdev;
  bool real = true;
  std::string summary{};
};

std::vector<float> per_channel(std::vector<float> values, int channels, float otherwise, const char* option) {
  const auto count = static_cast<size_t>(channels);
  if (values.size() <= 1) values.assign(count, values.empty() ? otherwise : values[0]);
  if (values.size() != count) refuse("{} has {} values for {} channels", option, values.size(), channels);
  return values;
}

Scaling scaling_of(const TensorInfo& input, int channels, const ImageOptions& options) {
  const bool asked = !options.mean.empty() || !options.stdev.empty();
  const bool takes_pixels = size_of(input.dtype) == 1 || (!is_float(input.dtype) && !input.quantization);
  if (takes_pixels && !asked) {
    const auto count = static_cast<size_t>(channels);
    return {std::vector(count, input.dtype == DType::i8 ? 128.0F : 0.0F), std::vector(count, 1.0F), false,
            input.dtype == DType::i8 ? "pixels less 128" : "pixels as they are"};
  }
  if (!asked && input.mean.empty() && input.stdev.empty()) {
    refuse(
        "input '{}' is {}, and the model does not say how to scale pixels for it. Give --mean and --std: "
        "0 and 255 for [0, 1], 127.5 and 127.5 for [-1, 1], or 0 and 1 for the pixels as they are",
        input.name, to_string(input.dtype));
  }
  const std::vector<float>& mean = options.mean.empty() ? input.mean : options.mean;
  const std::vector<float>& stdev = options.stdev.empty() ? input.stdev : options.stdev;
  return {per_channel(mean, channels, 0, "--mean"), per_channel(stdev, channels, 1, "--std"), true,
          text("(pixel - {}) / {}{}", mean.empty() ? "0" : show_numbers(mean),
               stdev.empty() ? "1" : show_numbers(stdev), asked ? "" : " by the model's metadata")};
}

}  // namespace

Prepared image_input(std::string_view file, const TensorInfo& input, const ImageOptions& options) {
  const ImageLayout layout = image_layout(input);
  const Scaling scaling = scaling_of(input, layout.channels, options);
  std::vector<std::string> steps;
  const Picture original = decode_picture(file, layout.channels, steps);

  Shape shape = input.shape;
  int64_t& height = shape[layout.height_axis];
  int64_t& width = shape[layout.height_axis + 1];
  const auto in_proportion = [](int64_t size, int64_t to, int64_t from) {
    return std::max<int64_t>(1, size * to / from);
  };
  if (height < 0) height = width < 0 ? original.height : in_proportion(original.height, width, original.width);
  if (width < 0) width = in_proportion(original.width, height, original.height);
  shape[0] = std::abs(shape[0]);  // an open batch
  const Tensor reals(DType::f32, shape);
  const Picture picture = fit_picture(original, height, width, options.fit);

  const std::span<float> out = reals.values<float>();
  const auto channels = static_cast<size_t>(layout.channels);
  const size_t area = out.size() / channels;
  for (size_t c = 0; c < channels; ++c) {
    const size_t source = options.bgr && channels > 1 && c < 3 ? 2 - c : c;
    for (size_t i = 0; i < area; ++i) {
      const float pixel = picture.pixels[i * channels + source];
      out[layout.planar ? c * area + i : i * channels + c] = (pixel - scaling.mean[c]) / scaling.stdev[c];
    }
  }
  if (height != original.height || width != original.width) {
    constexpr std::array kFitted{"stretched", "scaled and cropped", "letterboxed"};
    steps.push_back(text("{} to {} x {}", kFitted.at(static_cast<size_t>(options.fit)), width, height));
  }
  const char* colours = !options.bgr || channels == 1 ? colours_of(layout.channels) : channels == 3 ? "BGR" : "BGRA";
  steps.push_back(text("as {} {}{}", to_string(input.dtype), colours, layout.planar && channels > 1 ? " planes" : ""));
  steps.push_back(scaling.summary);
  return {from_float(reals, input.dtype, scaling.real ? quantization_of(input) : nullptr), std::move(steps)};
}

}  // namespace dunnock::cli
