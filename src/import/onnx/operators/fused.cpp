// The com.microsoft operators of optimized BERT and GPT-2 models, and what the quantizer makes of them.
#include <array>

#include "import/onnx/operators.hpp"
#include "import/onnx/operators/functions.hpp"
#include "import/onnx/operators/quantized.hpp"
#include "ops/attention.hpp"
#include "ops/indexing.hpp"

namespace dunnock::import::onnx {
namespace {

using ops::binary;
using ops::plus;

Value layer_norm(const Call& c, Value x, Value scale, Value shift) {
  return plus(ops::normalize(x, -1, -1, c.real("epsilon", 1e-12F)) * scale, shift);
}

template <Fn kGelu>
Values biased_gelu(const Call& c) {
  return {ops::unary(kGelu, plus(c.in(0), c.maybe(1)))};
}

Values skip_layer_norm(const Call& c) {
  const Value sum = plus(c.in(0), c.maybe(4)) + c.in(1);
  return {layer_norm(c, sum, c.in(2), c.maybe(3)), {}, {}, sum};
}

/// `parameter` gives the inputs from 2 to 6 as real numbers: the three tables, and then the norm's scale and shift.
Values embed(const Call& c, const std::function<Value(size_t)>& parameter, Value positions) {
  const Value words = ranked(c.in(0), 2, 2);
  Value sum = ops::gather(parameter(2), words, 0) +
              ops::gather(parameter(3), positions ? positions : ops::iota(c.graph(), words.dim(1)), 0);
  if (c.maybe(1)) sum = sum + ops::gather(parameter(4), c.in(1), 0);
  const Value mask = c.maybe(7) ? c.in(7) : ops::full(c.graph(), words.shape(), 0, DType::i32);
  return {layer_norm(c, sum, parameter(5), parameter(6)), ops::reduce(Reduction::sum, mask, {1}, false), sum};
}

Values embed_layer_norm(const Call& c) {
  return embed(c, [&](size_t i) { return c.in(i); }, c.maybe(8));
}

Values quantized_embed_layer_norm(const Call& c) {
  return embed(c, [&](size_t i) { return dequantized(c, i, {c.in(i), c.in(i + 6), c.in(i + 11)}); }, {});
}

/// Which keys may be seen, in a shape that broadcasts against the scores. The mask has a flag for each key, or for each
/// query and key; or else it has each row's end, and then perhaps each row's start.
Value visible_keys(Value mask, int64_t batch, int64_t keys) {
  if (ranked(mask, 1, 3).rank() > 1) {
    return binary(Fn::not_equal, ops::unsqueeze(mask, axis_range(1, 5 - mask.rank())), 0.0);
  }
  const Value key = ops::iota(mask.graph(), keys, mask.dtype());
  const Value bounds = ops::reshape(mask, {-1, batch, 1, 1, 1});
  const Value before_end = binary(Fn::less, key, ops::index(bounds, 0, 0));
  return bounds.dim(0) == 1 ? before_end
                            : binary(Fn::bit_and, before_end, ops::greater_equal(key, ops::index(bounds, 0, 1)));
}

/// `projected` has the queries, keys and values side by side. The rest are optional.
Values attend_projected(const Call& c, Value projected, Value mask, Value past, Value bias) {
  require<UnsupportedError>(!c.flag("do_rotary") && !c.flag("past_present_share_buffer"),
                            "do_rotary and past_present_share_buffer are not supported");
  const Ints& sizes = c.list("qkv_hidden_sizes").ints;
  Values parts = sizes.size() == 3 ? ops::split(projected, 2, sizes) : ops::split_evenly(projected, 2, 3);
  for (Value& part : parts) part = ops::swap_axes(split_heads(part, c.size("num_heads")), 1, 2);
  for (size_t i = 1; i < 3 && past; ++i) {
    parts[i] = ops::concat(std::array{ops::index(past, 0, static_cast<int64_t>(i) - 1), parts[i]}, 2);
  }
  Value scores = plus(ops::attention_scores(parts[0], parts[1], attention_scale(c, parts[0].dim(3))), bias);
  const int64_t keys = scores.dim(3);
  if (mask) {
    scores = scores + keep_where(visible_keys(mask, scores.dim(0), keys), ops::scalar_like(scores, 0),
                                 c.real("mask_filter_value", -10000));
  }
  if (c.flag("unidirectional")) {
    const Value query =
        ops::unsqueeze(ops::iota(c.graph(), scores.dim(2)), {1}) + static_cast<double>(keys - scores.dim(2));
    scores = keep_where(binary(Fn::less_equal, ops::iota(c.graph(), keys), query), scores, -ops::kInfinity);
  }
  return {join_heads(ops::swap_axes(ops::attend(ops::softmax(scores, -1), parts[2]), 1, 2)),
          c.wants(1) ? ops::stack(std::span(parts).subspan(1), 0) : Value()};
}

Values bert_attention(const Call& c) {
  return attend_projected(c, ops::matmul(c.in(0), c.in(1), {.bias = c.maybe(2)}), c.maybe(3), c.maybe(4), c.maybe(5));
}

Values quantized_attention(const Call& c) {
  const Value x = dequantized(c, 0, {c.in(0), c.in(3), c.maybe(6)});
  const Value weights = dequantized(c, 1, {c.in(1), c.in(4), c.maybe(7)});
  return attend_projected(c, ops::matmul(x, weights, {.bias = c.in(2)}), c.maybe(5), c.maybe(8), {});
}

}  // namespace

Operators fused_operators() {
  const ResultType lengths = always(DType::i32);
  return {
      {"com.microsoft.Attention", widened<bert_attention>},
      {"com.microsoft.BiasGelu", widened<biased_gelu<Fn::gelu>>},
      {"com.microsoft.EmbedLayerNormalization", widened<embed_layer_norm>, {like(2), lengths, like(2)}},
      {"com.microsoft.FastGelu", widened<biased_gelu<Fn::gelu_tanh>>},
      {"com.microsoft.Gelu", biased_gelu<Fn::gelu>},
      {"com.microsoft.QAttention", widened<quantized_attention>, {like(2)}},
      {"com.microsoft.QEmbedLayerNormalization", quantized_embed_layer_norm, {always(DType::f32), lengths}},
      {"com.microsoft.SkipLayerNormalization", widened<skip_layer_norm>},
  };
}

}  // namespace dunnock::import::onnx
