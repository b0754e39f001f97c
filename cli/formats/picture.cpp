#include "formats/picture.hpp"

#include <libexif/exif-data.h>
#include <stb/stb_image.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <numeric>
#include <string>

#include "terminal.hpp"

namespace dunnock::cli {
namespace {

/// Feeds stb_image, which by itself would take the missing part of a cut file as zeros.
struct Source {
  std::string_view rest;
  bool overrun = false;

  static int read(void* user, char* out, int wanted) {
    auto& self = *static_cast<Source*>(user);
    self.overrun |= self.rest.empty();
    const size_t count = self.rest.copy(out, static_cast<size_t>(wanted));
    self.rest.remove_prefix(count);
    return static_cast<int>(count);
  }
  static void skip(void* user, int count) {
    auto& self = *static_cast<Source*>(user);
    self.rest.remove_prefix(std::min(static_cast<size_t>(count), self.rest.size()));
  }
  static int ended(void* user) { return static_cast<Source*>(user)->rest.empty() ? 1 : 0; }
};

/// The EXIF orientation: 1 to 8, where 1 is upright.
int orientation_of(std::string_view file) {
  using namespace std::string_view_literals;
  std::string chunk;  // libexif finds the data in a JPEG, but must be handed that of a PNG
  if (file.starts_with("\x89PNG")) {
    const size_t at = std::min(file.find("eXIfMM\0*"sv), file.find("eXIfII*\0"sv));
    if (at == std::string_view::npos) return 1;
    file = chunk.append("Exif\0\0"sv).append(file.substr(at + 4));
  }
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(file.data()), static_cast<unsigned>(file.size())),
      exif_data_unref);
  const ExifEntry* entry = exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

/// The weights with which a run of source pixels makes one new pixel.
struct Taps {
  int64_t first = 0;
  std::vector<float> weights;
};

/// For `count` new pixels that cover the middle `part` of `size` source pixels.
std::vector<Taps> triangle_filter(int64_t size, double part, int64_t count) {
  const double step = part / static_cast<double>(count);
  const double radius = std::max(step, 1.0);
  std::vector<Taps> filter(static_cast<size_t>(count));
  double centre = (static_cast<double>(size) - part + step) / 2 - 0.5;
  for (Taps& taps : filter) {
    taps.first = std::max<int64_t>(0, std::llround(std::ceil(centre - radius)));
    const int64_t last = std::min<int64_t>(size - 1, std::llround(std::floor(centre + radius)));
    for (int64_t i = taps.first; i <= last; ++i) {
      taps.weights.push_back(static_cast<float>(1 - std::abs(static_cast<double>(i) - centre) / radius));
    }
    const float total = std::accumulate(taps.weights.begin(), taps.weights.end(), 0.0F);
    for (float& weight : taps.weights) weight /= total;
    centre += step;
  }
  return filter;
}

/// Resamples each row and writes it as a column, so that doing it twice resamples both axes.
Picture resample_transposed(const Picture& source, double part_width, int64_t width) {
  const std::vector<Taps> filter = triangle_filter(source.width, part_width, width);
  Picture out(width, source.height, source.channels);
  for (int64_t y = 0; y < source.height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const Taps& taps = filter[static_cast<size_t>(x)];
      for (int64_t c = 0; c < source.channels; ++c) {
        float sum = 0.5F;
        int64_t from = taps.first;
        for (const float weight : taps.weights) sum += weight * static_cast<float>(source.at(y, from++)[c]);
        out.at(x, y)[c] = static_cast<uint8_t>(std::min(sum, 255.0F));
      }
    }
  }
  return out;
}

}  // namespace

const char* colours_of(int channels) { return std::array{"grey", "grey and alpha", "RGB", "RGBA"}.at(channels - 1); }

Picture decode_picture(std::string_view file, int channels, std::vector<std::string>& steps) {
  constexpr stbi_io_callbacks kCallbacks{Source::read, Source::skip, Source::ended};
  Source source{file};
  int width = 0, height = 0, stored_channels = 0;
  const std::unique_ptr<uint8_t, void (*)(void*)> pixels(
      stbi_load_from_callbacks(&kCallbacks, &source, &width, &height, &stored_channels, channels), stbi_image_free);
  if (source.overrun) refuse("it is cut short");
  if (!pixels) refuse("it cannot be read as a JPEG, PNG or BMP ({})", stbi_failure_reason());
  if (width <= 0 || height <= 0) refuse("it has no pixels");

  const int orientation = orientation_of(file);
  steps.push_back(text("{} x {} {}", width, height, colours_of(stored_channels)));
  if (orientation != 1) steps.emplace_back("turned upright");
  const bool transposed = orientation >= 5;
  const bool mirrored = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool flipped = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Picture upright(transposed ? width : height, transposed ? height : width, channels);
  const uint8_t* from = pixels.get();
  for (int row = 0; row < height; ++row) {
    for (int column = 0; column < width; ++column, from += channels) {
      const int y = flipped ? height - 1 - row : row;
      const int x = mirrored ? width - 1 - column : column;
      std::copy_n(from, channels, transposed ? upright.at(x, y) : upright.at(y, x));
    }
  }
  return upright;
}

Picture resample(const Picture& picture, double part_height, double part_width, int64_t height, int64_t width) {
  return resample_transposed(resample_transposed(picture, part_width, width), part_height, height);
}

}  // namespace dunnock::cli
