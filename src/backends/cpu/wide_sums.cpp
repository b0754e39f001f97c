#include "backends/cpu/wide_sums.hpp"

#include "ir/nodes.hpp"
#include "ir/quantized.hpp"
#include "ops/composite.hpp"

namespace dunnock::cpu {
namespace {

using ir::Element;
using ir::Value;

constexpr int32_t kRadix = 256;

/// An int16, less its zero point, is 256 times the first of these plus the second, each less its own.
std::array<Value, 2> bytes_of(Value x, DType byte_type) {
  const Value stored = ops::bitcast(x, Element(DType::i16, 1, 0));
  const Value high = ops::unary(Fn::floor, stored * (1.0 / kRadix));
  const auto store = [&](Value digit, int32_t least, int shift) {
    const auto offset = static_cast<int32_t>(range_of(byte_type).lo - least);
    Quantization q = *x.element().quantization();
    for (int32_t& zero : q.zero_points) zero = (((zero >> shift) - least) & (kRadix - 1)) + least + offset;
    return ops::bitcast(ops::convert(digit, Element(byte_type, 1, offset)), Element(byte_type, std::move(q)));
  };
  return {store(high, -kRadix / 2, 8), store(stored - high * kRadix, 0, 0)};
}

struct Splitter {
  const ir::Op& op;
  OverflowCheck& overflow;
  DType byte_type;

  /// The exact sums, as int64. The weights are split first, and the data only if that is not enough.
  Value sums(Value data, Value weights) const {
    const Value whole = ops::product(op, data, weights, {}, true);
    const bool fits = whole.producer() != nullptr && overflow.check(whole.graph(), *whole.producer()) == Fit::whole;
    const bool wide_weights = !is_byte(weights.dtype());
    if (fits || (!wide_weights && is_byte(data.dtype()))) return ops::convert(whole, DType::i64);
    const auto part = [&](Value bytes) { return wide_weights ? sums(data, bytes) : sums(bytes, weights); };
    const auto [high, low] = bytes_of(wide_weights ? weights : data, byte_type);
    const Value upper = part(high) * kRadix;
    return upper + part(low);
  }
};

}  // namespace

bool can_split_sums(const ir::Graph& graph, const ir::Node& node) {
  return depth_of(graph, node) <= INT32_MAX / ((kRadix - 1) * (kRadix - 1));
}

Value split_wide_sums(const rewrite::Site& site, OverflowCheck& overflow, DType byte_type) {
  const Value result = site.result();
  ir::Graph& graph = result.graph();
  if (!ir::is_product(site.op())) return {};
  const Value data = site.operand(0);
  const Value weights = site.operand(1);
  if (!data.element().quantized() || !can_split_sums(graph, *result.producer()) ||
      overflow.check(graph, *result.producer()) != Fit::never) {
    return {};
  }
  Value sums = Splitter{site.op(), overflow, byte_type}.sums(data, weights);
  if (const Value bias = site.operand(2)) sums = sums + ops::convert(ops::bitcast(bias, bias.dtype()), DType::i64);
  const Element& element = result.element();
  if (!element.real()) return ops::convert(sums, element);

  std::vector<float> multipliers(weights.element().quantization()->scales.size());
  for (int64_t channel = 0; channel < std::ssize(multipliers); ++channel) {
    multipliers[channel] = ir::product_multiplier(data.element(), weights.element(), channel, element);
  }
  const Value steps = ops::convert(sums, DType::f32) * ops::constant(graph, multipliers);
  if (!element.quantized()) return steps;
  return ops::bitcast(ops::convert(steps, Element(element.dtype(), 1, element.zero_point())), element);
}

}  // namespace dunnock::cpu
