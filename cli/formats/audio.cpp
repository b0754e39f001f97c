#include <sndfile.hh>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <spanstream>

#include "formats/media.hpp"
#include "tensors.hpp"
#include "terminal.hpp"

namespace dunnock::cli {
namespace {

using Samples = std::vector<float>;

/// What most models of speech and sound are trained on.
constexpr int kUsualRate = 16000;
constexpr double kFullScale16 = 32768;
/// The resampling filter reaches over so many zeros of the sinc to each side, which keeps aliases some 70 dB down.
constexpr double kZeroCrossings = 32;
/// Its cut-off, as a share of the lower Nyquist frequency. The rest is room for the transition.
constexpr double kPassBand = 0.92;

/// Where an input keeps a sound's axes.
struct SoundLayout {
  size_t time_axis = 0;
  size_t channels = 1;
  bool planar = false;
};

/// Time is the one axis that is longer than 1, or of those that are open, the last. An axis of 2 beside it is stereo.
SoundLayout sound_layout(const TensorInfo& input) {
  const Shape& shape = input.shape;
  const bool holds_samples = is_float(input.dtype) || input.dtype == DType::i16;
  const auto long_axes = std::ranges::count_if(shape, [](int64_t size) { return size > 2; });
  const auto pairs = std::ranges::count(shape, 2);
  const auto pair_axis = static_cast<size_t>(std::ranges::find(shape, 2) - shape.begin());
  for (size_t axis = shape.size(); holds_samples && long_axes <= 1 && pairs <= 1 && axis-- > 0;) {
    if (long_axes == 1 ? shape[axis] > 2 : shape[axis] < 0) return {axis, pairs == 1 ? 2U : 1U, pair_axis < axis};
  }
  refuse("input '{}' is {}, which is not a run of float or 16-bit samples. If it takes features, give them as .npy",
         input.name, show_type(input));
}

/// How libsndfile reads a std::istream.
SF_VIRTUAL_IO stream_reader() {
  static constexpr auto kIn = [](void* stream) { return static_cast<std::ispanstream*>(stream)->rdbuf(); };
  static constexpr auto kTell = [](void* in) -> sf_count_t {
    return kIn(in)->pubseekoff(0, std::ios::cur, std::ios::in);
  };
  return {.get_filelen = [](void* in) -> sf_count_t { return std::ssize(kIn(in)->span()); },
          .seek = [](sf_count_t offset, int whence, void* in) -> sf_count_t {
            const sf_count_t size = std::ssize(kIn(in)->span());
            const sf_count_t from = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? kTell(in) : size;
            return kIn(in)->pubseekpos(std::min(from + offset, size), std::ios::in);  // a chunk may claim to be longer
          },
          .read = [](void* to, sf_count_t count, void* in) -> sf_count_t {
            return kIn(in)->sgetn(static_cast<char*>(to), count);
          },
          .tell = kTell};
}

/// Each is the file's own channel, or else the mean of them all.
std::vector<Samples> read_channels(SndfileHandle& sound, size_t count) {
  std::vector<Samples> channels(count);
  Samples frame(static_cast<size_t>(sound.channels()));
  while (sound.readf(frame.data(), 1) == 1) {
    float sum = 0;
    for (const float sample : frame) sum += sample;
    for (size_t c = 0; c < count; ++c)
      channels[c].push_back(frame.size() == count ? frame[c] : sum / static_cast<float>(frame.size()));
  }
  return channels;
}

/// The first `count` samples at `ratio` times the rate, through a sinc under a Blackman window.
Samples resample(const Samples& source, double ratio, size_t count) {
  constexpr double kPi = std::numbers::pi;
  const double band = kPassBand * std::min(ratio, 1.0);
  const double reach = kZeroCrossings / band;
  Samples result(count);
  for (size_t i = 0; i < count; ++i) {
    const double centre = static_cast<double>(i) / ratio;
    const auto end = std::min(source.size(), static_cast<size_t>(centre + reach) + 1);
    double sum = 0;
    for (auto j = static_cast<size_t>(std::max(0.0, std::ceil(centre - reach))); j < end; ++j) {
      const double phase = kPi * band * (static_cast<double>(j) - centre);
      const double turn = std::cos(phase / kZeroCrossings);
      sum += source[j] * (phase == 0 ? 1 : std::sin(phase) / phase) * (0.34 + 0.5 * turn + 0.16 * turn * turn);
    }
    result[i] = static_cast<float>(sum * band);
  }
  return result;
}

/// What an option asks for, or else what the model states. It warns if they differ.
std::optional<double> setting(const char* option, std::optional<double> asked, const char* key,
                              const std::map<std::string, std::string>& metadata) {
  const auto entry = metadata.find(key);
  const double stated = entry == metadata.end() ? 0 : std::strtod(entry->second.c_str(), nullptr);
  if (!(stated >= 1 && stated <= INT32_MAX)) return asked;
  if (asked && *asked != stated) warn(text("{} is {:g}, but the model states {:g}", option, *asked, stated));
  return asked.value_or(stated);
}

}  // namespace

Prepared audio_input(std::string_view file, const TensorInfo& input, const std::map<std::string, std::string>& metadata,
                     const SoundOptions& options) {
  const SoundLayout layout = sound_layout(input);
  std::ispanstream stream{std::span(file)};
  SF_VIRTUAL_IO reader = stream_reader();
  SndfileHandle sound(reader, &stream);
  if (sound.error() != 0) refuse("it cannot be read as a WAV ({})", sound.strError());
  std::vector<Samples> channels = read_channels(sound, layout.channels);
  if (channels[0].empty()) refuse("it has no samples");
  std::vector steps{text("{} samples at {} Hz", channels[0].size(), sound.samplerate())};
  if (std::cmp_not_equal(sound.channels(), layout.channels))
    steps.push_back(text("mixed from {} channel(s) to {}", sound.channels(), layout.channels));

  const std::optional<double> rate = setting("--rate", options.rate, "sample_rate", metadata);
  const double ratio = rate.value_or(sound.samplerate()) / sound.samplerate();
  if (ratio != 1) steps.push_back(text("resampled to {}{:g} Hz", options.rate ? "" : "the model's ", *rate));
  if (!rate && sound.samplerate() != kUsualRate) steps.emplace_back("not resampled (give the model's rate as --rate)");

  const int64_t length = std::llround(std::ceil(static_cast<double>(channels[0].size()) * ratio));
  Shape shape = input.shape;
  if (shape[layout.time_axis] < 0) shape[layout.time_axis] = length;
  std::ranges::replace(shape, -1, 1);
  const int64_t wanted = shape[layout.time_axis];
  if (wanted != length)
    steps.push_back(text("{} to {} samples", length > wanted ? "cut" : "padded with silence", wanted));

  const bool integers = input.dtype == DType::i16 && !input.quantization;
  const double scale =
      setting("--sample-scale", options.scale, "sample_scale", metadata).value_or(integers ? kFullScale16 : 1);
  steps.push_back(text("as {} in [-{:g}, {:g}]", to_string(input.dtype), scale, scale));

  const Tensor reals = Tensor::zeros(DType::f32, shape);
  const std::span<float> out = reals.values<float>();
  const auto count = static_cast<size_t>(std::min(wanted, length));
  for (size_t c = 0; c < channels.size(); ++c) {
    const Samples samples = ratio == 1 ? std::move(channels[c]) : resample(channels[c], ratio, count);
    for (size_t i = 0; i < count; ++i) {
      const auto value = static_cast<float>(samples[i] * scale);
      out[layout.planar ? c * wanted + i : i * channels.size() + c] = integers ? std::nearbyint(value) : value;
    }
  }
  return {from_float(reals, input.dtype, quantization_of(input)), std::move(steps)};
}

}  // namespace dunnock::cli
