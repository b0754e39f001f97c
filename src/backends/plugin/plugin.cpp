#include "backends/plugin/plugin.hpp"

#include <algorithm>
#include <cstring>

#include "backends/plugin/description.hpp"
#include "base/stopwatch.hpp"
#include "ir/nodes.hpp"

namespace dunnock::plugin {
namespace {

using ir::ValueId;

size_t position(const std::vector<ValueId>& values, ValueId value) {
  return std::ranges::find(values, value) - values.begin();
}

class Program final : public backend::Program {
 public:
  Program(const dunnock_plugin& calls, ir::Graph graph, dunnock_graph settings, backend::WeightStore& weights)
      : calls_(calls), graph_(std::move(graph)), constants_(graph_.value_count()), handle_(nullptr, calls.release) {
    const auto load = [&](ValueId value) { return (constants_[value] = weights.copy_of(graph_, value)).get(); };
    for (const ValueId output : graph_.outputs()) {
      if (graph_.constant(output)) load(output);
      if (graph_.producer(output) != ir::kNone && position(computed_, output) == computed_.size())
        computed_.push_back(output);
    }
    if (computed_.empty()) return;
    Description description(graph_, load);
    std::vector<dunnock_node> nodes;
    for (const ir::Node& node : graph_.nodes()) nodes.push_back(description.node(node));
    settings.id_count = graph_.value_count();
    settings.node_count = nodes.size();
    settings.input_count = graph_.inputs().size();
    settings.output_count = computed_.size();
    settings.nodes = nodes.data();
    settings.inputs = description.values(graph_.inputs());
    settings.outputs = description.values(computed_);
    void* program = nullptr;
    check(calls.compile(&settings, &program, &arena_bytes_), "compile");
    handle_.reset(program);
  }

  size_t arena_bytes() const override { return arena_bytes_; }

  /// What the plug-in does inside is its own affair, so all of it is one step.
  std::vector<backend::Step> steps() const override {
    if (computed_.empty()) return {};
    backend::Step whole{.reads_input = true};
    whole.info.kind = "plugin";
    whole.info.kernel = join(graph_.nodes(), "+", [](const ir::Node& node) { return ir::name_of(node.op); });
    for (const ir::Node& node : graph_.nodes()) {
      const StepInfo part = backend::describe(graph_, node).info;
      whole.info.output = part.output;
      whole.info.macs += part.macs;
      whole.info.bytes += part.bytes;
      ir::add_sources(whole.sources, node);
    }
    return {whole};
  }

  void run(void* const* inputs, void* const* outputs, const backend::RunContext& context) const override {
    const std::vector<ValueId>& wanted = graph_.outputs();
    if (!computed_.empty()) {
      const Stopwatch stopwatch(context.seconds);
      std::vector<void*> results;
      for (const ValueId value : computed_) results.push_back(outputs[position(wanted, value)]);
      check(calls_.run(handle_.get(), inputs, results.data(), context.arena), "run");
    }
    // The plug-in is spared the outputs that are inputs, constants or repeats.
    for (size_t i = 0; i < wanted.size() && computed_.size() < wanted.size(); ++i) {
      const ValueId value = wanted[i];
      const void* source = graph_.constant(value)                ? constants_[value].get()
                           : graph_.producer(value) == ir::kNone ? inputs[position(graph_.inputs(), value)]
                                                                 : outputs[position(wanted, value)];
      if (const size_t bytes = graph_.type(value).bytes(); bytes > 0 && source != outputs[i])
        std::memcpy(outputs[i], source, bytes);
    }
  }

 private:
  void check(const char* failure, const char* action) const {
    if (failure != nullptr) fail<RunError>("the backend '{}' could not {} its part: {}", calls_.name, action, failure);
  }

  const dunnock_plugin& calls_;
  ir::Graph graph_;
  std::vector<ValueId> computed_;
  std::vector<backend::WeightStore::Handle> constants_;
  std::unique_ptr<void, void (*)(void*)> handle_;
  size_t arena_bytes_ = 0;
};

class Backend final : public backend::Backend {
 public:
  Backend(const dunnock_plugin& calls, const SessionOptions& options)
      : calls_(calls),
        settings_{.threads = options.threads, .allows_fp16 = options.precision == Precision::fp16 ? 1 : 0} {}

  std::string name() const override { return calls_.name; }

  std::optional<std::string> refusal(const ir::Graph& graph, const ir::Node& node) const override {
    Description description(graph);
    const dunnock_node described = description.node(node);
    const char* reason = calls_.refusal(&described);
    return reason != nullptr ? std::optional<std::string>(reason) : std::nullopt;
  }

  std::unique_ptr<backend::Program> compile(ir::Graph graph, const backend::Edges& edges,
                                            backend::WeightStore& weights) const override {
    for (const auto& [values, strides] :
         {std::tie(graph.inputs(), edges.inputs), std::tie(graph.outputs(), edges.outputs)}) {
      for (size_t i = 0; i < strides.size(); ++i) {
        require<UnsupportedError>(
            strides[i].empty() || strides[i] == backend::dense_byte_strides(graph.type(values[i])),
            "the backend '{}' takes only dense arrays", calls_.name);
      }
    }
    return std::make_unique<Program>(calls_, std::move(graph), settings_, weights);
  }

 private:
  const dunnock_plugin& calls_;
  dunnock_graph settings_;
};

}  // namespace

std::unique_ptr<backend::Backend> make_backend(const Library& library, const SessionOptions& options) {
  const DeviceInfo info = device(library);
  require<UnsupportedError>(info.available, "the backend '{}' is not available: {}", info.backend, info.reason);
  return std::make_unique<Backend>(*library.calls, options);
}

}  // namespace dunnock::plugin
