// Operators that run subgraphs, and resource variables.
#include "ops/control.hpp"

#include "import/tflite/operators/table.hpp"

namespace dunnock::import::tflite {
namespace {

using Operands = std::span<const Value>;

const SubgraphDef& called(const Call& op, size_t which) {
  return op.frame().file().subgraphs[op.def().subgraphs[which]];
}

Values call(const Call& op, size_t which, Operands operands, Variables& variables) {
  return Frame(op.frame().file(), called(op, which), op.graph(), variables).run(operands);
}

Results call_inline(const Call& op) { return call(op, 0, op.inputs(), op.frame().variables()); }

Results branch(const Call& op) {
  const size_t taken = ops::holds(op[0]) ? 0 : 1;
  const Values inputs = op.inputs();
  return call(op, taken, Operands(inputs).subspan(1), op.frame().variables());
}

/// What it assigns is what the variables hold when a stream starts.
Results call_once(const Call& op) {
  Variables setup(op.graph(), Variables::Scope::setup);
  call(op, 0, {}, setup);
  op.frame().variables().start_from(setup);
  return Values();
}

/// Loads the state of the recurrent operators that `op` can run, and says whether it can touch any variable.
bool load_state(const File& file, const OperatorDef& op, Variables& variables) {
  bool touches = op.row->code == Code::READ_VARIABLE || op.row->code == Code::ASSIGN_VARIABLE;
  for (const size_t index : op.subgraphs) {
    poll(kWorkPerOperator + std::ssize(file.subgraphs[index].tensors));
    for (const TensorDef& tensor : file.subgraphs[index].tensors) {
      if (tensor.variable == kAbsent) continue;
      variables.read(tensor.variable, tensor.type, tensor.constant);
      touches = true;
    }
    for (const OperatorDef& inner : file.subgraphs[index].operators) touches |= load_state(file, inner, variables);
  }
  return touches;
}

/// One pass of a WHILE. Its operands are (changing inputs..., variables..., inputs that the body only hands on...).
struct Pass {
  const File* file;
  const SubgraphDef* condition;
  const SubgraphDef* body;
  std::vector<size_t> changing, unchanged;
  std::vector<int32_t> variables;

  Value test(Graph& graph, Operands inputs, Variables& state) const {
    const Values results = Frame(*file, *condition, graph, state).run(inputs);
    require(results.size() == 1, "its condition has {} outputs", results.size());
    return ops::reshape(results[0], {});
  }

  void append_carried(Operands inputs, const Variables& state, Values& to) const {
    for (const size_t i : changing) to.push_back(inputs[i]);
    for (const int32_t variable : variables) to.push_back(state.values().at(variable));
  }

  Values operator()(Graph& graph, Operands operands) const {
    Values inputs(changing.size() + unchanged.size());
    std::map<int32_t, Value> values;
    auto next = operands.begin();
    for (const size_t i : changing) inputs[i] = *next++;
    for (const int32_t variable : variables) values[variable] = *next++;
    for (const size_t i : unchanged) inputs[i] = *next++;

    Variables state(graph, Variables::Scope::loop, std::move(values));
    const Values outputs = Frame(*file, *body, graph, state).run(inputs);
    Values results{test(graph, outputs, state)};
    append_carried(outputs, state, results);
    return results;
  }
};

Results loop(const Call& op) {
  Values values = op.inputs();
  Variables& state = op.frame().variables();
  Pass pass{&op.frame().file(), &called(op, 0), &called(op, 1)};
  require(pass.body->inputs.size() == values.size() && pass.body->outputs.size() == values.size(),
          "its body must have {} inputs and outputs", values.size());
  Values invariant;
  for (size_t i = 0; i < values.size(); ++i) {
    const bool handed_on = pass.body->inputs[i] == pass.body->outputs[i];
    (handed_on ? pass.unchanged : pass.changing).push_back(i);
    if (handed_on) invariant.push_back(values[i]);
  }
  const Value first = pass.test(op.graph(), values, state);
  if (load_state(*pass.file, op.def(), state)) {
    for (const auto& [variable, value] : state.values()) pass.variables.push_back(variable);
  }
  Values carried;
  pass.append_carried(values, state, carried);

  const Values results = ops::while_loop(first, std::move(carried), invariant, pass);
  auto next = results.begin();
  for (const size_t i : pass.changing) values[i] = *next++;
  for (const int32_t variable : pass.variables) state.assign(variable, *next++);
  return values;
}

int32_t variable_of(const Call& op) { return static_cast<int32_t>(op.integer(0)); }

Results assign(const Call& op) {
  op.frame().variables().assign(variable_of(op), op[1]);
  return Values();
}

Results read(const Call& op) { return op.frame().variables().read(variable_of(op), op.output().type); }

}  // namespace

Rows control_operators() {
  return {
      {Code::ASSIGN_VARIABLE, assign},
      {Code::CALL, call_inline},
      {Code::CALL_ONCE, call_once},
      {Code::IF, branch},
      {Code::READ_VARIABLE, read},
      {Code::STABLEHLO_COMPOSITE, call_inline},
      {Code::VAR_HANDLE,
       [](const Call& op) -> Results { return ops::scalar(op.graph(), op.def().variable, DType::i32); }},
      {Code::WHILE, loop},
  };
}

}  // namespace dunnock::import::tflite
