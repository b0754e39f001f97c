#include "runtime/loop.hpp"

#include <cstring>

#include "base/stopwatch.hpp"
#include "ops/math.hpp"

namespace dunnock::runtime {
namespace {

std::vector<ir::Element> elements_of(std::span<const ir::Type> types) {
  std::vector<ir::Element> elements;
  for (const ir::Type& type : types) elements.push_back(type.element);
  return elements;
}

/// The body, giving each carried value in the element that it came in.
ir::Function steady_body(const ir::Loop& loop) {
  return [body = loop.body, carried = loop.carried](ir::Graph& graph, std::span<const ir::Value> operands) {
    ir::Values results = body(graph, operands);
    for (size_t i = 0; i < carried; ++i) results[1 + i] = ops::convert(results[1 + i], operands[i].element());
    return results;
  };
}

/// The steps of a scanned result, one after another.
struct Stack {
  Tensor room{DType::u8, {0}};
  size_t used = 0;

  void push(const Tensor& step) {
    const auto append = [](const Tensor& to, size_t at, const void* from, size_t bytes) {
      std::memcpy(static_cast<char*>(to.data()) + at, from, bytes);
    };
    if (used + step.bytes() > room.bytes()) {
      const Tensor larger(DType::u8, {static_cast<int64_t>(2 * used + step.bytes())});
      append(larger, 0, room.data(), used);
      room = larger;
    }
    append(room, used, step.data(), step.bytes());
    used += step.bytes();
  }
};

}  // namespace

LoopRunner::LoopRunner(ir::Loop loop, std::vector<ir::Type> operands, Environment& environment)
    : loop_(std::move(loop)),
      operands_(std::move(operands)),
      backend_(environment.backends[0]->name()),
      body_(steady_body(loop_), elements_of(std::span(operands_).subspan(1)), environment) {}

LoopRunner::Results LoopRunner::run(std::span<void* const> operands, PlanInfo* report) {
  if (report != nullptr) add_step(*report);
  const Stopwatch stopwatch(report ? &report->steps.back().seconds : nullptr);
  std::vector<Tensor> inputs;
  for (size_t i = 1; i < operands.size(); ++i)
    inputs.emplace_back(operands_[i].dtype(), operands_[i].shape, operands[i]);
  std::vector<ir::Type> scanned = loop_.scanned;
  std::vector<Stack> stacks(scanned.size());
  int64_t turns = 0;

  std::vector<Tensor> outputs(1 + loop_.carried + scanned.size());
  const Executable::PlaceOutputs place = [&](std::span<const ir::Type> types, std::vector<void*>& pointers) {
    for (size_t i = 0; i < types.size(); ++i) {
      if (!outputs[i].owner() || outputs[i].shape() != types[i].shape)
        outputs[i] = Tensor(types[i].dtype(), types[i].shape);
      pointers.push_back(outputs[i].data());
    }
    for (size_t i = 0; i < scanned.size(); ++i) {
      const ir::Type& type = types[1 + loop_.carried + i];
      require<RunError>(turns == 0 || type == scanned[i], "a loop's steps give {} and then {}, which cannot be stacked",
                        scanned[i], type);
      scanned[i] = type;
    }
  };
  Workspace workspace;
  for (const void* go_on = operands[0]; *static_cast<const uint8_t*>(go_on) != 0; go_on = outputs[0].data(), ++turns) {
    poll();
    body_.run(inputs, place, workspace, nullptr);
    for (size_t i = 0; i < loop_.carried; ++i) std::swap(inputs[i], outputs[1 + i]);
    for (size_t i = 0; i < scanned.size(); ++i) stacks[i].push(outputs[1 + loop_.carried + i]);
  }

  Results results;
  for (size_t i = 0; i < loop_.carried; ++i) {
    results.types.push_back({operands_[1 + i].element, inputs[i].shape()});
    results.tensors.push_back(inputs[i]);
  }
  for (size_t i = 0; i < scanned.size(); ++i) {
    results.types.push_back({scanned[i].element, Shape{turns} + scanned[i].shape});
    results.tensors.emplace_back(scanned[i].dtype(), results.types.back().shape, stacks[i].room.data(),
                                 stacks[i].room.owner());
  }
  return results;
}

void LoopRunner::add_step(PlanInfo& report) const {
  StepInfo step{.kind = "loop", .kernel = "loop", .backend = backend_};
  if (!report.steps.empty()) step.after = {report.steps.size() - 1};
  report.steps.push_back(std::move(step));
}

void LoopRunner::describe(PlanInfo& report) const {
  add_step(report);
  body_.describe(report);
}

std::string key_of(std::span<const ir::Type> results) {
  const Digest digest = Digest::of(results);
  return {reinterpret_cast<const char*>(&digest), sizeof digest};
}

}  // namespace dunnock::runtime
