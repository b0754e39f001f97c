#include "import/tflite/fixed_point.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/portable_math.hpp"
#include "ops/indexing.hpp"

namespace dunnock::import::tflite {
namespace {

using ir::Element;
using ir::Value;

constexpr int kOne = 1 << 15;
constexpr int kWords = 1 << 16;

int saturated(double x) { return static_cast<int>(std::clamp<double>(x, -kOne, kOne - 1)); }
int fixed(double real, int fraction_bits) { return static_cast<int>(std::round(std::ldexp(real, fraction_bits))); }

double evaluate(Fn fn, double x) {
  apply<double>(fn, 0, 0, {&x}, {}, {}, &x, 1);
  return x;
}

/// `make()(x)`, as T, from a table of the 65536 int32s from `least` on. `key` must tell the function from all others.
template <class T, class Make>
Value look_up(Value x, int least, const Digest& key, Make make) {
  const ir::Type type{dtype_of<T>(), {kWords}};
  const auto fill = [=] {
    Tensor table(type.dtype(), type.shape);
    T* const entries = table.values<T>().data();
    const auto function = make();
    // A negative index counts from the end.
    for (int i = least; i < 0; ++i) entries[kWords + i] = static_cast<T>(function(i));
    for (int i = 0; i < least + kWords; ++i) entries[i] = static_cast<T>(function(i));
    return table;
  };
  return ops::gather(x.graph().add_constant(type, ir::Constant::lazy(Digest::of(key, type), type.bytes(), fill)), x, 0);
}

/// A factor as a mantissa with 31 bits after the point, and a power of two.
struct Multiplier {
  explicit Multiplier(double factor) {
    require(std::isfinite(factor), "its scales have a ratio of {}", factor);
    int64_t wide = std::llround(std::ldexp(std::frexp(factor, &shift), 31));
    if (wide > INT32_MAX) {
      wide /= 2;
      ++shift;
    }
    mantissa = shift < -31 ? 0 : static_cast<int32_t>(wide);
  }

  int32_t mantissa = 0, shift = 0;
};

Value high_product(Value x, Value y) { return ops::ternary(Fn::rescale, x, y, ops::scalar_like(x, 0)); }

/// How many bits a positive int32 has. That is the exponent of a double.
Value bit_width(Value x) {
  const Value bits = ops::bitcast(ops::convert(x, DType::f64), DType::i64);
  return ops::convert(ops::binary(Fn::shift_right, bits, 52), DType::i32) - 1022;
}

/// Sigmoid and tanh with every intermediate in 16 bits. They are several steps from the truth.
class Squasher {
 public:
  explicit Squasher(int integer_bits) {
    // exp(-x): a series for the last quarter or part of one, and a factor for each bit of the whole quarters.
    const int quarter = kOne >> (integer_bits + 2);
    values_[0] = kOne - 1;
    for (int x = 1; x <= quarter; ++x) values_[x] = static_cast<int16_t>(short_decay(x << integer_bits));
    for (int done = quarter, power = -2; done < kOne; done *= 2, ++power) {
      const int factor = fixed(portable::exp(-std::ldexp(1, power)), 15);
      for (int x = 1; x <= done; ++x) values_[done + x] = static_cast<int16_t>(times(values_[x], factor));
    }
    for (int16_t& value : values_) value = static_cast<int16_t>(inverse((value + kOne) / 2));
  }

  /// 2 / (1 + exp(-|x|)), with 13 bits after the point.
  int twice_sigmoid(int x) const { return values_[std::abs(x)]; }

 private:
  static constexpr int kIntercept = 48 * (kOne / 4) / 17, kSlope = -32 * (kOne / 4) / 17;

  static int times(int a, int b) { return (a * b + kOne / 2) >> 15; }
  static int halved(int x, int bits) { return dunnock::rescale(x, INT32_MAX, -bits); }

  /// Of a number within [1/2, 1), by Newton's method.
  static int inverse(int x) {
    int guess = kIntercept + times(x, kSlope);
    for (int i = 0; i < 3; ++i) guess += 4 * times(guess, kOne / 4 - times(x, guess));
    return guess;
  }

  /// exp(-x) for x up to a quarter, as a series about 1/8.
  int short_decay(int x) const {
    const int t = kOne / 8 - x;
    const int square = times(t, t);
    const int tail = halved(times(halved(times(square, square), 2) + times(square, t), kOne / 3 + 1) + square, 1);
    return std::min(centre_ + times(centre_, t + tail), kOne - 1);
  }

  int centre_ = fixed(portable::exp(-0.125), 15);
  std::vector<int16_t> values_ = std::vector<int16_t>(kOne + 1);
};

/// A function on all of int16, as 512 straight pieces. Each knot moves by half of how far its piece's middle is off.
class Pieces {
 public:
  /// `function` takes the range from `first` to `last`, and gives steps.
  Pieces(double first, double last, const std::function<double(double)>& function) {
    const double width = (last - first) / kCount;
    for (int i = 0; i < kCount; ++i) {
      const double start = std::round(function(first + i * width));
      const double line = std::round((start + function(first + (i + 1) * width)) / 2);
      knots_[i] = saturated(start - std::round((line - std::round(function(first + (i + 0.5) * width))) / 2));
    }
    knots_[kCount] = saturated(std::round(function(last)));
  }

  int operator()(int x) const {
    const int piece = (x + kOne) >> 7;
    return knots_[piece] + (((knots_[piece + 1] - knots_[piece]) * (x & 127) + 64) >> 7);
  }

 private:
  static constexpr int kCount = 512;
  std::array<int, kCount + 1> knots_{};
};

/// The operators LOGISTIC and TANH share one sigmoid, with knots 1/24 apart and 16 bits after the point.
class SigmoidPieces {
 public:
  SigmoidPieces(bool tanh, float scale) : tanh_(tanh) {
    const auto curve = [](double knot) { return kWords * evaluate(Fn::sigmoid, knot / 24); };
    for (int i = 0; i <= kCount; ++i) {
      const double sag = curve(i) - (curve(i - 0.5) + curve(i + 0.5)) / 2;
      knots_[i] = std::min<int64_t>(std::llround(curve(i) + sag / 2), kWords - 1);
    }
    double factor = scale * 24.0 * 512;
    for (; factor <= (kOne - 1) / 2.0 && shift_ <= 30; ++shift_) factor *= 2;
    multiplier_ = saturate<int32_t>(factor);
  }

  int operator()(int x) const {
    const int64_t position = (x * multiplier_ + (int64_t{1} << shift_) / 2) >> shift_;
    const int bits = tanh_ ? 8 : 9;  // tanh(x) is 2 * sigmoid(2 * x) - 1
    const int64_t piece = std::abs(position) >> bits;
    const int64_t along = std::abs(position) - (piece << bits);
    const int64_t value = piece >= kCount ? int64_t{kWords - (tanh_ ? 1 : 2)} << bits
                                          : (knots_[piece] << bits) + along * (knots_[piece + 1] - knots_[piece]);
    const auto steps = static_cast<int>(tanh_ ? ((value + 128) >> 8) - kOne : (value + 512) >> 10);
    return position >= 0 ? steps : (tanh_ ? 0 : kOne) - steps;
  }

 private:
  static constexpr int kCount = 255;
  bool tanh_;
  int64_t multiplier_ = 0;
  int shift_ = 0;
  std::array<int64_t, kCount + 1> knots_{};
};

bool is_symmetric_int16(const Element& e) { return e.dtype() == DType::i16 && e.per_tensor() && e.zero_point() == 0; }
bool is_fraction(const Element& e) { return e == Element(DType::i16, 1.0F / kOne, 0); }

}  // namespace

Value rescale(Value x, const std::vector<double>& factors) {
  const auto column_wise = [&](int32_t Multiplier::* field) {
    std::vector<int32_t> fields(factors.size());
    std::ranges::transform(factors, fields.begin(), [&](double factor) { return Multiplier(factor).*field; });
    const Value parts = ops::unsqueeze(ops::constant(x.graph(), fields), {1});
    return ops::reshape(ops::broadcast_to(parts, {parts.dim(0), x.dim(-1) / parts.dim(0)}), {x.dim(-1)});
  };
  return ops::ternary(Fn::rescale, x, column_wise(&Multiplier::mantissa), column_wise(&Multiplier::shift));
}

Value shift_down(Value x, double bits) {
  return ops::ternary(Fn::rescale, x, ops::scalar_like(x, INT32_MAX), ops::scalar_like(x, -bits));
}

Value from_steps(Value steps, const Element& element) {
  return ops::bitcast(ops::convert(steps, Element(element.dtype(), 1, element.zero_point())), element);
}

Value to_int32(Value x) { return ops::convert(ops::bitcast(x, x.dtype()), DType::i32); }

Value fixed_sigmoid(Value x, int integer_bits) {
  return look_up<int32_t>(x, -kOne, Digest::of(Fn::sigmoid, integer_bits), [=] {
    return [squasher = Squasher(integer_bits)](int i) {
      const int upper = std::min(2 * squasher.twice_sigmoid(i), kOne - 1);
      return i == 0 ? kOne / 2 : i > 0 ? upper : kOne - 1 - upper;
    };
  });
}

Value fixed_tanh(Value x, int integer_bits) {
  return look_up<int32_t>(x, -kOne, Digest::of(Fn::tanh, integer_bits), [=] {
    return [squasher = Squasher(integer_bits + 1)](int i) {
      const int upper = std::min(4 * squasher.twice_sigmoid(i) - kOne, kOne - 1);
      return i == 0 ? 0 : i > 0 ? upper : -upper;
    };
  });
}

Value divide_by_root(Value x, Value square) {
  const auto number = [&](double value) { return ops::scalar_like(x, value); };
  // Newton's method, with 28 bits after the point, on the square times the power of 4 that brings it within [1/4, 1).
  const Value pairs = bit_width(square) / 2;
  const Value raised = ops::binary(Fn::shift_left, square, ops::binary(Fn::max, 28 - pairs * 2, 0.0));
  const Value half = shift_down(ops::binary(Fn::shift_right, raised, 1 + pairs / 15 * 2), 1);
  Value root = number(0x1p28);
  for (int i = 0; i < 5; ++i) {
    const Value cube = high_product(high_product(root, root), root) * 64;
    root = (high_product(root, number(0x1.8p28)) - high_product(half, cube)) * 8;
  }
  root = high_product(root, number(std::round(0x1p30 * std::numbers::sqrt2)));
  root = ops::binary(Fn::shift_left, root, ops::binary(Fn::max, 3 - pairs, 0.0));
  const Value shift = ops::binary(Fn::min, 3 - pairs, 0.0);
  return ops::ternary(Fn::rescale, x, ops::select(ops::binary(Fn::equal, square, 1.0), number(INT32_MAX), root), shift);
}

Value int16_function(Fn fn, Value x, const Element& result) {
  if (!is_symmetric_int16(x.element()) || !is_symmetric_int16(result)) return {};
  const auto tabulated = [&](auto make) {
    return ops::bitcast(look_up<int16_t>(to_int32(x), -kOne, Digest::of(fn, x.element(), result), make), result);
  };
  const float scale = x.element().scale();
  if ((fn == Fn::sigmoid || fn == Fn::tanh) && is_fraction(result)) {
    return tabulated([=] { return SigmoidPieces(fn == Fn::tanh, scale); });
  }
  if (fn != Fn::exp && fn != Fn::log && fn != Fn::rsqrt) return {};
  return tabulated([=, step = double{result.scale()} * (kWords - 1) / kWords] {
    return Pieces(-kOne * double{scale}, (kOne - 1) * double{scale}, [=](double real) {
      if (real <= 0 && fn != Fn::exp) return fn == Fn::log ? -kOne - 0.5 : kOne - 0.5;
      return std::min(evaluate(fn, real) / step, double{std::numeric_limits<float>::max()});
    });
  });
}

Value int16_softmax(Value x, float beta, const Element& result) {
  if (!is_symmetric_int16(x.element()) || !is_fraction(result) || x.elements() == 0 || x.dim(-1) >= kWords) return {};
  constexpr double kReach = 10;  // anything further below the greatest counts as this far
  const Multiplier spread(x.element().scale() * beta / (kReach / (kWords - 1)));
  const Value below = to_int32(x) - to_int32(ops::reduce(Reduction::max, x, {-1}, true));
  const Value powers = look_up<int16_t>(below, 1 - kWords, Digest::of(Fn::exp, spread.mantissa, spread.shift), [=] {
    return [=, exp = Pieces(-kReach, 0, [](double real) { return kOne * portable::exp(real); })](int i) {
      return exp(saturated(dunnock::rescale(i, spread.mantissa, spread.shift) + (kOne - 1.0)));
    };
  });
  const Value ones = ops::full(x.graph(), {x.dim(-1), 1}, 1, Element(DType::i8, 1, 0));
  const Value total = ops::matmul(ops::bitcast(powers, result), ones, {.raw_sums = true});

  // The total is a power of two times a number within [1, 2], which gets 16 bits after the point.
  const Value bits = bit_width(total);
  const Value raised = ops::binary(Fn::shift_left, total, 31 - bits);
  const Value mantissa = (ops::binary(Fn::shift_right, raised, 13) + 1) / 2;
  const Value inverse = look_up<int32_t>(ops::clamp(mantissa - 3 * kOne, -kOne, kOne - 1), -kOne, Digest::of(Fn::div),
                                         [] { return Pieces(1, 2, [](double real) { return kOne / real; }); });
  const Value half = ops::binary(Fn::shift_left, ops::scalar_like(bits, 1), bits - 2);
  return from_steps(ops::binary(Fn::shift_right, to_int32(powers) * inverse + half, bits - 1), result);
}

}  // namespace dunnock::import::tflite
