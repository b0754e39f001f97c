// The inner products that need an extension, against plain definitions of its built-ins; and float16.
#include "backends/opencl/setups.hpp"
#include "backends/operator_table.hpp"

namespace dunnock::testing {
namespace {

// A built-in that is never called would leave these passing, so each has a `factor`, which spoils it unless it is 1.

std::string plain_dot(const std::string& macro, const std::string& function, int factor) {
  return text(R"(#define HAS_{}
#define __opencl_c_integer_dot_product_input_4x8bit_packed 1
int plain_dot(char4 a, char4 b) {{ return {} * (a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w); }}
#define {}
)",
              macro, factor, function);
}

// As in the section of PTX's manual on the fragments of mma.m16n8k16 and mma.m16n8k32. The registers of the first
// operand hold the rows (g, g + 8, g, g + 8) and the words (t, t, t + 4, t + 4), those of the second the words (t, t +
// 4) of column g, and the sums are of the rows (g, g, g + 8, g + 8) and the columns (2t, 2t + 1, 2t, 2t + 1).
std::string plain_mma(int factor) {
  return text(R"(#define SPARE_SCRATCH 512
float word_halves(uint a, uint b) {{
  const float2 x = vload_half2(0, (const private half*)&a), y = vload_half2(0, (const private half*)&b);
  return x.x * y.x + x.y * y.y;
}}
int word_bytes(uint a, uint b) {{
  const int4 p = convert_int4(as_char4(a)) * convert_int4(as_char4(b));
  return p.x + p.y + p.z + p.w;
}}
#define PLAIN_MMA(name, T, word) \
  __attribute__((noinline)) T name(T c, uint4 a, uint2 b, local uint4* all) {{ \
    const uint item = get_local_id(0), g = item % 32 / 4, t = item % 4; \
    local uint4* warp = all + item / 32 * 64; \
    barrier(CLK_LOCAL_MEM_FENCE); \
    all[2 * item] = a; \
    all[2 * item + 1].xy = b; \
    barrier(CLK_LOCAL_MEM_FENCE); \
    for (uint k = 0; k < 4; ++k) {{ \
      const uint4 r = warp[2 * (4 * g + k)], e = warp[2 * (8 * t + k) + 1], o = warp[2 * (8 * t + 4 + k) + 1]; \
      c += {} * (T)(word(r.x, e.x) + word(r.z, e.y), word(r.x, o.x) + word(r.z, o.y), \
                    word(r.y, e.x) + word(r.w, e.y), word(r.y, o.x) + word(r.w, o.y)); \
    }} \
    return c; \
  }}
PLAIN_MMA(plain_halves, float4, word_halves)
PLAIN_MMA(plain_bytes, int4, word_bytes)
#define mma_halves(c, a, b) plain_halves(c, a, b, scratch - SPARE_SCRATCH)
#define mma_bytes(c, a, b) plain_bytes(c, a, b, scratch - SPARE_SCRATCH)
)",
              factor);
}

// Float16 vectors whose every product and sum is rounded.
std::string plain_halves(int factor) {
  return text(R"(#define HALF_ARITHMETIC
float8 rounded(float8 x) {{
  uint4 bits;
  vstore_half8_rte(x, 0, (private half*)&bits);
  return vload_half8(0, (const private half*)&bits);
}}
float8 widened(uint4 bits) {{ return vload_half8(0, (const private half*)&bits); }}
#define half8 float8
#undef as_half8
#define as_half8 widened
#define HALF_MULTIPLY_ADD(x, y, z) rounded({} * (x) * (y) + (z))
)",
              factor);
}

/// With none of the device's own paths, so that the prelude's are taken on any device.
opencl::Overrides with_prelude(std::string prelude, int64_t seed, bool matrix_units = false) {
  opencl::Overrides overrides = like_mali(seed);
  overrides.prelude = std::move(prelude);
  overrides.adjust = [matrix_units, mali = overrides.adjust](opencl::Traits& traits) {
    mali(traits);
    traits.extensions.clear();
    traits.matrix_units = traits.fast_local_memory = matrix_units;
    traits.local_bytes -= 8 << 10;
  };
  return overrides;
}

const Case& case_named(std::string_view name) { return *std::ranges::find(operator_cases(), name, &Case::name); }

/// Whether it is within the contract: the same bits for integers, and 1e-2 for floats in fp16. The table's layers are
/// small, so they are all made to multiply halves.
bool agrees(std::string_view name, DType dtype, int64_t seed, opencl::Overrides overrides) {
  overrides.many_weights = 0;
  Sketch sketch(seed * 16 + static_cast<int>(dtype));
  const Value result = case_named(name).make(sketch, dtype);
  const Tensor actual = run_on(sketch, {result}, make_opencl(overrides, Precision::fp16)).outputs[0];
  const Tensor expected = run(sketch, {result}, {}).outputs[0];
  return dtype == DType::f32 ? relative_error(actual, expected) <= 1e-2 : matches(actual, expected);
}

TEST(OpenclVariants, TheDotProductExtensionsGiveTheSameBits) {
  for (const auto& [macro, function] :
       {std::pair{"cl_arm_integer_dot_product_accumulate_int8", "arm_dot_acc(a, b, sum) (plain_dot(a, b) + (sum))"},
        {"cl_arm_integer_dot_product_int8", "arm_dot plain_dot"},
        {"cl_khr_integer_dot_product", "dot_4x8packed_ss_int(a, b) plain_dot(as_char4(a), as_char4(b))"}}) {
    for (int64_t seed = 0; seed < seed_count(1); ++seed)
      EXPECT_TRUE(agrees("dense_conv", DType::u8, seed, with_prelude(plain_dot(macro, function, 1), seed))) << macro;
    EXPECT_FALSE(agrees("raw_sums", DType::i8, 0, with_prelude(plain_dot(macro, function, 2), 0))) << macro;
  }
}

TEST(OpenclVariants, TheMatrixInstructionsGetTheirOperandsInOrder) {
  for (int64_t seed = 0; seed < seed_count(1); ++seed) {
    for (const auto& [name, dtype] :
         {std::pair{"dense_conv", DType::u8}, {"linear", DType::i8}, {"pointwise_conv", DType::f32}})
      EXPECT_TRUE(agrees(name, dtype, seed, with_prelude(plain_mma(1), seed, true))) << name << ", seed " << seed;
  }
  EXPECT_FALSE(agrees("raw_sums", DType::i8, 0, with_prelude(plain_mma(2), 0, true)));
}

TEST(OpenclVariants, PairsOfHalvesAreAsGoodAsFloats) {
  Sketch s;
  const Value result = ops::matmul(s.input({19, 45}), s.constant({45, 37}));
  const Tensor expected = run(s, {result}, {}).outputs[0];
  for (int64_t seed = 0; seed < seed_count(1); ++seed) {
    for (const opencl::Overrides& overrides : {with_prelude(plain_mma(1), seed, true), like_desktop(seed)})
      EXPECT_LE(relative_error(run_on(s, {result}, make_opencl(overrides, Precision::fp16)).outputs[0], expected),
                1e-5);
  }
  const Outcome spoilt = run_on(s, {result}, make_opencl(with_prelude(plain_mma(2), 0, true), Precision::fp16));
  EXPECT_GT(relative_error(spoilt.outputs[0], expected), 0.5);
}

/// Its sums end within a stage, its last tiles are not whole, and its columns are more than a band.
TEST(OpenclVariants, StreamedProductsMatchTheReference) {
  for (const bool emulated : {false, true}) {
    opencl::Overrides overrides = emulated ? with_prelude(plain_mma(1), 0, true) : like_desktop(0);
    overrides.pick = [](const std::vector<opencl::Tiling>& tilings) {
      const auto streams_in_narrow_tiles = [](const opencl::Tiling& tiling) {
        const auto [tm, tn, row_units, column_units, slices, ahead, stage, round, early, streams] = tiling.choice.knobs;
        return streams != 0 && tn == 1 && column_units <= 8 && tm > 1;
      };
      return tilings.at(std::ranges::find_if(tilings, streams_in_narrow_tiles) - tilings.begin());
    };
    overrides.many_weights = 0;
    Sketch s;
    const int64_t columns = emulated ? 580 : 1100;
    const Value result = ops::matmul(s.input({21, 88}), s.constant({88, columns}));
    const Outcome actual = run_on(s, {result}, make_opencl(overrides, Precision::fp16));
    EXPECT_LE(relative_error(actual.outputs[0], run(s, {result}, {}).outputs[0]), 1e-3) << emulated;
  }
}

TEST(OpenclVariants, HalfArithmeticIsWithinTheContract) {
  for (int64_t seed = 0; seed < seed_count(1); ++seed)
    EXPECT_TRUE(agrees("dense_conv", DType::f32, seed, with_prelude(plain_halves(1), seed)));
  EXPECT_FALSE(agrees("dense_conv", DType::f32, 0, with_prelude(plain_halves(2), 0)));
}

TEST(OpenclHalves, OperatorsAreWithinTheContract) {
  for (int64_t seed = 0; seed < seed_count(1); ++seed) {
    for (const char* name : {"large_conv", "grouped_conv", "transposed_conv", "linear", "batched_matmul", "attention"})
      EXPECT_TRUE(agrees(name, DType::f32, seed, like_desktop(3 * seed))) << name << ", seed " << seed;
  }
}

TEST(OpenclHalves, ActivationsTakeHalfTheMemory) {
  Sketch s;
  const Window same{3, 1, 1, 1, 1};
  const Value x = ops::relu(ops::conv(s.input({1, 20, 20, 3}), s.constant({32, 3, 3, 3}), {}, {same, same}));
  const Value y = ops::max_pool(ops::conv(x, s.constant({32, 3, 3, 1}), {}, {same, same}, 32) + x, {same, same});
  const Value result = ops::reduce(Reduction::mean, ops::concat(std::array{y, x}, 3), {1, 2}, false);
  const Outcome narrow = run_on(s, {result}, make_opencl({.many_weights = 0}, Precision::fp16));
  EXPECT_LT(narrow.plan.arena_bytes, 0.6 * static_cast<double>(run_on(s, {result}, make_opencl({})).plan.arena_bytes));
  EXPECT_LE(relative_error(narrow.outputs[0], run(s, {result}, {}).outputs[0]), 1e-2);
}

TEST(OpenclHalves, OnlyLayersWithManyWeightsAreRounded) {
  for (const int64_t channels : {16, 256}) {
    Sketch s;
    const Value hidden = ops::relu(ops::matmul(s.input({8, channels}), s.constant({channels, channels})));
    const Value result = ops::matmul(hidden, s.constant({channels, channels}));
    const Outcome actual = run_on(s, {result}, make_opencl({}, Precision::fp16));
    const double error = relative_error(actual.outputs[0], run(s, {result}, {}).outputs[0]);
    EXPECT_EQ(error > 1e-4, channels * channels >= backend::kManyWeights) << error;
  }
}

TEST(OpenclHalves, NothingIsRoundedOnTheWayToAQuantizer) {
  Sketch s;
  const Value features = ops::relu(ops::matmul(s.input({8, 64}), s.constant({64, 64})));
  const Value steps = ops::convert(ops::matmul(features, s.constant({64, 64})) * 50, DType::i16);
  const Value result = ops::reduce(Reduction::max, steps, {0}, false);
  const Outcome narrow = run_on(s, {result}, make_opencl({.many_weights = 0}, Precision::fp16));
  EXPECT_TRUE(matches(narrow.outputs[0], run_on(s, {result}, make_opencl({})).outputs[0]));
  for (const StepInfo& step : narrow.plan.steps) EXPECT_EQ(step.kernel.find("f16"), std::string::npos) << step.kernel;
}

TEST(OpenclHalves, LongSumsSquaresAndMasksDoNotOverflow) {
  Sketch s;
  const Value x = s.input(s.steps({4, 3000}, DType::f32, 200, 400), DType::f32);
  const Value energy = ops::reduce(Reduction::sum, ops::square(x), {1}, true);
  const Value mask = s.input(s.steps({4, 3000}, DType::f32, 0, 1), DType::f32) * -3e38;
  const Value cancels =
      ops::concat(std::array{ops::full(s.graph, {1500, 2}, 1), ops::full(s.graph, {1500, 2}, -0.5)}, 0);
  const Values results{x / ops::unary(Fn::sqrt, energy), ops::normalize(x, 1, 1, 1e-5),
                       ops::softmax(x * 0.01 + mask, 1), ops::matmul(x, cancels)};
  const Outcome actual = run_on(s, results, make_opencl({.many_weights = 0}, Precision::fp16));
  const Outcome expected = run(s, results, {});
  for (size_t i = 0; i < results.size(); ++i)
    EXPECT_LE(relative_error(actual.outputs[i], expected.outputs[i]), 1e-2) << i;
}

}  // namespace
}  // namespace dunnock::testing
