#include "import/tflite/frame.hpp"

#include "import/tflite/operators/table.hpp"

namespace dunnock::import::tflite {

Values Frame::run(std::span<const Value> inputs, bool entry) {
  require(inputs.size() == subgraph_.inputs.size(), "a subgraph with {} inputs is given {}", subgraph_.inputs.size(),
          inputs.size());
  poll(std::ssize(values_));
  for (size_t i = 0; i < inputs.size(); ++i) set(subgraph_.inputs[i], inputs[i]);
  ir::SourceId position = 0;
  for (const OperatorDef& op : subgraph_.operators) {
    if (entry) graph_.set_sources({position++});
    try {
      add(op);
    } catch (const Error&) {
      rethrow_within(text("{} '{}'", op.type, subgraph_.name_of(op)));
    }
  }
  Values outputs;
  for (const int32_t output : subgraph_.outputs) outputs.push_back(get(output));
  return outputs;
}

void Frame::add(const OperatorDef& op) {
  poll(kWorkPerOperator + std::ssize(op.fields.inputs));
  const Values results = op.row->function(Call(*this, op)).values;
  const std::vector<int32_t>& outputs = op.fields.outputs;
  require(outputs.size() <= results.size(), "it has {} outputs where {} are computed", outputs.size(), results.size());
  for (size_t i = 0; i < outputs.size(); ++i) set(outputs[i], results[i]);
}

Value Frame::get(int32_t tensor) {
  const TensorDef& def = subgraph_.tensor(tensor);
  if (def.variable != kAbsent) return variables_.read(def.variable, def.type, def.constant);
  Value& value = values_[static_cast<size_t>(tensor)];
  if (value) return value;
  if (def.constant) return value = graph_.add_constant(def.type, def.constant);
  // A constant with no elements has no buffer.
  require(def.type.shape.elements() == 0, "tensor '{}' is read before it has a value", def.name);
  return value = ops::full(graph_, def.type.shape, 0, def.type.element);
}

void Frame::set(int32_t tensor, Value value) {
  const TensorDef& def = subgraph_.tensor(tensor);
  const Element& element = def.type.element;
  require_rank(value.shape());
  if (value.element() != element) {
    // Arithmetic on quantized values gives floats. So a result that is stored as declared was only moved, and TFLite
    // moves bytes whatever their scales are.
    value = value.dtype() == element.dtype() ? ops::bitcast(value, element) : ops::convert(value, element);
  }
  if (def.variable == kAbsent) {
    values_[static_cast<size_t>(tensor)] = value;
  } else {
    variables_.assign(def.variable, value);
  }
}

Values Call::inputs() const {
  Values values;
  for (size_t i = 0; i < def_.fields.inputs.size(); ++i) values.push_back((*this)[i]);
  return values;
}

Value Call::raw(size_t i) const {
  const Value value = (*this)[i];
  return value.element().quantized() ? ops::bitcast(value, value.dtype()) : value;
}

Shape Call::dims(size_t i, int64_t count) const {
  require((*this)[i].elements() == count, "input {} has shape {} where {} numbers are needed", i, (*this)[i].shape(),
          count);
  return dims(i);
}

Value Call::state(size_t i, const Shape& shape) const {
  const TensorDef& def = frame_.subgraph().tensor(input_index(i));
  const bool resized = def.variable != kAbsent && def.type.shape.elements() != shape.elements();
  return ops::reshape(resized ? frame_.variables().read(def.variable, {def.type.element, shape}) : (*this)[i], shape);
}

void Call::update(size_t i, Value value) const {
  const TensorDef& def = frame_.subgraph().tensor(input_index(i));
  if (def.variable == kAbsent && def.constant) return;
  frame_.set(input_index(i), ops::reshape(value, (*this)[i].shape()));
}

const TensorDef& Call::output() const {
  require(output_count() > 0, "it has no output");
  return frame_.subgraph().tensor(def_.fields.outputs[0]);
}

int32_t Call::input_index(size_t i) const {
  require(has(i), "input {} is missing", i);
  return def_.fields.inputs[i];
}

}  // namespace dunnock::import::tflite
