#include "base/function.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <type_traits>

#include "base/numbers.hpp"
#include "base/portable_math.hpp"

namespace dunnock {
namespace {

using RealFunction = double (*)(double);

double sigmoid(double x) { return 1 / (1 + portable::exp(-x)); }

double gelu_tanh(double x) {
  constexpr double kRootTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * sigmoid(2 * kRootTwoOverPi * (x + 0.044715 * x * x * x));
}

double softplus(double x) {
  const double e = portable::exp(-std::abs(x));
  return std::max(x, 0.0) + (e < 1e-6 ? e - e * e / 2 : portable::log(1 + e));
}

/// The functions of one real number that have no parameters.
RealFunction transcendental(Fn fn) {
  switch (fn) {
    case Fn::exp: return portable::exp;
    case Fn::log: return portable::log;
    case Fn::sin: return portable::sin;
    case Fn::cos: return portable::cos;
    case Fn::tan: return [](double x) { return portable::sin(x) / portable::cos(x); };
    case Fn::asin: return std::asin;
    case Fn::acos: return std::acos;
    case Fn::atan: return std::atan;
    case Fn::sinh: return std::sinh;
    case Fn::cosh: return std::cosh;
    case Fn::asinh: return std::asinh;
    case Fn::acosh: return std::acosh;
    case Fn::atanh: return std::atanh;
    case Fn::tanh: return portable::tanh;
    case Fn::erf: return portable::erf;
    case Fn::sigmoid: return sigmoid;
    case Fn::silu: return [](double x) { return x * sigmoid(x); };
    case Fn::gelu: return [](double x) { return x * (1 + portable::erf(x / std::numbers::sqrt2)) / 2; };
    case Fn::gelu_tanh: return gelu_tanh;
    case Fn::softplus: return softplus;
    default: return nullptr;
  }
}

/// The loops. The cheap functions, which are the ones applied to whole weight tensors, get copies that vectorise.
template <class T>
struct Loops {
  Run<T> x, y, z;
  T* out;
  int64_t count;

  template <class F>
  void each(F f) const {
    for (int64_t i = 0; i < count; ++i) out[i] = static_cast<T>(f(x.data[i * x.step]));
  }
  template <class F>
  void pairs(F f) const {
    for (int64_t i = 0; i < count; ++i) out[i] = static_cast<T>(f(x.data[i * x.step], y.data[i * y.step]));
  }
  template <class F>
  void triples(F f) const {
    for (int64_t i = 0; i < count; ++i) {
      out[i] = static_cast<T>(f(x.data[i * x.step], y.data[i * y.step], z.data[i * z.step]));
    }
  }
  template <class F>
  void quick_pairs(F f) const {
    const Loops self = *this;  // the stores cannot change a copy
    if (x.step == 1 && y.step == 1) {
      for (int64_t i = 0; i < self.count; ++i) self.out[i] = static_cast<T>(f(self.x.data[i], self.y.data[i]));
    } else if (x.step == 1 && y.step == 0 && count > 0) {
      const T right = *y.data;
      for (int64_t i = 0; i < self.count; ++i) self.out[i] = static_cast<T>(f(self.x.data[i], right));
    } else {
      pairs(f);
    }
  }
};

template <class T>
void apply_real(Fn fn, T a, T b, const Loops<T>& loops) {
  const auto unit = [](T v) { return v < 0 ? 0 : v > 1 ? 1 : v; };
  switch (fn) {
    case Fn::clamp: return loops.each([=](T x) { return x < a ? std::min(a, b) : x > b ? b : x; });
    case Fn::abs: return loops.each([](T x) { return std::abs(x); });
    case Fn::neg: return loops.each([](T x) { return -x; });
    case Fn::sign: return loops.each([](T x) { return x > 0 ? 1 : x < 0 ? -1 : x; });
    case Fn::floor: return loops.each([](T x) { return std::floor(x); });
    case Fn::ceil: return loops.each([](T x) { return std::ceil(x); });
    case Fn::round: return loops.each([](T x) { return std::nearbyint(x); });
    case Fn::sqrt: return loops.each([](T x) { return std::sqrt(x); });
    case Fn::rsqrt: return loops.each([](T x) { return 1 / std::sqrt(x); });
    case Fn::hard_sigmoid: return loops.each([=](T x) { return unit(a * x + b); });
    case Fn::hard_swish: return loops.each([=](T x) { return x * unit(x * (T{1} / 6) + T{0.5}); });
    case Fn::elu: return loops.each([=](T x) { return x > 0 ? x : a * (portable::exp(x) - 1); });
    case Fn::add: return loops.quick_pairs([](T x, T y) { return x + y; });
    case Fn::sub: return loops.quick_pairs([](T x, T y) { return x - y; });
    case Fn::mul: return loops.quick_pairs([](T x, T y) { return x * y; });
    case Fn::div: return loops.pairs([](T x, T y) { return x / y; });
    case Fn::floor_div: return loops.pairs([](T x, T y) { return std::floor(x / y); });
    case Fn::rem: return loops.pairs([](T x, T y) { return std::fmod(x, y); });
    case Fn::floor_mod:
      return loops.pairs([](T x, T y) {
        const T rest = std::fmod(x, y);
        return rest == 0 ? std::copysign(rest, y) : (rest < 0) != (y < 0) ? rest + y : rest;
      });
    case Fn::pow: return loops.pairs([](double x, double y) { return std::pow(x, y); });
    case Fn::min: return loops.pairs([](T x, T y) { return x < y || std::isnan(x) ? x : y; });
    case Fn::max: return loops.pairs([](T x, T y) { return x > y || std::isnan(x) ? x : y; });
    case Fn::prelu: return loops.pairs([](T x, T slope) { return x < 0 ? x * slope : x; });
    case Fn::atan2: return loops.pairs([](double y, double x) { return std::atan2(y, x); });
    default:
      const RealFunction f = transcendental(fn);
      require(f != nullptr, "{} does not take floats", fn);
      return loops.each(f);
  }
}

template <class T>
T integer_power(T base, T exponent) {
  if (std::cmp_less(exponent, 0))
    return base == 1 || (base == T(-1) && exponent % 2 == 0) ? 1 : base == T(-1) ? base : 0;
  std::make_unsigned_t<T> result = 1;
  for (std::make_unsigned_t<T> square = base; exponent != 0; exponent /= 2, square *= square) {
    if (exponent % 2 == 1) result *= square;
  }
  return static_cast<T>(result);
}

template <class T>
void apply_integer(Fn fn, T lo, T hi, const Loops<T>& loops) {
  using U = std::make_unsigned_t<T>;  // wraps where T would overflow
  constexpr U kBits = 8 * sizeof(T);
  const auto negative = [](T x) { return std::cmp_less(x, 0); };
  const auto quotient = [](T x, T y) -> T { return y == 0 ? 0 : std::cmp_equal(y, -1) ? T(0 - U(x)) : x / y; };
  const auto remainder = [](T x, T y) -> T { return y == 0 || std::cmp_equal(y, -1) ? 0 : x % y; };
  const auto rounds_up = [=](T x, T y) { return remainder(x, y) != 0 && negative(x) != negative(y); };
  switch (fn) {
    case Fn::floor:
    case Fn::ceil:
    case Fn::round: return loops.each([](T x) { return x; });
    case Fn::clamp: return loops.each([=](T x) { return std::min(std::max(x, lo), hi); });
    case Fn::abs: return loops.each([=](T x) { return negative(x) ? 0 - U(x) : U(x); });
    case Fn::neg: return loops.each([](U x) { return 0 - x; });
    case Fn::sign: return loops.each([=](T x) { return negative(x) ? -1 : x != 0; });
    case Fn::add: return loops.quick_pairs([](U x, U y) { return x + y; });
    case Fn::sub: return loops.quick_pairs([](U x, U y) { return x - y; });
    case Fn::mul: return loops.quick_pairs([](U x, U y) { return x * y; });
    case Fn::div: return loops.pairs(quotient);
    case Fn::rem: return loops.pairs(remainder);
    case Fn::floor_div: return loops.pairs([=](T x, T y) { return quotient(x, y) - (rounds_up(x, y) ? 1 : 0); });
    case Fn::floor_mod: return loops.pairs([=](T x, T y) { return remainder(x, y) + (rounds_up(x, y) ? y : 0); });
    case Fn::pow: return loops.pairs(integer_power<T>);
    case Fn::min: return loops.pairs([](T x, T y) { return std::min(x, y); });
    case Fn::max: return loops.pairs([](T x, T y) { return std::max(x, y); });
    case Fn::prelu: return loops.pairs([=](T x, U slope) { return negative(x) ? U(x) * slope : U(x); });
    case Fn::bit_and: return loops.pairs([](U x, U y) { return x & y; });
    case Fn::bit_or: return loops.pairs([](U x, U y) { return x | y; });
    case Fn::bit_xor: return loops.pairs([](U x, U y) { return x ^ y; });
    case Fn::shift_left: return loops.pairs([](U x, U by) { return by < kBits ? x << by : 0; });
    case Fn::shift_right: return loops.pairs([=](T x, U by) { return by < kBits ? x >> by : T(negative(x) ? -1 : 0); });
    case Fn::rescale:
      return loops.triples([](T x, T multiplier, T shift) {
        return rescale(static_cast<int32_t>(x), static_cast<int32_t>(multiplier), static_cast<int32_t>(shift));
      });
    default: fail("{} does not take integers", fn);
  }
}

}  // namespace

std::string to_string(Reduction kind) {
  return std::array{"sum", "mean", "product", "max", "min", "argmax", "argmin"}[static_cast<size_t>(kind)];
}

const FunctionInfo& info_of(Fn fn) {
#define DUNNOCK_ROW(name, operands, domain) FunctionInfo{#name, operands, Domain::domain},
  static constexpr std::array kTable{DUNNOCK_FUNCTIONS(DUNNOCK_ROW)};
#undef DUNNOCK_ROW
  return kTable[static_cast<size_t>(fn)];
}

template <class T>
void apply(Fn fn, double a, double b, Run<T> x, Run<T> y, Run<T> z, T* out, int64_t count) {
  const Loops<T> loops{x, y, z, out, count};
  switch (fn) {
    case Fn::convert: return loops.each([](T v) { return v; });
    case Fn::equal: return loops.quick_pairs([](T u, T v) { return u == v; });
    case Fn::not_equal: return loops.pairs([](T u, T v) { return u != v; });
    case Fn::less: return loops.pairs([](T u, T v) { return u < v; });
    case Fn::less_equal: return loops.pairs([](T u, T v) { return u <= v; });
    case Fn::select: return loops.triples([](T condition, T u, T v) { return condition != 0 ? u : v; });
    default:
      if constexpr (std::is_floating_point_v<T>) {
        apply_real(fn, static_cast<T>(a), static_cast<T>(b), loops);
      } else {
        apply_integer(fn, saturate<T>(std::ceil(a)), saturate<T>(std::floor(b)), loops);
      }
  }
}

#define DUNNOCK_INSTANTIATE(T) \
  template void apply<T>(Fn, double, double, Run<T>, Run<T>, Run<T>, std::add_pointer_t<T>, int64_t);
DUNNOCK_INSTANTIATE(float)
DUNNOCK_INSTANTIATE(double)
DUNNOCK_INSTANTIATE(int32_t)
DUNNOCK_INSTANTIATE(int64_t)
DUNNOCK_INSTANTIATE(uint64_t)
#undef DUNNOCK_INSTANTIATE

}  // namespace dunnock
