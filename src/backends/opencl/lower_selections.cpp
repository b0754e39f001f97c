// Top k, and non-max suppression.
#include "backends/opencl/lowering.hpp"
#include "opencl_sources.hpp"

namespace dunnock::opencl {
namespace {

/// Each is a pass over the line, so the host's sorting is better for many.
constexpr int64_t kMostPicks = 256;

Refusal selection_refusal(const Graph& graph, const Node& node, const Traits& /*traits*/) {
  const DType dtype = graph.type(node.inputs[0]).dtype();
  if (size_of(dtype) > 4) return text("it does not order {}", dtype);
  if (graph.type(node.output).shape.back() > kMostPicks) return text("it picks up to {} from a line", kMostPicks);
  if (!std::holds_alternative<ir::Suppress>(node.op)) return {};
  const bool hard = graph.constant(node.inputs[2]) && !(graph.load(node.inputs[2]).values<float>()[2] > 0);
  return hard ? Refusal() : "it only suppresses outright, by thresholds that are constant";
}

bool only_dense(const Graph& /*graph*/, const Node& /*lead*/, ValueId /*value*/, const Shape& /*strides*/) {
  return false;
}

void define_suppression(Lowering& lowering, Kernel& kernel, const ir::Suppress& op) {
  const Node& node = lowering.lead();
  const Shape& scores = lowering.input_type(1).shape;
  const Tensor thresholds = lowering.graph.load(node.inputs[2]);
  kernel.define("MOST_OVERLAP", literal(thresholds.values<float>()[0]));
  kernel.define("LEAST_SCORE", literal(thresholds.values<float>()[1]));
  kernel.define("CLASHES", op.iou_inclusive ? ">=" : ">");
  kernel.define("PASSES", op.score_inclusive ? ">=" : ">");
  kernel.define("CLASSES", kernel.size(scores[1]));
  kernel.define("BOXES", kernel.pointer(lowering.operand(node.inputs[0]).place, "float"));
  kernel.define("ALIVE", kernel.pointer(lowering.add_temporary(scores.elements()), "uchar", Access::write));
  kernel.define("COUNTS", kernel.pointer(lowering.operand(node.output + 2).place, "int", Access::write));
}

void lower_selection(Lowering& lowering) {
  const Node& node = lowering.lead();
  const auto* suppress = std::get_if<ir::Suppress>(&node.op);
  const ValueId scores = node.inputs[suppress ? 1 : 0];
  const ir::Type& type = lowering.graph.type(scores);
  const int64_t length = type.shape.back();
  const int64_t picks = lowering.graph.type(node.output).shape.back();
  const std::string number = register_type(type.dtype());
  const std::string bits = memory_type(bits_of(type.dtype()));
  const Operand data = lowering.operand(scores);
  const Operand indices = lowering.operand(node.output + (suppress ? 0 : 1));

  Kernel kernel = lowering.make_kernel(ir::name_of(node.op), {cl::select});
  kernel.define("SUPPRESS", suppress != nullptr);
  kernel.define("LARGEST", suppress != nullptr || std::get<ir::TopK>(node.op).largest);
  kernel.define("LENGTH", kernel.size(length));
  kernel.define("K", kernel.size(picks));
  kernel.define("NUMBER", number);
  kernel.define("REAL", is_float(type.dtype()));
  kernel.define("SIGNED", !is_unsigned(type.dtype()));
  define_reader(kernel, "DATA", data, type.element, Meaning::stored, number, 1, 1);
  kernel.define("BITS", kernel.pointer(data.place, bits));
  kernel.define("INDICES", kernel.pointer(indices.place, memory_type(indices.dtype), Access::write));
  kernel.define("VALUES",
                kernel.pointer(lowering.operand(node.output + (suppress ? 1 : 0)).place, bits, Access::write));
  if (suppress != nullptr) define_suppression(lowering, kernel, *suppress);
  kernel.offer = [=, lines = type.shape.elements() / length](Offers& offers) {
    const int items = offers.machine.items;
    const auto turns = static_cast<double>(picks * ceil_div(length, items));
    offers.add({{}, items}, lines, sizeof(uint64_t) * items, {turns * items, turns * offers.machine.latency});
  };
  lowering.add_step(std::move(kernel));
}

}  // namespace

const Lowerer kSelection{selection_refusal, only_dense, lower_selection};

}  // namespace dunnock::opencl
