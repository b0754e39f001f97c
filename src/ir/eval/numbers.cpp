// Reading and writing the numbers of an array, whatever its element.
#include "ir/eval/rules.hpp"
#include "ir/quantized.hpp"

namespace dunnock::ir::eval {
namespace {

/// Calls `f(first, count, scale, zero_point)` for each run of elements that share those.
template <class F>
void for_each_scale(const Type& type, F f) {
  const Quantization& q = *type.element.quantization();
  const int64_t size = type.shape.elements();
  if (q.per_tensor()) return f(0, size, q.scales[0], q.zero_points[0]);
  const int64_t length = type.shape[q.axis];
  const int64_t inner = type.shape.sub(q.axis + 1).elements();
  const int64_t run = q.block > 0 ? 1 : inner;
  for (int64_t at = 0; at < size; at += run) {
    int64_t which = at / inner % length;
    if (q.block > 0)
      which = (at / inner / length * ((length - 1) / q.block + 1) + which / q.block) * inner + at % inner;
    f(at, run, q.scales[which], q.zero_points[which]);
  }
}

}  // namespace

template <class T>
Numbers<T>::Numbers(const Array& array) : data_(static_cast<const T*>(array.data)) {
  if (array.type.element == dtype_of<T>()) return;
  const size_t bytes = array.size() * sizeof(T);
  converted_ = {static_cast<T*>(array.memory->allocate(bytes)), GiveBack{array.memory, bytes}};
  data_ = converted_.get();
  read(array, converted_.get());
}

template <class T>
void Numbers<T>::read(const Array& array, T* out) {
  with_storage(array.type.dtype(), [&]<class Stored>(Stored) {
    const auto* in = static_cast<const Stored*>(array.data);
    if (!array.type.element.quantized()) {
      std::transform(in, in + array.size(), out, [](Stored x) { return cast<T>(x); });
    } else if constexpr (std::is_integral_v<Stored>) {
      using Wide = std::conditional_t<sizeof(Stored) <= 2, int32_t, int64_t>;
      for_each_scale(array.type, [&](int64_t first, int64_t count, float scale, int32_t zero_point) {
        std::transform(in + first, in + first + count, out + first, [=](Stored x) {
          const auto steps = static_cast<Wide>(std::make_unsigned_t<Wide>(x) - zero_point);
          return std::is_floating_point_v<T> ? static_cast<T>(static_cast<float>(steps) * scale)
                                             : static_cast<T>(steps);
        });
      });
    }
  });
}

template <class T>
void store(const T* numbers, const Array& array) {
  with_storage(array.type.dtype(), [&]<class Stored>(Stored) {
    auto* out = static_cast<Stored*>(array.data);
    if (!array.type.element.quantized()) {
      std::transform(numbers, numbers + array.size(), out, [](T x) { return cast<Stored>(x); });
    } else if constexpr (std::is_integral_v<Stored>) {
      const IntegerRange range = range_of(array.type.dtype());
      for_each_scale(array.type, [&](int64_t first, int64_t count, float scale, int32_t zero_point) {
        const float factor = step_factor(scale);
        for (int64_t i = first; i < first + count; ++i) {
          out[i] = static_cast<Stored>(to_steps(static_cast<float>(numbers[i]) * factor, zero_point, range));
        }
      });
    }
  });
}

void store_sums(std::span<const int64_t> sums, const std::function<float(int64_t)>& multiplier, const Array& array) {
  const Element& element = array.type.element;
  if (!element.real()) return store(sums.data(), array);
  Vector<float> scaled(sums.size(), array.memory);
  for (int64_t i = 0; i < std::ssize(sums); ++i) scaled[i] = static_cast<float>(sums[i]) * multiplier(i);
  // The multiplier has divided by the result's scale already.
  const Type steps{element.quantized() ? Element(element.dtype(), 1, element.zero_point()) : element, array.shape()};
  store(scaled.data(), {steps, array.data});
}

#define DUNNOCK_INSTANTIATE(T) \
  template class Numbers<T>;   \
  template void store(const T*, const Array&);
DUNNOCK_INSTANTIATE(float)
DUNNOCK_INSTANTIATE(double)
DUNNOCK_INSTANTIATE(int64_t)
DUNNOCK_INSTANTIATE(uint64_t)
#undef DUNNOCK_INSTANTIATE

}  // namespace dunnock::ir::eval
