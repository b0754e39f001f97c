// Copies the input rows under a block of a convolution's output rows, with their padding and in the arithmetic's width,
// so that the kernel sees no edges.
#pragma once

#include "kernels/conv.hpp"

namespace dunnock::kernels {

class Stager {
 public:
  /// It keeps a reference to the spec.
  Stager(const Kernels& kernels, const ConvSpec& spec, Arithmetic arithmetic);

  int64_t pixel_bytes() const { return pixel_bytes_; }
  int64_t line_bytes() const { return width_ * pixel_bytes_; }
  int64_t lines_for(int64_t rows) const { return (rows - 1) * spec_.window[0].stride + spec_.window[0].extent(); }

  /// `rows` are within one image, and count from the start of the batch. Lines that no window meets are skipped.
  void stage(const Operand& input, Range rows, std::byte* to) const;

 private:
  void fill(std::byte* to, int64_t pixels) const;
  void copy(const std::byte* from, int64_t pixels, std::byte* to) const;
  void stage_line(const std::byte* from, std::byte* to) const;

  const ConvSpec& spec_;
  void (*convert_)(const std::byte* from, int64_t count, int16_t* to);
  int64_t width_, pixel_bytes_;
  uint32_t zero_;
};

}  // namespace dunnock::kernels
