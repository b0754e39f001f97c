// Fourier transforms, with one signal in each lane. FftCall has their layout.
#pragma once

#include "kernels/routines.hpp"
#include "kernels/vector/memory.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

struct Complex {
  F real, imaginary;

  static DUNNOCK_INLINE Complex at(const float* data, int64_t i) {
    return {load<float>(data + 2 * i * kLanes), load<float>(data + (2 * i + 1) * kLanes)};
  }
  static DUNNOCK_INLINE Complex root(const float* roots, int64_t i) {
    return {splat(roots[2 * i]), splat(roots[2 * i + 1])};
  }
  DUNNOCK_INLINE void put(float* data, int64_t i) const {
    store<float>(real, data + 2 * i * kLanes);
    store<float>(imaginary, data + (2 * i + 1) * kLanes);
  }
  DUNNOCK_INLINE Complex conjugate() const { return {real, hn::Neg(imaginary)}; }
  DUNNOCK_INLINE Complex operator+(Complex b) const { return {real + b.real, imaginary + b.imaginary}; }
  DUNNOCK_INLINE Complex operator-(Complex b) const { return {real - b.real, imaginary - b.imaginary}; }
  DUNNOCK_INLINE Complex operator*(F factor) const { return {real * factor, imaginary * factor}; }
  DUNNOCK_INLINE Complex operator*(Complex b) const {
    return {hn::NegMulAdd(imaginary, b.imaginary, real * b.real), hn::MulAdd(real, b.imaginary, imaginary * b.real)};
  }
};

/// A transform of n points, in place from the order of reversed bits. `roots` are those for `n * spacing` points.
/// Each pass does two rounds of butterflies.
inline void butterflies(float* data, int64_t n, const float* roots, int64_t spacing) {
  int64_t half = 1;
  if (__builtin_ctzll(n) % 2 == 1) {
    for (int64_t i = 0; i < n; i += 2) {
      const Complex a = Complex::at(data, i);
      const Complex b = Complex::at(data, i + 1);
      (a + b).put(data, i);
      (a - b).put(data, i + 1);
    }
    half = 2;
  }
  for (; half < n; half *= 4) {
    const int64_t step = spacing * n / (4 * half);
    for (int64_t k = 0; k < half; ++k) {
      const Complex inner = Complex::root(roots, 2 * k * step);
      const Complex low = Complex::root(roots, k * step);
      const Complex high = Complex::root(roots, (k + half) * step);
      for (int64_t i = k; i < n; i += 4 * half) {
        const Complex a = Complex::at(data, i);
        const Complex b = Complex::at(data, i + half) * inner;
        const Complex c = Complex::at(data, i + 2 * half);
        const Complex d = Complex::at(data, i + 3 * half) * inner;
        const Complex sum = (c + d) * low;
        const Complex difference = (c - d) * high;
        (a + b + sum).put(data, i);
        (a - b + difference).put(data, i + half);
        (a + b - sum).put(data, i + 2 * half);
        (a - b - difference).put(data, i + 3 * half);
      }
    }
  }
}

// A real signal is transformed as a complex one of half the length, whose parts are its even and odd samples.
inline void fft(const FftCall& shared) {
  const FftCall call = shared;
  const int64_t spacing = call.real ? 2 : 1;
  const int64_t n = call.n / spacing;
  float* const data = call.out;
  const F factor = splat(call.factor / static_cast<float>(spacing));
  for (int64_t i = 0; i < n; ++i) (Complex::at(call.in, call.reversed[spacing * i]) * factor).put(data, i);
  butterflies(data, n, call.roots, spacing);
  for (int64_t k = 0; call.real && 2 * k <= n; ++k) {
    const Complex own = Complex::at(data, k);
    const Complex mirrored = Complex::at(data, k == 0 ? 0 : n - k).conjugate();
    const Complex even = own + mirrored;
    const Complex turned = (own - mirrored) * Complex::root(call.roots, k);
    const Complex odd{turned.imaginary, hn::Neg(turned.real)};
    (even + odd).put(data, k);
    (even - odd).put(data, n + k);
    if (k == 0) continue;
    (even + odd).conjugate().put(data, 2 * n - k);
    (even - odd).conjugate().put(data, n - k);
  }
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
