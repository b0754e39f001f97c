#include "ir/quantized.hpp"
#include "support/harness.hpp"

namespace dunnock::testing {
namespace {

TEST(Graph, RefusesOperandsThatDoNotFitAndSaysWhy) {
  Sketch s;
  const auto message = [](auto make) -> std::string {
    try {
      make();
    } catch (const ModelError& error) {
      return error.what();
    }
    return "no error";
  };
  EXPECT_EQ(message([&] { s.input({2, 3}) + s.input({4}); }), "the shapes [2, 3] and [1, 4] do not broadcast");
  EXPECT_EQ(message([&] { ops::reshape(s.input({2, 3}), {4, -1}); }), "[2, 3] cannot be reshaped to [4, -1]");
  EXPECT_EQ(message([&] { s.input({2}) + s.input({2}, DType::i32); }), "it cannot combine float32 with int32");
  EXPECT_EQ(message([&] { Element(DType::i8, 0, 0); }), "a scale is 0, and must be positive");
  EXPECT_EQ(message([&] { ops::relu({}); }), "a required operand is missing");
}

TEST(Graph, TheVerifierFindsANodeThatWasRewiredWrongly) {
  Sketch s;
  const Value other = s.input({5});
  ops::relu(s.input({4}));
  s.graph.verify();
  s.graph.nodes()[0].inputs[0] = other.id();
  EXPECT_THROW(s.graph.verify(), Error);
}

TEST(Constants, AreFoldedWithoutBeingReadAndKeepTheirIdentityAcrossGraphs) {
  int reads = 0;
  const ir::ConstantPtr weights = ir::Constant::lazy(Digest::unique(), 4000, [&] {
    ++reads;
    return Tensor::zeros(DType::f32, {1000});
  });
  const auto derive = [&](ir::Graph& graph, double shift) {
    return ops::transpose(graph.add_constant({DType::f32, {10, 100}}, weights), {1, 0}) + shift;
  };
  ir::Graph first;
  ir::Graph second;
  const Value value = derive(first, 2);
  EXPECT_EQ(value.constant()->digest(), derive(second, 2).constant()->digest());
  EXPECT_NE(value.constant()->digest(), derive(second, 3).constant()->digest());
  EXPECT_TRUE(first.nodes().empty());
  EXPECT_EQ(reads, 0);
  EXPECT_EQ(value.reals(), std::vector<double>(1000, 2));
}

TEST(Constants, AVeryLongChainOfFoldsNeedsLittleStack) {
  ir::Graph graph;
  Value total = ops::scalar(graph, 0, DType::i32);
  for (int i = 0; i < 30000; ++i) total = total + 1;
  EXPECT_EQ(total.ints()[0], 30000);
}

TEST(Quantizing, RoundsHalvesToEvenAndSaturates) {
  const Element element(DType::u8, 0.5F, 10);
  EXPECT_EQ(ir::quantize(0.25F, element), 10);
  EXPECT_EQ(ir::quantize(0.75F, element), 12);
  EXPECT_EQ(ir::quantize(-1e30F, element), 0);
  EXPECT_EQ(ir::quantize(INFINITY, element), 255);
}

TEST(Quantizing, ProductsSubtractBothZeroPoints) {
  Sketch s;
  const Element element(DType::u8, 1, 128);
  const Tensor zero = s.steps({1, 1}, element, 0, 0);
  const Value sums = ops::matmul(s.input(zero, element), s.constant(zero, element), {.raw_sums = true});
  for (const Target& target : {Target{}, Target{&kernels::best_level()}})
    EXPECT_EQ(numbers(run(s, {sums}, target).outputs[0])[0], 0);
}

}  // namespace
}  // namespace dunnock::testing
