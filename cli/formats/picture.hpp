// Decoding and resampling pictures.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dunnock::cli {

/// Rows of interleaved 8-bit channels: grey, RGB or RGBA.
struct Picture {
  int64_t height = 0, width = 0, channels = 0;
  std::vector<uint8_t> pixels;

  Picture(int64_t rows, int64_t columns, int64_t depth)
      : height(rows), width(columns), channels(depth), pixels(static_cast<size_t>(rows * columns * depth)) {}
  uint8_t* at(int64_t y, int64_t x) { return pixels.data() + (y * width + x) * channels; }
  const uint8_t* at(int64_t y, int64_t x) const { return pixels.data() + (y * width + x) * channels; }
};

/// Decodes a JPEG, PNG or BMP, and turns it upright as its EXIF data says. It adds what it did to `steps`.
Picture decode_picture(std::string_view file, int channels, std::vector<std::string>& steps);

/// As "RGB".
const char* colours_of(int channels);

/// The middle `part_height` by `part_width` pixels of a picture, at a new size. The filter is bilinear, and widens when
/// it shrinks so that fine detail does not alias.
Picture resample(const Picture& picture, double part_height, double part_width, int64_t height, int64_t width);

}  // namespace dunnock::cli
