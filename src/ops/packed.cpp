#include "ops/packed.hpp"

#include <array>
#include <cmath>

#include "ops/indexing.hpp"

namespace dunnock::ops {
namespace {

Value low_bits(Value x, int64_t bits) { return binary(Fn::bit_and, x, std::exp2(bits) - 1); }
Value shifted_down(Value x, double bits) { return binary(Fn::shift_right, x, bits); }
Value with_high_bits(Value low, Value high) { return low + high * 16; }

/// Each group of `group` bytes along the last axis gives the low `bits` of every byte, then the next `bits`, and so on.
Value bit_planes(Value bytes, int64_t bits, int64_t group) {
  const Shape outer = bytes.shape().sub(0, bytes.shape().size() - 1);
  const Value shifts = reshape(iota(bytes.graph(), 8 / bits, DType::u8) * static_cast<double>(bits), {-1, 1});
  const Value grouped = reshape(bytes, outer + Shape{bytes.dim(-1) / group, 1, group});
  return reshape(low_bits(binary(Fn::shift_right, grouped, shifts), bits), outer + Shape{bytes.dim(-1) * (8 / bits)});
}

/// The fields of blocks [count, bytes], by their byte offsets. Arithmetic on codes wraps, so they may stay unsigned.
struct Blocks {
  Value all;

  Value bytes(int64_t first, int64_t last) const { return slice(all, 1, {first, last}); }
  Value planes(int64_t first, int64_t last, int64_t bits, int64_t group) const {
    return bit_planes(bytes(first, last), bits, group);
  }
  Value real(int64_t at, DType dtype = DType::f16) const {
    return unsqueeze(convert(bitcast(bytes(at, at + static_cast<int64_t>(size_of(dtype))), dtype), DType::f32), {1});
  }
};

Value signed_real(Value codes) { return convert(bitcast(codes, DType::i8), DType::f32); }

template <class T>
Value look_up(const std::vector<T>& table, Value codes) {
  return gather(constant(codes.graph(), table), convert(codes, DType::i32), 0);
}

Value nonlinear(Value codes) {
  return look_up<int8_t>({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, codes);
}

/// Twice the value of each four-bit float. The scales make up for that.
Value doubled_fp4(Value codes) {
  return look_up<int8_t>({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, codes);
}

Value byte_scales(Value codes, float (*decode)(int)) {
  std::vector<float> table(256);
  for (size_t code = 0; code < table.size(); ++code) table[code] = decode(static_cast<int>(code));
  return look_up(table, codes);
}

float half_e8m0(int code) { return std::ldexp(1.0F, code - 128); }

float half_e4m3(int code) {
  constexpr int kNan = 127;
  const int exponent = code / 8 % 16;
  return code == kNan ? 0
                      : std::ldexp(static_cast<float>(code % 8 + (exponent > 0 ? 8 : 0)), std::max(exponent, 1) - 11);
}

/// The blocks of q4_k and q5_k start with two factors, and then eight scales and minimums of six bits.
ScaledRuns with_six_bit_scales(const Blocks& b, Value codes) {
  const auto fields = [&](int64_t at, Value last_four) {
    const Value first = b.bytes(at, at + 4);
    return signed_real(concat(std::array{low_bits(first, 6), with_high_bits(last_four, shifted_down(first, 6))}, 1));
  };
  const Value shared = b.bytes(12, 16);
  return {codes, b.real(0) * fields(4, low_bits(shared, 4)), -(b.real(2) * fields(8, shifted_down(shared, 4)))};
}

/// Each byte is a fraction of 256, whose base-3 digits are the codes.
Value ternary(const Blocks& b, int64_t first, int64_t last, int64_t digits) {
  const Value powers = slice(constant(b.all.graph(), std::vector<uint8_t>{1, 3, 9, 27, 81}), 0, {0, digits});
  const Value fractions = convert(unsqueeze(b.bytes(first, last), {1}) * unsqueeze(powers, {1}), DType::i32);
  return reshape(convert(fractions * 3 / 256, DType::u8), {b.all.dim(0), digits * (last - first)});
}

struct Format {
  std::string_view name;
  int64_t bytes;
  /// Gives codes [count, weights], and scales and offsets [count, runs].
  ScaledRuns (*decode)(const Blocks&);
};

using B = const Blocks&;
using R = ScaledRuns;

constexpr std::array<Format, 20> kFormats{{
    {"q1_0", 18, [](B b) { return R{b.planes(2, 18, 1, 1) * 2 - 1, b.real(0)}; }},
    {"q2_0", 18, [](B b) { return R{b.planes(2, 18, 2, 1) - 1, b.real(0)}; }},
    {"q4_0", 18, [](B b) { return R{b.planes(2, 18, 4, 16) - 8, b.real(0)}; }},
    {"q4_1", 20, [](B b) { return R{b.planes(4, 20, 4, 16), b.real(0), b.real(2)}; }},
    {"q5_0", 22, [](B b) { return R{with_high_bits(b.planes(6, 22, 4, 16), b.planes(2, 6, 1, 1)) - 16, b.real(0)}; }},
    {"q5_1", 24,
     [](B b) { return R{with_high_bits(b.planes(8, 24, 4, 16), b.planes(4, 8, 1, 1)), b.real(0), b.real(2)}; }},
    {"q8_0", 34, [](B b) { return R{b.bytes(2, 34), b.real(0)}; }},
    {"q8_1", 36, [](B b) { return R{b.bytes(4, 36), b.real(0)}; }},
    {"q2_k", 84,
     [](B b) {
       const Value factors = b.bytes(0, 16);
       return R{b.planes(16, 80, 2, 32), b.real(80) * signed_real(low_bits(factors, 4)),
                -(b.real(82) * signed_real(shifted_down(factors, 4)))};
     }},
    {"q3_k", 110,
     [](B b) {
       const Value factors = with_high_bits(b.planes(96, 104, 4, 8), b.planes(104, 108, 2, 4)) - 32;
       return R{b.planes(32, 96, 2, 32) + b.planes(0, 32, 1, 32) * 4 - 4, b.real(108) * signed_real(factors)};
     }},
    {"q4_k", 144, [](B b) { return with_six_bit_scales(b, b.planes(16, 144, 4, 32)); }},
    {"q5_k", 176,
     [](B b) { return with_six_bit_scales(b, with_high_bits(b.planes(48, 176, 4, 32), b.planes(16, 48, 1, 32))); }},
    {"q6_k", 210,
     [](B b) {
       return R{with_high_bits(b.planes(0, 128, 4, 64), b.planes(128, 192, 2, 32)) - 32,
                b.real(208) * signed_real(b.bytes(192, 208))};
     }},
    {"q8_k", 292, [](B b) { return R{b.bytes(4, 260), b.real(0, DType::f32)}; }},
    {"iq4_nl", 18, [](B b) { return R{nonlinear(b.planes(2, 18, 4, 16)), b.real(0)}; }},
    {"iq4_xs", 136,
     [](B b) {
       const Value factors = with_high_bits(b.planes(4, 8, 4, 1), b.planes(2, 4, 2, 1)) - 32;
       return R{nonlinear(b.planes(8, 136, 4, 16)), b.real(0) * signed_real(factors)};
     }},
    {"tq1_0", 54,
     [](B b) {
       return R{concat(std::array{ternary(b, 0, 32, 5), ternary(b, 32, 48, 5), ternary(b, 48, 52, 4)}, 1) - 1,
                b.real(52)};
     }},
    {"tq2_0", 66, [](B b) { return R{b.planes(0, 64, 2, 32) - 1, b.real(64)}; }},
    {"mxfp4", 17, [](B b) { return R{doubled_fp4(b.planes(1, 17, 4, 16)), byte_scales(b.bytes(0, 1), half_e8m0)}; }},
    {"nvfp4", 36, [](B b) { return R{doubled_fp4(b.planes(4, 36, 4, 8)), byte_scales(b.bytes(0, 4), half_e4m3)}; }},
}};

}  // namespace

Value unpack_bits(Value bytes, int64_t bits, int64_t count) {
  require(bytes.element() == DType::u8 && bits >= 1 && bits <= 8 && count >= 0 && count <= bytes.dim(-1) * 8 / bits,
          "{} does not hold {} codes of {} bits", bytes.type(), count, bits);
  if (8 % bits == 0) return slice(bit_planes(bytes, bits, 1), -1, {0, count});
  const Shape codes = bytes.shape().sub(0, bytes.shape().size() - 1) + Shape{count, bits};
  const Value digits = reshape(unpack_bits(bytes, 1, count * bits), codes);
  return reduce(Reduction::sum, binary(Fn::shift_left, digits, iota(bytes.graph(), bits, DType::u8)), {-1}, false);
}

ir::ConstantPtr widen_packed(const ir::ConstantPtr& packed, int64_t bits, int64_t count, DType dtype) {
  Graph scratch;
  const Value codes =
      unpack_bits(scratch.add_constant({DType::u8, {static_cast<int64_t>(packed->bytes())}}, packed), bits, count);
  const double sign = std::exp2(bits - 1);
  return (is_unsigned(dtype) ? codes : binary(Fn::bit_xor, codes, sign) - sign).constant();
}

ScaledRuns ggml_weights(Value bytes, std::string_view format) {
  const auto* found = std::ranges::find(kFormats, format, &Format::name);
  require<UnsupportedError>(found != kFormats.end(), "the GGML format '{}' is not supported", format);
  require(bytes.element() == DType::u8 && bytes.elements() % found->bytes == 0,
          "{} is not made of {} blocks of {} bytes", bytes.type(), format, found->bytes);
  const ScaledRuns blocks = found->decode({reshape(bytes, {-1, found->bytes})});
  const Shape column{blocks.scales.elements(), 1};
  return {reshape(bitcast(blocks.codes, DType::i8), {column[0], blocks.codes.dim(1) / blocks.scales.dim(1)}),
          reshape(blocks.scales, column), blocks.offsets ? reshape(blocks.offsets, column) : Value()};
}

}  // namespace dunnock::ops
