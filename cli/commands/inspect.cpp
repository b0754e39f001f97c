// dunnock inspect and dunnock devices
#include <map>

#include "commands/commands.hpp"
#include "dunnock/report.hpp"
#include "files.hpp"
#include "inputs.hpp"
#include "terminal.hpp"
#include "watched_session.hpp"

namespace dunnock::cli {
namespace {

void show_tensors(const char* title, const std::vector<TensorInfo>& tensors) {
  print(title);
  Table table("lll");
  for (const TensorInfo& tensor : tensors) {
    std::vector<std::string> notes;
    if (const auto& q = tensor.quantization) {
      notes.push_back(q->per_tensor() ? text("scale {:.6g}, zero point {}", q->scales[0], q->zero_points[0])
                                      : text("{} scales along axis {}", q->scales.size(), q->axis));
    }
    if (!tensor.mean.empty()) notes.push_back("mean " + show_numbers(tensor.mean));
    if (!tensor.stdev.empty()) notes.push_back("std " + show_numbers(tensor.stdev));
    table.add({tensor.name, show_type(tensor), join(notes)});
  }
  table.print();
}

void show_model(const ModelInfo& model) {
  constexpr size_t kLongestValue = 300;
  print("Format: " + model.format);
  if (!model.signatures.empty()) print("Signatures: " + join(model.signatures));
  if (!model.labels.empty()) print(text("Labels: {}", model.labels.size()));
  show_tensors("Inputs", model.inputs);
  show_tensors("Outputs", model.outputs);

  print(text("Operators: {}", model.operators.size()));
  std::map<std::string, size_t> counts;
  for (const OperatorInfo& op : model.operators) ++counts[op.type];
  Table operators("rl");
  for (const auto& [type, count] : counts) operators.add({std::to_string(count), type});
  operators.print();

  if (!model.metadata.empty()) print("Metadata");
  Table metadata("ll");
  for (const auto& [key, value] : model.metadata) {
    const bool readable = value.size() <= kLongestValue && printable(value) == value;
    metadata.add({key, readable ? value : text("({})", show_bytes(value.size()))});
  }
  metadata.print();
}

void show_plan(const PlanInfo& plan) {
  Table table("rllllll");
  table.add({"step", "backend", "kind", "kernel", "output", "source", "notes"});
  int64_t macs = 0;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const StepInfo& step = plan.steps[i];
    std::vector<std::string> notes;
    if (!step.reason.empty()) notes.push_back(step.reason);
    if (step.chain >= 0) notes.push_back(text("chain {}", step.chain));
    if (step.band_group >= 0) notes.push_back(text("row bands {}", step.band_group));
    if (!step.aliases.empty()) notes.push_back("free: " + join(step.aliases));
    table.add({std::to_string(i), step.backend, step.kind, step.kernel, step.output, show_sources(step), join(notes)});
    macs += step.macs;
  }
  table.print();
  print();
  print(text("Steps: {}, MMAC: {:.2f}, arena: {}, threads: {}", plan.steps.size(), static_cast<double>(macs) / 1e6,
             show_bytes(plan.arena_bytes), plan.threads));
}

}  // namespace

void inspect(const Options& options) {
  WatchedSession session(options.model, options.session);
  PlanInfo plan;
  if (options.plan || !options.dot.empty()) {
    // Files decide the shapes and branches that the plan is for.
    if (!options.inputs.empty() || !options.named_inputs.empty())
      session.run(load_inputs(session, options, Missing::invent));
    plan = session.plan();
  }
  if (!options.dot.empty()) save_file(options.dot, to_dot(plan));
  if (options.json) {
    print_json(options.plan ? to_json(plan) : to_json(session.info()));
  } else if (options.plan) {
    show_plan(plan);
  } else {
    show_model(session.info());
  }
}

void list_devices(const Options& options) {
  if (options.json) {
    print_json(to_json(devices(options.session)));
    return;
  }
  for (const DeviceInfo& device : devices(options.session)) {
    print(
        text("{}: {}{}", device.backend, device.name, device.available ? "" : " (unavailable: " + device.reason + ")"));
    Table details("ll");
    for (const auto& [key, value] : device.details) details.add({key, value});
    details.print();
  }
}

}  // namespace dunnock::cli
