// The evaluation of each primitive, and how they read and write numbers.
#pragma once

#include <span>
#include <vector>

#include "ir/evaluate.hpp"

namespace dunnock::ir::eval {

using Arrays = std::span<const Array>;

void run(const Transpose& op, Arrays in, Arrays out);
void run(const Slice& op, Arrays in, Arrays out);
void run(const Broadcast& op, Arrays in, Arrays out);
void run(const Pad& op, Arrays in, Arrays out);
void run(const Concat& op, Arrays in, Arrays out);
void run(const Elementwise& op, Arrays in, Arrays out);
void run(const Reduce& op, Arrays in, Arrays out);
void run(const Scan& op, Arrays in, Arrays out);
void run(const MatMul& op, Arrays in, Arrays out);
void run(const Conv& op, Arrays in, Arrays out);
void run(const Pool& op, Arrays in, Arrays out);
void run(const Resize& op, Arrays in, Arrays out);
void run(const Gather& op, Arrays in, Arrays out);
void run(const Scatter& op, Arrays in, Arrays out);
void run(const TopK& op, Arrays in, Arrays out);
void run(const Fft& op, Arrays in, Arrays out);
void run(const Suppress& op, Arrays in, Arrays out);
void run(const Custom& op, Arrays in, Arrays out);

template <class T>
using Vector = std::pmr::vector<T>;

struct GiveBack {
  std::pmr::memory_resource* memory = nullptr;
  size_t bytes = 0;

  void operator()(void* data) const { memory->deallocate(data, bytes); }
};

/// An array's numbers as T, which is float, double, int64_t or uint64_t. Quantized values are dequantized into a float
/// type; into an integer type they only lose their zero point.
template <class T>
class Numbers {
 public:
  Numbers() = default;
  explicit Numbers(const Array& array);
  /// The same numbers, into the caller's memory.
  static void read(const Array& array, T* out);

  const T* data() const { return data_; }
  T operator[](int64_t i) const { return data_[i]; }

 private:
  const T* data_ = nullptr;
  std::unique_ptr<T[], GiveBack> converted_;
};

/// Converts numbers to the array's element. Into a quantized one they go as real numbers.
template <class T>
void store(const T* numbers, const Array& array);

/// Stores exact sums, each times `multiplier(position)`. A plain integer array takes them as they are.
void store_sums(std::span<const int64_t> sums, const std::function<float(int64_t)>& multiplier, const Array& array);

/// Calls `f(T{})` with the type that arithmetic on these arrays is done in.
template <class F>
void with_arithmetic(Arrays arrays, F f) {
  const auto any = [&](auto test) { return std::any_of(arrays.begin(), arrays.end(), test); };
  if (any([](const Array& a) { return a.type.dtype() == DType::f64; })) return f(double{});
  if (any([](const Array& a) { return a.type.element.real(); })) return f(float{});
  if (any([](const Array& a) { return a.type.dtype() == DType::u64; })) return f(uint64_t{});
  return f(int64_t{});
}

/// The type for sums and products of T: double for floats, and for integers one that wraps.
template <class T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

/// Stores what was accumulated in `Total<T>`, rounding it to T first.
template <class T>
void store_totals(const Vector<Total<T>>& totals, const Array& array) {
  const Vector<T> numbers(totals.begin(), totals.end(), array.memory);
  store(numbers.data(), array);
}

}  // namespace dunnock::ir::eval
