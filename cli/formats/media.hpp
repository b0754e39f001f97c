// Pictures and sounds as a model's input.
#pragma once

#include <string_view>

#include "dunnock/info.hpp"
#include "options.hpp"

namespace dunnock::cli {

struct Prepared {
  Tensor tensor;
  std::vector<std::string> steps{};  ///< What the file was, and then what was done to it.
};

/// A picture, resized, laid out and normalised for `input`. A height or width that is left open takes the picture's.
Prepared image_input(std::string_view file, const TensorInfo& input, const ImageOptions& options);

/// A sound, with the channels, rate, length and scale that `input` takes, by the options or else the model's metadata.
Prepared audio_input(std::string_view file, const TensorInfo& input, const std::map<std::string, std::string>& metadata,
                     const SoundOptions& options);

}  // namespace dunnock::cli
