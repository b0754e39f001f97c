// Matrix products, in floats and in integers, and determinants.
#include "import/onnx/operators.hpp"
#include "import/onnx/operators/functions.hpp"
#include "import/onnx/operators/quantized.hpp"
#include "ops/indexing.hpp"

namespace dunnock::import::onnx {
namespace {

using ops::binary;

Values matmul(const Call& c) { return {ops::matmul(c.in(0), c.in(1))}; }

/// alpha * a * b + beta * addend, with the call's transposes. `addend` is optional.
Value general_product(const Call& c, Value a, Value b, Value addend, double beta) {
  ops::MatMulOptions options{.transpose_a = c.flag("transA"), .transpose_b = c.flag("transB")};
  const double alpha = c.real("alpha", 1);
  const auto times = [](Value x, double factor) { return factor == 1 ? x : as_real(x) * factor; };
  const int64_t columns = ranked(b, 2, 2).dim(options.transpose_b ? 0 : 1);
  if (beta == 0) addend = {};
  if (addend && alpha == 1 && addend.element().real() && addend.rank() > 0 && addend.elements() == columns &&
      addend.dim(-1) == columns) {
    options.bias = ops::reshape(times(std::exchange(addend, {}), beta), {columns});
  }
  const Value product = times(ops::matmul(a, b, options), alpha);
  if (!addend) return product;
  addend = times(addend, beta);
  const DType sum = product.dtype() == DType::f64 || addend.dtype() == DType::f64 ? DType::f64 : product.dtype();
  return ops::convert(product, sum) + ops::convert(addend, sum);
}

Values gemm(const Call& c) { return {general_product(c, c.in(0), c.in(1), c.maybe(2), c.real("beta", 1))}; }

Values quantized_gemm(const Call& c) {
  const Value b = dequantized(c, 3, {.axis = c.flag("transB") ? 0 : 1});
  const Value y = general_product(c, dequantized(c, 0), b, dequantized_bias(c, 6, 1, 4), c.real("alpha", 1));
  return {c.maybe(7) ? quantized(c, y, 7) : y};
}

Values quantized_matmul(const Call& c) {
  return {quantized(c, ops::matmul(dequantized(c, 0, {.axis = -2}), dequantized(c, 3)), 6, {.axis = -2})};
}

Values matmul_integer(const Call& c) {
  const Centered a = centered(c, 0, std::nullopt);
  const Centered b = centered(c, 1, c.in(1).rank() == 2 ? std::optional<int64_t>(1) : std::nullopt);
  const Value left = ops::with_rank(a.value, 2);
  const Value right = b.value.rank() == 1 ? ops::unsqueeze(b.value, {1}) : b.value;
  const auto sums_along = [](Value x, int64_t axis) {
    if (x.constant()) {  // weights are summed as they are stored, with no wider copy
      const Value steps = ops::bitcast(x, Element(x.dtype(), 1, x.element().zero_point()));
      return x.graph().add(ir::Reduce{Reduction::sum, {x.rank() + axis}}, {steps}, DType::i32);
    }
    return ops::reduce(Reduction::sum, ops::convert(x, DType::i32), {axis}, true);
  };
  const Value a_zero = a.rest && a.rest.rank() == 1 ? ops::unsqueeze(a.rest, {1}) : a.rest;
  Value y = ops::matmul(left, right, {.raw_sums = true});
  if (a_zero) y = y - a_zero * ops::with_rank(sums_along(right, -2), y.rank());
  if (b.rest) {
    const Value rows = sums_along(left, -1);
    y = y - b.rest * (a_zero ? rows - a_zero * static_cast<double>(left.dim(-1)) : rows);
  }
  if (a.value.rank() == 1) y = ops::squeeze(y, {-2});
  return {b.value.rank() == 1 ? ops::squeeze(y, {-1}) : y};
}

Values grouped_matmul(const Call& c) {
  const Value x = ranked(c.in(0), 2, 2);
  const Value weights = ranked(c.in(1), 3, 3);
  const Value groups = ranked(c.in(2), 2, 2);
  const ops::MatMulOptions options{.transpose_b = c.flag("transB")};
  // A few selections fetch their own matrices. Many would copy each one several times, so every group is computed.
  const Value y =
      groups.elements() <= weights.dim(0)
          ? ops::squeeze(ops::matmul(ops::unsqueeze(x, {1, 2}), ops::gather(weights, groups, 0), options), {2})
          : ops::gather(ops::swap_axes(ops::matmul(x, weights, options), 0, 1), groups, 1, 1);
  return {c.maybe(3) ? y + ops::gather(c.in(3), groups, 0) : y};
}

/// Gaussian elimination with partial pivoting, on all the matrices at once.
Values determinant(const Call& c) {
  const Value x = ops::dequantize(ranked(c.in(0), 2));
  require(x.dim(-1) == x.dim(-2), "the matrices of {} are not square", x.shape());
  const Shape batch = x.shape().sub(0, x.shape().size() - 2);
  Value rest = ops::reshape(x, {batch.elements(), x.dim(-1), x.dim(-1)});
  Value product = ops::full(c.graph(), {batch.elements(), 1, 1}, 1, x.element());
  while (rest.dim(1) > 0 && batch.elements() > 0) {
    const Value chosen = ops::reduce(Reduction::argmax, ops::unary(Fn::abs, ops::index(rest, 2, 0)), {1}, true);
    const Value rows = ops::iota(c.graph(), rest.dim(1) - 1) + 1;
    const Value top = ops::gather(rest, chosen, 1, 1);
    // The first row takes the place of the chosen one.
    const Value others = ops::gather(rest, keep_where(binary(Fn::not_equal, rows, chosen), rows), 1, 1);
    const Value pivot = ops::slice(top, 2, {0, 1});
    product = product * ops::select(ops::unsqueeze(binary(Fn::equal, chosen, 0.0), {2}), pivot, -pivot);
    const Value factors = ops::slice(others, 2, {0, 1}) / keep_where(binary(Fn::not_equal, pivot, 0.0), pivot, 1);
    rest = ops::slice(others - factors * top, 2, {.start = 1});
  }
  return {ops::reshape(product, batch)};
}

}  // namespace

Operators matrix_operators() {
  return {
      {"Det", widened<determinant>},
      {"Gemm", widened<gemm>},
      {"GroupedMatMul", widened<grouped_matmul>},
      {"MatMul", matmul},
      {"MatMulInteger", matmul_integer, {always(DType::i32)}},
      {"QLinearMatMul", quantized_matmul, {like(7)}},
      {"com.microsoft.QGemm", quantized_gemm, {like(8)}},
  };
}

}  // namespace dunnock::import::onnx
