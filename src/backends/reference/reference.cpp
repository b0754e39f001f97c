#include "backends/reference/reference.hpp"

#include "backend/arena.hpp"
#include "base/stopwatch.hpp"
#include "ir/evaluate.hpp"

namespace dunnock::reference {
namespace {

using ir::ValueId;

void copy(const ir::Type& type, void* to, Shape to_strides, const void* from, Shape from_strides) {
  const size_t size = size_of(type.dtype());
  for (Shape* strides : {&to_strides, &from_strides}) {
    for (int64_t& stride : *strides) stride /= static_cast<int64_t>(size);
  }
  copy_strided(to, to_strides, from, from_strides, type.shape, size);
}

class Program final : public backend::Program {
 public:
  Program(ir::Graph graph, backend::Edges edges, backend::WeightStore& weights)
      : graph_(std::move(graph)),
        edges_(std::move(edges)),
        constants_(graph_.value_count()),
        blocks_(graph_.value_count()) {
    int step = 0;
    const auto touch = [&](ValueId value) {
      if (graph_.producer(value) != ir::kNone) blocks_[value].bytes = graph_.type(value).bytes();
      blocks_[value].touch(step);
      if (graph_.constant(value)) constants_[value] = weights.copy_of(graph_, value);
    };
    for (size_t i = 0; i < graph_.inputs().size(); ++i) {
      const ValueId input = graph_.inputs()[i];
      const ir::Type& type = graph_.type(input);
      // The evaluations take only dense arrays.
      if (edges_.input(i, type) != backend::dense_byte_strides(type)) blocks_[input].bytes = type.bytes();
      touch(input);
    }
    for (const ir::Node& node : graph_.nodes()) {
      for (const ValueId input : node.inputs) touch(input);
      for (int i = 0; i < node.output_count; ++i) touch(node.output + i);
      ++step;
    }
    for (const ValueId output : graph_.outputs()) touch(output);
    arena_bytes_ = backend::place_blocks(blocks_);
  }

  size_t arena_bytes() const override { return arena_bytes_; }

  std::vector<backend::Step> steps() const override {
    std::vector<backend::Step> steps;
    for (const ir::Node& node : graph_.nodes()) {
      steps.push_back(backend::describe(graph_, node));
      steps.back().info.kernel = ir::name_of(node.op);
      for (const ValueId input : node.inputs) {
        if (graph_.producer(input) != ir::kNone) steps.back().info.after.push_back(graph_.producer(input));
        steps.back().reads_input |= graph_.producer(input) == ir::kNone && !graph_.constant(input);
      }
    }
    return steps;
  }

  void run(void* const* inputs, void* const* outputs, const backend::RunContext& context) const override {
    std::vector<void*> data(graph_.value_count());
    for (size_t value = 0; value < data.size(); ++value) {
      data[value] =
          constants_[value] ? const_cast<void*>(constants_[value].get()) : context.arena + blocks_[value].offset;
    }
    for (size_t i = 0; i < graph_.inputs().size(); ++i) {
      const ValueId input = graph_.inputs()[i];
      const ir::Type& type = graph_.type(input);
      if (blocks_[input].bytes == 0) {
        data[input] = inputs[i];
      } else {
        copy(type, data[input], backend::dense_byte_strides(type), inputs[i], edges_.input(i, type));
      }
    }
    double* seconds = context.seconds;
    for (const ir::Node& node : graph_.nodes()) {
      const Stopwatch stopwatch(seconds ? seconds++ : nullptr);
      std::vector<ir::Array> operands;
      std::vector<ir::Array> results;
      for (const ValueId input : node.inputs) operands.push_back({graph_.type(input), data[input]});
      for (ValueId output = node.output; output < node.output + node.output_count; ++output) {
        results.push_back({graph_.type(output), data[output]});
      }
      ir::evaluate(node.op, operands, results);
    }
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      const ir::Type& type = graph_.type(graph_.outputs()[i]);
      copy(type, outputs[i], edges_.output(i, type), data[graph_.outputs()[i]], backend::dense_byte_strides(type));
    }
  }

 private:
  ir::Graph graph_;
  backend::Edges edges_;
  std::vector<backend::WeightStore::Handle> constants_;
  std::vector<backend::Block> blocks_;
  size_t arena_bytes_ = 0;
};

class Backend final : public backend::Backend {
 public:
  std::string name() const override { return "reference"; }

  bool runs_custom_operators() const override { return true; }
  std::optional<std::string> refusal(const ir::Graph& /*graph*/, const ir::Node& node) const override {
    if (ir::is_composite(node.op)) return "composites run as their expansion";
    return {};
  }

  std::unique_ptr<backend::Program> compile(ir::Graph graph, const backend::Edges& edges,
                                            backend::WeightStore& weights) const override {
    return std::make_unique<Program>(std::move(graph), edges, weights);
  }
};

}  // namespace

std::unique_ptr<backend::Backend> make_backend(const SessionOptions& /*options*/) {
  return std::make_unique<Backend>();
}

DeviceInfo device() { return {"reference", "plain C++, for checking the others"}; }

}  // namespace dunnock::reference
