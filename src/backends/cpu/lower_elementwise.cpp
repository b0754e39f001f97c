// Chains of elementwise nodes, as programs or as tables.
#include <algorithm>

#include "backend/tables.hpp"
#include "backends/cpu/lowering.hpp"
#include "base/strided.hpp"
#include "kernels/map.hpp"

namespace dunnock::cpu {
namespace {

/// Below this many elements, gathering along any stride costs less than a copy step would.
constexpr int64_t kFewElements = 2048;
/// The program runs once for each plane of the last two axes, which must have enough elements to be worth that.
constexpr int64_t kSmallestPlane = 128;

Refusal elementwise_refusal(const Graph& graph, const Node& node) {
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

bool elementwise_takes_strides(const Graph& graph, const Node& /*lead*/, ValueId value, const Shape& strides) {
  const ir::Type& type = graph.type(value);
  if (type.shape.elements() < kFewElements) return true;
  Shape shape = type.shape;
  Shape merged = strides;
  simplify(shape, {&merged, 1});
  if (shape.size() > 2 && shape.sub(shape.size() - 2).elements() < kSmallestPlane) return false;
  // Any other stride is gathered an element at a time, which only pays if no other axis is dense.
  const auto size = static_cast<int64_t>(size_of(type.dtype()));
  return merged.back() == 0 || merged.back() == size || !std::ranges::contains(merged, size);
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

/// The function of floats that does a bitwise one to truths.
std::optional<Fn> on_truths(Fn fn) {
  return fn == Fn::bit_and   ? Fn::min
         : fn == Fn::bit_or  ? Fn::max
         : fn == Fn::bit_xor ? Fn::not_equal
                             : std::optional<Fn>();
}

/// Whether the node can be an instruction of `kernels::make_map`, whose lanes are floats or int32.
bool runs_in_vectors(const Graph& graph, const Node& node) {
  const Fn fn = std::get<ir::Elementwise>(node.op).fn;
  const DType from = graph.type(node.inputs.back()).dtype();
  const DType to = graph.type(node.output).dtype();
  if (lane_for(graph, node) == DType::f32) return true;
  if (from == DType::i32) return to == from || to == DType::boolean;
  if (!kernels::is_map_type(from) || !kernels::is_map_type(to)) return false;
  // Narrow integers are floats there, which do not wrap.
  if (fn == Fn::convert) return from == DType::boolean || to == DType::boolean || size_of(to) > size_of(from);
  const bool picks = fn == Fn::min || fn == Fn::max || fn == Fn::select || (from == DType::boolean && on_truths(fn));
  return picks ? to == from : info_of(fn).domain == Domain::compare;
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

/// Returns whether the cluster is one that works on bytes as they are stored.
bool lower_bytes(Lowering& lowering) {
  const Graph& graph = lowering.graph;
  const Node& lead = lowering.lead();
  const Fn fn = std::get<ir::Elementwise>(lead.op).fn;
  const ir::Type& result = graph.type(lowering.result());
  const bool alone = lowering.cluster().nodes.size() == 1;
  std::vector<Shape> strides;
  std::vector<Binding> bindings;
  const auto take = [&](std::initializer_list<ValueId> values) {
    for (const ValueId value : values) {
      strides.push_back(broadcast_strides(graph.type(value).shape, lowering.view(value).strides));
      bindings.push_back(lowering.bind(value));
    }
  };
  if (const std::optional<ValueId> input = table_input(lowering)) {
    take({lowering.result(), *input});
    if (alone && fn == Fn::convert && is_flip(graph.type(*input).element, result.element)) {
      lowering.add_step(kernels::make_flip(lowering.kernels, result.shape, strides), bindings);
      return true;
    }
    bindings.push_back(
        lowering.add_constant(lowering.weights.copy_of(*backend::tabulate(graph, lowering.cluster().nodes, *input))));
    lowering.add_step(kernels::make_look_up(lowering.kernels, result.shape, strides), bindings);
    return true;
  }
  const auto is_alike = [&](ValueId value) { return graph.type(value).element == result.element; };
  if (!alone || (fn != Fn::min && fn != Fn::max) || !is_byte(result.dtype()) ||
      !std::ranges::all_of(lead.inputs, is_alike))
    return false;
  take({lowering.result(), lead.inputs[0], lead.inputs[1]});
  lowering.add_step(kernels::make_extreme(lowering.kernels, result.shape, strides, fn, result.dtype()), bindings);
  return true;
}

void lower_elementwise(Lowering& lowering) {
  if (lower_bytes(lowering)) return;
  const Graph& graph = lowering.graph;
  const bool in_vectors = runs_in_vectors(graph, lowering.lead());
  kernels::MapSpec spec{graph.type(lowering.result()).shape};
  std::vector<ValueId> registers = lowering.cluster().reads;
  std::vector<Binding> bindings;
  const auto add_operand = [&](ValueId value) {
    const ir::Type& type = graph.type(value);
    spec.operands.push_back(
        {type.dtype(), broadcast_strides(type.shape, lowering.view(value).strides), scaling_for(type.element)});
    bindings.push_back(lowering.bind(value));
  };
  add_operand(lowering.result());
  for (const ValueId value : registers) add_operand(value);
  for (const ir::NodeId id : lowering.cluster().nodes) {
    const Node& node = graph.nodes()[id];
    const auto& op = std::get<ir::Elementwise>(node.op);
    kernels::MapInstruction instruction{op.fn, op.a, op.b, {}, graph.type(node.output).dtype()};
    if (in_vectors && graph.type(node.inputs[0]).element == DType::boolean)
      instruction.fn = on_truths(op.fn).value_or(op.fn);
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
  lowering.add_step(in_vectors ? kernels::make_map(lowering.kernels, std::move(spec))
                               : kernels::make_plain_map(std::move(spec), lane_for(graph, lowering.lead())),
                    std::move(bindings));
}

}  // namespace

const Lowerer kElementwise{elementwise_refusal, elementwise_takes_strides, lower_elementwise};

bool is_flip(const Element& from, const Element& to) {
  const auto is_bytes = [](const Element& element) { return element.per_tensor() && is_byte(element.dtype()); };
  return is_bytes(from) && is_bytes(to) && from.dtype() != to.dtype() && from.scale() == to.scale() &&
         from.zero_point() - range_of(from.dtype()).lo == to.zero_point() - range_of(to.dtype()).lo;
}

bool can_chain(const Graph& graph, const Node& node) {
  return runs_in_vectors(graph, node) && kernels::is_map_type(graph.type(node.output).dtype());
}

}  // namespace dunnock::cpu
