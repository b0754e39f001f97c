#include "backends/operator_table.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/table.hpp"

namespace dunnock::testing {
namespace {

using ops::Window;

/// Around every width of vector and of panel.
int64_t awkward(Sketch& s) {
  return s.one_of<int64_t>({1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 33, 48, 64, 65, 100});
}

Shape any_shape(Sketch& s, int64_t rank) {
  Shape shape;
  while (std::ssize(shape) < rank) shape.push_back(s.between(1, 6));
  if (rank > 0) shape[s.between(0, rank - 1)] = awkward(s);
  return shape;
}

Value any_input(Sketch& s, DType dtype, int64_t least_rank = 1) {
  return s.input(any_shape(s, s.between(least_rank, 4)), s.element(dtype));
}

Value any_image(Sketch& s, DType dtype, int64_t channels) {
  return s.input({s.one_of({1, 1, 2}), s.between(1, 10), s.one_of<int64_t>({1, 3, 4, 7, 8, 9, 14, 19}), channels},
                 s.element(dtype));
}

Window any_window(Sketch& s, int64_t size, int64_t inputs) {
  Window window{size, s.one_of({1, 1, 2, 2, 3}), s.one_of({1, 1, 1, 2})};
  if (s.chance(60) || window.extent() > inputs) return ops::pad_same(window, inputs, s.chance());
  window.before = s.between(0, size);
  window.after = s.between(0, size);
  return window;
}

/// The result in an element like the data's, as a quantized model would have it.
Value like(Sketch& s, Value result, DType dtype, double span = 4) {
  return ops::convert(result, s.element(dtype, span));
}

struct Parameters {
  Value weights, bias;
};

/// Weights with a scale per tensor or per channel, with or without a zero point, and a bias that suits them.
Parameters parameters(Sketch& s, Value x, const Shape& shape, int axis, bool constant = true) {
  const auto make = [&](const Shape& dims, const Element& e) {
    return constant ? s.constant(dims, e) : s.input(dims, e);
  };
  const int64_t channels = shape[axis];
  if (!x.element().quantized()) return {make(shape, DType::f32), s.chance(80) ? make({channels}, DType::f32) : Value()};
  const DType dtype = x.dtype() == DType::u8 ? DType::u8 : DType::i8;
  Quantization q = *s.element(dtype).quantization();
  q.axis = axis;
  if (s.chance(40)) q.zero_points = {dtype == DType::u8 ? 128 : 0};
  if (s.chance()) {
    while (std::ssize(q.scales) < channels) q.scales.push_back(q.scales[0] * static_cast<float>(s.real(0.5, 2)));
    for (const bool vary = s.chance(20); std::ssize(q.zero_points) < channels;) {
      q.zero_points.push_back(vary ? s.element(dtype).zero_point() : q.zero_points[0]);
    }
  }
  Quantization sums{q.scales, {0}};
  for (float& scale : sums.scales) scale *= x.element().scale();
  const Value weights = make(shape, Element(dtype, q));
  const Element bias(DType::i32, sums);
  // Quantizers give the channels that training has left dead a bias at the very limit.
  if (constant && s.chance(15)) return {weights, s.constant(s.steps({channels}, DType::i32, -2, 2, 0x1p30), bias)};
  return {weights, s.chance(80) ? make({channels}, bias) : Value()};
}

/// What models put after a product.
Value finish(Sketch& s, Value sums, DType dtype, int64_t depth) {
  const double span = s.chance(90) ? 10 * std::sqrt(static_cast<double>(depth)) : 1e6;
  if (dtype != DType::f32 && s.chance(10)) return sums;
  Value y = like(s, s.chance(40) ? ops::clamp(sums, 0, 6) : sums, dtype, span);
  if (s.chance(30)) y = like(s, y + s.input(y.shape(), s.element(dtype, span)), dtype, span);
  if (dtype != DType::f32) return s.chance(20) ? ops::convert(ops::relu(y), y.element()) : y;
  if (s.chance(15))
    y = y +
        ops::pad_axis(s.input(y.shape().sub(0, y.rank() - 1) + Shape{y.dim(-1) / 2}), -1, 0, y.dim(-1) - y.dim(-1) / 2);
  if (s.chance(20)) return ops::binary(Fn::prelu, y, s.constant({s.chance() ? y.dim(-1) : 1}));
  return s.chance(30) ? ops::unary(s.one_of({Fn::silu, Fn::hard_swish, Fn::gelu, Fn::gelu_tanh}), y) : y;
}

Value convolve(Sketch& s, DType dtype, int64_t groups, int64_t inputs, int64_t outputs, int64_t height, int64_t width,
               bool constant = true) {
  Value x = any_image(s, dtype, groups * inputs);
  ops::Windows windows{any_window(s, height, x.dim(1)), any_window(s, width, x.dim(2))};
  if (s.chance(15)) {
    const auto mode = s.one_of({PadMode::reflect, PadMode::symmetric, PadMode::edge, PadMode::wrap});
    x = ops::pad(x, {0, windows[0].before, windows[1].before, 0}, {0, windows[0].after, windows[1].after, 0}, mode);
    for (Window& window : windows) window.before = window.after = 0;
  }
  const auto [weights, bias] = parameters(s, x, {groups * outputs, height, width, inputs}, 0, constant);
  return finish(s, ops::conv(x, weights, bias, windows, groups), dtype, height * width * inputs);
}

Value pointwise_conv(Sketch& s, DType dtype) {
  const Value x = any_image(s, dtype, awkward(s));
  const auto [weights, bias] = parameters(s, x, {awkward(s), 1, 1, x.dim(3)}, 0);
  return finish(s, ops::conv(x, weights, bias, {Window{}, Window{}}), dtype, x.dim(3));
}

Value dense_conv(Sketch& s, DType dtype) {
  return convolve(s, dtype, 1, s.between(1, 9), awkward(s), s.between(1, 4), s.between(1, 4));
}

Value large_conv(Sketch& s, DType dtype) {
  Value x =
      s.input({s.between(1, 2), s.between(3, 14), s.between(3, 30), s.one_of({16, 20, 32, 64})}, s.element(dtype));
  const bool mirrored = s.chance(25);
  if (mirrored) x = ops::pad(x, {0, 1, 1, 0}, {0, 1, 1, 0}, PadMode::reflect);
  const auto [weights, bias] = parameters(s, x, {s.one_of({16, 24, 33}), 3, 3, x.dim(3)}, 0);
  const Window window = mirrored ? Window{3} : Window{3, 1, 1, s.between(0, 1), s.between(0, 1)};
  return finish(s, ops::conv(x, weights, bias, {window, window}), dtype, 9 * x.dim(3));
}

/// Data and weights at the ends of their ranges, in signs that drive the transformed tiles to theirs.
Value extreme_conv(Sketch& s, DType dtype) {
  const int64_t inputs = s.one_of({31, 64, 227});
  const auto extremes = [&](const Shape& shape, DType type, int64_t period) {
    Tensor tensor(type, shape);
    const auto [lo, hi] = range_of(type);
    for (int64_t i = 0, flip = s.between(0, 1); i < shape.elements(); ++i) {
      const int64_t pixel = i / inputs;
      const bool high = (pixel % shape[2] / period + pixel / shape[2] / period + flip) % 2 == 0;
      static_cast<uint8_t*>(tensor.data())[i] = static_cast<uint8_t>(high ? hi : lo);
    }
    return tensor;
  };
  const Value x = s.input(extremes({1, 12, 20, inputs}, dtype, s.one_of({1, 2, 100})), s.element(dtype));
  const Value weights =
      s.constant(extremes({32, 3, 3, inputs}, DType::i8, s.one_of({1, 1000})), Element(DType::i8, 1, 0));
  return ops::conv(x, weights, {}, {ops::pad_same({3}, 12), ops::pad_same({3}, 20)}, 1, true);
}

/// Weights that are mostly small, as trained ones are, and data at the ends of its range. Where the weights have one
/// sign, the sums of 16 bits come as near to their limits as they are let.
Value small_weights(Sketch& s, DType dtype) {
  const int64_t side = s.one_of({1, 1, 2});
  const int64_t inputs = s.one_of({16, 19, 64, 130});
  const Shape image{1, side + s.one_of({0, 0, 2}), side + s.one_of({0, 1, 2, 4, 12}), inputs};
  const auto [lo, hi] = range_of(dtype);
  const Value x = s.input(s.steps(image, dtype, s.chance() ? hi : lo, hi), s.element(dtype));

  const Element element(s.one_of({DType::i8, DType::u8}), 0.01F, s.one_of({0, 0, 1, 90}));
  const auto [least, greatest] = range_of(element.dtype());
  const int64_t zero = element.zero_point();
  const int64_t spread = s.one_of({3, 16, 32, 64});
  const int64_t channels = s.one_of({8, 16, 23, 45});
  const bool plain = side == 1 && s.chance();
  const Tensor weights = s.steps(plain ? Shape{inputs, channels} : Shape{channels, side, side, inputs}, element.dtype(),
                                 std::max(least, zero - s.one_of({0, 1, 1}) * spread),
                                 std::min(greatest, zero + s.one_of({0, 1, 1}) * spread));
  for (int64_t outliers = s.between(0, 6); outliers > 0; --outliers) {
    static_cast<uint8_t*>(weights.data())[s.between(0, weights.shape().elements() - 1)] =
        static_cast<uint8_t>(s.one_of({least, greatest, zero + 127, zero + 128}));
  }
  const Value w = s.constant(weights, element);
  const Window window{side};
  return plain ? ops::matmul(x, w, {.raw_sums = true}) : ops::conv(x, w, {}, {window, window}, 1, true);
}

/// Windows of many rows, at strides, over images and along a single axis.
Value tall_conv(Sketch& s, DType dtype) {
  const bool line = s.chance(30);
  const int64_t height = line ? s.between(60, 200) : s.between(10, 30);
  Value x =
      s.input({s.between(1, 2), height, line ? 1 : s.one_of({5, 13, 70}), line ? 40 : s.one_of({3, 8, 17})}, dtype);
  const int64_t rows = s.one_of({3, 4, 5, 7, 9, 10});
  const int64_t columns = line ? 1 : s.one_of({2, 5, 7});
  ops::Windows windows{ops::pad_same({rows, s.one_of({1, 1, 2})}, height),
                       ops::pad_same({columns, s.between(1, 2)}, x.dim(2))};
  if (s.chance(20)) {
    x = ops::pad(x, {0, windows[0].before, 0, 0}, {0, windows[0].after, 0, 0}, PadMode::reflect);
    windows[0].before = windows[0].after = windows[1].before = windows[1].after = 0;
    if (windows[1].outputs(x.dim(2)) == 0) windows[1].after = columns;
  }
  const auto [weights, bias] = parameters(s, x, {s.one_of({32, 40, 70}), rows, columns, x.dim(3)}, 0);
  return finish(s, ops::conv(x, weights, bias, windows), dtype, weights.elements() / weights.dim(0));
}

Value narrow_conv(Sketch& s, DType dtype) {
  const Shape shape{1, s.between(1, 4), s.one_of({1, 1, 3}), s.between(30, 90)};
  const Value x = ops::move_axis(s.input(shape, s.element(dtype)), 1, 3);
  const ops::Windows windows{ops::pad_same({x.dim(1)}, x.dim(1)), any_window(s, s.between(3, 12), x.dim(2))};
  const auto [weights, bias] = parameters(s, x, {s.one_of({1, 2, 3, 8}), x.dim(1), windows[1].size, x.dim(3)}, 0);
  return finish(s, ops::conv(x, weights, bias, windows), dtype, weights.elements() / weights.dim(0));
}

Value grouped_conv(Sketch& s, DType dtype) {
  return convolve(s, dtype, s.one_of({2, 3, 6}), s.between(1, 5), s.between(1, 18), s.between(1, 3), s.between(1, 3),
                  s.chance(70));
}

Value depthwise_conv(Sketch& s, DType dtype) {
  const int64_t size = s.one_of({3, 3, 5, 7});
  return convolve(s, dtype, awkward(s), 1, 1, s.chance(70) ? size : s.between(1, 6),
                  s.chance(70) ? size : s.between(1, 6));
}

Value transposed_conv(Sketch& s, DType dtype) {
  const Value x = any_image(s, dtype, s.between(1, 6));
  const Window window{1, s.between(1, 3), 1, s.between(0, 1), s.between(-1, 0)};
  const auto [weights, bias] = parameters(s, x, {s.between(1, 9), s.between(2, 4), s.between(2, 4), x.dim(3)}, 0);
  return like(s, ops::conv_transpose(x, weights, bias, {window, window}), dtype, 40);
}

Value linear(Sketch& s, DType dtype) {
  const Value x = any_input(s, dtype);
  const bool transposed = s.chance();
  const int64_t n = awkward(s);
  const auto [weights, bias] =
      parameters(s, x, transposed ? Shape{n, x.dim(-1)} : Shape{x.dim(-1), n}, transposed ? 0 : 1, s.chance(70));
  return finish(s, ops::matmul(x, weights, {.transpose_b = transposed, .bias = bias}), dtype, x.dim(-1));
}

Value batched_matmul(Sketch& s, DType dtype) {
  const int64_t heads = s.between(1, 3);
  const int64_t k = s.between(1, 33);
  const Value a = ops::swap_axes(s.input({s.between(1, 2), s.between(1, 13), heads, k}, s.element(dtype)), 1, 2);
  const Value b = ops::transpose(s.input({1, awkward(s), s.chance() ? heads : 1, k},
                                         s.element(dtype == DType::i16 && s.chance() ? DType::i8 : dtype)),
                                 {0, 2, 3, 1});
  return ops::swap_axes(finish(s, ops::matmul(a, b), dtype, k), 1, 2);
}

/// Tiny matrices, or a row or two times a wide one. Either side may be one for the whole batch.
Value few_rows(Sketch& s, DType dtype) {
  const bool wide = s.chance();
  const int64_t batch = s.between(1, wide ? 2 : 40);
  const int64_t k = s.between(1, wide ? 40 : 15);
  const Value a = s.input({s.between(1, wide ? 2 : 5), s.chance(70) ? batch : 1, k}, s.element(dtype));
  const int64_t n = wide ? s.one_of({64, 77, 1024, 1100}) : s.between(1, 9);
  const bool turned = s.chance(40);
  const Value b = s.input({s.chance(70) ? batch : 1, turned ? n : k, turned ? k : n}, s.element(dtype));
  return ops::matmul(ops::swap_axes(a, 0, 1), b, {.transpose_b = turned});
}

/// A window that covers the whole image, with weights that often fit int8.
Value one_pixel(Sketch& s, DType dtype) {
  const int64_t side = s.one_of({1, 1, 3});
  const int64_t dilation = s.between(1, 2);
  const int64_t extent = (side - 1) * dilation + 1;
  const Value x = s.input({1, extent, extent, awkward(s)}, s.element(dtype));
  const auto [weights, bias] = parameters(s, x, {awkward(s), side, side, x.dim(-1)}, 0, s.chance(80));
  const Window window{.size = side, .dilation = dilation};
  return finish(s, ops::conv(x, weights, bias, {window, window}), dtype, side * side * x.dim(-1));
}

Value raw_sums(Sketch& s, DType dtype) {
  const Value x = any_input(s, dtype, 2);
  return ops::matmul(x, s.constant({x.dim(-1), awkward(s)}, s.element(DType::u8)), {.raw_sums = true});
}

/// Raw sums, corrected and scaled by numbers that are only known at run time.
Value rescaled_sums(Sketch& s, DType dtype) {
  Value y = raw_sums(s, dtype);
  const int64_t n = y.dim(-1);
  if (s.chance(70)) y = y - s.input(s.steps({n}, DType::i32, -9000, 9000), DType::i32);
  if (s.chance(15)) return y;
  y = ops::convert(y, DType::f32);
  if (s.chance(80)) y = y * s.input(s.steps({s.chance() ? n : 1}, DType::f32, 1, 9, 1e-5), DType::f32);
  if (s.chance(70)) y = s.constant({n}) + y;
  return finish(s, y, DType::f32, 1);
}

/// Floats times int8 weights. Each pixel is whole steps of a power of two, so that quantizing it loses nothing.
Value dynamic_range(Sketch& s, DType dtype) {
  const bool nibbles = s.chance(20);
  const int64_t depth = nibbles ? s.one_of({509, 512}) : s.one_of({33, 64, 100, 130});
  const Shape shape{s.between(1, 2), nibbles ? 1 : s.one_of({1, 3, 9}), nibbles ? 1 : s.one_of({1, 2, 19}), depth};
  const Tensor data = s.steps(shape, dtype, -127, 127);
  for (int64_t pixel = 0; pixel < shape.elements() / depth; ++pixel) {
    const std::span<float> values = data.values<float>().subspan(pixel * depth, depth);
    values[s.between(0, depth - 1)] = s.chance() ? 127 : -127;
    const double unit = s.chance(10) ? 0 : std::exp2(s.between(-9, -5));
    for (float& value : values) value *= static_cast<float>(unit);
  }
  const int64_t n = nibbles ? s.one_of({160, 211}) : s.one_of({32, 49, 100});
  const int axis = s.one_of({0, 0, 1});
  Quantization q{{0.01F}, {0}, axis};
  for (const bool varies = s.chance(); varies && std::ssize(q.scales) < n;)
    q.scales.push_back(static_cast<float>(s.real(0.005, 0.02)));
  const Element element(DType::i8, q);
  const Value x = s.input(data, dtype);
  const Value bias = s.chance(80) ? s.constant({n}) : Value();
  const auto weights = [&](const Shape& size) {
    return nibbles ? s.constant(s.steps(size, DType::i8, -8, 7), element) : s.constant(size, element);
  };
  const Value y = axis == 0 && s.chance() ? ops::conv(x, weights({n, 1, 1, depth}), bias, {Window{}, Window{}})
                                          : ops::matmul(x, weights(axis == 0 ? Shape{n, depth} : Shape{depth, n}),
                                                        {.transpose_b = axis == 0, .bias = bias});
  return finish(s, y, dtype, depth);
}

/// Floats times weights of 4 or 8 bits with zero points, by channel or by block.
Value narrow_weights(Sketch& s, DType dtype) {
  const int64_t depth = s.one_of({171, 256, 300});
  const int64_t n = s.one_of({97, 128, 150});
  const bool transposed = s.chance();
  const DType stored = s.one_of({DType::i8, DType::u8});
  auto [lo, hi] = range_of(stored);
  if (s.chance(60)) std::tie(lo, hi) = stored == DType::i8 ? std::pair(-8, 7) : std::pair(0, 15);
  const int64_t block = s.one_of({0, 16, 32, 128, 512});
  Quantization q{.axis = (block > 0) == transposed ? 1 : 0, .block = block};
  while (std::ssize(q.scales) < n * (block > 0 ? ceil_div(depth, block) : 1)) {
    q.scales.push_back(static_cast<float>(s.real(0.5, 2) / static_cast<double>(hi - lo)));
    q.zero_points.push_back(static_cast<int32_t>(s.between(lo, hi)));
  }
  const Value weights =
      s.constant(s.steps(transposed ? Shape{n, depth} : Shape{depth, n}, stored, lo, hi), Element(stored, q));
  const Value x = s.input({s.one_of({1, 2, 3, 29}), depth});
  return finish(s, ops::matmul(x, weights, {.transpose_b = transposed, .bias = s.chance() ? s.constant({n}) : Value()}),
                dtype, depth);
}

/// Sums that need more than 32 bits: int16 by int16, or by a great many bytes.
Value wide_sums(Sketch& s, DType dtype) {
  const int64_t depth = s.one_of({3, 40, 300, 1500});
  const Value x = s.input({1, s.between(1, 3), s.between(1, 4), depth}, s.element(dtype));
  if (s.chance()) {
    const Shape shape{depth, s.between(1, 20)};
    const Element element = s.element(DType::i16);
    const bool raw = s.chance(20);
    const Value sums =
        ops::matmul(x, s.chance() ? s.input(shape, element) : s.constant(shape, element), {.raw_sums = raw});
    return raw ? sums : finish(s, sums, dtype, depth);
  }
  const auto [weights, bias] = parameters(s, x, {s.between(1, 20), 2, 3, depth}, 0, s.chance(70));
  const ops::Windows windows{ops::pad_same({2}, x.dim(1)), ops::pad_same({3}, x.dim(2))};
  return finish(s, ops::conv(x, weights, bias, windows), dtype, 6 * depth);
}

Value pool(Sketch& s, DType dtype) {
  const Value x = any_image(s, dtype, awkward(s));
  const ops::Windows windows{any_window(s, s.between(1, 4), x.dim(1)), any_window(s, s.between(1, 4), x.dim(2))};
  if (s.chance()) return ops::max_pool(x, windows);
  const Value mean =
      ops::average_pool(x, windows, {s.between(0, 2), s.between(0, 2)}, {s.between(0, 2), s.between(0, 2)});
  return s.chance(80) ? like(s, mean, dtype) : mean;
}

Value resize(Sketch& s, DType dtype, bool nearest) {
  const Value x = any_image(s, dtype, awkward(s));
  const auto positions = [&](int64_t size) {
    std::vector<float> list(s.chance() ? 2 * size : s.between(1, 20));
    for (size_t i = 0; i < list.size(); ++i) {
      const float at = (static_cast<float>(i) + 0.5F) * static_cast<float>(size) / static_cast<float>(list.size());
      list[i] = nearest ? std::floor(at) : at - 0.5F;
    }
    return list;
  };
  const std::vector<float> rows = positions(x.dim(1));
  const Value y = ops::resize(x, rows, positions(x.dim(2)), nearest);
  return nearest ? y : like(s, y, dtype);
}

Value reduce(Sketch& s, DType dtype) {
  const Value x = any_input(s, dtype);
  const auto kind =
      s.one_of({Reduction::sum, Reduction::mean, Reduction::max, Reduction::min, Reduction::argmax, Reduction::argmin});
  const Value y = ops::reduce(kind, x, s.order(x.rank()).sub(0, kind >= Reduction::argmax ? 1 : s.between(1, x.rank())),
                              s.chance());
  return kind <= Reduction::mean && s.chance(80) ? like(s, y, dtype, kind == Reduction::sum ? 60 : 4) : y;
}

Value broadcast_operand(Sketch& s, Value x, const Element& element) {
  Shape shape = x.shape().sub(s.between(0, x.rank()));
  for (int64_t& dim : shape) dim = s.chance(30) ? 1 : dim;
  return s.chance() ? s.input(shape, element) : s.constant(shape, element);
}

Value arithmetic_chain(Sketch& s, DType dtype) {
  Value x = s.chance(20) ? s.input({s.between(2, 5), s.between(300, 700)}, s.element(dtype)) : any_input(s, dtype, 0);
  for (int64_t count = s.between(1, 4); count > 0; --count) {
    const Fn fn = s.one_of({Fn::add, Fn::sub, Fn::mul, Fn::min, Fn::max, Fn::prelu, Fn::less});
    const Value other = broadcast_operand(s, x, s.element(dtype));
    const Value y = s.chance() ? ops::binary(fn, x, other) : ops::binary(fn, other, x);
    x = like(s, fn == Fn::less ? ops::select(y, x, other) : y, dtype, 8);
  }
  return x;
}

Value function(Sketch& s, DType dtype) {
  const Value x = any_input(s, dtype);
  const auto fn = static_cast<Fn>(s.between(static_cast<int>(Fn::convert), static_cast<int>(Fn::elu)));
  const bool positive = fn == Fn::sqrt || fn == Fn::rsqrt || fn == Fn::log;
  return like(s, ops::unary(fn, positive ? ops::unary(Fn::abs, x) + 0.01 : x, -0.25, 0.75), dtype);
}

Value plain_numbers(Sketch& s, DType /*dtype*/) {
  const auto any_type = [&] { return static_cast<DType>(s.between(0, static_cast<int>(DType::boolean))); };
  const DType dtype = any_type();
  const Value x = s.input(any_shape(s, s.between(0, 3)), dtype);
  const Fn fn = is_float(dtype) || s.chance()
                    ? s.one_of({Fn::add, Fn::mul, Fn::floor_div, Fn::floor_mod, Fn::rem, Fn::equal, Fn::min})
                    : s.one_of({Fn::div, Fn::bit_xor, Fn::shift_left, Fn::shift_right, Fn::pow});
  return ops::convert(ops::binary(fn, x, broadcast_operand(s, x, dtype)), any_type());
}

Value rescale(Sketch& s, DType dtype) {
  const Shape shape = any_shape(s, s.between(1, 3));
  const auto within = [&](int64_t lo, int64_t hi) { return s.input(s.steps(shape, dtype, lo, hi), dtype); };
  return ops::ternary(Fn::rescale, within(INT32_MIN, INT32_MAX), within(INT32_MIN, INT32_MAX), within(-40, 40));
}

Value movement(Sketch& s, DType dtype) {
  Value x = s.chance(30) ? s.input({s.between(4, 40), s.between(3, 40), s.between(3, 5)}, s.element(dtype))
                         : any_input(s, dtype);
  for (int64_t count = s.between(1, 3); count > 0 && x.elements() < 5000; --count) {
    const int64_t axis = s.between(0, x.rank() - 1);
    Shape amounts = Shape::filled(x.rank(), 0);
    for (int64_t& amount : amounts) amount = s.between(0, 3);
    switch (s.between(0, 4)) {
      case 0: x = ops::transpose(x, s.order(x.rank())); break;
      case 1: x = ops::slice(x, axis, {s.between(0, x.dim(axis) - 1), {}, s.one_of({1, 2, -1})}); break;
      case 2: x = ops::concat(std::array{x, s.input(x.shape(), x.element()), x}, axis); break;
      case 3: x = ops::reshape(ops::broadcast_to(ops::unsqueeze(x, {0}), Shape{2} + x.shape()), {-1, x.dim(-1)}); break;
      default:
        x = ops::pad(x, amounts, Shape::filled(x.rank(), 1), static_cast<PadMode>(s.between(0, 4)),
                     s.constant(Shape{}, x.element()));
    }
  }
  return x;
}

Value transposition(Sketch& s, DType dtype) {
  const auto dim = [&] { return s.one_of<int64_t>({2, 3, 4, 8, 16, 21, 70}); };
  const Value x = s.input({s.between(1, 3), dim(), dim(), s.one_of({1, 1, 2})}, s.element(dtype));
  return ops::swap_axes(x, 1, 2);
}

Value gather(Sketch& s, DType dtype) {
  const Value x = any_input(s, dtype);
  const int64_t axis = s.between(0, x.rank() - 1);
  const int64_t batch = s.between(0, axis);
  const DType type = s.one_of({DType::i32, DType::i64});
  const Tensor indices =
      s.steps(x.shape().sub(0, batch) + any_shape(s, s.between(0, 1)), type, -x.dim(axis), x.dim(axis) - 1);
  return ops::gather(x, s.input(indices, type), axis, batch);
}

Value softmax(Sketch& s, DType dtype) {
  const Value x = any_input(s, dtype);
  const bool log = s.chance(30);
  return like(s, ops::softmax(x, s.between(0, x.rank() - 1), log), dtype, log ? 16 : 2);
}

Value normalize(Sketch& s, DType dtype) {
  const Value x = any_input(s, dtype);
  const int64_t first = s.between(0, x.rank() - 1);
  return like(s, ops::normalize(x, first, s.between(first, x.rank() - 1), 1e-2, s.chance(70)), dtype, 8);
}

Value attention(Sketch& s, DType /*dtype*/) {
  const Shape heads{s.between(1, 2), s.between(1, 3)};
  const int64_t queries = s.chance(40) ? s.between(1, 2) : awkward(s);
  const int64_t keys = awkward(s);
  const int64_t depth = s.between(1, 40);
  const auto by_head = [&](int64_t length, int64_t size) {
    return ops::swap_axes(s.input({heads[0], length, heads[1], size}), 1, 2);
  };
  const Value q = by_head(queries, depth);
  Value scores = ops::matmul(q, by_head(keys, depth), {.transpose_b = true}) * 0.3;
  if (s.chance()) scores = scores + broadcast_operand(s, scores, DType::f32);
  return ops::swap_axes(ops::matmul(ops::softmax(scores, -1), by_head(keys, s.between(1, 70))), 1, 2);
}

Value fft(Sketch& s, DType /*dtype*/) {
  return ops::fft(s.input({awkward(s), s.one_of({1, 2, 8, 64, 6}), 2}), s.chance());
}

const std::vector<DType> kAll = Case{}.types;

/// Kernels that only that level has, if it is there.
std::vector<std::string> on_avx2(std::vector<std::string> names) {
  const auto is_avx2 = [](const kernels::Kernels& level) { return std::string_view(level.name) == "avx2"; };
  return std::ranges::any_of(kernels::available_levels(), is_avx2) ? std::move(names) : std::vector<std::string>();
}

}  // namespace

const std::vector<Case>& operator_cases() {
  static const std::vector<Case> kCases{
      {"pointwise_conv", pointwise_conv},
      {"dense_conv", dense_conv},
      // Winograd's rounding is held to the contract's own bound.
      {"large_conv", large_conv, kAll, 0, 0, 4, 1e-4, {"winograd 4x4 f32", "winograd 4x4 i16"}},
      {"extreme_conv", extreme_conv, {DType::i8, DType::u8}, 0, 0, 3, 0, {"winograd 4x4 i16"}},
      {"small_weights", small_weights, {DType::i8, DType::u8}, 0, 0, 40, 0, on_avx2({"gemm i8 in runs"})},
      {"tall_conv", tall_conv, {DType::f32}, 0, 0, 12, 1e-4, {"winograd 4x1", "winograd 5x1", "winograd 6x1"}},
      {"grouped_conv", grouped_conv},
      {"depthwise_conv", depthwise_conv},
      {"transposed_conv", transposed_conv, kAll, 1},
      {"linear", linear},
      {"one_pixel", one_pixel, {DType::i8, DType::u8, DType::i16}, 0, 0, 40, 0, on_avx2({"gemm i16 by i8"})},
      {"batched_matmul", batched_matmul},
      {"few_rows", few_rows, {DType::f32}, 0, 0, 24, 1e-5, {"unpacked gemm"}},
      {"raw_sums", raw_sums, {DType::i8, DType::u8}},
      {"rescaled_sums", rescaled_sums, {DType::i8, DType::u8}},
      {"dynamic_range", dynamic_range, {DType::f32}, 0, 0, 24, 1e-5, {"dynamic gemm"}},
      {"narrow_weights", narrow_weights, {DType::f32}, 0, 0, 20, 1e-5, {"gemm f32 by int4", "gemm f32 by int8"}},
      {"wide_sums", wide_sums, {DType::i8, DType::u8, DType::i16}, 0, 0, 24},
      {"pool", pool},
      {"nearest_resize", [](Sketch& s, DType dtype) { return resize(s, dtype, true); }},
      {"bilinear_resize", [](Sketch& s, DType dtype) { return resize(s, dtype, false); }},
      {"reduce", reduce},
      {"arithmetic_chain", arithmetic_chain},
      {"function", function, kAll, 0, 1, 40},
      {"plain_numbers", plain_numbers, {DType::f32}, 0, 0, 100},
      {"rescale", rescale, {DType::i32}},
      {"movement", movement},
      {"transposition", transposition, kAll, 0, 0, 40},
      {"gather", gather},
      {"softmax", softmax, kAll, 1},
      {"normalize", normalize, kAll, 1},
      {"attention", attention, {DType::f32}, 0, 0, 20},
      {"narrow_conv", narrow_conv},
      {"fft", fft, {DType::f32}},
  };
  return kCases;
}

}  // namespace dunnock::testing
