#include <cmath>
#include <limits>

#include "base/strided.hpp"
#include "ir/eval/rules.hpp"
#include "ir/quantized.hpp"

namespace dunnock::ir::eval {
namespace {

/// Calls `f(result position, operand position)` for each element of `in`, in order.
template <class F>
void for_each_reduced(const Array& in, const Array& out, F f) {
  const std::array strides{broadcast_strides(out.shape(), dense_strides(out.shape())), dense_strides(in.shape())};
  for_each_run(in.shape(), strides, [&](auto offsets, int64_t count, auto steps) {
    const auto walk = [&, to = offsets[0], from = offsets[1]](int64_t to_step, int64_t from_step) {
      for (int64_t i = 0; i < count; ++i) f(to + i * to_step, from + i * from_step);
    };
    steps[0] == 1 && steps[1] == 1 ? walk(1, 1) : walk(steps[0], steps[1]);  // the first can use vectors
  });
}

template <class T>
void accumulate(Reduction kind, const Array& in, const Array& out) {
  const Numbers<T> x(in);
  Vector<Total<T>> totals(out.size(), kind == Reduction::product ? 1 : 0, out.memory);
  for_each_reduced(in, out, [&](int64_t to, int64_t from) {
    totals[to] = kind == Reduction::product ? totals[to] * x[from] : totals[to] + x[from];
  });
  if (const int64_t count = in.size() / out.size(); kind == Reduction::mean) {
    for (Total<T>& total : totals) {
      if constexpr (std::is_floating_point_v<T>) {
        total /= static_cast<double>(count);
      } else if (count > 0) {
        total = static_cast<T>(total) / static_cast<T>(count);
      }
    }
  }
  store_totals<T>(totals, out);
}

void sum_quantized(Reduction kind, const Array& in, const Array& out) {
  Vector<int64_t> sums(out.size(), -int64_t{in.type.element.zero_point()} * (in.size() / out.size()), out.memory);
  with_storage(in.type.dtype(), [&]<class Stored>(Stored) {
    if constexpr (std::is_integral_v<Stored> && sizeof(Stored) <= 2) {
      for_each_reduced(in, out,
                       [totals = sums.data(), x = static_cast<const Stored*>(in.data)](int64_t to, int64_t from) {
                         totals[to] += x[from];
                       });
    }
  });
  const float multiplier =
      sum_multiplier(in.type.element, kind == Reduction::mean ? in.size() / out.size() : 1, out.type.element);
  store_sums(sums, [=](int64_t) { return multiplier; }, out);
}

/// The extremes or their positions. Quantized values are compared as they are stored. The first NaN wins.
void find_extremes(const Reduce& op, const Array& in, const Array& out) {
  const Type stored{in.type.dtype(), in.shape()};
  const std::array<Array, 1> raw{Array{stored, in.data, in.memory}};
  const bool greatest = op.kind == Reduction::max || op.kind == Reduction::argmax;
  with_arithmetic(raw, [&]<class T>(T) {
    const Numbers<T> x(raw[0]);
    Vector<int64_t> best(out.size(), -1, out.memory);
    for_each_reduced(in, out, [&](int64_t to, int64_t from) {
      int64_t& at = best[to];
      if (at < 0 || (!std::isnan(x[at]) && (std::isnan(x[from]) || (greatest ? x[from] > x[at] : x[from] < x[at])))) {
        at = from;
      }
    });
    if (op.kind == Reduction::argmax || op.kind == Reduction::argmin) {
      const int64_t inner = in.shape().sub(op.axes[0] + 1).elements();
      for (int64_t& at : best) at = at / inner % in.shape()[op.axes[0]];
      return store(best.data(), out);
    }
    T identity = greatest ? -std::numeric_limits<T>::infinity() : std::numeric_limits<T>::infinity();
    if constexpr (std::is_same_v<T, int64_t>)
      identity = greatest ? range_of(stored.dtype()).lo : range_of(stored.dtype()).hi;
    if constexpr (std::is_same_v<T, uint64_t>) identity = greatest ? 0 : std::numeric_limits<T>::max();
    Vector<T> extremes(out.memory);
    extremes.reserve(best.size());
    for (const int64_t at : best) extremes.push_back(at < 0 ? identity : x[at]);
    store(extremes.data(), {Type{stored.dtype(), out.shape()}, out.data});
  });
}

}  // namespace

void run(const Elementwise& op, Arrays in, Arrays out) {
  with_arithmetic(in, [&]<class T>(T) {
    const bool direct = out[0].type.element == dtype_of<T>();
    if (op.fn == Fn::convert && direct) return Numbers<T>::read(in[0], static_cast<T*>(out[0].data));
    std::array<Numbers<T>, 3> operands;
    std::array<Shape, 4> strides;
    strides.fill(dense_strides(out[0].shape()));
    for (size_t i = 0; i < in.size(); ++i) {
      operands[i] = Numbers<T>(in[i]);
      strides[i] = broadcast_strides(in[i].shape(), dense_strides(in[i].shape()));
    }
    if (op.fn == Fn::convert) return store(operands[0].data(), out[0]);
    Vector<T> numbers(direct ? 0 : out[0].size(), out[0].memory);
    T* results = direct ? static_cast<T*>(out[0].data) : numbers.data();
    for_each_run(out[0].shape(), strides, [&](auto offsets, int64_t count, auto steps) {
      const auto operand = [&](size_t i) {
        return i < in.size() ? Run<T>{operands[i].data() + offsets[i], steps[i]} : Run<T>{};
      };
      apply(op.fn, op.a, op.b, operand(0), operand(1), operand(2), results + offsets[3], count);
    });
    if (!direct) store(results, out[0]);
  });
}

void run(const Reduce& op, Arrays in, Arrays out) {
  if (!is_arithmetic(op)) return find_extremes(op, in[0], out[0]);
  if (op.kind != Reduction::product && is_summable(in[0].type.element)) return sum_quantized(op.kind, in[0], out[0]);
  with_arithmetic(in, [&]<class T>(T) { accumulate<T>(op.kind, in[0], out[0]); });
}

void run(const Scan& op, Arrays in, Arrays out) {
  const int64_t length = in[0].shape()[op.axis];
  const int64_t inner = in[0].shape().sub(op.axis + 1).elements();
  with_arithmetic(in, [&]<class T>(T) {
    const Numbers<T> x(in[0]);
    Vector<Total<T>> totals(out[0].size(), out[0].memory);
    for (int64_t line = 0, lines = out[0].size() / length; line < lines; ++line) {
      Total<T> total = op.kind == Reduction::product ? 1 : 0;
      for (int64_t i = 0; i < length; ++i) {
        const int64_t at = (line / inner * length + (op.reverse ? length - 1 - i : i)) * inner + line % inner;
        const Total<T> before = std::exchange(total, op.kind == Reduction::product ? total * x[at] : total + x[at]);
        totals[at] = op.exclusive ? before : total;
      }
    }
    store_totals<T>(totals, out[0]);
  });
}

}  // namespace dunnock::ir::eval
