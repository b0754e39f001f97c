// Chains of elementwise nodes, as programs or as tables.
#include <algorithm>

#include "backend/tables.hpp"
#include "backends/cpu/lowering.hpp"
#include "base/strided.hpp"
#include "ir/evaluate.hpp"
#include "kernels/map.hpp"

namespace dunnock::cpu {
namespace {

/// Below this many elements, gathering along any stride costs less than a copy step would.
constexpr int64_t kFewElements = 2048;
/// The program runs once for each plane of the last two axes, which must have enough elements to be worth that.
constexpr int64_t kSmallestPlane = 128;

Refusal refusal(const Graph& graph, const Node& node) {
  const bool converts = std::get<ir::Elementwise>(node.op).fn == Fn::convert;
  const auto is_double = [&](ValueId value) { return graph.type(value).dtype() == DType::f64; };
  std::vector<ValueId> values = node.inputs;
  values.push_back(node.output);
  for (const ValueId value : values) {
    const Element& element = graph.type(value).element;
    if (!element.quantized() || graph.constant(value)) continue;
    if (element.quantization()->block > 0) return "it has no kernel for data that is quantized by blocks";
    if (!converts && (!is_native(element) || std::any_of(values.begin(), values.end(), is_double)))
      return text("it has no kernel for {}", element);
  }
  return {};
}

bool takes_strides(const Graph& graph, const Node& /*lead*/, ValueId value, const Shape& strides) {
  const ir::Type& type = graph.type(value);
  if (type.shape.elements() < kFewElements) return true;
  Shape shape = type.shape;
  Shape merged = strides;
  simplify(shape, {&merged, 1});
  if (shape.size() > 2 && shape.sub(shape.size() - 2).elements() < kSmallestPlane) return false;
  // Any other stride is gathered an element at a time, which only pays if no other axis is dense.
  const auto size = static_cast<int64_t>(size_of(type.dtype()));
  return merged.back() == 0 || merged.back() == size || std::find(merged.begin(), merged.end(), size) == merged.end();
}

DType lane_for(const Graph& graph, const Node& node) {
  const auto any = [&](auto test) {
    return std::any_of(node.inputs.begin(), node.inputs.end(),
                       [&](ValueId value) { return test(graph.type(value).element); });
  };
  if (any([](const Element& e) { return e.dtype() == DType::f64; })) return DType::f64;
  const bool to_float =
      std::get<ir::Elementwise>(node.op).fn == Fn::convert && is_native(graph.type(node.output).element);
  if (to_float || any([](const Element& e) { return e.real(); })) return DType::f32;
  if (any([](const Element& e) { return e.dtype() == DType::u64; })) return DType::u64;
  return any([](const Element& e) { return e.dtype() == DType::i64 || e.dtype() == DType::u32; }) ? DType::i64
                                                                                                  : DType::i32;
}

/// The one value of bytes that the cluster is a function of, if it gives bytes too.
std::optional<ValueId> table_input(const Lowering& lowering) {
  const Graph& graph = lowering.graph;
  std::optional<ValueId> input;
  for (const ValueId value : lowering.cluster().reads) {
    if (graph.constant(value) ? graph.type(value).shape.elements() != 1 : input.has_value()) return {};
    if (!graph.constant(value)) input = value;
  }
  if (!input || !is_byte(graph.type(*input).dtype()) || !is_byte(graph.type(lowering.result()).dtype())) return {};
  return input;
}

void lower_table(Lowering& lowering, ValueId input) {
  const Graph& graph = lowering.graph;
  backend::WeightStore::Handle table =
      lowering.weights.copy_of(*backend::tabulate(graph, lowering.cluster().nodes, input));
  const ValueId result = lowering.result();
  lowering.add_step(kernels::make_look_up(lowering.kernels, graph.type(result).shape, lowering.view(result).strides,
                                          lowering.view(input).strides),
                    {lowering.bind(result), lowering.bind(input), lowering.add_constant(std::move(table))});
}

void lower(Lowering& lowering) {
  if (const std::optional<ValueId> input = table_input(lowering)) return lower_table(lowering, *input);
  const Graph& graph = lowering.graph;
  kernels::MapSpec spec{graph.type(lowering.result()).shape, lane_for(graph, lowering.lead())};
  std::vector<ValueId> registers = lowering.cluster().reads;
  std::vector<Binding> bindings;
  const auto add_operand = [&](ValueId value) {
    const ir::Type& type = graph.type(value);
    spec.operands.push_back({type.dtype(), broadcast_strides(type.shape, lowering.view(value).strides)});
    if (type.element.quantized()) spec.operands.back().scaling = scaling_for(type.element);
    bindings.push_back(lowering.bind(value));
  };
  add_operand(lowering.result());
  for (const ValueId value : registers) add_operand(value);
  for (const ir::NodeId id : lowering.cluster().nodes) {
    const Node& node = graph.nodes()[id];
    const auto& op = std::get<ir::Elementwise>(node.op);
    kernels::MapInstruction instruction{op.fn, op.a, op.b};
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      instruction.operands[i] =
          static_cast<uint8_t>(std::find(registers.begin(), registers.end(), node.inputs[i]) - registers.begin());
    }
    if (const Element& element = graph.type(node.output).element; element.quantized()) {
      instruction.rounding = rounding_for(element);
      instruction.scale = element.scale();
    }
    spec.program.push_back(instruction);
    registers.push_back(node.output);
  }
  lowering.add_step(kernels::make_map(lowering.kernels, std::move(spec)), std::move(bindings));
}

}  // namespace

const Lowerer kElementwise{refusal, takes_strides, lower};

bool has_float_lanes(const Graph& graph, const Node& node) {
  // In a register, a boolean is the 0 or 1 of a comparison, and anything else has not been rounded to its type.
  const Element& result = graph.type(node.output).element;
  const bool compares = info_of(std::get<ir::Elementwise>(node.op).fn).domain == Domain::compare;
  return lane_for(graph, node) == DType::f32 && (is_native(result) || compares);
}

}  // namespace dunnock::cpu
