#include "kernels/stager.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/plane.hpp"

namespace dunnock::kernels {

Stager::Stager(const Kernels& kernels, const ConvSpec& spec, Arithmetic arithmetic)
    : spec_(spec),
      convert_(arithmetic == Arithmetic::halves                               ? kernels.to_halves
               : arithmetic == Arithmetic::words && is_byte(spec.input.dtype) ? kernels.widen
                                                                              : nullptr),
      width_(spec.padded_width()),
      pixel_bytes_(spec.input.channels * kLaneBytes / group_of(arithmetic)),
      zero_(spec.zero_pattern(arithmetic)) {}

void Stager::stage(const Operand& input, Range rows, std::byte* to) const {
  const Window& window = spec_.window[0];
  const Image& image = spec_.input;
  const int64_t top = window.position(rows.first % spec_.result.height, 0);
  const int64_t image_start = rows.first / spec_.result.height * image.height;
  const bool skips = window.stride > window.extent();
  // Lines with no padding of their own go many at a time, which matters when they are short.
  const bool joins = !skips && width_ == image.width && spec_.window[1].before == 0 && image.is_uniform();
  for (int64_t line = 0, lines = lines_for(rows.size()); line < lines; ++line, to += line_bytes()) {
    if (skips && line % window.stride >= window.extent()) continue;
    const int64_t source = padded_source(top + line, image.height, spec_.padding);
    if (source < 0 || source != top + line || !joins) {
      source < 0 ? fill(to, width_) : stage_line(input.row(image_start + source, image.row_stride), to);
      continue;
    }
    const int64_t run = std::min({lines - line, image.height - source, input.rows_from(image_start + source)});
    copy(input.row(image_start + source, image.row_stride), run * width_, to);
    line += run - 1;
    to += (run - 1) * line_bytes();
  }
}

/// It may write up to three bytes more, which the next write covers.
void Stager::fill(std::byte* to, int64_t pixels) const {
  fill_lanes(to, ceil_div(pixels * pixel_bytes_, kLaneBytes), zero_);
}

void Stager::copy(const std::byte* from, int64_t pixels, std::byte* to) const {
  const Image& image = spec_.input;
  const bool dense = image.pixel_stride == image.pixel_bytes();
  if (image.plane_stride != 0) {
    return copy_plane({to, pixel_bytes_, kLaneBytes},
                      {const_cast<std::byte*>(from), image.pixel_stride, image.plane_stride}, pixels, image.channels,
                      kLaneBytes);
  }
  if (convert_ == nullptr) {
    return dense ? void(std::memcpy(to, from, pixels * pixel_bytes_))
                 : copy_plane({to, 0, pixel_bytes_}, {const_cast<std::byte*>(from), 0, image.pixel_stride}, 1, pixels,
                              pixel_bytes_);
  }
  for (int64_t run = 0; run < (dense ? 1 : pixels); ++run) {
    convert_(from + run * image.pixel_stride, (dense ? pixels : 1) * image.channels,
             reinterpret_cast<int16_t*>(to + run * pixel_bytes_));
  }
}

void Stager::stage_line(const std::byte* from, std::byte* to) const {
  const int64_t before = std::min(spec_.window[1].before, width_);
  const int64_t end = std::min(before + spec_.input.width, width_);
  const auto pad = [&](int64_t first, int64_t last) {
    if (spec_.padding == PadMode::constant) return fill(to + first * pixel_bytes_, last - first);
    for (int64_t x = first; x < last; ++x) {
      copy(
          from + padded_source(x - spec_.window[1].before, spec_.input.width, spec_.padding) * spec_.input.pixel_stride,
          1, to + x * pixel_bytes_);
    }
  };
  if (before > 0) pad(0, before);
  copy(from, end - before, to + before * pixel_bytes_);
  if (end < width_) pad(end, width_);
}

}  // namespace dunnock::kernels
