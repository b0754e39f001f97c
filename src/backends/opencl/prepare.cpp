// Rewrites that bring a graph into the forms that the kernels have.
#include <numbers>

#include "backends/opencl/lowering.hpp"
#include "base/portable_math.hpp"
#include "rewrite/rules.hpp"

namespace dunnock::opencl {
namespace {

using ir::Value;
using ir::Values;
using rewrite::Site;

/// Beside floats, the kernels take constants with one scale at most.
Value expand_constants(const Site& site) {
  const Value result = site.result();
  const bool float_product = rewrite::is_product(result) && !has_integer_sums(result.graph(), *result.producer());
  if (!float_product && !std::holds_alternative<ir::Elementwise>(site.op())) return {};
  Values operands = site.operands();
  for (Value& operand : operands) {
    const bool wide = operand.element().quantized() && size_of(operand.dtype()) > 4;
    if (operand.constant() && (operand.element().varies() || wide)) operand = ops::convert(operand, DType::f32);
  }
  return operands != site.operands() ? site.with(site.op(), operands) : Value();
}

/// A product reads float16 as it is.
Value read_halves_in_place(const Site& site) {
  if (!rewrite::is_product(site.result())) return {};
  Values operands = site.operands();
  for (Value& operand : operands) {
    if (rewrite::step(operand, Fn::convert) && operand.operand(0).element() == DType::f16) operand = operand.operand(0);
  }
  return operands != site.operands() ? site.with(site.op(), operands) : Value();
}

/// Entry (2j + a, 2k + b) takes part a of point j to part b of point k.
Tensor fourier_matrix(int64_t n, int64_t parts, bool inverse) {
  std::vector<std::array<float, 2>> roots;
  for (int64_t i = 0; i < n; ++i) {
    const double angle = (inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(i) / static_cast<double>(n);
    const double size = inverse ? 1 / static_cast<double>(n) : 1;
    roots.push_back({static_cast<float>(size * portable::cos(angle)), static_cast<float>(size * portable::sin(angle))});
  }
  Tensor matrix(DType::f32, {n * parts, 2 * n});
  auto* entry = static_cast<float*>(matrix.data());
  for (int64_t row = 0; row < n * parts; ++row) {
    for (int64_t k = 0; k < n; ++k) {
      const auto [real, imaginary] = roots[row / parts * k % n];
      *entry++ = row % parts == 0 ? real : -imaginary;
      *entry++ = row % parts == 0 ? imaginary : real;
    }
  }
  return matrix;
}

/// At the lengths that models use, one matrix product is quicker than a launch for each pass of butterflies.
Value fft_as_product(const ir::Fft& op, const Site& site) {
  const Value x = site.operand(0);
  const int64_t n = x.dim(-2);
  const int64_t parts = x.dim(-1);
  const ir::Type type{DType::f32, {n * parts, 2 * n}};
  const Value matrix = x.graph().add_constant(
      type, ir::Constant::lazy(Digest::of(std::string_view("fourier"), n, parts, op.inverse), type.bytes(),
                               [=] { return fourier_matrix(n, parts, op.inverse); }));
  const Value product = ops::matmul(ops::reshape(ops::convert(x, DType::f32), {-1, n * parts}), matrix);
  return ops::convert(ops::reshape(product, site.result().shape()), site.result().element());
}

constexpr std::array kRules{
    DUNNOCK_RULE(expand_constants),        DUNNOCK_RULE(read_halves_in_place),
    DUNNOCK_RULE(fft_as_product),          DUNNOCK_RULE(rewrite::repeat_depthwise_inputs),
    DUNNOCK_RULE(rewrite::merge_reshapes), DUNNOCK_RULE(rewrite::sink_reshape),
};

}  // namespace

Graph prepare(Graph graph) {
  rewrite::Ledger ledger;
  return rewrite::apply_rules(std::move(graph), kRules, ledger);
}

}  // namespace dunnock::opencl
