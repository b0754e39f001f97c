#include "import/tflite/variables.hpp"

#include "ops/movement.hpp"

namespace dunnock::import::tflite {
namespace {

using ir::Value;

/// The shape is part of the name, so that a recurrent layer has a state for each batch size.
std::string state_name(int32_t variable, Value value) { return text("variable {} {}", variable, value.shape()); }

}  // namespace

Value Variables::read(int32_t variable, const ir::Type& type, const ir::ConstantPtr& initial) {
  if (const auto found = values_.find(variable); found != values_.end()) return found->second;
  return start(variable, initial ? graph_.add_constant(type, initial) : ops::full(graph_, type.shape, 0, type.element));
}

void Variables::assign(int32_t variable, Value value) {
  // Another branch may read it on a later run, so it is state even if this one never does.
  const Value before = read(variable, value.type());
  require<UnsupportedError>(scope_ != Scope::run || before.shape() == value.shape(),
                            "a variable cannot change its shape, from {} to {}", before.shape(), value.shape());
  require(before.dtype() == value.dtype(), "a variable of {} cannot hold {}", before.dtype(), value.dtype());
  values_[variable] = ops::bitcast(value, before.element());
}

void Variables::start_from(const Variables& setup) {
  for (const auto& [variable, value] : setup.values_) {
    if (!values_.contains(variable)) start(variable, value);
  }
}

void Variables::save() const {
  for (const auto& [variable, loaded] : loaded_) {
    const Value value = values_.at(variable);
    if (value != loaded) graph_.host().write_state(state_name(variable, value), value);
  }
}

Value Variables::start(int32_t variable, Value initial) {
  require<UnsupportedError>(scope_ != Scope::loop, "a variable cannot get its first value inside a loop");
  if (scope_ == Scope::setup) return values_[variable] = initial;
  require<UnsupportedError>(initial.constant() != nullptr, "the first value of a variable must be constant");
  return values_[variable] = loaded_[variable] = graph_.host().read_state(state_name(variable, initial), initial);
}

}  // namespace dunnock::import::tflite
