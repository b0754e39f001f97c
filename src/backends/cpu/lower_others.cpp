// Pooling, resizing, reductions, gathers, composites, and the primitives that are algorithms in their own right.
#include <bit>

#include "backends/cpu/lowering.hpp"
#include "ir/evaluate.hpp"
#include "ir/quantized.hpp"
#include "kernels/movement.hpp"
#include "kernels/ordering.hpp"
#include "kernels/reduction.hpp"
#include "kernels/sampling.hpp"

namespace dunnock::cpu {
namespace {

Refusal refuses_nothing(const Graph& /*graph*/, const Node& /*node*/) { return {}; }

bool only_dense(const Graph& /*graph*/, const Node& /*lead*/, ValueId /*value*/, const Shape& /*strides*/) {
  return false;
}

bool any_image(const Graph& graph, const Node& /*lead*/, ValueId value, const Shape& strides) {
  return as_image(graph.type(value), strides).has_value();
}

std::string no_kernel(const Graph& graph, const Node& node) {
  return text("it has no kernel for {} from {} to {}", ir::name_of(node.op), graph.type(node.inputs[0]),
              graph.type(node.output).element);
}

/// Whether the sum of `count` elements is safe in 32 bits.
bool sum_fits(const Element& element, int64_t count) {
  return !element.quantized() || count < int64_t{1} << (31 - 8 * size_of(element.dtype()));
}

/// The elements that reductions and sorting take.
bool fits_lanes(const Element& element) {
  return is_native(element) || element == DType::i32 || element == DType::i16 || element == DType::i8 ||
         element == DType::u8;
}

/// The pieces of a step with one operand.
struct Unary {
  explicit Unary(Lowering& owner)
      : lowering(owner),
        node(owner.lead()),
        input(owner.graph.type(node.inputs[0])),
        result(owner.graph.type(node.output)) {}

  kernels::Image image(ValueId value) const {
    return as_image(lowering.graph.type(value), lowering.view(value).strides).value();
  }
  void add(std::unique_ptr<kernels::Operator> op) const {
    lowering.add_step(std::move(op), {lowering.bind(node.output), lowering.bind(node.inputs[0])});
  }

  Lowering& lowering;
  const Node& node;
  const ir::Type &input, &result;
};

/// Runs a primitive's own definition, for those that have no other algorithm.
class Algorithm final : public kernels::Operator {
 public:
  Algorithm(ir::Op op, std::vector<ir::Type> types, size_t results)
      : op_(std::move(op)), types_(std::move(types)), results_(results) {
    name = ir::name_of(op_) + " (scalar)";
    access.resize(types_.size());
    scratch_bytes =
        types_.size() * sizeof(ir::Array) + ir::working_bytes(op_, std::span(types_).subspan(results), types_[0]);
    nanoseconds = static_cast<double>(types_[results].bytes());
  }

  void run(const kernels::Call& call) const override {
    std::pmr::monotonic_buffer_resource memory(call.scratch, scratch_bytes);
    std::pmr::vector<ir::Array> arrays(&memory);
    arrays.reserve(types_.size());
    for (size_t i = 0; i < types_.size(); ++i) arrays.push_back({types_[i], call.operands[i].data, &memory});
    ir::evaluate(op_, std::span(arrays).subspan(results_), std::span(arrays).first(results_));
  }

 private:
  ir::Op op_;
  std::vector<ir::Type> types_;
  size_t results_;
};

void lower_algorithm(Lowering& lowering) {
  const Node& node = lowering.lead();
  std::vector<ir::Type> types;
  std::vector<Binding> operands;
  const auto add = [&](ValueId value) {
    types.push_back(lowering.graph.type(value));
    operands.push_back(lowering.bind(value));
  };
  for (int i = 0; i < node.output_count; ++i) add(node.output + i);
  for (const ValueId input : node.inputs) add(input);
  lowering.add_step(std::make_unique<Algorithm>(node.op, std::move(types), node.output_count), std::move(operands),
                    node.output_count);
}

Refusal pool_refusal(const Graph& graph, const Node& node) {
  constexpr int64_t kLargestArea = int64_t{1} << 20;  // a mean has a table with an entry for each count
  const auto& pool = std::get<ir::Pool>(node.op);
  const ir::Type& input = graph.type(node.inputs[0]);
  const Element& result = graph.type(node.output).element;
  const int64_t area = pool.window[0].size * pool.window[1].size;
  const bool takes_result =
      result == DType::f32 || (is_native(result) && size_of(result.dtype()) == size_of(input.dtype()));
  if (is_native(input.element) && takes_result && input.bytes() > 0 && area <= kLargestArea &&
      sum_fits(input.element, area))
    return {};
  return no_kernel(graph, node);
}

void lower_pool(Lowering& lowering) {
  const Unary step(lowering);
  const auto& pool = std::get<ir::Pool>(step.node.op);
  kernels::PoolSpec spec{
      step.image(step.node.inputs[0]), step.image(step.node.output),     pool.window, {}, pool.counted,
      step.input.element.zero_point(), rounding_for(step.result.element)};
  for (int64_t count = 0; pool.kind == Reduction::mean && count <= pool.window[0].size * pool.window[1].size; ++count) {
    spec.factors.push_back(ir::sum_multiplier(step.input.element, count, step.result.element));
  }
  step.add(kernels::make_pool(lowering.kernels, std::move(spec)));
}

Refusal resize_refusal(const Graph& graph, const Node& node) {
  const bool native = is_native(graph.type(node.inputs[0]).element) && is_native(graph.type(node.output).element);
  const bool addressable = graph.type(node.inputs[0]).shape.sub(2).elements() < int64_t{1} << 30;
  return (native || std::get<ir::Resize>(node.op).nearest) && addressable ? Refusal() : no_kernel(graph, node);
}

void lower_resize(Lowering& lowering) {
  const Unary step(lowering);
  const auto& resize = std::get<ir::Resize>(step.node.op);
  step.add(kernels::make_resize(
      lowering.kernels, {step.image(step.node.inputs[0]), step.image(step.node.output), resize.rows, resize.columns,
                         resize.nearest, scaling_for(step.input.element), rounding_for(step.result.element)}));
}

Refusal reduce_refusal(const Graph& graph, const Node& node) {
  const Element& result = graph.type(node.output).element;
  const bool from_floats = graph.type(node.inputs[0]).element == DType::f32 && ir::is_arithmetic(node.op);
  return from_floats && result != DType::f32 ? no_kernel(graph, node) : Refusal();
}

void lower_reduce(Lowering& lowering) {
  const Unary step(lowering);
  const auto& reduce = std::get<ir::Reduce>(step.node.op);
  const Shape& shape = step.input.shape;
  const Element& input = step.input.element;
  const int64_t length = shape.sub(reduce.axes[0], reduce.axes.back() + 1).elements();
  const bool sums = reduce.kind <= Reduction::mean;
  const bool takes_result =
      input.real() ? is_native(step.result.element) : step.result.element == input && reduce.kind != Reduction::mean;
  const bool takes_types = fits_lanes(input) && (takes_result || reduce.kind >= Reduction::argmax);
  if (!takes_types || reduce.kind == Reduction::product || length == 0 || length >= int64_t{1} << 31 ||
      (sums && !sum_fits(input, length))) {
    return lower_algorithm(lowering);
  }
  kernels::ReduceSpec spec{sums ? Reduction::sum : reduce.kind,
                           shape.sub(0, reduce.axes[0]).elements(),
                           length,
                           shape.sub(reduce.axes.back() + 1).elements(),
                           input.dtype(),
                           step.result.dtype()};
  if (sums && input.real()) {
    spec.input_zero_point = input.zero_point();
    spec.rounding = rounding_for(step.result.element);
    spec.rounding->factor = ir::sum_multiplier(input, reduce.kind == Reduction::mean ? length : 1, step.result.element);
  }
  step.add(kernels::make_reduce(lowering.kernels, spec));
}

void lower_scan(Lowering& lowering) {
  const Unary step(lowering);
  const auto& scan = std::get<ir::Scan>(step.node.op);
  const auto& [element, shape] = step.input;
  const bool takes_type = element == DType::f32 || element == DType::i32 || element == DType::i64;
  if (scan.kind != Reduction::sum || !takes_type || step.result.element != element) return lower_algorithm(lowering);
  step.add(kernels::make_running_sum({element.dtype(), shape.sub(0, scan.axis).elements(), shape[scan.axis],
                                      shape.sub(scan.axis + 1).elements(), scan.exclusive, scan.reverse}));
}

void lower_top_k(Lowering& lowering) {
  const Node& node = lowering.lead();
  const auto& op = std::get<ir::TopK>(node.op);
  const auto& [element, shape] = lowering.graph.type(node.inputs[0]);
  if (!fits_lanes(element) || op.k == 0 || shape.back() > INT32_MAX) return lower_algorithm(lowering);
  const kernels::TopKSpec spec{element.dtype(), shape.elements() / shape.back(), shape.back(), op.k, op.largest};
  lowering.add_step(kernels::make_top_k(lowering.kernels, spec),
                    {lowering.bind(node.output), lowering.bind(node.output + 1), lowering.bind(node.inputs[0])}, 2);
}

void lower_gather(Lowering& lowering) {
  const Node& node = lowering.lead();
  const auto& gather = std::get<ir::Gather>(node.op);
  const ir::Type& data = lowering.graph.type(node.inputs[0]);
  const ir::Type& indices = lowering.graph.type(node.inputs[1]);
  const size_t end = gather.axis + indices.shape.back();
  const kernels::GatherSpec spec{data.shape.sub(0, gather.batch_dims).elements(),
                                 data.shape.sub(gather.batch_dims, gather.axis).elements(),
                                 indices.shape.sub(gather.batch_dims, indices.shape.size() - 1).elements(),
                                 data.shape.sub(gather.axis, end),
                                 data.shape.sub(end).elements() * static_cast<int64_t>(size_of(data.dtype())),
                                 indices.dtype()};
  lowering.add_step(kernels::make_gather(spec),
                    {lowering.bind(node.output), lowering.bind(node.inputs[0]), lowering.bind(node.inputs[1])});
}

Refusal float_refusal(const Graph& graph, const Node& node) {
  const bool floats = graph.type(node.inputs[0]).element == DType::f32 && graph.type(node.output).element == DType::f32;
  return floats ? Refusal() : no_kernel(graph, node);
}

void lower_softmax(Lowering& lowering) {
  const Unary step(lowering);
  step.add(kernels::make_softmax(lowering.kernels, step.input.shape, std::get<ir::Softmax>(step.node.op).log));
}

Refusal normalize_refusal(const Graph& graph, const Node& node) {
  const bool last_axes = graph.type(node.output).shape.sub(std::get<ir::Normalize>(node.op).last + 1).elements() == 1;
  return last_axes ? float_refusal(graph, node) : "it only normalises over the last axes";
}

void lower_normalize(Lowering& lowering) {
  const Unary step(lowering);
  const auto& op = std::get<ir::Normalize>(step.node.op);
  step.add(kernels::make_normalize(lowering.kernels, step.input.shape, op.first, op.epsilon, op.center));
}

void lower_fft(Lowering& lowering) {
  const Unary step(lowering);
  const int64_t n = step.input.shape[step.input.shape.size() - 2];
  if (float_refusal(lowering.graph, step.node) || n == 1 || !std::has_single_bit(static_cast<uint64_t>(n)))
    return lower_algorithm(lowering);
  step.add(kernels::make_fft(lowering.kernels, step.result.shape.elements() / (2 * n), n, step.input.shape.back() == 1,
                             std::get<ir::Fft>(step.node.op).inverse));
}

}  // namespace

const Lowerer kPool{pool_refusal, any_image, lower_pool};
const Lowerer kResize{resize_refusal, any_image, lower_resize};
const Lowerer kReduce{reduce_refusal, only_dense, lower_reduce};
const Lowerer kGather{refuses_nothing, only_dense, lower_gather};
const Lowerer kSoftmax{float_refusal, only_dense, lower_softmax};
const Lowerer kNormalize{normalize_refusal, only_dense, lower_normalize};
const Lowerer kFft{refuses_nothing, only_dense, lower_fft};
const Lowerer kScan{refuses_nothing, only_dense, lower_scan};
const Lowerer kTopK{refuses_nothing, only_dense, lower_top_k};
const Lowerer kAlgorithm{refuses_nothing, only_dense, lower_algorithm};

}  // namespace dunnock::cpu
