#include "api/builder_recording.hpp"

#include <algorithm>

namespace dunnock {
namespace {

using ir::Value;
using ir::Values;

/// The size at which an open dimension is tried: it survives the strides, splits and reshapes of most networks.
constexpr int64_t kTrialSize = 64 * 9 * 5;

Values operands_of(const Program::Call& call, const Values& values) {
  Values operands;
  for (const std::optional<size_t>& id : call.operands) operands.push_back(id ? values[*id] : Value());
  return operands;
}

void require_new_name(const std::vector<TensorInfo>& tensors, const std::string& name, const char* kind) {
  require(!std::ranges::contains(tensors, name, &TensorInfo::name), "there is already an {} '{}'", kind, name);
}

class BuiltModel final : public Model {
 public:
  explicit BuiltModel(Program program) : program_(std::move(program)) {}

  const ModelInfo& info() const override { return program_.info; }

  Values build(ir::Graph& graph, std::span<const Value> inputs) const override {
    Values values(program_.value_count);
    for (size_t i = 0; i < inputs.size(); ++i) values[program_.inputs[i]] = inputs[i];
    for (const Program::Call& call : program_.calls) {
      if (call.source != ir::kNone) graph.set_sources({call.source});
      try {
        const Values results = call.function(graph, operands_of(call, values));
        require(results.size() == call.results, "it gives {} results at this shape, not {}", results.size(),
                call.results);
        std::ranges::copy(results, values.data() + call.first_result);
      } catch (const Error&) {
        if (call.source == ir::kNone) throw;
        const OperatorInfo& op = program_.info.operators[call.source];
        rethrow_within(text("{} {}", op.type, op.name));
      }
    }
    Values outputs;
    for (const size_t id : program_.outputs) outputs.push_back(values[id]);
    return outputs;
  }

 private:
  Program program_;
};

}  // namespace

size_t Recording::id_of(const Expr& x) const {
  require(x.recording_.get() == this, "an operand {}", x ? "belongs to another builder" : "is missing");
  return x.id_;
}

Expr Recording::add_input(const TensorInfo& info) {
  require_new_name(program_.info.inputs, info.name, "input");
  std::array<ir::Type, 2> types;
  try {
    require(info.has_rank, "its rank must be known");
    const ir::Element element = info.quantization ? ir::Element(info.dtype, *info.quantization) : info.dtype;
    types.fill({element, info.default_shape.value_or(info.shape)});
    require(types[0].shape.size() == info.shape.size(), "its example {} does not fit {}", types[0].shape, info.shape);
    for (size_t axis = 0; axis < info.shape.size(); ++axis) {
      int64_t& size = types[0].shape[axis];
      require(info.shape[axis] == -1 || size == info.shape[axis], "its example {} does not fit {}", types[0].shape,
              info.shape);
      if (info.shape[axis] != -1) continue;
      if (size == -1) size = kTrialSize;
      types[1].shape[axis] = size > 0 && size <= INT32_MAX ? 2 * size : 1;
    }
    for (const ir::Type& type : types) type.validate();
  } catch (const Error&) {
    rethrow_within(text("input '{}'", info.name));
  }
  for (size_t i = 0; i < trials_.size(); ++i) trials_[i].values.push_back(trials_[i].graph.add_input(types[i]));
  names_.push_back(info.name);
  program_.info.inputs.push_back(info);
  program_.inputs.push_back(program_.value_count);
  return {shared_from_this(), program_.value_count++};
}

void Recording::add_output(const std::string& name, const Expr& x) {
  require_new_name(program_.info.outputs, name, "output");
  TensorInfo info = describe(x);
  info.name = name;
  program_.info.outputs.push_back(std::move(info));
  program_.outputs.push_back(x.id_);
}

std::vector<Expr> Recording::add_call(const std::string& type, const std::vector<Expr>& operands, ir::Function function,
                                      size_t required) {
  Program::Call call{std::move(function), {}, program_.value_count};
  Values results, others;
  try {
    for (size_t i = 0; i < operands.size(); ++i) {
      call.operands.push_back(operands[i] || i < required ? std::optional(id_of(operands[i])) : std::nullopt);
    }
    results = call.function(trials_[0].graph, operands_of(call, trials_[0].values));
  } catch (const Error&) {
    rethrow_within(type);
  }
  try {
    others = call.function(trials_[1].graph, operands_of(call, trials_[1].values));
  } catch (const Error&) {
    others.clear();  // it only works at some sizes, so its results' dimensions all count as open
  }
  call.results = results.size();
  others.resize(results.size());

  OperatorInfo op{type, text("{}_{}", type, call.first_result), {}};
  std::vector<Expr> made;
  for (size_t i = 0; i < results.size(); ++i) {
    trials_[0].values.push_back(results[i]);
    trials_[1].values.push_back(others[i]);
    names_.push_back(text("{}_{}", type, program_.value_count));
    made.push_back({shared_from_this(), program_.value_count++});
  }
  if (type != "constant") {
    call.source = static_cast<ir::SourceId>(program_.info.operators.size());
    program_.info.operators.push_back(std::move(op));
  }
  program_.calls.push_back(std::move(call));
  return made;
}

TensorInfo Recording::describe(const Expr& x) const {
  const size_t id = id_of(x);
  if (const auto input = std::ranges::find(program_.inputs, id); input != program_.inputs.end()) {
    return program_.info.inputs[input - program_.inputs.begin()];
  }
  const Value value = trials_[0].values[id], other = trials_[1].values[id];
  TensorInfo info{.name = names_[id], .dtype = value.dtype(), .shape = value.shape()};
  if (const Quantization* quantization = value.element().quantization()) info.quantization = *quantization;
  for (size_t axis = 0; axis < info.shape.size(); ++axis) {
    if (!other || other.rank() != value.rank() || other.shape()[axis] != info.shape[axis]) info.shape[axis] = -1;
  }
  return info;
}

std::shared_ptr<const Model> Recording::model() const {
  require(!program_.outputs.empty(), "the builder has no outputs");
  return std::make_shared<BuiltModel>(program_);
}

}  // namespace dunnock
