#include "base/portable_math.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace dunnock::portable {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// exp(x) - 1 by its Taylor series, for |x| up to ln(2) / 2.
double exp_less_one(double x) {
  double sum = 0;
  for (int n = 14; n >= 1; --n) sum = (sum + 1) * x * (1.0 / n);
  return sum;
}

/// sin(x + quarter_turns * pi / 2).
double turned_sine(double x, int quarter_turns) {
  // pi / 2 in two parts. The first has 33 bits, so its product with the number of turns is exact.
  constexpr double kHead = 0x1.921fb544p0;
  constexpr double kTail = 0x1.0b4611a626331p-34;
  const double turns = std::nearbyint(x * (2 * std::numbers::inv_pi));
  const double rest = (x - turns * kHead) - turns * kTail;
  const unsigned quadrant = static_cast<unsigned>(static_cast<int>(turns) + quarter_turns) & 3U;
  const bool cosine = quadrant % 2 == 1;
  double sum = 1;
  for (int n = cosine ? 20 : 21; n > 1; n -= 2) sum = 1 - sum * rest * rest / (n * (n - 1));
  return (cosine ? sum : sum * rest) * (quadrant >= 2 ? -1 : 1);
}

constexpr double kLargestReducibleAngle = 1e6;

}  // namespace

double exp(double x) {
  constexpr double kLn2Head = 0x1.62e42feep-1;
  constexpr double kLn2Tail = 0x1.a39ef35793c76p-33;
  if (std::isnan(x)) return x;
  x = std::clamp(x, -800.0, 800.0);
  const double twos = std::nearbyint(x * std::numbers::log2e);
  return std::ldexp(1 + exp_less_one((x - twos * kLn2Head) - twos * kLn2Tail), static_cast<int>(twos));
}

double log(double x) {
  if (x == 0) return -kInfinity;
  if (!(x > 0)) return std::numeric_limits<double>::quiet_NaN();
  if (x == kInfinity) return x;
  int twos = 0;
  double fraction = std::frexp(x, &twos);
  if (fraction < 1 / std::numbers::sqrt2) {
    fraction *= 2;
    --twos;
  }
  const double s = (fraction - 1) / (fraction + 1);  // log(fraction) = 2 atanh(s)
  double sum = 0;
  for (int n = 23; n >= 1; n -= 2) sum = sum * s * s + 1.0 / n;
  return 2 * s * sum + twos * std::numbers::ln2;
}

double tanh(double x) {
  const double twice = -2 * std::abs(x);
  const double e = twice > -0.34 ? exp_less_one(twice) : exp(twice) - 1;
  return std::copysign(e / (e + 2), x);
}

double erf(double x) {
  if (std::isnan(x)) return x;
  if (std::abs(x) >= 6) return std::copysign(1.0, x);
  double term = x;  // erf(x) = 2 / sqrt(pi) * exp(-x^2) * the sum of 2^n x^(2n + 1) / (2n + 1)!!
  double sum = x;
  for (int odd = 3; std::abs(term) > std::abs(sum) * 1e-17; odd += 2) {
    term *= 2 * x * x / odd;
    sum += term;
  }
  return std::clamp(2 * std::numbers::inv_sqrtpi * exp(-x * x) * sum, -1.0, 1.0);
}

double sin(double x) { return std::abs(x) < kLargestReducibleAngle ? turned_sine(x, 0) : std::sin(x); }
double cos(double x) { return std::abs(x) < kLargestReducibleAngle ? turned_sine(x, 1) : std::cos(x); }

}  // namespace dunnock::portable
