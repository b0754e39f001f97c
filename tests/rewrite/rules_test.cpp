// Each rule, on graphs where it must fire and on near misses where it must not. Either way the result stays the same.
#include <algorithm>
#include <numbers>
#include <ostream>

#include "rewrite/driver.hpp"
#include "support/harness.hpp"

namespace dunnock::testing {
namespace {

using namespace ops;  // NOLINT(google-build-using-namespace)

const Element kByte(DType::i8, 0.02F, 5);
const Element kOtherByte(DType::u8, 0.05F, 120);
const Window kSame{3, 1, 1, 1, 1};
const Shape kToFirst{0, 3, 1, 2};
const Shape kToLast{0, 2, 3, 1};

Value image(Sketch& s, const Element& element = DType::f32) { return s.input({1, 6, 6, 4}, element); }
Value filter(Sketch& s, Value x, Window window = {3}) {
  return conv(x, s.constant({5, 3, 3, x.dim(3)}, x.element().quantized() ? Element(DType::i8, 0.001F, 0) : DType::f32),
              {}, {window, window});
}
Value border(Value x, PadMode mode, double value = 0) {
  return pad(x, {0, 1, 1, 0}, {0, 1, 2, 0}, mode, scalar(x.graph(), value));
}
Value mean(Value x, const Shape& axes) { return reduce(Reduction::mean, x, axes, true); }
Value dense(Sketch& s) { return matmul(s.input({2, 3, 4}), s.constant({4, 6})); }

Value mix(Sketch& s, Value x) {
  return conv(x, s.constant({5, 1, 1, x.dim(3)}), s.constant({5}), {Window{}, Window{}});
}
Value sampled(Value x, size_t size) {
  std::vector<float> positions;
  while (positions.size() < size) positions.push_back(0.6F * static_cast<float>(positions.size()));
  return resize(x, positions, positions, false);
}
Value beside(Sketch& s, const Shape& repeated) {
  return concat(std::array{image(s), broadcast_to(s.input(repeated), {1, 6, 6, 3}), image(s)}, 3);
}
/// Some are out of range.
Value tokens(Sketch& s) { return s.input(s.steps({3, 20}, DType::i32, -9, 12), DType::i32); }
Value hot(Sketch& s, double on) { return one_hot(tokens(s), 7, scalar(s.graph, on), scalar(s.graph, 0), -1); }
Value hits(Sketch& s, const std::vector<int32_t>& all) {
  return convert(binary(Fn::equal, unsqueeze(tokens(s), {-1}), constant(s.graph, all)), DType::f32);
}

Value to_batch(Value x, const Shape& order) {
  return reshape(transpose(reshape(x, {1, 4, 2, 4, 2, 3}), order), {4, 4, 4, 3});
}
Value from_batch(Value x) {
  return reshape(transpose(reshape(x, {2, 2, 1, x.dim(1), x.dim(2), 5}), {2, 3, 0, 4, 1, 5}),
                 {1, 2 * x.dim(1), 2 * x.dim(2), 5});
}

Value focus(Value x, int64_t last_row) {
  const auto phase = [&](int64_t row, int64_t column) { return slice(slice(x, 2, {row, {}, 2}), 3, {column, {}, 2}); };
  return transpose(concat(std::array{phase(0, 0), phase(1, 0), phase(0, 1), phase(last_row, 1)}, 1), kToLast);
}

Value tensorflow_norm(Sketch& s, bool same_mean) {
  const Value x = image(s);
  const Value average = mean(x, {1, 2});
  const Value gain = unary(Fn::rsqrt, mean(square(x - average), {1, 2}) + 1e-3) * s.constant({4});
  return x * gain + (s.constant({4}) - (same_mean ? average : mean(x, {1})) * gain);
}

Value scores(Sketch& s) { return matmul(s.input({2, 5, 4}) * 0.5, s.input({2, 7, 4}), {.transpose_b = true}) / 2.0; }
Value attend(Sketch& s, Value weights) { return matmul(weights, s.input({2, 7, 3})); }

using Make = Values (*)(Sketch&);
#define GRAPH(...) [](Sketch& s) -> Values { __VA_ARGS__; }  // NOLINT(bugprone-macro-parentheses)

struct Case {
  std::string rule;
  std::vector<Make> fires, stays;

  friend std::ostream& operator<<(std::ostream& out, const Case& c) { return out << c.rule; }
};

// clang-format off
const std::vector<Case> kCases{
  {"merge_reshapes",
   {GRAPH(return {reshape(reshape(image(s), {12, 12}), {3, 48})})},
   {GRAPH(return {reshape(reverse(reshape(image(s), {12, 12}), {0}), {3, 48})})}},
  {"resize_as_broadcast",
   {GRAPH(return {sampled(s.input({2, 1, 1, 4}), 3)}),
    GRAPH(return {convert(sampled(s.input({1, 1, 1, 4}, kByte), 3), kOtherByte)})},
   {GRAPH(return {sampled(s.input({1, 1, 2, 4}), 3)})}},
  {"sink_enlargement",
   {GRAPH(return {mix(s, sampled(image(s), 10))})},
   {GRAPH(return {mix(s, sampled(image(s), 4))}),
    GRAPH(return {filter(s, sampled(image(s), 10))}),
    GRAPH(return {mix(s, relu(sampled(image(s), 10)))})}},
  {"split_off_uniform_channels",
   {GRAPH(return {mix(s, beside(s, {1, 1, 1, 3}))})},
   {GRAPH(return {mix(s, beside(s, {1, 6, 1, 3}))}),
    GRAPH(return {filter(s, beside(s, {1, 1, 1, 3}), kSame)})}},
  {"one_hot_as_gather",
   {GRAPH(return {linear(hot(s, 1), s.constant({5, 7}), s.constant({5}))}),
    GRAPH(return {matmul(hits(s, {0, 1, 2}), s.constant({3, 5}))})},
   {GRAPH(return {matmul(hot(s, 2), s.constant({7, 5}))}),
    GRAPH(return {matmul(hits(s, {0, 2, 1}), s.constant({3, 5}))})}},
  {"merge_bitcasts",
   {GRAPH(return {bitcast(reshape(bitcast(image(s, kByte), DType::i8), {144}), kByte)})},
   {GRAPH(return {bitcast(bitcast(image(s, kByte), DType::i8) + 1, kByte)})}},
  {"merge_transposes",
   {GRAPH(return {transpose(transpose(image(s), kToFirst), kToLast)}),
    GRAPH(return {transpose(transpose(image(s), kToFirst), kToFirst)})},
   {GRAPH(return {transpose(scan(Reduction::sum, transpose(image(s), kToFirst), 1), kToLast)})}},
  {"merge_slices",
   {GRAPH(return {slice(slice(image(s), 1, {{}, {}, -1}), 1, {1, 6, 2})})},
   {GRAPH(return {slice(relu(slice(image(s), 1, {1})), 1, {1})})}},
  {"slice_from_concat",
   {GRAPH(return {slice(concat(std::array{image(s), image(s)}, 3), 3, {5, 8})})},
   {GRAPH(return {slice(concat(std::array{image(s), image(s)}, 3), 3, {3, 6})})}},
  {"drop_identity",
   {GRAPH(return {image(s) * 1.0 + 0.0}),
    GRAPH(return {convert(clamp(image(s, kByte), -10, 10), kByte)}),
    GRAPH(return {convert(dequantize(image(s, kByte)), kByte)})},
   {GRAPH(return {0.0 - image(s)}),
    GRAPH(return {s.input({4}) + full(s.graph, {3, 4}, 0)}),
    GRAPH(return {convert(clamp(image(s, kByte), 0, 10), kByte)}),
    GRAPH(return {dequantize(convert(image(s), kByte))})}},
  {"drop_broadcast",
   {GRAPH(return {image(s) + broadcast_to(s.input({4}), {1, 6, 6, 4})}),
    // The other operand does not supply the full shape, so the result is still broadcast.
    GRAPH(return {s.input({1, 4}) + broadcast_to(s.input({4}), {3, 4})})},
   {GRAPH(return {reduce(Reduction::sum, broadcast_to(s.input({4}), {3, 4}), {0}, true) + 1.0})}},
  {"sink_transpose",
   {GRAPH(return {transpose(image(s), kToFirst) * s.constant({4, 1, 1})}),
    GRAPH(return {concat(std::array{transpose(image(s), kToFirst), transpose(image(s), kToFirst)}, 1)}),
    GRAPH(return {pad(transpose(image(s), kToFirst), {0, 1, 2, 0}, {0, 0, 1, 3}, PadMode::edge)}),
    GRAPH(return {reduce(Reduction::argmax, transpose(image(s), kToFirst), {1}, true)}),
    GRAPH(return {normalize(transpose(image(s), kToFirst), 2, 3, 1e-3)})},
   {GRAPH(return {transpose(image(s), kToFirst) + s.input({1, 4, 6, 6})}),
    GRAPH(return {softmax(transpose(image(s), kToFirst), -1)}),
    GRAPH(return {normalize(transpose(image(s), kToFirst), 1, 2, 1e-3)})}},
  {"sink_transpose_through_reshape",
   {GRAPH(return {reshape(transpose(image(s), kToFirst), {1, 4, 36})}),
    GRAPH(return {reshape(swap_axes(reshape(transpose(image(s), kToFirst), {1, 2, 2, 6, 6}), 1, 2), {1, 4, 6, 6})})},
   {GRAPH(return {reshape(transpose(image(s), kToFirst), {1, 144})})}},
  {"transpose_as_reshape",
   {GRAPH(return {transpose(s.input({1, 1, 5, 4}), {2, 0, 3, 1})})},
   {GRAPH(return {transpose(s.input({1, 1, 5, 4}), {3, 0, 2, 1})})}},
  {"sink_reshape",
   {GRAPH(return {reshape(dense(s), {6, 6}) * s.input({6})}),
    GRAPH(return {depth_to_space(conv(image(s), s.constant({12, 1, 1, 4}), {}, {{}, {}}), 2) * s.constant({3})})},
   {GRAPH(return {reshape(dense(s), {9, 4}) * s.input({4})})}},
  {"sink_bitcast",
   {GRAPH(return {max_pool(bitcast(image(s, kByte), DType::i8), {kSame, kSame})})},
   {GRAPH(return {slice(bitcast(image(s, kByte), DType::u8), 1, {1})}),
    GRAPH(return {max_pool(bitcast(image(s, kByte), DType::u8), {kSame, kSame})})}},
  {"sink_dequantize",
   {GRAPH(return {border(dequantize(image(s, kByte)), PadMode::reflect)})},
   {GRAPH(return {border(dequantize(image(s, kByte)), PadMode::constant, 0.013)})}},
  {"fold_dequantize",
   {GRAPH(return {mean(dequantize(image(s, kByte)), {1, 2})}),
    GRAPH(return {convert(image(s, kByte), Element(DType::u8, 0.02F, 133)) + 1.0})},
   {GRAPH(return {convert(image(s, kByte), kOtherByte) + 1.0}),
    GRAPH(return {filter(s, dequantize(image(s, kByte)))})}},
  {"fold_quantize",
   {GRAPH(return {convert(relu(filter(s, image(s, kByte))), kOtherByte)})},
   {GRAPH(const Value y = filter(s, image(s, kByte)); return {convert(y, kOtherByte), y})}},
  {"hoist_quantize",
   {GRAPH(return {convert(concat(std::array{image(s) * 2.0, image(s)}, 1), kByte)})},
   {GRAPH(const Value y = image(s) * 2.0; return {convert(slice(y, 1, {2}), kByte), y})}},
  {"bound_as_clamp",
   {GRAPH(return {binary(Fn::min, image(s), 0.5)}),
    // The bound is the real number that the constant stands for, and not the 130 that is stored.
    GRAPH(return {binary(Fn::max, scalar(s.graph, 0.5, kOtherByte), image(s, kByte))})},
   {GRAPH(return {binary(Fn::min, image(s), s.constant({4}))}),
    GRAPH(return {binary(Fn::min, image(s, DType::i64), 5.0)})}},
  {"merge_clamps",
   {GRAPH(return {clamp(relu(image(s)), -1, 1)})},
   {GRAPH(return {clamp(relu(image(s)), -2, -1)}),
    GRAPH(return {clamp(convert(clamp(image(s), 0.013, 1), kByte), -1, 0.5)})}},
  {"expand_power",
   {GRAPH(return {binary(Fn::pow, image(s), 2.0), binary(Fn::pow, image(s), 3.0)})},
   {GRAPH(return {binary(Fn::pow, image(s), 4.0)})}},
  {"fold_shift_into_bias",
   {GRAPH(return {filter(s, image(s)) - s.constant({5}) + 2.0})},
   {GRAPH(return {s.constant({5}) - filter(s, image(s))}),
    GRAPH(return {filter(s, image(s)) + s.constant({4, 1})}),
    GRAPH(return {filter(s, image(s, kByte)) + s.constant({5})}),
    GRAPH(const Value y = dense(s); return {y + 1.0, y})}},
  {"fold_scale_into_weights",
   {GRAPH(return {(filter(s, image(s)) + s.constant({5})) * s.constant({5})}),
    // The product that shares the weights keeps them as they were.
    GRAPH(const Value w = s.constant({4, 4}); return {matmul(image(s), w) / 3.0, matmul(image(s), w)})},
   {GRAPH(return {relu(dense(s)) * -2.0}),
    GRAPH(return {filter(s, image(s, kByte)) * 2.0}),
    GRAPH(return {s.constant({6}) / (square(dense(s)) + 1.0)})}},
  {"recognise_activation",
   {GRAPH(const Value x = image(s); return {unary(Fn::sigmoid, x) * x}),
    GRAPH(const Value x = image(s) * 3.0; return {x * clamp(x + 3.0, 0, 6) / 6.0}),
    GRAPH(const Value x = image(s); return {x * unary(Fn::hard_sigmoid, x, 1.0 / 6, 0.5)}),
    GRAPH(const Value x = image(s); return {x * (unary(Fn::erf, x / std::numbers::sqrt2) + 1.0) * 0.5}),
    GRAPH(const Value x = image(s);
          return {0.5 * x * (1.0 + unary(Fn::tanh, 0.7978845608 * (x + 0.044715 * binary(Fn::pow, x, 3.0))))})},
   {GRAPH(return {unary(Fn::sigmoid, image(s)) * image(s)}),
    GRAPH(const Value x = image(s); return {x * unary(Fn::hard_sigmoid, x, 0.2, 0.5)}),
    GRAPH(const Value x = image(s); return {x * clamp(x + 2.0, 0, 6) / 6.0}),
    GRAPH(const Value x = image(s); return {x * (unary(Fn::erf, x) + 1.0) * 0.5}),
    GRAPH(const Value x = image(s); return {x * convert(unary(Fn::sigmoid, x), kByte)})}},
  {"recognise_norm",
   {GRAPH(const Value x = image(s); const Value d = x - mean(x, {3});
          return {d / unary(Fn::sqrt, mean(binary(Fn::pow, d, 2.0), {3}) + 1e-5)}),
    GRAPH(const Value x = image(s); const Value d = x - mean(x, {1, 2});
          return {unary(Fn::rsqrt, mean(square(d), {1, 2}) + 1e-5) * d}),
    GRAPH(const Value x = image(s); return {x * (1.0 / unary(Fn::sqrt, mean(square(x), {3}) + 1e-6))})},
   {GRAPH(return {image(s) / unary(Fn::sqrt, mean(square(image(s)), {3}) + 1e-5)}),
    GRAPH(const Value x = image(s); return {x / unary(Fn::sqrt, mean(square(x), {1, 3}) + 1e-5)}),
    GRAPH(const Value x = image(s); return {x / (unary(Fn::sqrt, mean(square(x), {3})) + 1e-2)})}},
  {"recognise_folded_norm",
   {GRAPH(return {tensorflow_norm(s, true)})},
   {GRAPH(return {tensorflow_norm(s, false)})}},
  {"recognise_softmax",
   {GRAPH(const Value x = image(s); const Value e = unary(Fn::exp, x - reduce(Reduction::max, x, {3}, true));
          return {e / reduce(Reduction::sum, e, {3}, true)})},
   {GRAPH(const Value x = image(s); const Value e = unary(Fn::exp, x - reduce(Reduction::max, x, {3}, true));
          return {e / reduce(Reduction::sum, e, {2}, true)})}},
  {"recognise_attention",
   {GRAPH(return {attend(s, softmax(scores(s), -1))}),
    GRAPH(return {attend(s, softmax(s.input({7}) + scores(s), -1))}),
    GRAPH(return {attend(s, softmax((matmul(s.input({2, 1, 4}), s.input({2, 4, 7})) + s.constant({7})) * 0.5, -1))}),
    GRAPH(return {attend(s, softmax(select(s.input({5, 7}, DType::boolean), scores(s), scalar(s.graph, -3e38)), -1))}),
    GRAPH(const Value mask = select(s.input({5, 1}, DType::boolean), full(s.graph, {7}, 0), scalar(s.graph, -kInfinity));
          const Value w = softmax(scores(s) + mask, -1);
          return {attend(s, select(binary(Fn::not_equal, w, w), scalar(s.graph, 0), w))})},
   {GRAPH(const Value w = softmax(scores(s), -1); return {attend(s, w), w}),
    GRAPH(return {attend(s, softmax(scores(s), -1, true))}),
    GRAPH(return {attend(s, softmax(scores(s), 1))}),
    GRAPH(return {attend(s, softmax(select(s.input({5, 7}, DType::boolean), scores(s), scalar(s.graph, -5)), -1))})}},
  {"recognise_dilated_conv",
   {GRAPH(return {from_batch(filter(s, to_batch(s.input({1, 8, 8, 3}), {2, 4, 0, 1, 3, 5})))})},
   {GRAPH(return {from_batch(filter(s, to_batch(s.input({1, 8, 8, 3}), {4, 2, 0, 1, 3, 5})))}),
    GRAPH(return {from_batch(filter(s, to_batch(s.input({1, 8, 8, 3}), {2, 4, 0, 1, 3, 5}), {3, 2}))})}},
  {"fold_space_to_depth",
   {GRAPH(return {filter(s, space_to_depth(image(s), 2), kSame)}),
    GRAPH(return {filter(s, focus(s.input({1, 3, 8, 6}), 1), kSame)})},
   {GRAPH(return {filter(s, space_to_depth(image(s), 2, true), kSame)}),
    GRAPH(return {filter(s, focus(s.input({1, 3, 8, 6}), 0), kSame)})}},
  {"sink_pixel_shuffle",
   {GRAPH(return {conv(depth_to_space(s.input({1, 3, 5, 24}), 2), s.constant({4, 1, 1, 6}), {}, {{}, {}})})},
   {GRAPH(return {conv(depth_to_space(s.input({1, 3, 5, 24}), 2, true), s.constant({4, 1, 1, 6}), {}, {{}, {}})}),
    GRAPH(return {filter(s, depth_to_space(s.input({1, 3, 5, 24}), 2))})}},
  {"merge_transposes_across_reshape",
   {GRAPH(return {depth_to_space(depth_to_space(s.input({1, 3, 5, 32}), 2), 2)})},
   {GRAPH(return {swap_axes(reshape(swap_axes(s.input({2, 3}), 0, 1), {2, 3}), 0, 1)})}},
  {"drop_zero_imaginary",
   {GRAPH(return {fft(pad_axis(s.input({19, 8, 1}), -1, 0, 1)), fft(pad_axis(s.input({6, 1}), -1, 0, 1), true)})},
   {GRAPH(return {fft(pad_axis(s.input({3, 8, 1}), -1, 1, 0))}),
    GRAPH(return {fft(pad_axis(s.input({3, 8, 1}), -1, 0, 1, scalar(s.graph, 1)))})}},
  {"fold_crop_into_conv",
   {GRAPH(return {slice(filter(s, image(s), kSame), 1, {1, -1})})},
   {GRAPH(return {slice(filter(s, image(s), kSame), 1, {2})})}},
  {"fold_pad_into_conv",
   {GRAPH(return {filter(s, border(image(s), PadMode::constant), kSame)}),
    GRAPH(return {filter(s, border(image(s, kByte), PadMode::constant))}),
    GRAPH(return {filter(s, transpose(pad(image(s), {0, 0, 1, 2}, {0, 0, 2, 0}), kToLast))}),
    // It becomes the convolution's own mirroring, and never its zeros.
    GRAPH(return {filter(s, border(image(s), PadMode::reflect))})},
   {GRAPH(return {filter(s, border(image(s), PadMode::constant, 1))}),
    GRAPH(return {filter(s, border(image(s, kByte), PadMode::constant, -0.1))}),  // stored as 0, which is not real zero
    GRAPH(return {filter(s, border(image(s), PadMode::reflect), kSame)}),
    GRAPH(return {filter(s, pad_axis(image(s), 3, 0, 1))})}},
  {"fold_pad_into_pool",
   {GRAPH(return {max_pool(border(image(s), PadMode::constant, -kInfinity), {kSame, kSame})}),
    GRAPH(return {convert(average_pool(border(image(s, kByte), PadMode::constant), {{3}, {3}}), kByte)}),
    // The pad counts in the divisor and the pool's own padding does not, and each goes on doing so.
    GRAPH(return {average_pool(border(image(s), PadMode::constant), {kSame, kSame})})},
   {GRAPH(return {max_pool(border(image(s), PadMode::constant), {{2}, {2}})}),
    GRAPH(return {average_pool(border(image(s), PadMode::symmetric), {{3}, {3}})}),
    GRAPH(return {average_pool(border(image(s), PadMode::constant, 1), {{3}, {3}})})}},
  {"global_pool_as_reduce",
   {GRAPH(return {average_pool(image(s), {{6}, {6}})})},
   {GRAPH(return {average_pool(image(s), {{6}, {6, 9, 1, 1, 0}})})}},
};
// clang-format on

ir::Graph optimized(const Sketch& sketch, const Values& outputs, rewrite::Ledger& ledger) {
  std::vector<ir::ValueId> ids;
  for (const Value output : outputs) ids.push_back(output.id());
  ir::Graph graph = rewrite::optimize(sketch.graph.extract(sketch.graph.inputs(), ids), ledger);
  graph.verify();
  return graph;
}

class Rules : public ::testing::TestWithParam<Case> {
 protected:
  static void check(const std::vector<Make>& graphs, bool fires) {
    ASSERT_FALSE(graphs.empty());
    for (const Make make : graphs) {
      Sketch sketch;
      const Values outputs = make(sketch);
      rewrite::Ledger ledger;
      SCOPED_TRACE(text("{}became\n{}", sketch.graph, optimized(sketch, outputs, ledger)));
      EXPECT_EQ(std::ranges::contains(ledger.applied, GetParam().rule), fires);
      const Outcome expected = run(sketch, outputs, kPlain);
      for (const Target& target : {Target{}, Target{&kernels::best_level()}}) {
        const Outcome actual = run(sketch, outputs, target);
        for (size_t i = 0; i < outputs.size(); ++i)
          EXPECT_TRUE(matches(actual.outputs[i], expected.outputs[i], 1e-5, 1)) << target.name();
      }
    }
  }
};

TEST_P(Rules, FireAndKeepTheResult) { check(GetParam().fires, true); }
TEST_P(Rules, LeaveNearMissesAlone) { check(GetParam().stays, false); }
INSTANTIATE_TEST_SUITE_P(Each, Rules, ::testing::ValuesIn(kCases), ::testing::PrintToStringParamName());

TEST(Optimizer, HasACaseForEveryRule) {
  for (const std::string name : rewrite::rule_names())
    EXPECT_EQ(std::ranges::count(kCases, name, &Case::rule), 1) << name;
}

TEST(Optimizer, MergesEqualNodesAndOnlyThose) {
  Sketch s;
  const Value x = image(s);
  rewrite::Ledger ledger;
  EXPECT_EQ(optimized(s, {x * 2.0 + x * 2.0}, ledger).nodes().size(), 2);
  EXPECT_EQ(optimized(s, {x * 2.0 + x * 3.0}, ledger).nodes().size(), 3);
  EXPECT_EQ(optimized(s, {convert(x, kByte), convert(x, kOtherByte)}, ledger).nodes().size(), 2);
}

TEST(Optimizer, StopsAfterTheNthRewrite) {
  Sketch s;
  const Value y = relu(transpose(image(s), kToFirst) * 1.0) + 0.0;
  for (const int64_t limit : {0, 1, 2}) {
    rewrite::Ledger ledger{limit};
    optimized(s, {y}, ledger);
    EXPECT_EQ(std::ssize(ledger.applied), limit);
  }
}

TEST(Optimizer, LeavesAChannelsFirstNetworkWithTransposesOnlyAtItsEdges) {
  Sketch s;
  Value x = s.input({1, 5, 6, 6});
  for (int layer = 0; layer < 3; ++layer) {
    const Value y = relu(transpose(filter(s, transpose(x, kToLast), kSame), kToFirst) * s.constant({5, 1, 1}));
    x = y * unary(Fn::sigmoid, mean(y, {2, 3})) + (layer > 0 ? x : y);
  }
  rewrite::Ledger ledger;
  const ir::Graph graph = optimized(s, {x}, ledger);
  EXPECT_EQ(
      std::ranges::count_if(graph.nodes(), [](const ir::Node& node) { return ir::name_of(node.op) == "transpose"; }),
      2);
}

TEST(Optimizer, ComputesFloat16InFloat32ButKeepsARoundingThatIsAskedFor) {
  Sketch s;
  const Value x = s.input(s.steps({8}, DType::f16, 300, 300), DType::f16);
  const Value fine = s.input(s.steps({8}, DType::f32, 2049, 2049), DType::f32);
  const Outcome outcome = run(s, {x * x / x, convert(convert(fine, DType::f16), DType::f32)}, {&kernels::best_level()});
  EXPECT_EQ(numbers(outcome.outputs[0])[0], 300);  // 90000 is past the range of float16
  EXPECT_EQ(numbers(outcome.outputs[1])[0], 2048);
}

}  // namespace
}  // namespace dunnock::testing
