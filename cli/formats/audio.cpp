#include <sndfile.hh>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "formats/media.hpp"
#include "terminal.hpp"

namespace dunnock::cli {
namespace {

/// What most models of speech and sound are trained on. A model's file does not say.
constexpr int kUsualRate = 16000;

/// The one axis that is longer than 1. Of those that are open, the last.
size_t time_axis(const TensorInfo& input) {
  const Shape& shape = input.shape;
  const auto long_axes = std::ranges::count_if(shape, [](int64_t size) { return size > 1; });
  const bool holds_samples = input.dtype <= DType::bf16 || input.dtype == DType::i16;
  for (size_t axis = shape.size(); holds_samples && long_axes <= 1 && axis-- > 0;) {
    if (long_axes == 1 ? shape[axis] > 1 : shape[axis] < 0) return axis;
  }
  refuse("input '{}' is {}, which is not a run of float or 16-bit samples. If it takes features, give them as .npy",
         input.name, show_type(input));
}

}  // namespace

Tensor audio_input(const std::filesystem::path& path, const TensorInfo& input) {
  const size_t axis = time_axis(input);
  SndfileHandle sound(path.string());
  if (sound.error() != 0) refuse("it cannot be read as a WAV ({})", sound.strError());
  if (sound.frames() == 0) refuse("it has no samples");
  if (sound.samplerate() != kUsualRate) {
    warn(text("{} is at {} Hz and is not resampled: the model must expect that rate", path.string(),
              sound.samplerate()));
  }

  Shape shape = Shape::filled(input.shape.size(), 1);
  shape[axis] = input.shape[axis] < 0 ? sound.frames() : input.shape[axis];
  if (shape[axis] != sound.frames()) {
    warn(text("{} has {} samples, and is {} to the {} that input '{}' takes", path.string(), sound.frames(),
              sound.frames() > shape[axis] ? "cut" : "padded with silence", shape[axis], input.name));
  }

  const bool raw_integers = input.dtype == DType::i16 && !input.quantization;
  const Tensor samples = Tensor::zeros(DType::f32, shape);
  std::vector<float> frame(static_cast<size_t>(sound.channels()));
  for (float& sample : samples.values<float>()) {
    if (sound.readf(frame.data(), 1) != 1) break;
    sample = std::accumulate(frame.begin(), frame.end(), 0.0F) / static_cast<float>(frame.size());
    if (raw_integers) sample = std::nearbyint(sample * 32768);
  }
  return from_float(samples, input.dtype, input.quantization ? &*input.quantization : nullptr);
}

}  // namespace dunnock::cli
