#include "kernels/reduction.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/numbers.hpp"
#include "kernels/routines.hpp"
#include "kernels/space.hpp"

namespace dunnock::kernels {
namespace {

/// Threads share out the results in parts of this many. As columns, they are whole cache lines.
constexpr int64_t kPartColumns = 64;

class Reduce final : public Operator {
 public:
  Reduce(const Kernels& kernels, const ReduceSpec& spec) : routines_(*kernels.routines), spec_(spec) {
    name = to_string(spec.kind);
    rows = spec.outer;
    parts = ceil_div(spec.inner, kPartColumns);
    in_stride_ = spec.length * spec.inner * static_cast<int64_t>(size_of(spec.input));
    out_stride_ = spec.inner * static_cast<int64_t>(size_of(spec.result));
    access = {{rows, out_stride_, out_stride_}, {rows, in_stride_, in_stride_}};
    efficient_rows = spec.inner == 1 ? kPartColumns : 1;
    const int64_t lanes = spec.length * spec.inner + (spec.inner == 1 ? 4 * kernels.lanes : 0);
    nanoseconds = static_cast<double>(rows * lanes) * (spec.kind >= Reduction::argmax ? 6 : 2) / kernels.float_rate;
  }

  void run(const Call& call) const override {
    const auto in = [&](int64_t row) { return call.operands[1].row(row, in_stride_); };
    const auto out = [&](int64_t row) { return call.operands[0].row(row, out_stride_); };
    const auto in_size = static_cast<int64_t>(size_of(spec_.input));
    const int64_t end = std::min(call.parts.end * kPartColumns, spec_.inner);
    for (int64_t row = call.rows.first; row < call.rows.end; row += spec_.inner == 1 ? kMostReduced : 1) {
      if (spec_.inner == 1) {
        reduce(routines_.reduce_lines, in(row), std::min(kMostReduced, call.rows.end - row), in_stride_, out(row));
        continue;
      }
      for (int64_t column = call.parts.first * kPartColumns; column < end; column += kMostReduced) {
        reduce(routines_.reduce_columns, in(row) + column * in_size, std::min(kMostReduced, end - column),
               spec_.inner * in_size, out(row) + column * size_of(spec_.result));
      }
    }
  }

 private:
  void reduce(void (*kernel)(const ReduceCall&), const std::byte* data, int64_t count, int64_t step,
              std::byte* to) const {
    alignas(kOverread) std::array<float, kMostReduced> reals;
    alignas(kOverread) std::array<int32_t, kMostReduced> integers;
    const bool is_real = spec_.input == DType::f32 && spec_.kind < Reduction::argmax;
    kernel({spec_.kind, spec_.input, data, spec_.length, count, step,
            is_real ? static_cast<void*>(reals.data()) : integers.data()});
    if (!is_real && !spec_.rounding) {
      return with_storage(spec_.result, [&]<class T>(T) {
        if constexpr (std::is_integral_v<T>) std::copy_n(integers.begin(), count, reinterpret_cast<T*>(to));
      });
    }
    const Rounding rounding = spec_.rounding.value_or(Rounding{});
    const auto offset = static_cast<int32_t>(spec_.length * spec_.input_zero_point);
    if (!is_real) {
      std::transform(integers.begin(), integers.begin() + count, reals.begin(),
                     [=](int32_t sum) { return static_cast<float>(sum - offset); });
    }
    if (spec_.result != DType::f32) return routines_.from_floats(reals.data(), count, spec_.result, rounding, to);
    std::transform(reals.begin(), reals.begin() + count, reinterpret_cast<float*>(to),
                   [=](float x) { return x * rounding.factor; });
  }

  const Routines& routines_;
  ReduceSpec spec_;
  int64_t in_stride_, out_stride_;
};

/// `line(in, lines, length, out)` on runs of lines.
template <class Line>
class Lines final : public Operator {
 public:
  Lines(const char* label, const Kernels& kernels, const Shape& shape, size_t first, double cost, Line line)
      : line_(line), length_(shape.sub(first).elements()) {
    name = label;
    rows = shape.sub(0, std::min(first, row_axes(shape.size()))).elements();
    parts = shape.elements() / rows / length_;
    stride_ = parts * length_ * kLaneBytes;
    access.assign(2, {rows, stride_, stride_});
    efficient_rows = ceil_div(kernels.lanes, parts);
    nanoseconds = static_cast<double>(rows * parts) * (3 + static_cast<double>(length_) * cost / kernels.float_rate);
  }

  void run(const Call& call) const override {
    const int64_t together = call.parts.size() == parts ? call.rows.size() : 1;
    for (int64_t row = call.rows.first; row < call.rows.end; row += together) {
      const auto* in = reinterpret_cast<const float*>(call.operands[1].row(row, stride_));
      auto* out = reinterpret_cast<float*>(call.operands[0].row(row, stride_));
      const int64_t first = call.parts.first * length_;
      line_(in + first, together * call.parts.size(), length_, out + first);
    }
  }

 private:
  Line line_;
  int64_t length_, stride_;
};

template <class Line>
std::unique_ptr<Operator> make_lines(const char* name, const Kernels& kernels, const Shape& shape, size_t first,
                                     double cost, Line line) {
  return std::make_unique<Lines<Line>>(name, kernels, shape, first, cost, line);
}

/// Each lane of the vectors takes one signal, so its parts are that many signals.
class Fft final : public Operator {
 public:
  Fft(const Kernels& kernels, int64_t count, int64_t n, bool real, bool inverse)
      : kernels_(kernels),
        count_(count),
        n_(n),
        real_(real),
        factor_(inverse ? 1 / static_cast<float>(n) : 1),
        reversed_(n) {
    name = "fft";
    parts = ceil_div(count, kernels.lanes);
    access.resize(2);
    scratch_bytes = 4 * n * kernels.lanes * sizeof(float);
    nanoseconds = static_cast<double>(parts * n) * (std::log2(n) + 8);
    for (int64_t k = 0; k < n / 2; ++k) {
      const double angle = (inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n);
      roots_.insert(roots_.end(), {static_cast<float>(std::cos(angle)), static_cast<float>(std::sin(angle))});
    }
    for (int64_t i = 1; i < n; ++i) reversed_[i] = reversed_[i / 2] / 2 + (i % 2) * (n / 2);
  }

  void run(const Call& call) const override {
    const int64_t lanes = kernels_.lanes;
    const int64_t signal_bytes = 2 * n_ * kLaneBytes;
    auto* natural = reinterpret_cast<float*>(call.scratch);
    float* data = natural + 2 * n_ * lanes;
    for (int64_t first = call.parts.first * lanes; first < std::min(call.parts.end * lanes, count_); first += lanes) {
      const int64_t signals = std::min(lanes, count_ - first);
      const int64_t numbers = real_ ? n_ : 2 * n_;
      if (signals < lanes) std::fill_n(natural, numbers * lanes, 0.0F);
      copy_plane({call.scratch, lanes * kLaneBytes, kLaneBytes},
                 {call.operands[1].data + first * numbers * kLaneBytes, kLaneBytes, numbers * kLaneBytes}, numbers,
                 signals, kLaneBytes);
      kernels_.routines->fft({natural, real_, factor_, n_, reversed_.data(), roots_.data(), data});
      copy_plane({call.operands[0].data + first * signal_bytes, signal_bytes, kLaneBytes},
                 {reinterpret_cast<std::byte*>(data), kLaneBytes, lanes * kLaneBytes}, signals, 2 * n_, kLaneBytes);
    }
  }

 private:
  const Kernels& kernels_;
  int64_t count_, n_;
  bool real_;
  float factor_;
  std::vector<int64_t> reversed_;
  std::vector<float> roots_;
};

}  // namespace

std::unique_ptr<Operator> make_reduce(const Kernels& kernels, const ReduceSpec& spec) {
  return std::make_unique<Reduce>(kernels, spec);
}

std::unique_ptr<Operator> make_softmax(const Kernels& kernels, const Shape& shape, bool log) {
  return make_lines(
      "softmax", kernels, shape, shape.size() - 1, 16,
      [kernel = kernels.routines->softmax, log](const float* in, int64_t lines, int64_t count, float* out) {
        kernel({in, nullptr, lines, count, count, 0, 1, log, out});
      });
}

std::unique_ptr<Operator> make_normalize(const Kernels& kernels, const Shape& shape, size_t first, float epsilon,
                                         bool center) {
  return make_lines(
      "normalize", kernels, shape, first, 6,
      [=, kernel = kernels.routines->normalize](const float* in, int64_t lines, int64_t count, float* out) {
        kernel({in, lines, count, epsilon, center, out});
      });
}

std::unique_ptr<Operator> make_fft(const Kernels& kernels, int64_t count, int64_t n, bool real, bool inverse) {
  return std::make_unique<Fft>(kernels, count, n, real, inverse);
}

}  // namespace dunnock::kernels
