#include <cmath>
#include <cstring>
#include <limits>

#include "base/strided.hpp"
#include "ir/eval/rules.hpp"
#include "ir/quantized.hpp"

namespace dunnock::ir::eval {
namespace {

/// How many of the positions that a mean pool's window covers at `output` count in its divisor, along one axis.
int64_t pool_count(const Pool& pool, size_t axis, int64_t output, int64_t inputs) {
  const Window& window = pool.window[axis];
  return window.taps_before(output, inputs + pool.counted[2 * axis + 1]) -
         window.taps_before(output, -pool.counted[2 * axis]);
}

/// Calls `f(pixel, tap, source pixel)` for each output pixel and each tap of its window that is not constant padding.
template <class F>
void for_each_tap(const std::array<Window, 2>& window, PadMode padding, const Shape& in, const Shape& out, F f) {
  const auto source = [&](size_t axis, int64_t output, int64_t tap) {
    return padded_source(window[axis].position(output, tap), in[axis + 1], padding);
  };
  const auto taps = [&](size_t axis, int64_t output) -> std::pair<int64_t, int64_t> {
    if (padding != PadMode::constant) return {0, window[axis].size};
    return {window[axis].taps_before(output, 0), window[axis].taps_before(output, in[axis + 1])};
  };
  for (int64_t pixel = 0; pixel < out[0] * out[1] * out[2]; ++pixel) {
    const int64_t image = pixel / (out[1] * out[2]);
    const auto [top, bottom] = taps(0, pixel / out[2] % out[1]);
    const auto [left, right] = taps(1, pixel % out[2]);
    for (int64_t ky = top; ky < bottom; ++ky) {
      poll((right - left + 1) * (in[3] + out[3]));
      const int64_t y = source(0, pixel / out[2] % out[1], ky);
      for (int64_t kx = left; kx < right; ++kx) {
        f(pixel, ky * window[1].size + kx, (image * in[1] + y) * in[2] + source(1, pixel % out[2], kx));
      }
    }
  }
}

template <class T>
Total<T> dot(const T* a, const T* b, int64_t b_step, int64_t count) {
  Total<T> sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += static_cast<Total<T>>(a[i]) * static_cast<Total<T>>(b[i * b_step]);
  return sum;
}

/// What Conv and MatMul share: `multiply(data, weights, totals)` adds the products to totals that start at the bias.
template <class Multiply>
void sum_products(const Op& op, Arrays in, const Array& out, Multiply multiply) {
  const int64_t channels = out.shape().back();
  const auto totals_in = [&]<class T>(T) {
    Vector<Total<T>> totals(out.size(), out.memory);
    if (in.size() == 3) {
      const Numbers<T> bias(in[2]);
      for (int64_t i = 0; i < std::ssize(totals); ++i) totals[i] = bias[i % channels];
    }
    multiply(Numbers<T>(in[0]).data(), Numbers<T>(in[1]).data(), totals.data());
    return totals;
  };
  std::vector<const Type*> types;
  for (const Array& operand : in) types.push_back(&operand.type);
  if (!has_integer_sums(op, types)) {
    return with_arithmetic(in, [&]<class T>(T zero) { store_totals<T>(totals_in(zero), out); });
  }
  const Vector<uint64_t> totals = totals_in(int64_t{});
  const auto multiplier = [&](int64_t i) {
    return product_multiplier(in[0].type.element, in[1].type.element, i % channels, out.type.element);
  };
  store_sums(Vector<int64_t>(totals.begin(), totals.end(), out.memory), multiplier, out);
}

void max_pool(const Pool& op, const Array& in, const Array& out) {
  const Type stored{in.type.dtype(), in.shape()};
  const std::array<Array, 1> raw{Array{stored, in.data}};
  const int64_t channels = in.shape()[3];
  with_arithmetic(raw, [&]<class T>(T) {
    const Numbers<T> x(raw[0]);
    const T least = std::is_floating_point_v<T> ? -std::numeric_limits<T>::infinity() : T(range_of(stored.dtype()).lo);
    Vector<T> most(out.size(), least, out.memory);
    for_each_tap(op.window, PadMode::constant, in.shape(), out.shape(), [&](int64_t pixel, int64_t, int64_t source) {
      T* into = &most[pixel * channels];
      apply<T>(Fn::max, 0, 0, {into, 1}, {x.data() + source * channels, 1}, {}, into, channels);
    });
    store(most.data(), {Type{stored.dtype(), out.shape()}, out.data});
  });
}

void mean_pool(const Pool& op, const Array& in, const Array& out) {
  const Shape& shape = out.shape();
  const int64_t channels = shape[3];
  const auto count = [&](int64_t i) {
    const int64_t pixel = i / channels;
    return std::max<int64_t>(1, pool_count(op, 0, pixel / shape[2] % shape[1], in.shape()[1]) *
                                    pool_count(op, 1, pixel % shape[2], in.shape()[2]));
  };
  const auto sums_of = [&]<class T>(const Numbers<T>& x) {
    Vector<T> sums(out.size(), out.memory);
    for_each_tap(op.window, PadMode::constant, in.shape(), shape, [&](int64_t pixel, int64_t, int64_t source) {
      for (int64_t c = 0; c < channels; ++c) sums[pixel * channels + c] += x[source * channels + c];
    });
    return sums;
  };
  if (is_summable(in.type.element)) {
    const auto multiplier = [&](int64_t i) { return sum_multiplier(in.type.element, count(i), out.type.element); };
    return store_sums(sums_of(Numbers<int64_t>(in)), multiplier, out);
  }
  Vector<double> means = sums_of(Numbers<double>(in));
  for (int64_t i = 0; i < std::ssize(means); ++i) means[i] /= static_cast<double>(count(i));
  store(means.data(), out);
}

}  // namespace

void run(const MatMul& op, Arrays in, Arrays out) {
  const Shape& shape = out[0].shape();
  const int64_t k = in[0].shape().back();
  const int64_t n = shape.back();
  const Shape rows = shape.sub(0, shape.size() - 1);
  const Shape a_strides = broadcast_strides(in[0].shape(), dense_strides(in[0].shape()));
  Shape b_strides = broadcast_strides(in[1].shape(), dense_strides(in[1].shape())).sub(0, in[1].shape().size() - 2);
  while (b_strides.size() < rows.size()) b_strides.push_back(0);
  sum_products(op, in, out[0], [&](const auto* a, const auto* b, auto* totals) {
    for (int64_t row = 0, count = rows.elements(); row < count; ++row) {
      poll(n * k);
      const auto* left = a + offset_of(row, rows, a_strides);
      const auto* right = b + offset_of(row, rows, b_strides);
      for (int64_t j = 0; j < n; ++j) {
        totals[row * n + j] += op.transpose_b ? dot(left, right + j * k, 1, k) : dot(left, right + j, n, k);
      }
    }
  });
}

void run(const Conv& op, Arrays in, Arrays out) {
  const Shape& w = in[1].shape();
  const int64_t per_group = w[0] / op.groups;
  sum_products(op, in, out[0], [&](const auto* x, const auto* weights, auto* totals) {
    for_each_tap(op.window, op.padding, in[0].shape(), out[0].shape(), [&](int64_t pixel, int64_t tap, int64_t source) {
      for (int64_t group = 0; group < op.groups; ++group) {
        const auto* inputs = x + (source * op.groups + group) * w[3];
        for (int64_t o = group * per_group; o < (group + 1) * per_group; ++o) {
          totals[pixel * w[0] + o] += dot(inputs, weights + (o * w[1] * w[2] + tap) * w[3], 1, w[3]);
        }
      }
    });
  });
}

void run(const Pool& op, Arrays in, Arrays out) {
  (op.kind == Reduction::max ? max_pool : mean_pool)(op, in[0], out[0]);
}

void run(const Resize& op, Arrays in, Arrays out) {
  const Shape& from = in[0].shape();
  const Shape& to = out[0].shape();
  const int64_t channels = to[3];
  // Calls f(result pixel, the source pixel up and left of it, how far down, how far right).
  const auto for_each_pixel = [&](auto f) {
    for (int64_t pixel = 0; pixel < to[0] * to[1] * to[2]; ++pixel) {
      const float y = op.rows[pixel / to[2] % to[1]];
      const float x = op.columns[pixel % to[2]];
      const int64_t corner =
          (pixel / (to[1] * to[2]) * from[1] + static_cast<int64_t>(y)) * from[2] + static_cast<int64_t>(x);
      f(pixel, corner, y - std::floor(y), x - std::floor(x));
    }
  };
  if (op.nearest) {
    const size_t bytes = channels * size_of(out[0].type.dtype());
    return for_each_pixel([&](int64_t pixel, int64_t corner, float, float) {
      std::memcpy(static_cast<char*>(out[0].data) + pixel * bytes, static_cast<char*>(in[0].data) + corner * bytes,
                  bytes);
    });
  }
  with_arithmetic(in, [&]<class T>(T) {
    const Numbers<T> x(in[0]);
    Vector<T> results(out[0].size(), out[0].memory);
    for_each_pixel([&](int64_t pixel, int64_t corner, T down, T right) {
      for (int64_t c = 0; c < channels; ++c) {
        const auto column = [&](int64_t top) {
          const T value = x[top * channels + c];
          return down > 0 ? value * (1 - down) + x[(top + from[2]) * channels + c] * down : value;
        };
        results[pixel * channels + c] =
            right > 0 ? column(corner) * (1 - right) + column(corner + 1) * right : column(corner);
      }
    });
    store(results.data(), out[0]);
  });
}

}  // namespace dunnock::ir::eval
