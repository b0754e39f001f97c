// Fourier transforms, windows and mel filters.
#include <array>
#include <numbers>

#include "import/onnx/operators.hpp"
#include "import/onnx/operators/functions.hpp"
#include "import/onnx/operators/windows.hpp"
#include "ops/indexing.hpp"

namespace dunnock::import::onnx {
namespace {

/// [..., 1] or [..., 2] as (real, imaginary).
Value as_complex(Value x) {
  require(x.dim(-1) == 1 || x.dim(-1) == 2, "the last axis of {} must be real, or real and imaginary", x.shape());
  return ops::pad_axis(x, -1, 0, 2 - x.dim(-1));
}

/// Cut or padded with zeros to [..., length, parts].
Value with_length(Value x, int64_t length) { return ops::pad_axis(x, -2, 0, length - x.dim(-2)); }

Value forward(Value x, bool onesided) {
  const Value y = ops::fft(as_complex(x));
  return onesided ? ops::slice(y, -2, {0, y.dim(-2) / 2 + 1}) : y;
}

/// The real signal of `length` whose spectrum starts with x. The rest of that is its mirrored conjugate.
Value inverse_of_half(Value x, int64_t length) {
  const Value half = with_length(as_complex(x), length / 2 + 1);
  const Value conjugate = ops::convert(ops::constant(x.graph(), std::vector{1, -1}), half.element());
  const Value rest = ops::slice(half, -2, {(length - 1) / 2, 0, -1}) * conjugate;
  return ops::slice(ops::fft(ops::concat(std::array{half, rest}, -2), true), -1, {0, 1});
}

Values dft(const Call& c) {
  const int64_t given = c.opset() < 20 ? c.integer("axis", 1) : (c.maybe(2) ? c.scalar_in(2) : -2);
  const auto axis = static_cast<int64_t>(ops::wrap_axis(given, c.in(0).rank()));
  require(axis < c.in(0).rank() - 1, "the last axis holds the parts of complex numbers, and cannot be transformed");
  const Value x = ops::move_axis(ops::dequantize(c.in(0)), axis, -2);
  const bool inverse = c.flag("inverse");
  const bool onesided = c.flag("onesided");
  const int64_t natural = inverse && onesided ? 2 * (x.dim(-2) - 1) : x.dim(-2);
  const int64_t length = checked_size("the length", c.maybe(1) ? c.scalar_in(1) : natural);
  const Value y = !inverse
                      ? forward(with_length(x, length), onesided)
                      : (onesided ? inverse_of_half(x, length) : ops::fft(as_complex(with_length(x, length)), true));
  return {ops::move_axis(y, -2, axis)};
}

Values stft(const Call& c) {
  // PyTorch's older exporter leaves out the last axis of a real signal.
  const Value x = align_at(ranked(c.in(0), 2, 3), 0, 3);
  const Value window = c.maybe(2);
  const int64_t step = checked_size("frame_step", c.scalar_in(1));
  const int64_t length =
      checked_size("frame_length", c.maybe(3) ? c.scalar_in(3) : (window ? window.dim(0) : x.dim(1)));
  const Value positions = window_positions(c.graph(), {x.dim(1)}, {{.size = length, .stride = step}});
  const Value frames = ops::gather(x, positions, 1);
  return {forward(window ? frames * ops::reshape(window, {length, 1}) : frames, c.flag("onesided", true))};
}

/// a - b cos(t) + d cos(2 t), over one turn.
Value cosine_window(const Call& c, double a, double b, double d) {
  const int64_t size = checked_size("the size", c.scalar_in(0), 0);
  const auto period = static_cast<double>(c.flag("periodic", true) ? size : size - 1);
  const Value angles = ops::iota(c.graph(), size, DType::f64) * (2 * std::numbers::pi) / period;
  return a - ops::unary(Fn::cos, angles) * b + ops::unary(Fn::cos, angles * 2) * d;
}

Values hann_window(const Call& c) { return {cosine_window(c, 0.5, 0.5, 0)}; }
Values blackman_window(const Call& c) { return {cosine_window(c, 0.42, 0.5, 0.08)}; }
Values hamming_window(const Call& c) {
  if (c.opset() < 29) return {cosine_window(c, 25.0 / 46, 21.0 / 46, 0)};
  return {cosine_window(c, c.real("alpha", 0.54F), c.real("beta", 0.46F), 0)};
}

Values mel_weight_matrix(const Call& c) {
  constexpr double kCornerHertz = 700;  // The mel scale is a multiple of log(1 + hertz / 700).
  const int64_t bands = checked_size("num_mel_bins", c.scalar_in(0));
  const int64_t length = checked_size("dft_length", c.scalar_in(1));
  const auto real = [&](size_t i) { return ops::convert(ops::reshape(c.in(i), {}), DType::f64); };
  const Value low = ops::unary(Fn::log, real(3) / kCornerHertz + 1);
  const Value step = (ops::unary(Fn::log, real(4) / kCornerHertz + 1) - low) / static_cast<double>(bands + 2);
  const Value hertz =
      (ops::unary(Fn::exp, low + ops::iota(c.graph(), bands + 2, DType::f64) * step) - 1) * kCornerHertz;
  const Value edges = ops::unary(Fn::floor, hertz * static_cast<double>(length + 1) / real(2));

  // A triangle for each band, from the edge before its own to the one after.
  const Value center = ops::slice(edges, 0, {1, -1});
  const Value offset = ops::unsqueeze(ops::iota(c.graph(), length / 2 + 1, DType::f64), {1}) - center;
  const Value foot = ops::select(ops::binary(Fn::less, offset, 0.0), ops::slice(edges, 0, {0, -2}),
                                 ops::slice(edges, 0, {.start = 2}));
  return {
      ops::relu(1.0 - ops::unary(Fn::abs, offset) / ops::clamp(ops::unary(Fn::abs, foot - center), 1, ops::kInfinity))};
}

}  // namespace

Operators signal_operators() {
  const ResultType chosen{.attribute = "output_datatype"};
  return {
      {"BlackmanWindow", blackman_window, {chosen}},    {"DFT", widened<dft>},
      {"HammingWindow", hamming_window, {chosen}},      {"HannWindow", hann_window, {chosen}},
      {"MelWeightMatrix", mel_weight_matrix, {chosen}}, {"STFT", widened<stft>},
  };
}

}  // namespace dunnock::import::onnx
