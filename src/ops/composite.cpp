#include "ops/composite.hpp"

#include "ir/quantized.hpp"
#include "ops/channels.hpp"

namespace dunnock::ops {
namespace {

Value expand_softmax(const ir::Softmax& op, Value x) {
  const Value shifted = x - reduce(Reduction::max, x, {-1}, true);
  const Value powers = unary(Fn::exp, shifted);
  const auto total = [](Value terms) { return reduce(Reduction::sum, terms, {-1}, true); };
  if (!op.log) return powers / total(powers);
  // The greatest terms are 1. Summing them apart keeps a log-probability near zero from being rounded away.
  const Value ones = unary(Fn::floor, powers);
  return shifted - log1p(total(powers - ones) + (total(ones) - 1));
}

Value expand_normalize(const ir::Normalize& op, Value x) {
  const Shape axes = axis_range(static_cast<int64_t>(op.first), static_cast<int64_t>(op.last) + 1);
  if (op.center) x = x - reduce(Reduction::mean, x, axes, true);
  return x * unary(Fn::rsqrt, reduce(Reduction::mean, square(x), axes, true) + op.epsilon);
}

Value expand_attention(const ir::Attention& op, std::span<const Value> operands) {
  Value scores = matmul(operands[0], operands[1]) * op.scale;
  if (operands.size() == 4) scores = scores + operands[3];
  const Value weights = softmax(scores, -1);
  return matmul(op.zero_nans ? select(binary(Fn::equal, weights, weights), weights, scalar_like(weights, 0)) : weights,
                operands[2]);
}

}  // namespace

Value expand(const ir::Op& op, std::span<const Value> operands) {
  if (const auto* attention = std::get_if<ir::Attention>(&op)) return expand_attention(*attention, operands);
  const Value x = operands[0].dtype() == DType::f64 ? operands[0] : convert(operands[0], DType::f32);
  if (const auto* softmax = std::get_if<ir::Softmax>(&op)) return expand_softmax(*softmax, x);
  return expand_normalize(std::get<ir::Normalize>(op), x);
}

Value product(const ir::Op& op, Value data, Value weights, Value bias, bool raw_sums) {
  Values operands{uniform(data), weights};
  const bool integer = ir::has_integer_sums(op, ir::types_of(operands));
  require(!raw_sums || integer, "integer sums cannot be taken of {} and {}", data.element(), weights.element());
  const std::optional<Element> element = raw_sums ? std::optional<Element>(DType::i32) : std::nullopt;
  if (!bias) return data.graph().add(op, operands, element);
  operands.push_back(bias);
  if (integer && !ir::has_integer_sums(op, ir::types_of(operands)))
    return product(op, data, weights, {}, raw_sums) + bias;
  require<UnsupportedError>(integer || bias.element().real() == data.element().real(),
                            "a bias of {} cannot be added to the products of {} and {}", bias.element(), data.element(),
                            weights.element());
  return data.graph().add(op, operands, element);
}

}  // namespace dunnock::ops
