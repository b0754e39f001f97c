// RNN, GRU and LSTM.
#include <array>
#include <cctype>

#include "import/onnx/operators.hpp"
#include "import/onnx/operators/functions.hpp"
#include "import/onnx/operators/quantized.hpp"
#include "ops/recurrent.hpp"

namespace dunnock::import::onnx {
namespace {

using ops::unary;

/// An activation that a cell may name. It takes the next of `activation_alpha` and `activation_beta` if it has that.
struct NamedActivation {
  std::string_view name;
  Value (*function)(Value x, double alpha, double beta);
  std::optional<double> alpha{}, beta{};
};

constexpr std::array<NamedActivation, 11> kActivations{{
    {"affine", [](Value x, double alpha, double beta) { return x * alpha + beta; }, 1, 0},
    {"elu", [](Value x, double alpha, double) { return unary(Fn::elu, x, alpha); }, 1},
    {"hardsigmoid", [](Value x, double alpha, double beta) { return unary(Fn::hard_sigmoid, x, alpha, beta); }, 0.2,
     0.5},
    {"leakyrelu", [](Value x, double alpha, double) { return ops::leaky_relu(x, alpha); }, 0.01},
    {"relu", [](Value x, double, double) { return ops::relu(x); }},
    {"scaledtanh", [](Value x, double alpha, double beta) { return ops::tanh(x * beta) * alpha; }, 1, 1},
    {"sigmoid", [](Value x, double, double) { return ops::sigmoid(x); }},
    {"softplus", [](Value x, double, double) { return unary(Fn::softplus, x); }},
    {"softsign", [](Value x, double, double) { return softsign(x); }},
    {"tanh", [](Value x, double, double) { return ops::tanh(x); }},
    {"thresholdedrelu", [](Value x, double alpha, double) { return thresholded_relu(x, alpha); }, 1},
}};

/// Those of all directions, in turn. `defaults` are for one direction.
std::vector<ops::Activation> activations_of(const Call& c, const std::vector<std::string>& defaults,
                                            size_t directions) {
  const std::vector<std::string>& names = c.has("activations") ? c.list("activations").strings : defaults;
  require(names.size() >= defaults.size(), "it needs {} activations for each direction", defaults.size());
  std::span<const float> alphas = c.list("activation_alpha").floats;
  std::span<const float> betas = c.list("activation_beta").floats;
  const auto take = [](std::span<const float>& given, std::optional<double> otherwise) -> double {
    if (!otherwise || given.empty()) return otherwise.value_or(0);
    return std::exchange(given, given.subspan(1))[0];
  };
  std::vector<ops::Activation> activations;
  for (size_t i = 0; i < defaults.size() * directions; ++i) {
    std::string name = names[i % names.size()];
    std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
    const auto* found = std::ranges::find(kActivations, name, &NamedActivation::name);
    require<UnsupportedError>(found != kActivations.end(), "the activation '{}' is not supported", name);
    activations.emplace_back([found, alpha = take(alphas, found->alpha), beta = take(betas, found->beta)](Value x) {
      return found->function(x, alpha, beta);
    });
  }
  return activations;
}

/// One direction of a layer.
struct Direction {
  const Call& call;
  int64_t index;
  ops::Sequence sequence;
  std::span<const ops::Activation> activations;

  /// Its part of input `i`, which has one for each direction. No value if that is left out.
  Value part(size_t i) const { return call.maybe(i) ? ops::index(call.in(i), 0, index) : Value(); }

  /// In the file's order.
  std::vector<ops::Gate> gates(int64_t count) const {
    const Values weights = ops::split_evenly(matrix(1), 0, count);
    const Values recurrent = ops::split_evenly(matrix(2), 0, count);
    const Values biases = part(3) ? ops::split_evenly(part(3), 0, 2 * count) : Values(2 * weights.size());
    std::vector<ops::Gate> all;
    for (size_t i = 0; i < weights.size(); ++i)
      all.push_back({weights[i], recurrent[i], biases[i], biases[weights.size() + i]});
    return all;
  }

  /// Activation i, of its operand limited to `clip`.
  ops::Activation clipped(size_t i) const {
    if (!call.has("clip")) return activations[i];
    return [activation = activations[i], limit = call.real("clip")](Value x) {
      return activation(ops::clamp(x, -limit, limit));
    };
  }

 private:
  /// DynamicQuantizeLSTM has its matrices transposed and in integers, with their scales in inputs 8 to 11.
  Value matrix(size_t i) const {
    const size_t scale = 6 + 2 * i;
    if (!call.maybe(scale)) return part(i);
    const size_t key = 2 * static_cast<size_t>(index) + i;
    return dequantized(call, key, {ops::swap_axes(part(i), 0, 1), part(scale), part(scale + 1)}, {.axis = 0});
  }
};

Values layer(const Call& c, const std::vector<std::string>& default_activations,
             ops::Recurrence (*cell)(const Direction&)) {
  const size_t direction = c.choice("direction", {"forward", "reverse", "bidirectional"});
  const size_t directions = direction == 2 ? 2 : 1;
  const std::vector activations = activations_of(c, default_activations, directions);
  const bool batch_first = c.flag("layout");
  const int64_t state_axis = batch_first ? 1 : 0;
  const Value x = batch_first ? ops::swap_axes(c.in(0), 0, 1) : c.in(0);
  Values outputs;
  Values hidden;
  Values cells;
  for (size_t i = 0; i < directions; ++i) {
    const auto index = static_cast<int64_t>(i);
    const auto state = [&](size_t input) {
      return c.maybe(input) ? ops::dequantize(ops::index(c.in(input), state_axis, index)) : Value();
    };
    const ops::Recurrence result = cell({c,
                                         index,
                                         {x, state(5), state(6), c.maybe(4), direction == 1 || i == 1},
                                         std::span(activations).subspan(i * default_activations.size())});
    outputs.push_back(result.outputs);
    hidden.push_back(result.hidden);
    if (result.cell) cells.push_back(result.cell);
  }
  const Value y = ops::stack(outputs, 1);
  return {batch_first ? ops::move_axis(y, 2, 0) : y, ops::stack(hidden, state_axis),
          cells.empty() ? Value() : ops::stack(cells, state_axis)};
}

Values rnn(const Call& c) {
  return layer(c, {"Tanh"}, [](const Direction& d) { return ops::rnn(d.sequence, d.gates(1)[0], d.clipped(0)); });
}

Values gru(const Call& c) {
  return layer(c, {"Sigmoid", "Tanh"}, [](const Direction& d) {
    const std::vector gates = d.gates(3);
    return ops::gru(d.sequence,
                    {gates[0], gates[1], gates[2], d.clipped(0), d.clipped(1), d.call.flag("linear_before_reset")});
  });
}

Values lstm(const Call& c) {
  return layer(c, {"Sigmoid", "Tanh", "Tanh"}, [](const Direction& d) {
    std::vector gates = d.gates(4);
    const Values peepholes = d.part(7) ? ops::split_evenly(d.part(7), 0, 3) : Values();
    for (size_t i = 0; i < peepholes.size(); ++i) gates[i].peephole = peepholes[i];
    return ops::lstm(d.sequence, {.input = gates[0],
                                  .forget = d.call.flag("input_forget") ? ops::Gate() : gates[2],
                                  .candidate = gates[3],
                                  .output = gates[1],
                                  .gate_activation = d.clipped(0),
                                  .candidate_activation = d.clipped(1),
                                  .output_activation = d.activations[2]});
  });
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"GRU", widened<gru>},
      {"LSTM", widened<lstm>},
      {"RNN", widened<rnn>},
      {"com.microsoft.DynamicQuantizeLSTM", lstm},
  };
}

}  // namespace dunnock::import::onnx
