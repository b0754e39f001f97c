#include "ops/recurrent.hpp"

#include <algorithm>

#include "ops/control.hpp"
#include "ops/indexing.hpp"

namespace dunnock::ops {
namespace {

using Operands = std::span<const Value>;
using Gates = std::vector<Gate>;

/// TensorFlow Lite's, which is the only format with normalised gates.
constexpr double kNormEpsilon = 1e-8;

Value limit(Value x, double bound) { return bound < kInfinity ? clamp(x, -bound, bound) : x; }

/// The sum of a gate's two biases, or no value.
Value bias_of(const Gate& gate) {
  const Value bias = plus(gate.bias, gate.recurrent_bias);
  return bias ? reshape(dequantize(bias), {gate.weights.dim(0)}) : bias;
}

/// The input's part of every gate at every step: [time, batch, gates * units].
Value project_input(Value x, const Gates& gates) {
  require(x.rank() == 3, "a sequence must have rank 3, not shape {}", x.shape());
  Values biases;
  for (const Gate& gate : gates) biases.push_back(gate.norm ? Value() : bias_of(gate));
  Value bias;
  if (const auto given = std::ranges::find_if(biases, &Value::operator bool); given != biases.end()) {
    std::ranges::replace(biases, Value(), full(x.graph(), given->shape(), 0, given->element()));
    bias = concat(biases, 0);
  }
  return linear(x, join_rows(gates, &Gate::weights), bias);
}

Value initial_state(Value given, Value projected, int64_t size) {
  const Shape shape{projected.dim(1), size};
  if (!given) return full(projected.graph(), shape, 0, projected.element());
  require(given.shape() == shape, "the state has shape {} where {} is needed", given.shape(), shape);
  return given;
}

/// One step of an LSTM. Its gates are (input, forget, output, candidate), less the one that is coupled.
struct LstmStep {
  enum Parameter : uint8_t { kRecurrent, kProjection, kProjectionBias, kFirstGate };
  enum GateParameter : uint8_t { kPeephole, kNorm, kNormBias, kPerGate };

  Activation gate_activation, candidate_activation, output_activation;
  double cell_limit, projection_limit;
  bool has_input, has_forget;
  /// Without peepholes and norms, one activation covers all the gates but the candidate.
  bool plain;

  Values operator()(Value projected, Operands state, Operands parameters) const {
    const Value sums = linear(state[0], parameters[kRecurrent]) + projected;
    const int64_t units = state[1].dim(1);
    const int64_t candidate = has_input && has_forget ? 3 : 2;
    const auto sum = [&](int64_t gate, Value cell) {
      const Operands own = parameters.subspan(kFirstGate + static_cast<size_t>(gate) * kPerGate);
      Value x = columns(sums, gate * units, units);
      if (own[kPeephole]) x = x + own[kPeephole] * cell;
      return own[kNorm] ? plus(normalize(x, 1, 1, kNormEpsilon) * own[kNorm], own[kNormBias]) : x;
    };
    const Value together = plain ? gate_activation(columns(sums, 0, candidate * units)) : Value();
    const auto gate = [&](int64_t i, Value cell) {
      return plain ? columns(together, i * units, units) : gate_activation(sum(i, cell));
    };

    const Value first = gate(0, state[1]);
    const Value second = has_input && has_forget ? gate(1, state[1]) : 1.0 - first;
    const Value kept = (has_input ? second : first) * state[1];
    const Value added = (has_input ? first : second) * candidate_activation(sum(candidate, state[1]));
    const Value cell = convert(limit(kept + added, cell_limit), state[1].element());
    Value hidden = gate(candidate - 1, cell) * output_activation(cell);
    if (parameters[kProjection]) {
      hidden = limit(linear(hidden, parameters[kProjection], parameters[kProjectionBias]), projection_limit);
    }
    return {hidden, cell};
  }
};

}  // namespace

Value join_rows(const Gates& gates, Value Gate::* member) {
  Values parts;
  for (const Gate& gate : gates) {
    const Value part = gate.*member;
    require(part.rank() == 2 && part.shape() == (gates[0].*member).shape(),
            "the weights of all gates must be matrices of one shape, and one is {}", part.shape());
    parts.push_back(part);
  }
  const bool by_rows = std::ranges::all_of(parts, [&](Value part) {
    const Quantization* q = part.element().quantization();
    return q && part.dtype() == parts[0].dtype() && (q->per_tensor() || (q->axis == 0 && q->block == 0));
  });
  if (!by_rows || parts.size() == 1) return concat(parts, 0);
  Quantization joined;
  for (Value& part : parts) {
    const Quantization& q = *part.element().quantization();
    for (size_t row = 0; row < static_cast<size_t>(part.dim(0)); ++row) {
      joined.scales.push_back(q.scales[q.per_tensor() ? 0 : row]);
      joined.zero_points.push_back(q.zero_points[q.per_tensor() ? 0 : row]);
    }
    part = bitcast(part, part.dtype());
  }
  return bitcast(concat(parts, 0), Element(parts[0].dtype(), std::move(joined)));
}

Recurrence recur(const Sequence& sequence, Value projected, const Values& state, Values parameters, const Step& step) {
  Graph& graph = projected.graph();
  const int64_t steps = projected.dim(0);
  parameters.push_back(sequence.lengths ? reshape(convert(sequence.lengths, DType::i32), {projected.dim(1), 1})
                                        : Value());
  parameters.push_back(projected);
  std::vector<bool> present;
  for (const Value parameter : parameters) present.push_back(static_cast<bool>(parameter));
  std::erase(parameters, Value());

  const auto body = [=, reverse = sequence.reverse, states = state.size()](Graph&, Operands operands) {
    const Operands before = operands.subspan(1, states);
    Values given;
    size_t next = 1 + states;
    for (const bool is_present : present) given.push_back(is_present ? operands[next++] : Value());
    const Value lengths = given[given.size() - 2];
    const Value time = reverse ? static_cast<double>(steps - 1) - operands[0] : operands[0];

    Values after = step(gather(given.back(), time, 0), before, given);
    Value output = after[0];
    if (lengths) {
      const Value active = binary(Fn::less, time, lengths);
      output = select(active, output, scalar_like(output, 0));
      for (size_t i = 0; i < states; ++i) after[i] = select(active, after[i], before[i]);
    }
    const Value done = operands[0] + 1;
    Values results{binary(Fn::less, done, static_cast<double>(steps)), done};
    for (size_t i = 0; i < states; ++i) results.push_back(convert(after[i], before[i].element()));
    results.push_back(lengths ? convert(output, before[0].element()) : results[2]);
    return results;
  };

  Values carried{scalar(graph, 0, DType::i32)};
  carried.append_range(state);
  const Values results =
      while_loop(scalar(graph, steps > 0 ? 1 : 0, DType::boolean), carried, parameters, body, {state[0].type()});
  return {.outputs = sequence.reverse ? reverse(results.back(), {0}) : results.back(),
          .hidden = results[1],
          .cell = state.size() > 1 ? results[2] : Value()};
}

Recurrence rnn(const Sequence& sequence, const Gate& gate, const Activation& activation) {
  const Value projected = project_input(sequence.x, {gate});
  const auto step = [activation](Value input, Operands state, Operands parameters) {
    return Values{activation(linear(state[0], parameters[0]) + input)};
  };
  return recur(sequence, projected, {initial_state(sequence.hidden, projected, projected.dim(2))},
               {join_rows({gate}, &Gate::recurrent)}, step);
}

Recurrence gru(const Sequence& sequence, const Gru& cell) {
  const bool linear_first = cell.linear_before_reset;
  Gates gates{cell.update, cell.reset, cell.candidate};
  const Value gated_bias = linear_first ? std::exchange(gates[2].recurrent_bias, Value()) : Value();
  const Value projected = project_input(sequence.x, gates);
  if (!linear_first) gates.pop_back();

  const int64_t units = cell.update.weights.dim(0);
  const auto step = [=, gate = cell.gate_activation, activation = cell.candidate_activation](
                        Value input, Operands state, Operands parameters) {
    const Value hidden = state[0];
    const Value sums = linear(hidden, parameters[0]);
    const Value both = gate(columns(sums, 0, 2 * units) + columns(input, 0, 2 * units));
    const Value reset = columns(both, units, units);
    const Value recurrent = linear_first ? reset * plus(columns(sums, 2 * units, units), parameters[1])
                                         : linear(reset * hidden, parameters[1]);
    const Value candidate = activation(recurrent + columns(input, 2 * units, units));
    return Values{candidate + columns(both, 0, units) * (hidden - candidate)};
  };
  return recur(sequence, projected, {initial_state(sequence.hidden, projected, units)},
               {join_rows(gates, &Gate::recurrent), linear_first ? gated_bias : cell.candidate.recurrent}, step);
}

Recurrence lstm(const Sequence& sequence, const Lstm& cell) {
  const bool has_input = static_cast<bool>(cell.input.weights);
  const bool has_forget = static_cast<bool>(cell.forget.weights);
  Gates gates{has_input ? cell.input : cell.forget};
  if (has_input && has_forget) gates.push_back(cell.forget);
  gates.insert(gates.end(), {cell.output, cell.candidate});

  const Value projected = project_input(sequence.x, gates);
  Values parameters{join_rows(gates, &Gate::recurrent), cell.projection, cell.projection_bias};
  bool plain = true;
  for (const Gate& gate : gates) {
    parameters.insert(parameters.end(), {gate.peephole, gate.norm, gate.norm ? bias_of(gate) : Value()});
    plain = plain && !gate.peephole && !gate.norm;
  }
  const Values state{initial_state(sequence.hidden, projected, cell.output.recurrent.dim(1)),
                     initial_state(sequence.cell, projected, cell.output.weights.dim(0))};
  return recur(sequence, projected, state, std::move(parameters),
               LstmStep{cell.gate_activation, cell.candidate_activation, cell.output_activation, cell.cell_limit,
                        cell.projection_limit, has_input, has_forget, plain});
}

}  // namespace dunnock::ops
