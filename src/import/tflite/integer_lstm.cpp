#include "import/tflite/integer_lstm.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "import/tflite/fixed_point.hpp"

namespace dunnock::import::tflite {
namespace {

using ir::Element;
using ir::Value;
using ir::Values;
using ops::columns;
using ops::Gate;
using Operands = std::span<const Value>;

/// What an activation takes has this many of its 15 bits before the point.
constexpr int kGateBits = 3;
constexpr float kGateScale = 0x1p-12F;
constexpr int kMostCellBits = 6;
constexpr size_t kIntermediates = 5;

Value saturate16(Value x) { return ops::clamp(x, INT16_MIN, INT16_MAX); }
bool holds(const Element& element, DType dtype) { return element.per_tensor() && element.dtype() == dtype; }

/// The integers of a bias are added as they are, whatever their scale.
Value sums_of(Value x, Value weights, Value bias = {}) {
  return ops::matmul(x, weights, {.transpose_b = true, .bias = bias, .raw_sums = true});
}

Value steps_of(Value bias, Value weights) {
  return bias ? ops::reshape(to_int32(bias), {weights.dim(0)})
              : ops::full(weights.graph(), {weights.dim(0)}, 0, DType::i32);
}

/// A limit in steps, or 0 if there is none. One of less than a step is none, too.
double limit_of(double limit, const Element& element) {
  if (limit == ops::kInfinity) return 0;
  return std::min<double>(std::trunc(static_cast<float>(limit) / element.scale()),
                          static_cast<double>(range_of(element.dtype()).hi));
}

/// Layer normalisation of int16s, by way of 10 more bits after the point.
Value normalized(Value x, Value weights, Value bias) {
  constexpr double kFiner = 1024;
  constexpr float kGuardPerScale = 10000;  // what stands in for a variance of zero
  const auto count = static_cast<double>(x.dim(1));
  const auto total = [](Value terms) {
    return ops::reduce(Reduction::sum, ops::convert(terms, DType::i64), {1}, true);
  };
  const Value mean = total(x) * kFiner / count;
  const Value spread = total(x * x) * std::floor(kFiner * kFiner / count) - mean * mean;
  const Value variance = ops::convert(spread / (kFiner * kFiner), DType::i32);
  const float scale = weights.element().scale();
  const Value guard = ops::scalar_like(x, std::clamp(std::trunc(kGuardPerScale * scale), 1.0F, 0x1p30F));
  const Value unit = divide_by_root(x * kFiner - ops::convert(mean, DType::i32),
                                    ops::select(ops::binary(Fn::less, variance, 1.0), guard, variance));
  const Value scaled = ops::convert(unit * to_int32(weights) + bias, DType::i64);
  const Value rounded = (scaled + ops::unary(Fn::sign, scaled) * (kFiner / 2)) / kFiner;
  return saturate16(rescale(ops::convert(rounded, DType::i32), {scale / kGateScale}));
}

/// The gates are (input, forget, output, candidate), less the first if it is coupled. The state is (int8, int32).
struct Step {
  enum Parameter : uint8_t { kRecurrent, kProjection, kProjectionBias, kFirstGate };
  enum GateParameter : uint8_t { kPeephole, kNorm, kNormBias, kPerGate };

  std::vector<float> gate_scales{};
  std::vector<double> recurrent_factors{};
  Element unprojected;
  int cell_bits;
  double cell_limit, projection_limit;
  bool plain = true;  ///< Without peepholes and norms, one look-up covers all the gates but the candidate.

  Values operator()(Value projected, Operands state, Operands parameters) const {
    const Value sums = saturate16(projected + rescale(sums_of(state[0], parameters[kRecurrent]), recurrent_factors));
    const int64_t units = state[1].dim(1);
    const int64_t candidate = std::ssize(gate_scales) - 1;
    const auto sum = [&](int64_t gate, Value cell) {
      const Operands own = parameters.subspan(kFirstGate + static_cast<size_t>(gate) * kPerGate);
      Value x = columns(sums, gate * units, units);
      if (const Value peephole = own[kPeephole]) {
        const float factor = std::ldexp(peephole.element().scale(), cell_bits - 15) / gate_scales[gate];
        x = saturate16(x + rescale(to_int32(peephole) * cell, {factor}));
      }
      return own[kNorm] ? normalized(x, own[kNorm], own[kNormBias]) : x;
    };
    const Value together = plain ? fixed_sigmoid(columns(sums, 0, candidate * units), kGateBits) : Value();
    const auto gate = [&](int64_t i, Value cell) {
      return plain ? columns(together, i * units, units) : fixed_sigmoid(sum(i, cell), kGateBits);
    };

    const Value forget = gate(candidate - 2, state[1]);
    const Value input = candidate == 3 ? gate(0, state[1]) : INT16_MAX - forget;
    const Value added = shift_down(input * fixed_tanh(sum(candidate, state[1]), kGateBits), 15 + cell_bits);
    const Value unlimited = shift_down(forget * state[1], 15) + added;
    const Value cell = cell_limit > 0 ? ops::clamp(unlimited, -cell_limit, cell_limit) : saturate16(unlimited);
    const Value product = gate(candidate - 1, cell) * fixed_tanh(cell, cell_bits);
    const Value hidden = from_steps(rescale(product, {0x1p-30F / unprojected.scale()}), unprojected);
    return {project(hidden, parameters, state[0].element()), cell};
  }

  Value project(Value hidden, Operands parameters, const Element& result) const {
    const Value weights = parameters[kProjection];
    if (!weights) return ops::bitcast(hidden, result);
    const float factor = weights.element().scale() * unprojected.scale() / result.scale();
    const Value steps = rescale(sums_of(hidden, weights, steps_of(parameters[kProjectionBias], weights)), {factor});
    // It is the stored number that is limited, and not the real one.
    const double zero = result.zero_point();
    return from_steps(
        projection_limit > 0 ? ops::clamp(steps, -projection_limit - zero, projection_limit - zero) : steps, result);
  }
};

}  // namespace

std::optional<ops::Recurrence> integer_lstm(const ops::Sequence& sequence, const ops::Lstm& cell,
                                            std::span<const Element> intermediates) {
  const Element& hidden = sequence.hidden.element();
  const Element& memory = sequence.cell.element();
  const int cell_bits = 15 + std::ilogb(memory.scale() * std::numbers::sqrt2);
  if (intermediates.size() != kIntermediates || !holds(intermediates.back(), DType::i8) || !holds(hidden, DType::i8) ||
      !holds(sequence.x.element(), DType::i8) || !holds(memory, DType::i16) || cell_bits < 0 ||
      cell_bits > kMostCellBits) {
    return {};
  }
  const auto stored_as = [](Value x, DType dtype) { return !x || holds(x.element(), dtype); };
  if (!stored_as(cell.projection, DType::i8)) return {};

  // Before a projection, TFLite negates the zero point. That only moves where the hidden state saturates.
  const Element& declared = intermediates.back();
  const int32_t zero_point = cell.projection ? std::min(-declared.zero_point(), INT8_MAX) : declared.zero_point();
  Step step{.unprojected = Element(DType::i8, declared.scale(), zero_point),
            .cell_bits = cell_bits,
            .cell_limit = limit_of(cell.cell_limit, memory),
            .projection_limit = limit_of(cell.projection_limit, hidden)};
  std::vector<Gate> gates;
  std::vector<double> input_factors;
  Values biases;
  Values parameters{Value(), cell.projection, cell.projection_bias};
  for (const auto& [gate, index] :
       {std::pair(cell.input, 0), {cell.forget, 1}, {cell.output, 3}, {cell.candidate, 2}}) {
    if (index == 0 && !gate.weights) continue;
    if (!stored_as(gate.weights, DType::i8) || !stored_as(gate.recurrent, DType::i8) ||
        !stored_as(gate.peephole, DType::i16) || !stored_as(gate.norm, DType::i16)) {
      return {};
    }
    // The factors are rounded to float32 at each operation.
    const float scale = gate.norm ? intermediates[index].scale() : kGateScale;
    input_factors.push_back(gate.weights.element().scale() * sequence.x.element().scale() / scale);
    step.recurrent_factors.push_back(gate.recurrent.element().scale() * hidden.scale() / scale);
    step.gate_scales.push_back(scale);
    step.plain = step.plain && !gate.peephole && !gate.norm;
    biases.push_back(steps_of(gate.norm ? Value() : gate.bias, gate.weights));
    parameters.insert(parameters.end(), {gate.peephole, gate.norm, steps_of(gate.bias, gate.weights)});
    gates.push_back(gate);
  }
  parameters[Step::kRecurrent] = ops::join_rows(gates, &Gate::recurrent);

  const Value sums = sums_of(sequence.x, ops::join_rows(gates, &Gate::weights), ops::concat(biases, 0));
  ops::Recurrence result = ops::recur(sequence, saturate16(rescale(sums, input_factors)),
                                      {sequence.hidden, to_int32(sequence.cell)}, std::move(parameters), step);
  result.cell = ops::bitcast(ops::convert(result.cell, DType::i16), memory);
  return result;
}

}  // namespace dunnock::import::tflite
