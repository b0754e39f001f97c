// Pictures and sounds as a model's input.
#pragma once

#include <string_view>

#include "dunnock/info.hpp"
#include "options.hpp"

namespace dunnock::cli {

/// A picture, resized, laid out and normalised for `input`. A height or width that is left open takes the picture's.
Tensor image_input(std::string_view file, const TensorInfo& input, const ImageOptions& options);

/// A sound's samples, mixed to one channel, in [-1, 1] or as 16-bit integers. It warns if it cuts or pads them.
Tensor audio_input(const std::filesystem::path& path, const TensorInfo& input);

}  // namespace dunnock::cli
