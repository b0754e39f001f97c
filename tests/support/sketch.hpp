// A graph under construction, with seeded random choices and data.
#pragma once

#include <random>
#include <vector>

#include "ops/indexing.hpp"
#include "ops/spatial.hpp"

namespace dunnock::testing {

using ir::Element;
using ir::Value;
using ir::Values;

class Sketch {
 public:
  explicit Sketch(uint64_t seed = 1) : random_(seed) {}
  Sketch(const Sketch&) = delete;
  Sketch& operator=(const Sketch&) = delete;

  /// Both ends included. The sequence is the same with any standard library.
  int64_t between(int64_t lo, int64_t hi) {
    return lo + static_cast<int64_t>(random_() % static_cast<uint64_t>(hi - lo + 1));
  }
  double real(double lo, double hi) { return lo + (hi - lo) * static_cast<double>(random_() >> 11U) * 0x1p-53; }
  bool chance(int percent = 50) { return between(0, 99) < percent; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  Shape order(int64_t rank);

  /// Floats are within [-2, 2], quantized values take any that they can, and other integers are small.
  Tensor data(const Shape& shape, const Element& element);
  /// Whole numbers within [lo, hi], times `unit`.
  Tensor steps(const Shape& shape, const Element& element, int64_t lo, int64_t hi, double unit = 1);

  Value input(const Shape& shape, const Element& element = DType::f32) { return input(data(shape, element), element); }
  Value input(const Tensor& tensor, const Element& element);
  Value constant(const Shape& shape, const Element& element = DType::f32) {
    return constant(data(shape, element), element);
  }
  Value constant(const Tensor& tensor, const Element& element);

  /// With a random zero point, and a scale at which it covers about `span` real units. Floats stay as they are.
  Element element(DType dtype, double span = 4);

  ir::Graph graph;
  std::vector<Tensor> inputs;

 private:
  std::mt19937_64 random_;
};

}  // namespace dunnock::testing
