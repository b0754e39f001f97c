#include "import/onnx/operators/quantized.hpp"

#include <cmath>

#include "import/onnx/operators/functions.hpp"
#include "ops/channels.hpp"

namespace dunnock::import::onnx {
namespace {

template <class T>
std::vector<T> load_as(Value x) {
  const Tensor tensor = ops::convert(x, dtype_of<T>()).resolve();
  const std::span values = tensor.values<const T>();
  return {values.begin(), values.end()};
}

Digest identity_of(Value x) { return x ? Digest::of(x.type(), x.constant()->digest()) : Digest(); }

/// The element of `dtype` with these parameters, for a value of `rank`. It is a plain one if they do not make one.
Element element_for(const Call& c, size_t key, DType dtype, int64_t rank, Value scale, Value zero, Spread spread) {
  if (!scale.constant() || (zero && !zero.constant()) || !is_integer(dtype) || scale.elements() == 0) return dtype;
  const bool varies = scale.elements() > 1;
  if (zero && zero.element().real()) return dtype;
  if (varies && spread.block == 0 && scale.rank() != 1) return dtype;
  const int axis = varies ? static_cast<int>(ops::wrap_axis(spread.axis, rank)) : 0;
  const int64_t block = varies ? spread.block : 0;
  return c.remember(key, Digest::of(identity_of(scale), identity_of(zero), dtype, axis, block), [&] {
    Quantization quantization{load_as<float>(scale), zero ? load_as<int32_t>(zero) : std::vector{0}, axis, block};
    const bool valid = std::ranges::all_of(quantization.scales, [](float s) { return s > 0 && std::isfinite(s); }) &&
                       (quantization.zero_points.size() == 1 || varies);
    return valid ? Element(dtype, std::move(quantization)) : Element(dtype);
  });
}

/// A scale or zero point, in a shape that broadcasts against x.
Value spread_over(Value parameter, Value x, Spread spread) {
  if (parameter.elements() == 1) return ops::reshape(parameter, {});
  const auto axis = static_cast<int64_t>(ops::wrap_axis(spread.axis, x.rank()));
  if (spread.block == 0) return parameter.rank() == 1 ? align_at(parameter, axis, x.rank()) : parameter;
  return ops::slice(repeat_each(parameter, axis, std::min(spread.block, x.dim(axis))), axis, {0, x.dim(axis)});
}

Value spread_as_float(Value parameter, Value x, Spread spread) {
  return spread_over(ops::convert(parameter, DType::f32), x, spread);
}

/// The same numbers with every scale positive. Block quantizers give a scale the sign of the block's largest weight.
Scaled with_positive_scales(const Scaled& given, Spread spread) {
  const DType dtype = given.raw.dtype();
  const Value scale = ops::convert(given.scale, DType::f32);
  const Value zero = given.zero ? given.zero : ops::full(scale.graph(), scale.shape(), 0, dtype);
  const auto mirror = [&](Value is_negative, Value x) { return ops::select(is_negative, -x - 1, x); };
  const auto spread_out = [&](Value x) { return spread_over(x, given.raw, spread); };
  const Value is_negative = ops::binary(Fn::less, scale, 0.0);
  const Value is_used = ops::binary(Fn::not_equal, scale, 0.0);
  return {ops::select(spread_out(is_used), mirror(spread_out(is_negative), given.raw), spread_out(zero)),
          keep_where(is_used, ops::unary(Fn::abs, scale), 1), mirror(is_negative, zero)};
}

/// The bits of the result of QuantizeLinear, if it is narrower than a byte.
int narrow_bits(const Call& c, size_t zero) {
  const DataType* type = c.maybe(zero) ? c.stored_type(zero) : &data_type(c.integer("output_dtype", 0));
  return type ? type->narrow_bits : 0;
}

}  // namespace

Value dequantized(const Call& c, size_t key, const Scaled& given, Spread spread) {
  const auto attach = [&](size_t slot, const Scaled& x) {
    const Element element = element_for(c, slot, x.raw.dtype(), x.raw.rank(), x.scale, x.zero, spread);
    return element.quantized() ? ops::bitcast(x.raw, element) : Value();
  };
  Value y = attach(2 * key, given);
  if (!y && is_byte(given.raw.dtype()) && given.raw.constant() && given.scale.constant() &&
      (!given.zero ||
       (given.zero.constant() && given.zero.type() == ir::Type{given.raw.element(), given.scale.shape()}))) {
    y = attach(2 * key + 1, with_positive_scales(given, spread));
  }
  if (y) return y;
  y = ops::convert(given.raw, DType::f32);
  return (given.zero ? y - spread_as_float(given.zero, y, spread) : y) * spread_as_float(given.scale, y, spread);
}

Value dequantized_bias(const Call& c, size_t bias, size_t x_scale, size_t w_scale) {
  if (!c.maybe(bias)) return {};
  const auto flat = [&](size_t i) { return ops::convert(ops::reshape(c.in(i), {-1}), DType::f32); };
  const Value scale = flat(x_scale) * flat(w_scale);
  const Value raw = c.in(bias);
  return dequantized(c, bias, {ops::broadcast_to(raw, ops::broadcast_shapes(raw.shape(), scale.shape())), scale});
}

Value quantized(const Call& c, Value x, size_t scale, Spread spread) {
  const DType dtype = c.result_type();
  const Value zero = c.maybe(scale + 1);
  if (!x.element().real()) x = ops::convert(x, DType::f32);
  const Element element = element_for(c, 2 * scale, dtype, x.rank(), c.in(scale), zero, spread);
  Value raw;
  if (element.quantized()) {
    raw = ops::bitcast(ops::convert(x, element), dtype);
  } else {
    const Value steps = ops::unary(Fn::round, ops::convert(x, DType::f32) / spread_as_float(c.in(scale), x, spread));
    raw = ops::convert(zero ? steps + spread_as_float(zero, x, spread) : steps, dtype);
  }
  const int bits = narrow_bits(c, scale + 1);
  if (bits == 0) return raw;
  const double levels = std::exp2(bits);
  return is_unsigned(dtype) ? ops::clamp(raw, 0, levels - 1) : ops::clamp(raw, -levels / 2, levels / 2 - 1);
}

Centered centered(const Call& c, size_t i, std::optional<int64_t> axis) {
  const Value raw = c.in(i);
  const Value zero = c.maybe(i + 2);
  require(is_byte(raw.dtype()), "input {} must be int8 or uint8, and is {}", i, raw.element());
  const auto centered_on = [&](size_t key, Value point) {
    const Value ones = ops::full(c.graph(), point ? point.shape() : Shape(), 1);
    return ops::bitcast(raw, element_for(c, key, raw.dtype(), raw.rank(), ones, point, {axis.value_or(0)}));
  };
  if (!zero || (zero.constant() && (zero.elements() == 1 || axis))) {
    const Value value = centered_on(2 * i, zero);
    // Integer sums need one zero point for all channels.
    if (value.element().per_tensor() || ops::channel_axis(value)) return {value, {}};
  }
  return {centered_on(2 * i + 1, {}), ops::convert(zero, DType::i32)};
}

}  // namespace dunnock::import::onnx
