#include "api/gemm_graph.hpp"

#include <cmath>

#include "ops/math.hpp"

namespace dunnock::api {
namespace {

using ir::Element;
using ir::Value;

bool is_quantized(DType dtype) { return is_byte(dtype) || dtype == DType::i16; }

/// `channel_axis` is the one that b's scales run along.
Element element_of(Role role, DType dtype, int channel_axis, int64_t channels, const GemmOptions& options) {
  if (role == kBias || !is_quantized(dtype)) return dtype;
  if (role == kA) return {dtype, options.a_scale, options.a_zero_point};
  if (role != kB) return {dtype, options.out_scale, options.out_zero_point};
  Quantization q{options.b_scale, options.b_zero_point, channel_axis};
  for (const size_t count : {q.scales.size(), q.zero_points.size()}) {
    require<InputError>(count <= 1 || std::cmp_equal(count, channels),
                        "b has {} channels, so it cannot have {} scales or zero points", channels, count);
  }
  if (q.zero_points.empty()) q.zero_points = {0};
  q.scales.resize(std::max(q.scales.size(), q.zero_points.size()), q.scales.empty() ? 1.0F : float{q.scales[0]});
  return {dtype, std::move(q)};
}

Value activate(Value x, Activation activation) {
  switch (activation) {
    case Activation::none: return x;
    case Activation::relu: return ops::relu(x);
    case Activation::relu6: return ops::clamp(x, 0, 6);
    case Activation::sigmoid: return ops::unary(Fn::sigmoid, x);
    case Activation::tanh: return ops::unary(Fn::tanh, x);
    case Activation::silu: return ops::unary(Fn::silu, x);
    case Activation::hard_swish: return ops::unary(Fn::hard_swish, x);
    case Activation::gelu: return ops::unary(Fn::gelu, x);
  }
  fail<InputError>("there is no activation {}", static_cast<int>(activation));
}

/// An integer bias as the real numbers that it stands for.
Value real_bias(Value bias, Value a, Value b) {
  if (!is_integer(bias.dtype())) return bias;
  Quantization unit{b.element().quantization()->scales, {0}};
  for (float& scale : unit.scales) scale *= a.element().scale();
  return ops::dequantize(ops::bitcast(bias, Element(DType::i32, std::move(unit))));
}

void check_quantization(DType a, DType b, DType result, const GemmOptions& options) {
  const auto is_whole = [](float x) { return x == std::trunc(x) && std::abs(x) < 0x1p31F; };
  require<InputError>(is_quantized(a) || (options.a_scale == 1 && options.a_zero_point == 0),
                      "a is {}, which takes no scale or zero point", a);
  require<InputError>(is_quantized(b) || (options.b_scale.empty() && options.b_zero_point.empty()),
                      "b is {}, which takes no scale or zero point", b);
  require<InputError>(is_quantized(result) || (options.out_scale == 1 && options.out_zero_point == 0),
                      "the result is {}, which takes no scale or zero point; ask for a quantized dtype", result);
  if (result != DType::i32) return;
  require<InputError>(options.a_scale == 1 && options.b_scale.empty(),
                      "raw int32 sums take no scales; ask for a float or quantized dtype");
  require<InputError>(is_whole(options.alpha) && is_whole(options.beta) && options.activation <= Activation::relu6,
                      "raw int32 sums take only whole numbers for alpha and beta, and only relu or relu6");
}

}  // namespace

DType result_type(const GemmViews& views, const GemmOptions& options) {
  const DType a = views[kA]->dtype;
  const DType b = views[kB]->dtype;
  require<InputError>(is_quantized(b) ? is_quantized(a) || a == DType::f32 : is_float(a) && a == b,
                      "it cannot multiply {} by {}", a, b);
  const DType sums = is_float(a) ? a : DType::i32;
  const DType result = options.dtype.value_or(*views[kOut] ? views[kOut]->dtype : sums);
  require<InputError>(result == sums || result == DType::f32 || is_quantized(result), "a product of {} cannot give {}",
                      a, result);
  require<InputError>(!*views[kBias] || views[kBias]->dtype == sums, "bias must be {}, not {}", sums,
                      views[kBias]->dtype);
  for (const auto& [name, view] : {std::pair{"c", views[kC]}, std::pair{"out", views[kOut]}})
    require<InputError>(!*view || view->dtype == result, "{} must be {}, not {}", name, result, view->dtype);
  require<InputError>(*views[kC] || options.beta == 0 || options.beta == 1, "beta is {}, but c is missing",
                      options.beta);
  check_quantization(a, b, result, options);
  return result;
}

GemmGraph make_graph(const GemmPiece& whole, const GemmViews& views,
                     const std::array<ir::ConstantPtr, kRoles>& constants, const GemmOptions& options) {
  // b keeps the order that it has in memory, so that a backend can choose how to read it.
  GemmPiece piece = whole;
  const size_t last = piece.shapes[kB].size() - 1;
  const bool transpose_b = constants[kB] ? options.transpose_b : piece.strides[kB][last - 1] < piece.strides[kB][last];
  if (transpose_b) {
    for (Shape* list : {&piece.shapes[kB], &piece.strides[kB]}) std::swap((*list)[last - 1], (*list)[last]);
  }
  const DType result = result_type(views, options);
  const auto type_of = [&](Role role) {
    const DType dtype = role == kOut ? result : views[role]->dtype;
    const int axis = static_cast<int>(last) - (transpose_b ? 1 : 0);
    return ir::Type{element_of(role, dtype, axis, piece.shapes[kOut].back(), options), piece.shapes[role]};
  };
  const auto byte_strides = [&](Role role) {
    Shape strides = piece.strides[role];
    const ir::Type type = type_of(role);
    const Shape dense = backend::dense_byte_strides(type);
    for (size_t axis = 0; axis < strides.size(); ++axis)
      strides[axis] = type.shape[axis] == 1 ? dense[axis] : strides[axis] * static_cast<int64_t>(size_of(type.dtype()));
    return strides;
  };

  ir::Graph graph;
  backend::Edges edges{{}, {byte_strides(kOut)}};
  std::array<Value, kOut> values;
  for (const Role role : {kA, kB, kBias, kC}) {
    if (constants[role]) {
      values[role] = graph.add_constant(type_of(role), constants[role]);
    } else if (*views[role]) {
      values[role] = graph.add_input(type_of(role));
      edges.inputs.push_back(byte_strides(role));
    }
  }
  const auto [a, b, bias, c] = values;
  const bool raw = result == DType::i32;
  const bool scaled = options.alpha != 1;
  ir::Values operands{a, b};
  if (bias && !scaled) operands.push_back(bias);
  Value y = graph.add(ir::MatMul{transpose_b}, operands, raw ? std::optional<Element>(result) : std::nullopt);
  if (scaled) y = y * options.alpha;
  if (bias && scaled) y = y + (raw ? bias : real_bias(bias, a, b));
  if (c) y = y + (options.beta == 1 ? ops::dequantize(c) : c * options.beta);
  const std::array outputs{ops::convert(activate(y, options.activation), type_of(kOut).element).id()};
  return {graph.extract(graph.inputs(), outputs), std::move(edges)};
}

}  // namespace dunnock::api
