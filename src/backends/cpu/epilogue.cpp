#include "backends/cpu/epilogue.hpp"

#include <algorithm>

#include "backends/cpu/mixed.hpp"
#include "ir/quantized.hpp"

namespace dunnock::cpu {

Epilogue::Epilogue(const Graph& graph, const Cluster& cluster)
    : graph_(graph), result_(graph.nodes()[cluster.lead].output) {
  const Node& lead = graph.nodes()[cluster.lead];
  const bool dynamic = mixed_form(graph, lead) == Mixed::dynamic;
  integer_sums_ = dynamic || graph.type(lead.inputs[0]).element.quantized();
  if (dynamic && lead.inputs.size() == 3) shifts = lead.inputs[2];
  constant_weights_ = graph.constant(lead.inputs[1]) != nullptr;
  const auto* conv = std::get_if<ir::Conv>(&lead.op);
  grouped_ = conv != nullptr && conv->groups > 1;
  takes_affine_ = graph.type(result_).element == DType::i32 && !grouped_ &&
                  (conv != nullptr || graph.type(lead.inputs[1]).shape.size() == 2);
  stage.dtype = graph.type(result_).dtype();
  stage.rounding = rounding_for(graph.type(result_).element);
  const Node* pad = nullptr;
  for (const ir::NodeId id : cluster.nodes) {
    const Node& node = graph.nodes()[id];
    if (std::holds_alternative<ir::Pad>(node.op)) pad = &node;
    if (std::holds_alternative<ir::Elementwise>(node.op)) absorb(node);
  }
  if (pad != nullptr) residual = pad->inputs[0];
  if (residual != ir::kNone) stage.residual_channels = graph.type(residual).shape.back();
}

bool Epilogue::is_residual(ValueId value) const {
  const ir::Type& type = graph_.type(value);
  return phase_ < Phase::added && value != result_ && type.shape == graph_.type(result_).shape &&
         type.dtype() == stage.dtype && is_native(type.element);
}

bool Epilogue::absorb(const Node& next) {
  const auto& op = std::get<ir::Elementwise>(next.op);
  const Element& element = graph_.type(next.output).element;
  const bool first = next.inputs[0] == result_;
  const ValueId other = next.inputs.size() == 2 ? next.inputs[first ? 1 : 0] : ir::kNone;
  if (!absorb_affine(op.fn, other, first, element)) {
    if (element.dtype() != stage.dtype || !is_native(element) || !is_native(graph_.type(result_).element)) return false;
    if (!(element.quantized() ? absorb_quantized(op, other, element) : absorb_float(op, other, first))) return false;
  }
  result_ = next.output;
  return true;
}

// Raw sums become floats in these steps when a model quantizes its activations as it runs.
bool Epilogue::absorb_affine(Fn fn, ValueId other, bool first, const Element& element) {
  const bool raw = stage.dtype == DType::i32;
  const auto take = [&](Fn wanted, Phase phase, ValueId& operand) {
    if (fn != wanted || phase_ >= phase || other == result_ || element != stage.dtype) return false;
    const auto& [other_element, shape] = graph_.type(other);
    const bool fits = shape.back() == graph_.type(result_).shape.back() || fn == Fn::mul;
    if (other_element != element || shape.elements() != shape.back() || !fits) return false;
    operand = other;
    phase_ = phase;
    return true;
  };
  if (!takes_affine_) return false;
  if (raw && fn == Fn::convert && element == DType::f32) {
    stage.dtype = DType::f32;
    phase_ = Phase::converted;
    return true;
  }
  if (raw) return first && take(Fn::sub, Phase::offset, offsets);
  if (!take(Fn::mul, Phase::scaled, scales)) return take(Fn::add, Phase::shifted, shifts);
  stage.affine.one_scale = graph_.type(scales).shape.elements() == 1;
  return true;
}

bool Epilogue::absorb_float(const ir::Elementwise& op, ValueId other, bool first) {
  if (phase_ == Phase::finished) return false;
  if (op.fn == Fn::add && is_residual(other)) {
    residual = other;
    phase_ = Phase::added;
    return true;
  }
  if (op.fn == Fn::clamp && op.a <= op.b) {
    stage.lo = static_cast<float>(op.a);
    stage.hi = static_cast<float>(op.b);
  } else if (op.fn == Fn::prelu && first && constant_weights_ && !integer_sums_ && graph_.constant(other) &&
             graph_.type(other).element == DType::f32 &&
             graph_.type(other).shape.elements() == graph_.type(other).shape.back()) {
    slopes = other;
    stage.has_slopes = true;
  } else if (kernels::is_activation(op.fn)) {
    stage.activation = op.fn;
  } else {
    return false;
  }
  phase_ = Phase::finished;
  return true;
}

bool Epilogue::absorb_quantized(const ir::Elementwise& op, ValueId other, const Element& element) {
  const Element& before = graph_.type(result_).element;
  if (op.fn == Fn::add && is_residual(other)) {
    residual = other;
    stage.own = scaling_for(before);
    stage.residual = scaling_for(graph_.type(other).element);
    stage.sum_rounding = rounding_for(element);
    phase_ = Phase::added;
    return true;
  }
  if (op.fn != Fn::clamp || element != before || !(op.a <= op.b)) return false;
  kernels::Rounding& rounding = phase_ == Phase::product ? stage.rounding : stage.sum_rounding;
  const auto steps = [&](double real) {
    return static_cast<float>(ir::quantize(static_cast<float>(real), element) - element.zero_point());
  };
  rounding.lo = std::clamp(rounding.lo, steps(op.a), steps(op.b));
  rounding.hi = std::clamp(rounding.hi, steps(op.a), steps(op.b));
  return true;
}

bool Epilogue::absorb_side(const Node& side) const {
  const auto* pad = std::get_if<ir::Pad>(&side.op);
  if (pad == nullptr || grouped_ || integer_sums_ || pad->mode != PadMode::constant || stage.dtype != DType::f32 ||
      !is_residual(side.output))
    return false;
  const Shape none = Shape::filled(pad->before.size(), 0);
  const size_t last = none.size() - 1;
  return pad->before == none && pad->after.sub(0, last) == none.sub(0, last) &&
         graph_.type(side.inputs[0]).bytes() > 0 && graph_.constant(side.inputs[1]) &&
         graph_.load(side.inputs[1]).values<float>()[0] == 0;
}

}  // namespace dunnock::cpu
