// Operators on integers that are packed into bytes, and on weights that are quantized in blocks.
#include <bit>
#include <cmath>

#include "import/onnx/operators.hpp"
#include "import/onnx/operators/functions.hpp"
#include "import/onnx/operators/quantized.hpp"
#include "ops/indexing.hpp"
#include "ops/packed.hpp"

namespace dunnock::import::onnx {
namespace {

/// How Pack and Unpack store codes: `group` of them make a number in base `radix`, which takes `width` bits.
struct Code {
  int64_t radix, group, width;

  explicit Code(const Call& c) : group(c.has("bits") ? 1 : c.size("group_size")) {
    constexpr int64_t kByteBits = 8;
    radix = c.has("bits") ? int64_t{1} << std::min(c.size("bits"), kByteBits + 1) : c.size("radix");
    require(radix >= 2 && radix <= 256, "codes must have from 2 to 256 values");
    int64_t values = 1;
    for (int64_t i = 0; i < group; ++i) {
      require(values <= INT64_MAX / radix, "a group of {} codes does not fit in 63 bits", group);
      values *= radix;
    }
    width = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(values - 1)));
  }
};

Value place_values(Graph& graph, int64_t radix, int64_t count) {
  Ints places{1};
  while (std::ssize(places) < count) places.push_back(places.back() * radix);
  return ops::constant(graph, places);
}

Shape outer_shape(Value x) { return x.shape().sub(0, x.shape().size() - 1); }

/// The numbers that each `count` digits along the last axis make, lowest digit first. Missing digits are zero.
Value from_digits(Value digits, int64_t radix, int64_t count) {
  const int64_t numbers = ceil_div(digits.dim(-1), count);
  const Value padded = ops::pad_axis(ops::convert(digits, DType::i64), -1, 0, numbers * count - digits.dim(-1));
  const Value grouped = ops::reshape(padded, outer_shape(digits) + Shape{numbers, count});
  return ops::reduce(Reduction::sum, grouped * place_values(digits.graph(), radix, count), {-1}, false);
}

Value to_digits(Value numbers, int64_t radix, int64_t count) {
  const Value shifted = ops::unsqueeze(numbers, {-1}) / place_values(numbers.graph(), radix, count);
  const Value digits = ops::binary(Fn::rem, shifted, static_cast<double>(radix));
  return ops::reshape(digits, outer_shape(numbers) + Shape{numbers.dim(-1) * count});
}

Values pack(const Call& c) {
  const Code code(c);
  const int64_t axis = c.integer("axis", -1);
  const Value bits = to_digits(from_digits(ops::move_axis(c.in(0), axis, -1), code.radix, code.group), 2, code.width);
  const DType word = c.result_type();
  require(word == DType::u8 || word == DType::u32, "words must be uint8 or uint32, and not {}", word);
  return {ops::move_axis(from_digits(bits, 2, word == DType::u8 ? 8 : 32), -1, axis)};
}

Values unpack(const Call& c) {
  const Code code(c);
  const int64_t axis = c.integer("axis", -1);
  const int64_t count = checked_size("the count", c.scalar_in(1), 0);
  const Value words = ops::move_axis(ops::dequantize(c.in(0)), axis, -1);
  const auto length = words.dim(-1) * static_cast<int64_t>(size_of(words.dtype()));
  const Value bytes = ops::reshape(ops::bitcast(words, DType::u8), outer_shape(words) + Shape{length});
  if (code.group == 1) return {ops::move_axis(ops::unpack_bits(bytes, code.width, count), -1, axis)};
  const Value bits = ops::unpack_bits(bytes, 1, ceil_div(count, code.group) * code.width);
  const Value codes = to_digits(from_digits(bits, 2, code.width), code.radix, code.group);
  return {ops::move_axis(ops::slice(codes, -1, {0, count}), -1, axis)};
}

Values dequantize_packed(const Call& c) {
  constexpr std::string_view kFamily = "gguf:";
  const std::string_view format = c.word("format");
  require<UnsupportedError>(format.starts_with(kFamily), "the format '{}' is not supported", format);
  const ops::ScaledRuns runs = ops::ggml_weights(c.in(0), format.substr(kFamily.size()));
  const Shape shape = to_shape(c.list("shape").ints);
  require(shape.elements() == runs.codes.elements(), "{} weights do not fill {}", runs.codes.elements(), shape);
  const Value codes = ops::reshape(runs.codes, shape);
  const Spread spread{-1, runs.codes.dim(1)};
  const Shape per_run = outer_shape(codes) + Shape{codes.dim(-1) / spread.block};
  const Value y = dequantized(c, 0, {codes, ops::reshape(runs.scales, per_run)}, spread);
  return {runs.offsets ? y + repeat_each(ops::reshape(runs.offsets, per_run), -1, spread.block) : y};
}

/// The uint8 zero points for `scale`. Those in the file are packed along the last axis, and the default is the middle.
Value unpack_zero_points(Value packed, Value scale, int64_t bits) {
  if (!packed) return ops::full(scale.graph(), scale.shape(), std::exp2(bits - 1), DType::u8);
  if (packed.element().real()) return ops::reshape(packed, scale.shape());
  const Shape rows = outer_shape(scale) + Shape{ceil_div(scale.dim(-1) * bits, 8)};
  return ops::unpack_bits(ops::reshape(packed, rows), bits, scale.dim(-1));
}

int64_t bits_of(const Call& c) {
  const int64_t bits = c.size("bits", 4);
  require(bits <= 8, "weights cannot have {} bits", bits);
  return bits;
}

Values matmul_n_bits(const Call& c) {
  require<UnsupportedError>(!c.flag("weight_prepacked"), "weights that are packed for one device are not supported");
  const int64_t outputs = c.size("N");
  const int64_t inputs = c.size("K");
  const int64_t bits = bits_of(c);
  Spread spread{1, c.size("block_size")};
  Scaled weights{ops::unpack_bits(ops::reshape(c.in(1), {outputs, -1}), bits, inputs),
                 ops::reshape(c.in(2), {outputs, ceil_div(inputs, spread.block)})};
  weights.zero = unpack_zero_points(c.maybe(3), weights.scale, bits);
  if (const Value blocks = c.maybe(4)) {
    // Each input names its own block.
    for (Value* part : {&weights.scale, &weights.zero})
      *part = ops::gather(*part, ops::slice(blocks, 0, {0, inputs}), 1);
    spread.block = 1;
  }
  return {ops::linear(c.in(0), dequantized(c, 1, weights, spread), c.maybe(5))};
}

Values gather_block_quantized(const Call& c) {
  const Spread spread{c.integer("quantize_axis", 1), c.size("block_size", 128)};
  const int64_t axis = c.integer("gather_axis", 0);
  Scaled table{c.in(0), c.in(2), c.maybe(3)};
  if (const DataType* type = c.stored_type(0); !type || type->narrow_bits == 0) {
    const int64_t bits = bits_of(c);
    table.raw = ops::unpack_bits(table.raw, bits, table.raw.dim(-1) * 8 / bits);
    table.zero = unpack_zero_points(table.zero, table.scale, bits);
  }
  if (ops::wrap_axis(axis, table.raw.rank()) >= ops::wrap_axis(spread.axis, table.raw.rank())) {
    return {ops::gather(dequantized(c, 0, table, spread), c.in(1), axis)};
  }
  // Only the rows that are asked for are dequantized.
  const int64_t from_end = static_cast<int64_t>(ops::wrap_axis(spread.axis, table.raw.rank())) - table.raw.rank();
  for (Value* part : {&table.raw, &table.scale, &table.zero}) {
    if (*part) *part = ops::gather(*part, c.in(1), axis);
  }
  return {dequantized(c, 0, table, {from_end, spread.block})};
}

/// bitsandbytes' codes: four-bit floats, or quantiles of the normal distribution, with the high half of a byte first.
Values matmul_bnb4(const Call& c) {
  const std::vector<float> fp4{0,     1.0F / 192,  2.0F / 3,  1,  1.0F / 3,  0.5F,  1.0F / 6,  0.25F,
                               -0.0F, -1.0F / 192, -2.0F / 3, -1, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F};
  const std::vector<float> nf4{
      -1,         -0.6961928F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.09105004F, 0,
      0.0795803F, 0.1609302F,  0.2461123F,   0.33791524F,  0.44070983F,  0.562617F,    0.72295684F,  1};
  const Shape shape{c.size("N"), c.size("K")};
  const ops::Range all{0, shape.elements()};
  const Value pairs = ops::reverse(ops::unpack_bits(ops::reshape(c.in(1), {-1, 1}), 4, 2), {1});
  const Value codes = ops::convert(ops::slice(ops::reshape(pairs, {-1}), 0, all), DType::i32);
  const Value scales = ops::slice(repeat_each(c.in(2), 0, std::min(c.size("block_size"), shape.elements())), 0, all);
  const Value weights = ops::gather(ops::constant(c.graph(), c.flag("quant_type") ? nf4 : fp4), codes, 0) * scales;
  return {ops::matmul(c.in(0), ops::reshape(weights, shape), {.transpose_b = c.flag("transB", true)})};
}

}  // namespace

Operators packing_operators() {
  return {
      {"DequantizePacked", dequantize_packed, {{.attribute = "output_dtype"}}},
      {"Pack", pack, {{.attribute = "output_type", .dtype = DType::u8}}},
      {"Unpack", unpack, {always(DType::u8)}},
      {"com.microsoft.GatherBlockQuantized", gather_block_quantized, {like(2)}},
      {"com.microsoft.MatMulBnb4", widened<matmul_bnb4>},
      {"com.microsoft.MatMulNBits", widened<matmul_n_bits>},
  };
}

}  // namespace dunnock::import::onnx
