// Recurrent layers, in one direction, over a sequence [time, batch, inputs].
//
// All the gates of a cell share one matrix product, and the input's part of it is done for all steps at once. Weights
// may be quantized. The state keeps its element from step to step, so a quantized one is rounded after each.
#pragma once

#include <functional>

#include "ops/math.hpp"

namespace dunnock::ops {

/// It may be called later on another graph, so it must not hold a Value.
using Activation = std::function<Value(Value)>;

inline Value sigmoid(Value x) { return unary(Fn::sigmoid, x); }
inline Value tanh(Value x) { return unary(Fn::tanh, x); }
inline Value columns(Value x, int64_t first, int64_t count) { return slice(x, 1, {first, first + count}); }

/// Before its activation, a gate is x * weights' + bias + hidden * recurrent' + recurrent_bias.
struct Gate {
  Value weights{};                 ///< [units, inputs]
  Value recurrent{};               ///< [units, size of the hidden state]
  Value bias{}, recurrent_bias{};  ///< [units], and optional.
  Value peephole{};                ///< For an LSTM, optional: [units], the weight of the cell state.
  Value norm{};  ///< For an LSTM, optional: [units]. Normalises and scales the sum, before the biases.
};

struct Sequence {
  Value x{};             ///< [time, batch, inputs]
  Value hidden{};        ///< The state before the first step, [batch, size]. By default zero.
  Value cell{};          ///< Likewise, for an LSTM.
  Value lengths{};       ///< Optional integers [batch]. Past its length, a row keeps its state and gives zeros.
  bool reverse = false;  ///< Runs from the last step to the first. Each output stays at the position of its input.
};

struct Recurrence {
  Value outputs;       ///< The hidden state after each step: [time, batch, size].
  Value hidden, cell;  ///< The state at the end.
};

/// One matrix with the rows of each gate in turn. Quantized ones stay so, with a scale for each row.
Value join_rows(const std::vector<Gate>& gates, Value Gate::* member);

/// (the input's part of the gates [batch, gates * units], state, parameters) gives the next state, hidden first.
/// Like an Activation, it must not hold a Value.
using Step = std::function<Values(Value, std::span<const Value>, std::span<const Value>)>;

/// Runs `step` along `projected` [time, batch, gates * units]. Any of the parameters may be no value.
Recurrence recur(const Sequence& sequence, Value projected, const Values& state, Values parameters, const Step& step);

/// hidden = activation(gate).
Recurrence rnn(const Sequence& sequence, const Gate& gate, const Activation& activation = tanh);

/// hidden = update * hidden + (1 - update) * candidate, where the candidate sees the hidden state times `reset`.
struct Gru {
  Gate update{}, reset{}, candidate{};
  Activation gate_activation = sigmoid, candidate_activation = tanh;
  /// Applies `reset` after the candidate's recurrent product and bias, and not before.
  bool linear_before_reset = false;
};
Recurrence gru(const Sequence& sequence, const Gru& cell);

/// cell = forget * cell + input * candidate, and hidden = output * output_activation(cell).
struct Lstm {
  /// One of `input` and `forget` may be left empty, and is then one minus the other.
  Gate input{}, forget{}, candidate{}, output{};
  Activation gate_activation = sigmoid, candidate_activation = tanh, output_activation = tanh;
  double cell_limit = kInfinity;  ///< The greatest magnitude of the cell state.
  /// Optional: the hidden state is projected by [size, units] and a bias, and then limited.
  Value projection{}, projection_bias{};
  double projection_limit = kInfinity;
};
Recurrence lstm(const Sequence& sequence, const Lstm& cell);

}  // namespace dunnock::ops
