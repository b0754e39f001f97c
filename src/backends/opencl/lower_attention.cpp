#include "backends/opencl/output_stage.hpp"
#include "opencl_sources.hpp"

namespace dunnock::opencl {
namespace {

struct Problem {
  int64_t heads, queries, keys, depth, result_depth;

  Problem(const Graph& graph, const Node& node) {
    const Shape& left = graph.type(node.inputs[0]).shape;
    heads = left.sub(0, left.size() - 2).elements();
    queries = left[left.size() - 2];
    depth = left.back();
    keys = graph.type(node.inputs[1]).shape.back();
    result_depth = graph.type(node.output).shape.back();
  }

  void offer(Offers& offers) const {
    constexpr int kMostOwnKeys = 8;
    const Machine& machine = offers.machine;
    const int items = machine.items;
    const int64_t key_step = ceil_div(depth, 4) | 1;
    const int64_t value_vectors = ceil_div(result_depth, 4);
    for (int group = 8; group <= items; group *= 2) {
      for (int block = group; block <= group * kMostOwnKeys && group >= value_vectors; block *= 2) {
        const int tile_queries = items / group;
        // The keys' place is used again for a float from each work item.
        if (block * (key_step + value_vectors) * 4 < items) continue;
        const int64_t vectors =
            tile_queries * key_step + items + block * (key_step + value_vectors) + tile_queries * block / 4;
        const auto blocks = static_cast<double>(ceil_div(keys, block));
        const auto loaded = static_cast<double>(block * (key_step + value_vectors));
        const int64_t reads = block / group * key_step + block / (group / value_vectors);
        const auto own = static_cast<double>(reads);
        const double busy = blocks * 16 * (items * own / machine.near_bytes + loaded / machine.far_bytes);
        offers.add({{group, block}, items}, heads * ceil_div(queries, tile_queries), 16 * vectors,
                   {busy, blocks * (machine.latency + 400), static_cast<int>(48 + 4 * loaded / items)});
      }
    }
  }
};

Refusal attention_refusal(const Graph& graph, const Node& node, const Traits& traits) {
  Offers offers(traits, 1);
  Problem(graph, node).offer(offers);
  return offers.list().empty() ? "the heads are too deep for its local memory" : Refusal();
}

void lower_attention(Lowering& lowering) {
  const Node& node = lowering.lead();
  const auto& op = std::get<ir::Attention>(node.op);
  const Problem problem(lowering.graph, node);
  const Shape& result = lowering.graph.type(node.output).shape;
  const size_t row_axis = result.size() - 2;
  Kernel kernel = lowering.make_kernel("attention", {cl::attention});
  kernel.define("QUERIES", kernel.size(problem.queries));
  kernel.define("KEYS", kernel.size(problem.keys));
  kernel.define("DEPTH", problem.depth);
  kernel.define("RESULT_DEPTH", problem.result_depth);
  kernel.define("SCALE", literal(op.scale));
  kernel.define("ZERO_NANS", op.zero_nans);
  const auto define_matrices = [&](const std::string& name, size_t input, int64_t columns) {
    Operand operand = lowering.operand(node.inputs[input]);
    if (input == 1) std::swap(operand.strides[row_axis], operand.strides.back());
    kernel.define(name + "_HEAD(i)", kernel.offset_of("i", result.sub(0, row_axis), operand.strides.sub(0, row_axis)));
    kernel.define(name + "_ROW_STEP", kernel.size(operand.strides[row_axis]));
    define_reader(kernel, name, operand, lowering.input_type(input).element, Meaning::real, "float", 4, columns);
  };
  define_matrices("QUERY", 0, problem.depth);
  define_matrices("KEY", 1, problem.depth);
  define_matrices("VALUE", 2, problem.result_depth);
  if (node.inputs.size() == 4) {
    const Operand mask = lowering.operand(node.inputs[3]);
    kernel.define("MASK_ROW(i)", kernel.offset_of("i", result.sub(0, row_axis + 1), mask.strides.sub(0, row_axis + 1)));
    define_reader(kernel, "MASK", mask, lowering.input_type(3).element, Meaning::real, "float", 1, 1);
  } else {
    kernel.define("MASK(at, column, count)", "0.0f");
  }
  OutputStage stage(lowering, kernel);
  stage.lead_real("lead");
  stage.emit(4);
  kernel.knobs = {"GROUP", "BLOCK"};
  kernel.offer = [problem](Offers& offers) { problem.offer(offers); };
  lowering.add_step(std::move(kernel));
}

}  // namespace

const Lowerer kAttention{attention_refusal, any_strides, lower_attention};

}  // namespace dunnock::opencl
