// Attention, linear attention and rotary position embedding.
#include <array>

#include "import/onnx/operators.hpp"
#include "import/onnx/operators/functions.hpp"
#include "ops/attention.hpp"
#include "ops/indexing.hpp"

namespace dunnock::import::onnx {
namespace {

using ops::binary;
using ops::kInfinity;

/// Input `i` as [batch, heads, steps, depth].
Value by_head(const Call& c, size_t i, const char* heads) {
  const Value x = ranked(c.in(i), 3, 4);
  return x.rank() == 4 ? x : ops::swap_axes(split_heads(x, c.size(heads)), 1, 2);
}

/// What the mask, the causal rule, the window and the lengths add to `scores`. No value if there is none of them.
Value attention_bias(const Call& c, Value scores) {
  Graph& graph = c.graph();
  const int64_t queries = scores.dim(2);
  const int64_t keys = scores.dim(3);
  const Value zero = ops::scalar_like(scores, 0);
  Value bias;
  const auto allow = [&](Value is_allowed) { bias = keep_where(is_allowed, bias ? bias : zero, -kInfinity); };
  if (const Value mask = c.maybe(3)) {
    if (mask.dtype() == DType::boolean) {
      allow(mask);
    } else {
      bias = ops::convert(mask, zero.element());
    }
    bias = ops::pad_axis(bias, -1, 0, std::max<int64_t>(keys - bias.dim(-1), 0), ops::scalar_like(zero, -kInfinity));
  }
  const Value key = ops::iota(graph, keys);
  Value query = ops::unsqueeze(ops::iota(graph, queries), {1});
  if (c.maybe(4)) query = query + static_cast<double>(c.in(4).dim(2));
  if (c.maybe(6)) {
    const Value lengths = align_at(c.in(6), 0, 4);
    allow(binary(Fn::less, key, lengths));
    query = query + (lengths - static_cast<double>(queries));
  }
  const int64_t left = c.integer("left_window_size", -1);
  const int64_t right = c.flag("is_causal") ? 0 : c.integer("right_window_size", -1);
  if (left >= 0) allow(binary(Fn::less_equal, query - key, static_cast<double>(left)));
  if (right >= 0) allow(binary(Fn::less_equal, key - query, static_cast<double>(right)));
  return bias;
}

Values attention(const Call& c) {
  const Value queries = by_head(c, 0, "q_num_heads");
  const auto with_past = [&](size_t now, size_t past) {
    const Value x = by_head(c, now, "kv_num_heads");
    return c.maybe(past) ? ops::concat(std::array{c.in(past), x}, 2) : x;
  };
  const Value keys = with_past(1, 4);
  const Value values = with_past(2, 5);
  const Value scores = ops::attention_scores(queries, keys, attention_scale(c, queries.dim(3)));
  const double cap = c.real("softcap", 0);
  const Value capped = cap > 0 ? ops::unary(Fn::tanh, scores / cap) * cap : scores;
  const Value bias = attention_bias(c, scores);
  const Value biased = bias ? capped + bias : capped;
  const Value weights = ops::softmax(biased, -1);

  // A query that may see no key gives zeros.
  const auto unless_blind = [&](Value x) {
    if (!c.maybe(3) && !c.maybe(6) && c.integer("left_window_size", -1) < 0) return x;
    return keep_where(binary(Fn::not_equal, ops::reduce(Reduction::max, bias, {-1}, true), -kInfinity), x);
  };
  const Value y = unless_blind(ops::attend(weights, ops::convert(values, weights.element())));
  const int64_t stage = c.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage <= 3, "qk_matmul_output_mode is {}", stage);
  return {c.in(0).rank() == 4 ? y : join_heads(ops::swap_axes(y, 1, 2)), keys, values,
          stage == 3 ? unless_blind(weights) : std::array{scores, capped, biased}.at(static_cast<size_t>(stage))};
}

Values rotary_embedding(const Call& c) {
  const bool has_heads = ranked(c.in(0), 3, 4).rank() == 4;
  const Value x = has_heads ? c.in(0) : split_heads(c.in(0), c.size("num_heads"));
  const auto table = [&](size_t i) {
    const Value rows = c.maybe(3) ? ops::gather(c.in(i), c.in(3), 0) : c.in(i);
    return ops::unsqueeze(ranked(rows, 3, 3), {has_heads ? 1 : 2});
  };
  const int64_t given = c.integer("rotary_embedding_dim", 0);
  const Values parts = ops::split(x, 3, Ints{given > 0 ? given : x.dim(3), -1});
  const Value turned = ops::rotate_pairs(parts[0], table(1), table(2), c.flag("interleaved"));
  return {ops::reshape(ops::concat(std::array{turned, ops::convert(parts[1], turned.element())}, 3), c.in(0).shape())};
}

Values linear_attention(const Call& c) {
  const size_t rule = c.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const bool gated = rule < 2;
  const bool delta = rule % 2 == 0;
  const int64_t key_heads = c.size("kv_num_heads");
  const int64_t heads = c.integer("v_num_heads", 0) == 0 ? key_heads : c.size("v_num_heads");
  require(heads % key_heads == 0, "{} value heads cannot share {} key heads", heads, key_heads);

  // Each sequence is [batch, steps, heads, rows, columns], to go with a state of [batch, heads, key depth, value
  // depth].
  const auto shared = [&](size_t i) { return repeat_each(split_heads(c.in(i), key_heads), 2, heads / key_heads); };
  const Value keys = ops::unsqueeze(shared(1), {3});
  const Value values = ops::unsqueeze(split_heads(c.in(2), heads), {3});
  const int64_t depth = checked_size("the depth of a key", keys.dim(4));
  const Value queries =
      ops::reshape(shared(0), keys.shape().sub(0, 3) + Shape{c.size("q_num_heads") / key_heads, depth});
  Values sequences{queries, keys, values};
  if (gated) sequences.push_back(ops::unsqueeze(ops::unary(Fn::exp, split_heads(c.in(4), heads)), {4}));
  if (delta) sequences.push_back(align_at(c.in(5), 0, 5));

  const Shape shape{keys.dim(0), heads, depth, values.dim(4)};
  const Value initial =
      c.maybe(3) ? ops::convert(c.in(3), values.element()) : ops::full(c.graph(), shape, 0, values.element());
  const bool keeps_states = c.wants(2);
  const auto step = [=](Graph& graph, std::span<const Value> operands) {
    const auto now = [&](size_t i) { return ops::gather(operands[2 + i], operands[0], 1); };
    Value state = gated ? operands[1] * now(3) : operands[1];
    const Value written = delta ? now(gated ? 4 : 3) * (now(2) - ops::matmul(now(1), state)) : now(2);
    state = state + ops::swap_axes(now(1), 2, 3) * written;
    Values results{ops::scalar(graph, 1, DType::boolean), state, ops::matmul(now(0), state)};
    if (keeps_states) results.push_back(state);
    return results;
  };
  std::vector<ir::Type> scanned{{values.element(), {shape[0], heads, queries.dim(3), shape[3]}}};
  if (keeps_states) scanned.push_back(initial.type());
  const Values results = repeat(c.graph(), keys.dim(1), {initial}, sequences, step, scanned);
  return {join_heads(ops::swap_axes(results[1], 0, 1)) * attention_scale(c, depth), results[0],
          keeps_states ? ops::swap_axes(results[2], 0, 1) : Value()};
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention", widened<attention>, {like(0), like(1), like(2), like(0)}},
      {"LinearAttention", widened<linear_attention>, {like(0), {.input = 3, .second_input = 0}}},
      {"RotaryEmbedding", widened<rotary_embedding>},
  };
}

}  // namespace dunnock::import::onnx
