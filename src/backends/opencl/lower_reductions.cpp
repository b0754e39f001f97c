// Reductions, softmax and normalisation.
#include <cmath>

#include "backends/opencl/output_stage.hpp"
#include "ir/quantized.hpp"
#include "opencl_sources.hpp"

namespace dunnock::opencl {
namespace {

/// The clocks that `slices` work items take to combine what they have.
double combining(int slices) { return slices == 1 ? 0 : 100 + 8 * std::min(slices, 32); }

/// Defines how the terms are combined, and returns their type and meaning.
std::pair<std::string, Meaning> define_extreme(Kernel& kernel, OutputStage& stage, Reduction kind, DType dtype) {
  const bool greatest = kind == Reduction::max || kind == Reduction::argmax;
  const std::string type = is_float(dtype) ? "float" : size_of(dtype) < 4 ? "int" : memory_type(dtype);
  std::string identity = greatest ? "(-INFINITY)" : "INFINITY";
  if (!is_float(dtype)) {
    const int64_t limit = greatest ? range_of(dtype).lo : dtype == DType::u64 ? -1 : range_of(dtype).hi;
    identity = text("(({}){:#x}ul)", type, static_cast<uint64_t>(limit));
  }
  kernel.define("IDENTITY", identity);
  if (kind == Reduction::max || kind == Reduction::min) {
    kernel.define("COMBINE", !is_float(dtype) ? to_string(kind) : greatest ? "MAX_OF" : "MIN_OF");
    stage.lead_stored(type, "lead");
  } else {
    kernel.define("BEATS", greatest ? ">" : "<");
    kernel.define("NUMBER", type);
    stage.lead_stored("int", "lead");
  }
  return {type, Meaning::stored};
}

std::pair<std::string, Meaning> define_total(Lowering& lowering, Kernel& kernel, OutputStage& stage, Reduction kind,
                                             int64_t length) {
  const Element& input = lowering.input_type(0).element;
  const Element& result = lowering.graph.type(lowering.lead().output).element;
  const int64_t divisor = kind == Reduction::mean ? length : 1;
  kernel.define("IDENTITY", kind == Reduction::product);
  kernel.define("COMBINE", kind == Reduction::product ? "PRODUCT_OF" : "SUM_OF");
  if (kind != Reduction::product && ir::is_summable(input)) {
    const std::string type = length < int64_t{1} << (31 - 8 * size_of(input.dtype())) ? "int" : "long";
    const std::string multiplier = kernel.real(ir::sum_multiplier(input, divisor, result), Baking::everything);
    result.real() ? stage.lead_scaled(type, text("times(convert_float_rte(lead), {})", multiplier))
                  : stage.lead_stored(type, from_integer(result.dtype(), "lead"));
    return {type, Meaning::steps};
  }
  if (input.real()) {
    stage.lead_real(kind == Reduction::mean ? "lead / " + kernel.size(divisor) : "lead");
    return {"float", Meaning::real};
  }
  const std::string total = text("({})lead / {}", input == DType::u64 ? "ulong" : "long", kernel.size(divisor));
  stage.lead_stored("ulong", from_integer(result.dtype(), total));
  return {"ulong", Meaning::stored};
}

Refusal reduce_refusal(const Graph& graph, const Node& node, const Traits& /*traits*/) {
  const Element& result = graph.type(node.output).element;
  const bool quantizes_integers = result.quantized() && !graph.type(node.inputs[0]).element.real();
  return quantizes_integers ? text("it does not reduce integers to {}", result) : Refusal();
}

void lower_reduce(Lowering& lowering) {
  const auto& reduce = std::get<ir::Reduce>(lowering.lead().op);
  const ir::Type& input = lowering.input_type(0);
  const Shape& result = lowering.graph.type(lowering.result()).shape;
  const size_t last = result.size() - 1;
  Operand data = lowering.operand(lowering.lead().inputs[0]);
  Shape terms;
  Shape term_strides;
  for (const int64_t axis : reduce.axes) {
    terms.push_back(input.shape[axis]);
    term_strides.push_back(data.strides[axis]);
  }
  const int64_t length = terms.elements();
  const bool neighbours = std::ranges::contains(term_strides, 1);
  const int lanes = reduce.kind < Reduction::argmax && result.back() > 2 && !neighbours ? 4 : 1;

  Kernel kernel = lowering.make_kernel(to_string(reduce.kind), {cl::reduce});
  kernel.define("LENGTH", kernel.size(length));
  kernel.define("TERMS_ARE_NEIGHBOURS", neighbours);
  kernel.define("DATA_ROW(i)", kernel.offset_of("i", result.sub(0, last), data.strides.sub(0, last)));
  kernel.define("DATA_TERM(i)", kernel.offset_of("i", terms, term_strides));
  OutputStage stage(lowering, kernel);
  const auto [type, meaning] = ir::is_arithmetic(reduce) ? define_total(lowering, kernel, stage, reduce.kind, length)
                                                         : define_extreme(kernel, stage, reduce.kind, input.dtype());
  define_reader(kernel, "DATA", data, input.element, meaning, type, lanes, result.back());
  stage.emit(lanes);

  const int64_t vectors = result.sub(0, last).elements() * ceil_div(result.back(), lanes);
  const auto bytes = static_cast<double>(lanes * size_of(data.dtype));
  kernel.knobs = {"SLICES", "BATCH"};
  kernel.offer = [=](Offers& offers) {
    constexpr double kSector = 32;  // the least that a load fetches
    const Machine& machine = offers.machine;
    const int items = machine.items;
    for (int slices = 1; slices <= items; slices *= offers.traits.is_cpu ? items : 2) {
      const auto own = static_cast<double>(ceil_div(length, slices));
      const double run = bytes * (neighbours ? slices : items / slices);
      const double busy = items * own * bytes * std::max(kSector / run, 1.0) / machine.far_bytes;
      for (const int batch : {2, 8, 16}) {
        offers.add(
            {{slices, batch}, items}, ceil_div(vectors, items / slices), slices == 1 ? 0 : size_t{32} * items,
            {busy + items * batch * 8 / machine.lanes, std::ceil(own / batch) * machine.latency + combining(slices)});
        if (offers.traits.is_cpu) break;
      }
    }
  };
  lowering.add_step(std::move(kernel));
}

size_t first_row_axis(const Graph& graph, const Node& node) {
  const auto* normalize = std::get_if<ir::Normalize>(&node.op);
  return normalize ? normalize->first : graph.type(node.output).shape.size() - 1;
}

Refusal rows_refusal(const Graph& graph, const Node& node, const Traits& /*traits*/) {
  const auto* normalize = std::get_if<ir::Normalize>(&node.op);
  const bool last_axes = !normalize || graph.type(node.output).shape.sub(normalize->last + 1).elements() == 1;
  return last_axes ? Refusal() : "it only normalises over the last axes";
}

std::optional<Shape> row_step(const Shape& shape, const Shape& strides, size_t first) {
  return reshape_strides(shape.sub(first), strides.sub(first), {shape.sub(first).elements()});
}

bool rows_take_strides(const Graph& graph, const Node& lead, ValueId value, const Shape& strides) {
  return value != lead.inputs[0] || row_step(graph.type(value).shape, strides, first_row_axis(graph, lead));
}

void lower_rows(Lowering& lowering) {
  const Node& node = lowering.lead();
  const ir::Type& input = lowering.input_type(0);
  const size_t first = first_row_axis(lowering.graph, node);
  const int64_t length = input.shape.sub(first).elements();
  const int64_t rows = input.shape.elements() / length;
  Kernel kernel = lowering.make_kernel(ir::name_of(node.op), {cl::rows});
  const auto* softmax = std::get_if<ir::Softmax>(&node.op);
  kernel.define("SOFTMAX", softmax != nullptr);
  if (softmax != nullptr) {
    kernel.define("LOG", softmax->log);
  } else {
    kernel.define("CENTER", std::get<ir::Normalize>(node.op).center);
    kernel.define("EPSILON", literal(std::get<ir::Normalize>(node.op).epsilon));
  }
  OutputStage stage(lowering, kernel);
  stage.lead_real("lead");
  const int lanes = length % 4 == 0 && stage.takes_vectors(first) ? 4 : 1;
  stage.emit(first, lanes, length);
  Operand data = lowering.operand(node.inputs[0]);
  kernel.define("DATA_ROW(i)", kernel.offset_of("i", input.shape.sub(0, first), data.strides.sub(0, first)));
  data.strides = data.strides.sub(0, first) + row_step(input.shape, data.strides, first).value();
  define_reader(kernel, "DATA", data, input.element, Meaning::real, "float", lanes, length);

  kernel.knobs = {"SLICES", "KEPT"};
  kernel.offer = [=](Offers& offers) {
    const Machine& machine = offers.machine;
    const int items = machine.items;
    for (int slices = 1; slices <= items; slices *= offers.traits.is_cpu ? items : 2) {
      const auto own = static_cast<double>(ceil_div(length / lanes, slices));
      for (int kept = 1; kept <= (offers.traits.is_cpu ? 1 : 4); ++kept) {
        const double busy = items * std::max<double>(own, kept) * lanes * (slices < 4 ? 32 : 12) / machine.far_bytes;
        const double waiting = (1 + 2 * std::max(own - kept, 0.0)) * machine.latency + 2 * combining(slices);
        offers.add({{slices, kept}, items}, ceil_div(rows, items / slices), size_t{4} * items,
                   {busy, waiting, 32 + 12 * kept});
      }
    }
  };
  lowering.add_step(std::move(kernel));
}

}  // namespace

const Lowerer kReduce{reduce_refusal, any_strides, lower_reduce};
const Lowerer kRows{rows_refusal, rows_take_strides, lower_rows};

}  // namespace dunnock::opencl
