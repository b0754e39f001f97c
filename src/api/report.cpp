#include "dunnock/report.hpp"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/text.hpp"

namespace dunnock {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace); }

Json describe_shape(const TensorInfo& tensor) {
  if (!tensor.has_rank) return nullptr;
  Json shape = Json::array();
  for (size_t i = 0; i < tensor.shape.size(); ++i) {
    const bool named = i < tensor.dim_names.size() && !tensor.dim_names[i].empty();
    shape.push_back(tensor.shape[i] >= 0 ? Json(tensor.shape[i]) : named ? Json(tensor.dim_names[i]) : Json());
  }
  return shape;
}

Json describe(const TensorInfo& tensor) {
  Json out;
  out["name"] = tensor.name;
  out["dtype"] = to_string(tensor.dtype);
  out["shape"] = describe_shape(tensor);
  out["quantization"] = nullptr;
  if (const auto& q = tensor.quantization) {
    out["quantization"] = {
        {"scales", q->scales}, {"zero_points", q->zero_points}, {"axis", q->axis}, {"block", q->block}};
  }
  if (const auto& shape = tensor.default_shape) out["default_shape"] = std::vector(shape->begin(), shape->end());
  if (tensor.index >= 0) out["index"] = tensor.index;
  if (!tensor.mean.empty()) out["mean"] = tensor.mean;
  if (!tensor.stdev.empty()) out["std"] = tensor.stdev;
  return out;
}

Json describe(const StepInfo& step) {
  Json out{{"kind", step.kind},       {"kernel", step.kernel}, {"backend", step.backend},
           {"sources", step.sources}, {"output", step.output}, {"after", step.after},
           {"aliases", step.aliases}, {"macs", step.macs},     {"bytes", step.bytes}};
  if (!step.reason.empty()) out["reason"] = step.reason;
  if (step.band_group >= 0) out["band_group"] = step.band_group;
  if (step.chain >= 0) out["chain"] = step.chain;
  if (step.seconds > 0) out["seconds"] = step.seconds;
  return out;
}

template <class Item>
Json describe(const std::vector<Item>& items) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(describe(item));
  return list;
}

/// One line of a quoted Graphviz label, in which backslashes and HTML entities would otherwise have a meaning.
std::string dot_line(const std::string& line) {
  constexpr size_t kLongest = 80;  // converters join many names into one, which would make a node wider than the page
  const std::string shown = line.size() > kLongest ? line.substr(0, kLongest) + "..." : line;
  std::string out;
  for (const char c : Json::parse(dump(shown)).get<std::string>()) {  // the round trip leaves valid UTF-8
    if (c == '"' || c == '\\') out += '\\';
    out += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    if (c == '&') out += "amp;";
  }
  return out + "\\n";
}

std::string dot_node(size_t index, const StepInfo& step) {
  std::string label = dot_line(text("{} on {}", step.kernel, step.backend));
  for (const std::string& source : step.sources) label += dot_line(source);
  for (const std::string& alias : step.aliases) label += dot_line("free: " + alias);
  if (!step.reason.empty()) label += dot_line(step.reason);
  label += dot_line(step.output);
  const bool only_moves = step.kind == "copy" || step.kind == "transfer";
  const char* colour = !step.reason.empty() ? "mistyrose" : only_moves ? "lightyellow" : "aliceblue";
  return text("  s{} [label=\"{}\", fillcolor={}];\n", index, label, colour);
}

}  // namespace

std::string to_json(const TensorInfo& tensor) { return dump(describe(tensor)); }

std::string to_json(const ModelInfo& model) {
  Json operators = Json::array();
  for (const OperatorInfo& op : model.operators) {
    operators.push_back({{"type", op.type}, {"name", op.name}, {"outputs", op.outputs}});
  }
  return dump({{"format", model.format},
               {"inputs", describe(model.inputs)},
               {"outputs", describe(model.outputs)},
               {"signatures", model.signatures},
               {"metadata", model.metadata},
               {"labels", model.labels},
               {"operators", std::move(operators)}});
}

std::string to_json(const PlanInfo& plan) {
  return dump({{"arena_bytes", plan.arena_bytes}, {"threads", plan.threads}, {"steps", describe(plan.steps)}});
}

std::string to_json(const std::vector<DeviceInfo>& devices) {
  Json list = Json::array();
  for (const DeviceInfo& device : devices) {
    list.push_back({{"backend", device.backend},
                    {"name", device.name},
                    {"available", device.available},
                    {"reason", device.reason},
                    {"details", device.details}});
  }
  return dump(list);
}

std::string to_dot(const PlanInfo& plan) {
  std::string out =
      "digraph plan {\n  node [shape=box, style=\"rounded,filled\", fontname=\"sans-serif\", fontsize=10];\n";
  std::map<int64_t, std::string> bands;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const StepInfo& step = plan.steps[i];
    out += dot_node(i, step);
    for (const size_t earlier : step.after) out += text("  s{} -> s{};\n", earlier, i);
    if (step.band_group >= 0) bands[step.band_group] += text(" s{};", i);
  }
  for (const auto& [group, members] : bands) {
    out += text("  subgraph cluster_{} {{ label=\"row bands\"; style=dashed;{} }}\n", group, members);
  }
  return out + "}\n";
}

std::string to_trace(const PlanInfo& profile) {
  constexpr double kMicroseconds = 1e6;
  Json events = Json::array();
  std::map<std::string, size_t> tracks;
  double start = 0;
  for (const StepInfo& step : profile.steps) {
    const auto [track, is_new] = tracks.try_emplace(step.backend, tracks.size() + 1);
    if (is_new) {
      events.push_back({{"name", "thread_name"},
                        {"ph", "M"},
                        {"pid", 1},
                        {"tid", track->second},
                        {"args", {{"name", step.backend}}}});
    }
    const double duration = step.seconds * kMicroseconds;
    events.push_back({{"name", step.kernel},
                      {"cat", step.kind},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", track->second},
                      {"ts", start},
                      {"dur", duration},
                      {"args", describe(step)}});
    start += duration;
  }
  return dump({{"traceEvents", std::move(events)}});
}

}  // namespace dunnock
