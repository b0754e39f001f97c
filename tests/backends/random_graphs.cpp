#include "backends/random_graphs.hpp"

#include <cmath>

namespace dunnock::testing {
namespace {

using ops::Window;

/// A value whose numbers are multiples of `unit`, and at most `bound` in size.
struct Term {
  Value value;
  double unit = 1, bound = 4;
};

class Generator {
 public:
  Generator(Sketch& sketch, bool large) : sketch_(sketch), large_(large) {}

  Values generate() {
    const auto size = [&] { return large_ ? s().between(20, 56) : s().between(1, 6); };
    const Shape shape{s().one_of({1, 1, 1, 2}), size(), size(), large_ ? s().one_of({8, 12, 16}) : s().between(1, 8)};
    terms_.push_back(leaf(shape, false));
    for (int64_t count = s().between(3, 14); count > 0; --count) {
      const Term next =
          large_ && s().chance(70) ? window_operation(latest()) : any_operation(s().chance(70) ? latest() : earlier());
      const int64_t most = large_ ? 100'000 : 3000;
      if (next.value.elements() > 0 && next.value.elements() <= most && next.value.rank() <= 6)
        terms_.push_back(narrowed(next));
    }
    Values outputs{latest().value};
    while (s().chance(large_ ? 15 : 40)) outputs.push_back(earlier().value);
    return outputs;
  }

 private:
  Sketch& s() { return sketch_; }
  Term latest() { return terms_.back(); }
  Term earlier() { return terms_[s().between(0, std::ssize(terms_) - 1)]; }
  int64_t axis_of(Value x) { return s().between(0, x.rank() - 1); }

  Element byte_element(double scale) {
    const bool is_signed = s().chance();
    return {is_signed ? DType::i8 : DType::u8, static_cast<float>(scale),
            static_cast<int32_t>(s().between(-9, 9) + (is_signed ? 0 : 128))};
  }

  Term leaf(const Shape& shape, bool constant, int quantized_percent = 40) {
    const Element element = s().chance(quantized_percent) ? byte_element(1) : DType::f32;
    const Tensor data = s().steps(shape, element, -4, 4);
    return {constant ? s().constant(data, element) : s().input(data, element)};
  }

  /// Quantizes now and then, and whenever more arithmetic could be inexact.
  Term narrowed(Term term) {
    if (term.bound / term.unit < 512 && s().chance(75)) return term;
    const double scale = std::exp2(std::ceil(std::log2(term.bound / s().one_of({128, 512}))));
    const Value quantized = ops::convert(term.value, byte_element(scale));
    return {s().chance(40) ? ops::dequantize(quantized) : quantized, scale, 140 * scale};
  }

  /// An earlier value of this shape, or a new one that broadcasts to it.
  Term partner(const Shape& shape, bool whole = false) {
    for (int tries = 0; tries < 6; ++tries) {
      if (const Term term = earlier(); term.value.shape() == shape && s().chance(70)) return term;
    }
    if (whole || s().chance(25)) return leaf(shape, s().chance(20));
    Shape smaller = Shape::filled(shape.size(), 1);
    if (const int64_t axis = s().chance(60) ? std::ssize(shape) - 1 : s().between(0, std::ssize(shape));
        axis < std::ssize(shape))
      smaller[axis] = shape[axis];
    Term term = leaf(smaller, s().chance(75), 10);
    if (s().chance(20)) term.value = ops::broadcast_to(term.value, shape);
    return term;
  }

  Term arithmetic(const Term& x) {
    if (s().chance(25))
      return {ops::clamp(x.value, x.unit * static_cast<double>(s().between(-4, 0)),
                         s().chance() ? ops::kInfinity : 6 * x.unit),
              x.unit, x.bound};
    const Term y = partner(x.value.shape());
    const Fn fn = s().one_of({Fn::add, Fn::add, Fn::sub, Fn::mul, Fn::max, Fn::min, Fn::prelu});
    const Value result = s().chance(70) ? ops::binary(fn, x.value, y.value) : ops::binary(fn, y.value, x.value);
    const Term sum{result, std::min(x.unit, y.unit), x.bound + y.bound};
    const Term product{result, x.unit * y.unit, x.bound * y.bound};
    const Term term = fn == Fn::mul     ? product
                      : fn != Fn::prelu ? sum
                                        : Term{result, std::min(sum.unit, product.unit), sum.bound + product.bound};
    return term.bound / term.unit < 1 << 20 && term.bound < 1e15 ? term : x;
  }

  Term movement(Term x) {
    Value& v = x.value;
    const int64_t axis = axis_of(v);
    switch (s().between(0, 7)) {
      case 0:
      case 1:
        v = ops::transpose(v, v.rank() == 4 && s().chance() ? s().one_of({Shape{0, 3, 1, 2}, Shape{0, 2, 3, 1}})
                                                            : s().order(v.rank()));
        break;
      case 2: v = ops::slice(v, axis, {s().between(0, v.dim(axis) / 2), {}, s().one_of({1, 1, 2, -1})}); break;
      case 3: v = reshaped(v); break;
      case 4: v = v.rank() > 1 ? ops::index(v, axis, s().between(0, v.dim(axis) - 1)) : ops::tile(v, {2}); break;
      case 5: v = padded(x, s().chance() ? v.rank() : 0); break;
      default: {
        const Term y = partner(v.shape(), true);
        const Values parts = s().chance() ? Values{v, y.value} : Values{y.value, v};
        return {s().chance(80) ? ops::concat(parts, axis) : ops::stack(parts, axis), std::min(x.unit, y.unit),
                std::max(x.bound, y.bound)};
      }
    }
    return x;
  }

  Value reshaped(Value x) {
    Shape shape = x.shape();
    const int64_t axis = axis_of(x);
    if (axis > 0 && s().chance(40)) {
      shape[axis - 1] *= shape[axis];
      shape.erase(axis);
    } else {
      const int64_t factor = shape[axis] % 2 == 0 ? 2 : shape[axis] % 3 == 0 ? 3 : 1;
      shape[axis] /= factor;
      shape.insert(axis + s().between(0, 1), factor);
    }
    return ops::reshape(x, shape);
  }

  /// On every axis below `rank`, or else on the height and width of an image.
  Value padded(const Term& x, int64_t rank) {
    Shape before = Shape::filled(x.value.rank(), 0);
    Shape after = before;
    for (int64_t axis = 0; axis < x.value.rank(); ++axis) {
      if (axis >= rank && axis != 1 && axis != 2) continue;
      before[axis] = s().between(0, 2);
      after[axis] = s().between(0, 2);
    }
    const auto mode = s().chance(60) ? PadMode::constant : static_cast<PadMode>(s().between(1, 4));
    return ops::pad(x.value, before, after, mode, s().chance(70) ? Value() : ops::scalar(s().graph, -x.unit));
  }

  Term with_bias(const Term& x, int64_t depth, int64_t channels, const std::function<Value(Value)>& product) {
    const Value bias =
        s().chance() ? s().constant(s().steps({channels}, DType::f32, -4, 4, x.unit), DType::f32) : Value();
    const Term term{product(bias), x.unit, 4 * (x.bound * static_cast<double>(depth) + x.unit)};
    return term.bound / term.unit < 1 << 20 ? term : x;
  }

  Term window_operation(Term x) {
    if (x.value.rank() != 4) return movement(x);
    if (s().chance(20)) x.value = padded(x, 0);
    const Value image = x.value;
    const int64_t size = s().one_of({1, 1, 2, 3, 3, 5});
    ops::Windows windows;
    for (const int64_t axis : {1, 2}) {
      const Window window{size, s().one_of({1, 1, 1, 2}), s().one_of({1, 1, 1, 2})};
      windows.push_back(s().chance(70) || window.extent() > image.dim(axis) ? ops::pad_same(window, image.dim(axis))
                                                                            : window);
    }
    if (s().chance(15)) {
      windows[0].dilation = windows[1].dilation = 1;
      for (const int64_t axis : {1, 2}) windows[axis - 1] = ops::pad_same(windows[axis - 1], image.dim(axis));
      return {ops::max_pool(image, windows), x.unit, x.bound};
    }
    if (s().chance(10)) {
      const ops::Windows pairs(2, Window{2, s().between(1, 2), 1, 1, s().between(0, 1)});
      return {ops::average_pool(image, pairs, {s().between(0, 1), 1}, {1, s().between(0, 1)}), x.unit / 4, x.bound};
    }
    if (s().chance(10)) return enlarged(x);
    const int64_t groups = size > 1 && s().chance(60) ? image.dim(3) : 1;
    const Shape shape{groups > 1 ? groups : s().between(1, large_ ? 24 : 8), size, size, image.dim(3) / groups};
    if (size == 3 && groups == 1 && windows[0].stride == 1) windows[1].dilation = 2;  // Winograd is not exact
    const Value weights = leaf(shape, true, image.element().quantized() ? 90 : 10).value;
    return with_bias(x, shape.sub(1).elements(), shape[0],
                     [&](Value bias) { return ops::conv(image, weights, bias, windows, groups); });
  }

  Term enlarged(const Term& x) {
    const bool nearest = s().chance();
    const auto positions = [&](int64_t size) {
      std::vector<float> list(2 * size);
      for (size_t i = 0; i < list.size(); ++i)
        list[i] = nearest ? std::floor(static_cast<float>(i) / 2) : static_cast<float>(i) / 2;
      return list;
    };
    return {ops::resize(x.value, positions(x.value.dim(1)), positions(x.value.dim(2)), nearest), x.unit / 4, x.bound};
  }

  Term any_operation(const Term& x) {
    const Value v = x.value;
    switch (s().between(0, 9)) {
      case 0:
      case 1: return window_operation(x);
      case 2: {
        const int64_t channels = s().between(1, 9);
        const Value weights = leaf({v.dim(-1), channels}, s().chance(80)).value;
        return with_bias(x, v.dim(-1), channels, [&](Value bias) { return ops::matmul(v, weights, {.bias = bias}); });
      }
      case 3: {
        const int64_t axis = axis_of(v);
        const Reduction kind = s().one_of({Reduction::sum, Reduction::max});
        return {ops::reduce(kind, v, {axis}, v.rank() == 1 || s().chance()), x.unit,
                x.bound * static_cast<double>(v.dim(axis))};
      }
      case 4:
      case 5:
      case 6: return arithmetic(x);
      default: return movement(x);
    }
  }

  Sketch& sketch_;
  bool large_;
  std::vector<Term> terms_;
};

}  // namespace

Values random_graph(Sketch& sketch, bool large) { return Generator(sketch, large).generate(); }

}  // namespace dunnock::testing
