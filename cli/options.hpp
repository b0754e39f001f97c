// What the command line asks for.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "dunnock/session.hpp"

namespace dunnock::cli {

enum class Fit : uint8_t { stretch, crop, letterbox };

struct ImageOptions {
  Fit fit = Fit::stretch;
  bool bgr = false;
  std::vector<float> mean, stdev;  ///< One value, or one for each channel in the model's order.
};

struct SoundOptions {
  std::optional<double> rate;   ///< In Hz.
  std::optional<double> scale;  ///< The value of a sample at full scale.
};

struct Options {
  std::filesystem::path model;
  SessionOptions session;
  std::vector<std::filesystem::path> plugins;
  bool json = false;

  std::vector<std::filesystem::path> inputs;  ///< For the inputs that are not named, in order.
  std::vector<std::pair<std::string, std::filesystem::path>> named_inputs;
  ImageOptions image;
  SoundOptions sound;

  // run
  std::filesystem::path output_folder, labels;
  std::optional<size_t> top;

  // bench and profile
  std::optional<size_t> runs;
  double seconds = 2;
  std::filesystem::path trace;

  // inspect
  bool plan = false;
  std::filesystem::path dot;

  // check
  std::optional<double> tolerance;
};

}  // namespace dunnock::cli
