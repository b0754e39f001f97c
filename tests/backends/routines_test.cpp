// The CPU's kernels that do not multiply, at sizes and strides that reach each of their paths, against `reference`.
#include <cfloat>
#include <cmath>

#include "support/harness.hpp"

namespace dunnock::testing {
namespace {

using ops::Window;

const std::vector<DType> kReal{DType::f32, DType::i8, DType::u8, DType::i16};

struct Bounds {
  int seeds = 16;
  int steps = 0;
  double tolerance = 1e-5;
};

/// `make(sketch, dtype)` gives the outputs. None of their steps may be a plain evaluation.
template <class Make>
void check(const std::vector<DType>& types, Bounds bounds, Make make) {
  for (const DType dtype : types) {
    for (int64_t seed = 0; seed < seed_count(bounds.seeds); ++seed) {
      Sketch s(seed * 16 + static_cast<int>(dtype));
      const Values outputs{make(s, dtype)};
      const Outcome expected = run(s, outputs, {});
      for (const kernels::Kernels& level : kernels::available_levels()) {
        const Target target{&level, static_cast<int>(1 + seed % 3)};
        const Outcome actual = run(s, outputs, target);
        const auto context = [&] { return text("{}, seed {}, {}\n{}", dtype, seed, target.name(), s.graph); };
        for (size_t i = 0; i < outputs.size(); ++i)
          ASSERT_TRUE(matches(actual.outputs[i], expected.outputs[i], bounds.tolerance, bounds.steps)) << context();
        const auto is_quick = [](const StepInfo& step) {
          return step.backend == "cpu" && !step.kernel.ends_with("(scalar)");
        };
        ASSERT_TRUE(std::ranges::all_of(actual.plan.steps, is_quick)) << context();
      }
    }
  }
}

int64_t any_length(Sketch& s) {
  return s.one_of<int64_t>({1, 2, 3, 8, 17, 21, 63, 64, 65, 96, 130, 256, 333, 1100, 2500});
}

/// About this many elements.
Shape any_matrix(Sketch& s, int64_t elements = 6000) {
  const int64_t columns = any_length(s);
  return {s.chance(15) ? 1 : s.between(2, elements / columns + 2), columns};
}

/// An input that broadcasts to the matrix, and may be a view with gaps or steps.
Value any_operand(Sketch& s, Shape shape, const Element& element, bool whole = false) {
  for (int64_t& dim : shape) dim = !whole && s.chance(30) ? 1 : dim;
  const int64_t columns = shape[1];
  switch (s.between(0, 4)) {
    case 0: return ops::slice(s.input({shape[0], columns + 5}, element), 1, {5});
    case 1: return ops::slice(s.input({shape[0], 2 * columns}, element), 1, {1, {}, 2});
    default: return s.input(shape, element);
  }
}

/// Written between other parts of the output, or else densely.
Value anywhere(Sketch& s, Value x) {
  return s.chance(30) ? ops::concat(std::array{s.input({x.dim(0), 3}, x.element()), x}, 1) : x;
}

/// Floats with ties, infinities and NaNs among them.
Value rough(Sketch& s, const Shape& shape, DType dtype) {
  if (dtype != DType::f32) return s.input(shape, dtype == DType::i32 || s.chance(30) ? dtype : s.element(dtype));
  const Tensor data = s.chance() ? s.steps(shape, dtype, -3, 3) : s.data(shape, dtype);
  for (int64_t count = s.chance() ? s.between(1, 9) : 0; count > 0; --count)
    data.values<float>()[s.between(0, shape.elements() - 1)] = s.one_of({NAN, -NAN, INFINITY, -INFINITY, -0.0F});
  return s.input(data, dtype);
}

TEST(Routines, ProgramsReuseValuesAndBroadcastInEveryWay) {
  check(kReal, {50}, [](Sketch& s, DType dtype) {
    const Shape shape = any_matrix(s);
    Values values{any_operand(s, shape, s.element(dtype), true)};
    const auto pick = [&] {
      return s.chance(40) ? any_operand(s, shape, s.element(dtype)) : values[s.between(0, std::ssize(values) - 1)];
    };
    for (int64_t count = s.between(1, 7); count > 0; --count) {
      const Fn fn =
          s.one_of({Fn::add, Fn::sub, Fn::mul, Fn::min, Fn::max, Fn::prelu, Fn::less, Fn::less_equal, Fn::abs});
      Value x = values.back();
      Value y = pick();
      if (s.chance()) std::swap(x, y);
      Value z = fn == Fn::abs ? ops::unary(fn, values.back()) : ops::binary(fn, x, y);
      if (z.dtype() == DType::boolean) z = ops::select(z, pick(), y);
      values.push_back(ops::convert(s.chance(20) ? ops::clamp(z, -1, 1.5) : z, s.element(dtype, 8)));
    }
    return anywhere(s, values.back());
  });
}

TEST(Routines, ProgramsMixIntegersTruthsAndFloats) {
  check({DType::i32}, {150}, [](Sketch& s, DType dtype) {
    const Shape shape = any_matrix(s, 1500);
    Value x = any_operand(s, shape, s.one_of({dtype, DType::u8, DType::i16, DType::boolean, DType::f16}), true);
    for (int64_t count = s.between(1, 4); count > 0; --count) {
      const Value other = any_operand(s, shape, x.dtype());
      const Fn fn = is_float(x.dtype()) || s.chance()
                        ? s.one_of({Fn::add, Fn::sub, Fn::mul, Fn::min, Fn::max, Fn::equal, Fn::not_equal, Fn::less})
                        : s.one_of({Fn::bit_and, Fn::bit_or, Fn::bit_xor, Fn::shift_left, Fn::shift_right, Fn::div});
      const Value y = s.chance() ? ops::binary(fn, x, other) : ops::binary(fn, other, x);
      x = y.dtype() == DType::boolean && s.chance() ? ops::select(y, other, x) : y;
      if (x.dtype() == DType::f32) x = x * s.one_of({0.3, 100.0, 1e9});
      if (x.dtype() == dtype && s.chance(30)) x = ops::clamp(x, -7.5, 20);
      x = ops::convert(x, s.one_of({dtype, dtype, DType::f32, DType::i8, DType::u8, DType::boolean, DType::i64}));
    }
    return anywhere(s, x);
  });
}

TEST(Routines, RescalingIsExactAtTheLimits) {
  check({DType::i32}, {4}, [](Sketch& s, DType dtype) {
    const auto edges = [&](std::initializer_list<int32_t> choices) {
      const Tensor data(dtype, {999});
      for (int32_t& number : data.values<int32_t>()) number = s.one_of(choices);
      return s.input(data, dtype);
    };
    const auto wide = [&] {
      return edges({INT32_MIN, INT32_MIN + 1, -(1 << 30), -3, -1, 0, 1, 6, 1 << 30, INT32_MAX});
    };
    const Value x = wide();
    const Value multiplier = wide();
    return ops::ternary(Fn::rescale, x, multiplier, edges({-40, -31, -30, -2, -1, 0, 1, 31, 40}));
  });
}

TEST(Routines, BytesAreComparedAndFlippedAsTheyAreStored) {
  check({DType::i8, DType::u8}, {}, [](Sketch& s, DType dtype) {
    const Shape shape = any_matrix(s);
    const Element element = s.element(dtype);
    const Value x = any_operand(s, shape, element, true);
    const Value y = ops::binary(s.one_of({Fn::min, Fn::max}), x, any_operand(s, shape, element));
    const Element flipped(dtype == DType::i8 ? DType::u8 : DType::i8, element.scale(),
                          element.zero_point() + (dtype == DType::i8 ? 128 : -128));
    const Value bounded = ops::binary(Fn::min, x, s.constant({shape[1]}, flipped));
    return Values{anywhere(s, ops::convert(y, element)), ops::convert(x, flipped), ops::convert(bounded, element)};
  });
}

TEST(Routines, SumsOfLongLinesAndColumns) {
  check({DType::f32, DType::i8, DType::u8, DType::i16, DType::i32}, {24}, [](Sketch& s, DType dtype) {
    const Value x = s.input(any_matrix(s, 20000), dtype == DType::i32 ? dtype : s.element(dtype));
    return ops::reduce(Reduction::sum, x, {s.between(0, 1)}, false);
  });
}

TEST(Routines, ExtremesAndTheirFirstPositions) {
  check({DType::f32, DType::i8, DType::u8, DType::i16, DType::i32}, {24}, [](Sketch& s, DType dtype) {
    const Value x = rough(s, any_matrix(s), dtype);
    const int64_t axis = s.between(0, 1);
    Values results;
    for (const Reduction kind : {Reduction::max, Reduction::min, Reduction::argmax, Reduction::argmin})
      results.push_back(ops::reduce(kind, x, {axis}, false));
    return results;
  });
}

TEST(Routines, TopKKeepsTiesInOrder) {
  check({DType::f32, DType::i8, DType::i32}, {24}, [](Sketch& s, DType dtype) {
    const Value x = rough(s, any_matrix(s, 1000), dtype);
    const int64_t k = s.chance(20) ? x.dim(1) : s.between(1, x.dim(1) / s.one_of({1, 5, 50}) + 1);
    const auto [values, positions] = ops::top_k(x, std::min(k, x.dim(1)), 1, s.chance());
    return Values{values, positions};
  });
}

TEST(Routines, RunningSums) {
  check({DType::f32, DType::i32, DType::i64}, {}, [](Sketch& s, DType dtype) {
    const Value x = s.input({s.between(1, 9), s.between(1, 30), s.between(1, 40)}, dtype);
    const bool exclusive = s.chance();
    const bool reverse = s.chance();
    return ops::scan(Reduction::sum, x, s.between(0, 2), exclusive, reverse);
  });
}

TEST(Routines, SoftmaxAndNormsOfManyLines) {
  check({DType::f32}, {30}, [](Sketch& s, DType /*dtype*/) {
    const Value x = s.input(any_matrix(s)) * s.one_of({1.0, 30.0});
    return Values{ops::softmax(x, 1), ops::softmax(x, 1, true), ops::normalize(x, 1, 1, 1, s.chance())};
  });
}

TEST(Routines, PoolsAndResizesOfWideRows) {
  check(kReal, {}, [](Sketch& s, DType dtype) {
    const Value x = s.input({1, 3, s.between(20, 70), s.one_of({1, 1, 2, 3, 8, 21, 70})}, s.element(dtype));
    const Window across = ops::pad_same({s.between(1, 4), s.between(1, 2)}, x.dim(2));
    std::vector<float> columns(s.between(10, 200));
    for (size_t i = 0; i < columns.size(); ++i)
      columns[i] = static_cast<float>(i * (x.dim(2) - 1)) / static_cast<float>(columns.size() - 1);
    return Values{ops::max_pool(x, {{2}, across}), ops::convert(ops::average_pool(x, {{2}, across}), x.element()),
                  ops::convert(ops::resize(x, {0, 0.25, 2}, columns, false), x.element())};
  });
}

TEST(Routines, TransformsOfRealSignals) {
  check({DType::f32}, {}, [](Sketch& s, DType /*dtype*/) {
    const Value x = s.input({s.between(1, 20), int64_t{1} << s.between(1, 8), s.between(1, 2)});
    return s.graph.add(ir::Fft{s.chance()}, {x});
  });
}

TEST(Routines, CopiesOfEveryShapeAndElementSize) {
  check({DType::u8, DType::i16, DType::f32, DType::i64}, {60}, [](Sketch& s, DType dtype) {
    const auto dim = [&] { return s.one_of<int64_t>({2, 3, 3, 4, 5, 8, 16, 17, 40, 64, 131}); };
    const Value x = s.input({s.between(1, 3), dim(), dim()}, dtype);
    const Value repeated = ops::broadcast_to(ops::unsqueeze(ops::index(x, 1, 0), {-1}), {x.dim(0), x.dim(2), dim()});
    return Values{ops::swap_axes(x, 1, 2), ops::swap_axes(x, 0, 1), ops::slice(x, 2, {s.between(0, 1), {}, 2}),
                  repeated};
  });
}

TEST(Routines, SingleChannelsAreJoinedAsPlanes) {
  check({DType::u8, DType::f32}, {6}, [](Sketch& s, DType dtype) {
    const Element element = s.element(dtype);
    Values parts(s.between(3, 9));
    for (Value& part : parts) part = ops::pad_axis(s.input({1, 30, 37, 1}, element), 2, 0, 3);
    return ops::concat(parts, 3);
  });
}

/// Ordinary numbers of every size, and the special ones.
Tensor every_kind_of_number(Sketch& s) {
  std::vector<float> list{0, -0.0F, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 10, 100, INFINITY, -INFINITY, NAN, FLT_MAX};
  while (list.size() < 4000)
    list.push_back(static_cast<float>(s.real(-1, 1) * std::pow(10, s.chance(80) ? s.real(-1, 1.5) : s.real(-20, 5))));
  std::reverse(list.begin(), list.end());  // so that the special ones share their block with few others
  return Tensor(list.data(), {std::ssize(list)}).clone();
}

/// Each result is within `relative` of its own size, or `absolute`.
void check_function(const Sketch& s, Value result, double relative, double absolute) {
  const std::vector<double> expected = numbers(run(s, {result}, kPlain).outputs[0]);
  for (const kernels::Kernels& level : kernels::available_levels()) {
    const std::vector<double> actual = numbers(run(s, {result}, {&level}).outputs[0]);
    for (size_t i = 0; i < actual.size(); ++i) {
      if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
      ASSERT_LE(std::abs(actual[i] - expected[i]),
                std::min<double>(relative * std::abs(expected[i]) + absolute, FLT_MAX))
          << text("{}: element {} is {}, not {}\n{}", level.name, i, actual[i], expected[i], s.graph);
    }
  }
}

TEST(Routines, FunctionsAreAccurateAtEverySize) {
  for (const Fn fn : {Fn::exp, Fn::log, Fn::sin, Fn::cos, Fn::tan, Fn::atan, Fn::tanh, Fn::erf, Fn::sigmoid, Fn::silu,
                      Fn::softplus, Fn::elu, Fn::gelu}) {
    Sketch s;
    const Value x = s.input(every_kind_of_number(s), DType::f32);
    check_function(s, ops::unary(fn, x, 1), 1e-6, fn == Fn::gelu ? 1e-6 : fn == Fn::elu ? 1e-15 : 1e-35);
  }
}

TEST(Routines, EveryFunctionMatchesItsDefinitionOverTheWholeRange) {
  std::vector<float> list{0.0F, INFINITY, -INFINITY, NAN, 88.5F, -100, 1e30F, -1e30F};
  for (int i = -200; i <= 130; ++i)
    list.insert(list.end(), {std::exp2(static_cast<float>(i) / 20), -std::exp2(static_cast<float>(i) / 20)});
  for (auto fn = Fn::convert; fn <= Fn::elu; fn = static_cast<Fn>(static_cast<int>(fn) + 1)) {
    Sketch s;
    const Value x = s.input(Tensor(list.data(), {std::ssize(list)}), DType::f32);
    // GELU's tail is a difference from one, and is only good absolutely.
    check_function(s, ops::unary(fn, x, -0.25, 0.75), 2e-6, fn == Fn::gelu || fn == Fn::gelu_tanh ? 1e-6 : 1e-37);
  }
}

TEST(Routines, PowersAreRoundedOnce) {
  Sketch s;
  const Value x = s.input(every_kind_of_number(s), DType::f32);
  const Value special = ops::slice(x, 0, {x.dim(0) - 16});
  check_function(s, ops::binary(Fn::pow, ops::unsqueeze(x, {1}), special), 1.2e-7, FLT_MIN);
  check_function(s, ops::binary(Fn::pow, ops::unsqueeze(special, {1}), x), 1.2e-7, FLT_MIN);
  const Value bases = s.input(s.steps({300}, DType::f32, -10, 10), DType::f32);
  check_function(s, ops::binary(Fn::pow, bases, s.input(s.steps({300}, DType::f32, 0, 7), DType::f32)), 0, 0);
}

}  // namespace
}  // namespace dunnock::testing
