#include "backends/opencl/packing.hpp"

#include "ir/quantized.hpp"
#include "opencl_sources.hpp"

namespace dunnock::opencl {
namespace {

/// Defines where pack.cl finds a matrix, a term and a column.
void define_source(Kernel& kernel, const Node& node, const Shape& shape, const Shape& strides, int64_t columns) {
  const auto* matmul = std::get_if<ir::MatMul>(&node.op);
  const size_t rank = shape.size();
  const size_t column_axis = matmul ? rank - (matmul->transpose_b ? 2 : 1) : 0;
  const size_t term_axis = matmul ? 2 * rank - 3 - column_axis : 1;
  const size_t term_end = matmul ? term_axis + 1 : rank;
  kernel.define("SOURCE_BATCH(i)", matmul ? kernel.offset_of("i", shape.sub(0, rank - 2), strides.sub(0, rank - 2))
                                          : text("(int)(i) * {}", kernel.size(columns * strides[0])));
  kernel.define("SOURCE_TERM(i)",
                kernel.offset_of("i", shape.sub(term_axis, term_end), strides.sub(term_axis, term_end)));
  kernel.define("COLUMN_STEP", kernel.size(strides[column_axis]));
}

Kernel make_packer(Lowering& lowering, const Packing& packing, Place to, Operand from) {
  constexpr int64_t kWordsPerItem = 4;
  const ir::Type& weights = lowering.input_type(1);
  const int items = Machine(lowering.traits).items;
  const int64_t span = packing.data_zero != 0 ? packing.words() : items / kPanelColumns * kWordsPerItem;
  // One build serves all the weights of a model.
  Kernel kernel("pack", Baking::nothing, {cl::pack});
  kernel.define("ARITHMETIC", static_cast<int>(packing.arithmetic));
  kernel.define("MMA", packing.mma);
  for (const auto& [macro, value] : {std::pair{"TERMS", packing.terms},
                                     {"COLUMNS", packing.columns},
                                     {"WORDS", packing.words()},
                                     {"SPAN", span},
                                     {"SHIFT", byte_shift(weights.dtype())},
                                     {"DATA_ZERO", packing.data_zero}})
    kernel.define(macro, kernel.size(value));
  define_source(kernel, lowering.lead(), weights.shape, from.strides, packing.columns);
  const bool real = packing.arithmetic <= Arithmetic::halves;
  from.strides = {0};
  define_reader(kernel, "READ", from, weights.element, real ? Meaning::real : Meaning::stored, real ? "float" : "int",
                1, 1);
  kernel.define("SOURCE(at)", "READ(at, 0, 1)");
  if (packing.arithmetic == Arithmetic::wide) {
    const std::vector<int32_t>& zeros = weights.element.quantization()->zero_points;
    const bool grouped = std::holds_alternative<ir::Conv>(lowering.lead().op);
    kernel.define("ZERO(batch, column)",
                  text("{}[(batch * {} + column) * {}]", kernel.pointer(lowering.add_constant(zeros), "int"),
                       kernel.size(grouped ? packing.columns : 0), kernel.size(zeros.size() > 1)));
  }
  kernel.define("PACKED", kernel.pointer(to, "uint", Access::write));
  if (packing.data_zero != 0)
    kernel.define("OFFSETS", kernel.pointer({to.storage, packing.offsets_at()}, "int", Access::write));
  const int64_t tiles = packing.batches * ceil_div(packing.columns, kPanelColumns) * ceil_div(packing.words(), span);
  kernel.offer = [=](Offers& offers) {
    const auto words = static_cast<double>(span * kPanelColumns);
    offers.add({{}, items}, tiles, 4 * items,
               {words * 8 / offers.machine.far_bytes, words / items * offers.machine.latency});
  };
  return kernel;
}

/// What each channel's sum is multiplied by.
std::string multiplier(Lowering& lowering, Kernel& kernel, OutputStage& stage) {
  const Element& weights = lowering.input_type(1).element;
  std::vector<float> multipliers(weights.quantization()->scales.size());
  for (int64_t channel = 0; channel < std::ssize(multipliers); ++channel) {
    multipliers[channel] = ir::product_multiplier(lowering.input_type(0).element, weights, channel,
                                                  lowering.graph.type(lowering.lead().output).element);
  }
  return multipliers.size() == 1 ? kernel.real(multipliers[0])
                                 : stage.side({lowering.add_constant(multipliers), DType::f32, {1}});
}

}  // namespace

Place pack_weights(Lowering& lowering, const Packing& packing) {
  const int64_t bytes = packing.offsets_at() + (packing.data_zero != 0 ? 4 * packing.batches * packing.columns : 0);
  const auto* matmul = std::get_if<ir::MatMul>(&lowering.lead().op);
  return lowering.add_derived(lowering.lead().inputs[1], Digest::of(packing, matmul ? 1 + matmul->transpose_b : 0),
                              bytes,
                              [&](Place to, const Operand& from) { return make_packer(lowering, packing, to, from); });
}

bool sums_fit_32_bits(DType data, DType weights, int64_t terms) {
  return is_byte(data) && is_byte(weights) && terms <= INT32_MAX / (UINT8_MAX * UINT8_MAX);
}

void finish_sums(Lowering& lowering, Kernel& kernel, OutputStage& stage, const std::string& type,
                 const std::string& offset) {
  const Node& node = lowering.lead();
  const bool has_bias = node.inputs.size() == 3;
  if (type == "float") return stage.lead_real(has_bias ? "lead + " + stage.real_side(node.inputs[2]) : "lead");
  const std::string sum = offset.empty() ? "lead" : text("as_int(as_uint(lead) - as_uint({}))", offset);
  const std::string bias = has_bias ? stage.side(lowering.operand(node.inputs[2])) : "0";
  const std::string exact = text("(long){} + (long){}", sum, bias);
  const Element& element = lowering.graph.type(node.output).element;
  if (!element.real()) return stage.lead_stored(type, from_integer(element.dtype(), exact));
  const bool narrow = type == "int" && (!has_bias || lowering.input_type(2).dtype() == DType::i32);
  const std::string rounded = narrow ? text("biased_sum({}, {})", sum, bias) : text("convert_float_rte({})", exact);
  stage.lead_scaled(type, text("times({}, {})", rounded, multiplier(lowering, kernel, stage)));
}

}  // namespace dunnock::opencl
