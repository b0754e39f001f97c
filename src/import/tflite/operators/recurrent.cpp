// Recurrent operators, which keep their state in variable tensors among their inputs.
#include "ops/recurrent.hpp"

#include <array>

#include "import/tflite/integer_lstm.hpp"
#include "import/tflite/operators/table.hpp"

namespace dunnock::import::tflite {
namespace {

constexpr size_t kNoInput = SIZE_MAX / 2;

ops::Activation function_of(fb::Activation activation) {
  return [activation](Value x) { return activate(x, activation); };
}

/// Between the file's layout and [time, batch, size], either way.
Value time_first(Value x, bool time_major) { return time_major ? x : ops::swap_axes(x, 0, 1); }

/// One direction of a layer: its input, and where its weights and state are among the operator's inputs.
struct Direction {
  Value x;
  size_t weights = 1;
  size_t state = 0;
  size_t auxiliary = kNoInput;  ///< The weights for more features, which are on the end of x.
  bool reverse = false;

  /// Writers leave out a tensor by giving it no elements, too.
  Value optional(const Call& op, size_t i) const { return op.has(i) && op[i].elements() > 0 ? op[i] : Value(); }
  Value matrix(const Call& op, size_t i) const { return optional(op, i) ? weights_for(x, op, i) : Value(); }
  Value input_weights(const Call& op, size_t gate) const {
    const Value own = matrix(op, weights + gate);
    const Value more = matrix(op, auxiliary + gate);
    return own && more ? ops::concat(std::array{own, more}, 1) : own;
  }
};

/// Runs `layer` each way. With weights for it, an auxiliary input joins x. Without, it is the backward layer's input.
template <class Options, class Layer>
Results both_ways(const Call& op, const Options& options, size_t auxiliary_input, Direction forward, Direction backward,
                  const Layer& layer) {
  forward.x = backward.x = time_first(op[0], options.time_major);
  backward.reverse = true;
  if (const Value auxiliary = forward.optional(op, auxiliary_input)) {
    backward.x = time_first(auxiliary, options.time_major);
    // The input just before the backward weights is a forward one that no variant leaves out.
    if (forward.optional(op, backward.auxiliary - 1)) {
      forward.x = backward.x = ops::concat(std::array{forward.x, backward.x}, 2);
    }
  }
  const Values outputs{time_first(layer(forward), options.time_major), time_first(layer(backward), options.time_major)};
  return options.merge_outputs ? Results(ops::concat(outputs, 2)) : Results(outputs);
}

Value run_rnn(const Call& op, const Direction& at, fb::Activation activation) {
  const ops::Gate gate{at.input_weights(op, 0), at.matrix(op, at.weights + 1), op.optional(at.weights + 2)};
  const Value hidden = op.state(at.state, {at.x.dim(1), gate.weights.dim(0)});
  const ops::Recurrence result =
      ops::rnn({.x = at.x, .hidden = hidden, .reverse = at.reverse}, gate, function_of(activation));
  op.update(at.state, result.hidden);
  return result.outputs;
}

Results rnn_step(const Call& op) {
  const Direction at{.x = ops::unsqueeze(op[0], {0}), .state = 4};
  return ops::squeeze(run_rnn(op, at, op.options<fb::Rnn>().activation), {0});
}

Results rnn_sequence(const Call& op) {
  const auto& options = op.options<fb::SequenceRnn>();
  const Direction at{.x = time_first(op[0], options.time_major), .state = 4};
  return time_first(run_rnn(op, at, options.activation), options.time_major);
}

Results rnn_both_ways(const Call& op) {
  const auto& options = op.options<fb::BidirectionalRnn>();
  return both_ways(op, options, 9, {.weights = 1, .state = 4, .auxiliary = 10},
                   {.weights = 5, .state = 8, .auxiliary = 11},
                   [&](const Direction& at) { return run_rnn(op, at, options.activation); });
}

/// From the first of an LSTM's weights. Lists of four are (input, forget, candidate, output).
enum LstmInput : uint8_t { kRecurrent = 4, kPeepholes = 8, kBiases = 11, kProjection = 15, kProjectionBias = 16 };
constexpr size_t kLstmState = 18;
constexpr size_t kLstmNorms = 20;

ops::Gate lstm_gate(const Call& op, const Direction& at, size_t index, size_t norms) {
  ops::Gate gate{.weights = at.input_weights(op, index)};
  if (!gate.weights) return gate;
  gate.recurrent = at.matrix(op, at.weights + kRecurrent + index);
  if (gate.recurrent.rank() == 1) {  // Only the diagonal is stored.
    const Value units = ops::iota(op.graph(), gate.recurrent.dim(0));
    gate.recurrent = ops::select(ops::binary(Fn::equal, ops::unsqueeze(units, {1}), units), gate.recurrent,
                                 ops::scalar_like(gate.recurrent, 0));
  }
  gate.norm = at.optional(op, norms + index);
  const size_t bias = at.weights + kBiases + index;
  gate.bias = gate.norm ? at.optional(op, bias) : bias_for(at.x, gate.weights, op, bias);
  if (index != 2) gate.peephole = at.matrix(op, at.weights + kPeepholes + std::min<size_t>(index, 2));
  return gate;
}

template <class Options>
Value run_lstm(const Call& op, const Direction& at, const Options& options, size_t norms = kLstmNorms) {
  const auto bound = [](float clip) { return clip > 0 ? clip : ops::kInfinity; };
  ops::Lstm cell{.input = lstm_gate(op, at, 0, norms),
                 .forget = lstm_gate(op, at, 1, norms),
                 .candidate = lstm_gate(op, at, 2, norms),
                 .output = lstm_gate(op, at, 3, norms),
                 .cell_limit = bound(options.cell_clip),
                 .projection = at.matrix(op, at.weights + kProjection),
                 .projection_bias = at.optional(op, at.weights + kProjectionBias),
                 .projection_limit = bound(options.projection_clip)};
  // TFLite's integer cells always use tanh.
  if (!at.x.element().quantized()) cell.candidate_activation = cell.output_activation = function_of(options.activation);
  const ops::Sequence sequence{.x = at.x,
                               .hidden = op.state(at.state, {at.x.dim(1), cell.output.recurrent.dim(1)}),
                               .cell = op.state(at.state + 1, {at.x.dim(1), cell.output.weights.dim(0)}),
                               .reverse = at.reverse};
  std::vector<Element> intermediates;
  for (const int32_t tensor : op.def().fields.intermediates) {
    intermediates.push_back(op.frame().subgraph().tensor(tensor).type.element);
  }
  const std::optional<ops::Recurrence> exact = integer_lstm(sequence, cell, intermediates);
  const ops::Recurrence result = exact ? *exact : ops::lstm(sequence, cell);
  op.update(at.state, result.hidden);
  op.update(at.state + 1, result.cell);
  return result.outputs;
}

/// (x, hidden, weights, bias, cell) gives (hidden, cell, and two tensors of scratch). One matrix holds the gates
/// (input, candidate, forget, output), for x and then the hidden state.
Results basic_lstm(const Call& op) {
  const Value x = op[0];
  const Values weights = ops::split_evenly(op[2], 0, 4);
  const Values biases = ops::split_evenly(bias_for(x, op[2], op, 3), 0, 4);
  const auto gate = [&](size_t i) {
    return ops::Gate{ops::slice(weights[i], 1, {.stop = x.dim(1)}), ops::slice(weights[i], 1, {.start = x.dim(1)}),
                     biases[i]};
  };
  const Value both = ops::concat(std::array{x, op[1]}, 1);
  const ops::Recurrence result =
      ops::lstm({.x = ops::unsqueeze(x, {0}), .hidden = op[1], .cell = op[4]},
                {.input = gate(0), .forget = gate(2), .candidate = gate(1), .output = gate(3)});
  op.update(1, result.hidden);
  op.update(4, result.cell);
  return {result.hidden, result.cell, both, ops::linear(both, op[2], ops::concat(biases, 0))};
}

Results lstm_step(const Call& op) {
  const auto& options = op.options<fb::Lstm>();
  if (options.basic) return basic_lstm(op);
  if (op[0].rank() == 3) return run_lstm(op, {.x = op[0], .state = kLstmState}, options);
  return ops::squeeze(run_lstm(op, {.x = ops::unsqueeze(op[0], {0}), .state = kLstmState}, options), {0});
}

Results lstm_sequence(const Call& op) {
  const auto& options = op.options<fb::SequenceLstm>();
  const Direction at{.x = time_first(op[0], options.time_major), .state = kLstmState};
  return time_first(run_lstm(op, at, options), options.time_major);
}

Results lstm_both_ways(const Call& op) {
  const auto& options = op.options<fb::BidirectionalLstm>();
  return both_ways(op, options, 39, {.weights = 1, .state = 35, .auxiliary = 40},
                   {.weights = 18, .state = 37, .auxiliary = 44},
                   [&](const Direction& at) { return run_lstm(op, at, options, kNoInput); });
}

/// (x, recurrent weights, their bias, input weights, their bias, first state), with gates (update, reset, candidate).
/// ONE's tools take the first axis as time and use tanh, whatever the options say.
Results gru(const Call& op) {
  const auto part = [&](size_t input, size_t gate) {
    return op.has(input) ? ops::split_evenly(op[input], 0, 3)[gate] : Value();
  };
  const auto gate = [&](size_t i) { return ops::Gate{part(3, i), part(1, i), part(4, i), part(2, i)}; };
  const ops::Recurrence result =
      ops::gru({.x = op[0], .hidden = ops::broadcast_to(op[5], {op[0].dim(1), op[1].dim(1)})},
               {.update = gate(0), .reset = gate(1), .candidate = gate(2), .linear_before_reset = true});
  return op.options<fb::Gru>().return_sequences ? result.outputs : ops::unsqueeze(result.hidden, {0});
}

/// Each filter keeps its latest responses to the input, and weighs them. A unit is the sum of `rank` filters.
Results svdf(const Call& op) {
  const auto& options = op.options<fb::Svdf>();
  const Value x = op[0];
  const Value over_time = weights_for(x, op, 2);
  require(x.rank() == 2 && over_time.rank() == 2 && options.rank > 0 && over_time.dim(0) % options.rank == 0,
          "an input of {} and weights of {} do not fit rank {}", x.shape(), over_time.shape(), options.rank);
  const Value before = op.state(4, Shape{x.dim(0)} + over_time.shape());
  const Value latest = ops::unsqueeze(ops::linear(x, weights_for(x, op, 1)), {2});
  const Value memory = ops::concat(std::array{ops::slice(before, 2, {.start = 1}), latest}, 2, before.element());
  op.update(4, memory);
  const Shape by_unit{x.dim(0), over_time.dim(0) / options.rank, Shape{options.rank, over_time.dim(1)}.elements()};
  const Value sums = ops::reduce(Reduction::sum, ops::reshape(memory * over_time, by_unit), {2}, false);
  const Value bias = bias_for(before, over_time, op, 3);
  return activate(bias ? sums + bias : sums, options.activation);
}

}  // namespace

Rows recurrent_operators() {
  return {
      {Code::BIDIRECTIONAL_SEQUENCE_LSTM, lstm_both_ways},
      {Code::BIDIRECTIONAL_SEQUENCE_RNN, rnn_both_ways},
      {Code::GRU, gru},
      {Code::LSTM, lstm_step},
      {Code::RNN, rnn_step},
      {Code::SVDF, svdf},
      {Code::UNIDIRECTIONAL_SEQUENCE_LSTM, lstm_sequence},
      {Code::UNIDIRECTIONAL_SEQUENCE_RNN, rnn_sequence},
  };
}

}  // namespace dunnock::import::tflite
