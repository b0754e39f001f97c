// Steps that make each element on its own: elementwise programs, copies, gathers and resizes. And scans.
#include "backends/opencl/output_stage.hpp"
#include "opencl_sources.hpp"

namespace dunnock::opencl {
namespace {

/// A vector takes `loads`, of which `turns` wait for each other.
void add_map_step(Lowering& lowering, Kernel& kernel, bool sourced, int64_t vectors, double loads, double turns = 1) {
  kernel.define("SOURCED", sourced);
  kernel.knobs = {"REPEAT"};
  kernel.offer = [=](Offers& offers) {
    const Machine& machine = offers.machine;
    for (int repeat = 1; repeat * loads <= 16 || repeat == 1; repeat *= 2) {
      offers.add({{repeat}, machine.items}, ceil_div(vectors, machine.items * repeat), 0,
                 {machine.items * repeat * (loads + 1) * 16 / machine.far_bytes, turns * machine.latency,
                  static_cast<int>(24 + 4 * repeat * loads)});
      if (offers.traits.is_cpu) break;
    }
  };
  lowering.add_step(std::move(kernel));
}

void lower_elementwise(Lowering& lowering) {
  const Cluster& cluster = lowering.cluster();
  Kernel kernel = lowering.make_kernel(
      join(cluster.nodes, "+", [&](ir::NodeId id) { return ir::name_of(lowering.graph.nodes()[id].op); }), {cl::map});
  const int64_t vectors = OutputStage(lowering, kernel).emit_flat();
  add_map_step(lowering, kernel, false, vectors, static_cast<double>(cluster.reads.size()));
}

bool only_others(const Graph& /*graph*/, const Node& lead, ValueId value, const Shape& /*strides*/) {
  return !std::ranges::contains(lead.inputs, value);
}

void lower_gather(Lowering& lowering) {
  const Node& node = lowering.lead();
  const auto& gather = std::get<ir::Gather>(node.op);
  const ir::Type& data = lowering.input_type(0);
  const Shape& indices = lowering.input_type(1).shape;
  const size_t end = gather.axis + indices.back();
  const int64_t inner = data.shape.sub(end).elements();
  const Shape& result = lowering.graph.type(node.output).shape;
  Kernel kernel = lowering.make_kernel("gather", {cl::gather, cl::map});
  kernel.define("PICKS", kernel.size(indices.sub(gather.batch_dims, indices.size() - 1).elements()));
  kernel.define("OUTER", kernel.size(data.shape.sub(gather.batch_dims, gather.axis).elements()));
  kernel.define("DEPTH", indices.back());
  kernel.define("LIMITS", join(data.shape.sub(gather.axis, end), ", ", [&](int64_t dim) { return kernel.size(dim); }));
  const Operand picks = lowering.operand(node.inputs[1]);
  kernel.define("INDICES", kernel.pointer(picks.place, memory_type(picks.dtype)));
  kernel.define("STATUS", kernel.pointer(lowering.index_error(), "int", Access::untracked));

  OutputStage stage(lowering, kernel);
  const std::string type = register_type(data.dtype());
  stage.lead_stored(type, "lead");
  const size_t first = result.size() - (data.shape.size() - end);
  const int lanes = inner > 2 && stage.takes_vectors(first) ? 4 : 1;
  stage.emit(inner == 1 ? std::max<size_t>(result.size(), 1) : first, lanes, inner);
  Operand rows = lowering.operand(node.inputs[0]);
  rows.strides = {inner, 1};
  define_reader(kernel, "DATA", rows, data.element, Meaning::stored, type, lanes, inner);
  add_map_step(lowering, kernel, true, result.elements() / inner * ceil_div(inner, lanes), 4, 2);
}

Refusal gather_refusal(const Graph& graph, const Node& node, const Traits& /*traits*/) {
  return graph.type(node.inputs[1]).shape.back() > 0 ? Refusal() : "its indices have no coordinates";
}

void lower_resize(Lowering& lowering) {
  const auto& resize = std::get<ir::Resize>(lowering.lead().op);
  const Element& element = lowering.input_type(0).element;
  const Shape& result = lowering.graph.type(lowering.result()).shape;
  const Operand data = lowering.operand(lowering.lead().inputs[0]);
  Kernel kernel = lowering.make_kernel(resize.nearest ? "nearest" : "bilinear", {cl::resize, cl::map});
  std::vector<float> positions = resize.rows;
  positions.append_range(resize.columns);
  kernel.define("POSITIONS", kernel.pointer(lowering.add_constant(positions), "float"));
  kernel.define("NEAREST", resize.nearest);
  define_image(kernel, data, result);
  const std::string type = resize.nearest ? register_type(element.dtype()) : "float";
  define_reader(kernel, "DATA", data, element, resize.nearest ? Meaning::stored : Meaning::real, type, 4, result[3]);
  OutputStage stage(lowering, kernel);
  resize.nearest ? stage.lead_stored(type, "lead") : stage.lead_real("lead");
  stage.emit(4);
  add_map_step(lowering, kernel, true, result.sub(0, 3).elements() * ceil_div(result[3], 4), resize.nearest ? 2 : 5, 2);
}

Refusal resize_refusal(const Graph& graph, const Node& node, const Traits& /*traits*/) {
  const Element& element = graph.type(node.inputs[0]).element;
  return element.real() || std::get<ir::Resize>(node.op).nearest ? Refusal() : text("it does not blend {}", element);
}

Refusal scan_refusal(const Graph& graph, const Node& node, const Traits& /*traits*/) {
  constexpr int64_t kLongest = 4096;  // beyond this, float32 sums drift, and one work item is slower than the host
  const bool fits = graph.type(node.output).shape[std::get<ir::Scan>(node.op).axis] <= kLongest;
  return fits ? Refusal() : text("it scans up to {} elements", kLongest);
}

void lower_scan(Lowering& lowering) {
  const auto& scan = std::get<ir::Scan>(lowering.lead().op);
  const ir::Type& input = lowering.input_type(0);
  const int64_t length = input.shape[scan.axis];
  const int64_t lines = input.shape.elements() / length;
  const bool real = input.element.real();
  Kernel kernel = lowering.make_kernel(text("running {}", scan.kind), {cl::scan});
  kernel.define("LENGTH", kernel.size(length));
  kernel.define("LINES", kernel.size(lines));
  kernel.define("INNER", kernel.size(input.shape.sub(scan.axis + 1).elements()));
  kernel.define("REVERSE", scan.reverse);
  kernel.define("EXCLUSIVE", scan.exclusive);
  kernel.define("IDENTITY", scan.kind == Reduction::product);
  kernel.define("COMBINE", scan.kind == Reduction::product ? "PRODUCT_OF" : "SUM_OF");
  define_reader(kernel, "DATA", lowering.operand(lowering.lead().inputs[0]), input.element, Meaning::real,
                real ? "float" : "ulong", 1, 1);
  OutputStage stage(lowering, kernel);
  const DType dtype = lowering.graph.type(lowering.lead().output).dtype();
  real ? stage.lead_real("lead") : stage.lead_stored("ulong", from_integer(dtype, "(long)lead"));
  stage.emit(input.shape.size(), 1, 1);
  kernel.offer = [=](Offers& offers) {
    const int items = offers.machine.items;
    const auto turns = static_cast<double>(length);
    offers.add({{}, items}, ceil_div(lines, items), 0, {turns * items, turns * offers.machine.latency});
  };
  lowering.add_step(std::move(kernel));
}

}  // namespace

void lower_copy(Lowering& lowering) {
  const Placement& placement = lowering.placement();
  Operand to = lowering.operand(placement.results[0], placement.copied);
  Operand from = lowering.operand(placement.reads[0], placement.copied);
  if (to.dtype == from.dtype) to.dtype = from.dtype = bits_of(to.dtype);
  Kernel kernel = lowering.make_kernel("copy", {cl::map});
  OutputStage stage(lowering, kernel, placement.copied.shape, to);
  stage.lead_stored("int", stage.side(from));
  add_map_step(lowering, kernel, false, stage.emit_flat(), 1);
}

const Lowerer kElementwise{refuses_nothing, any_strides, lower_elementwise};
const Lowerer kGather{gather_refusal, only_others, lower_gather};
const Lowerer kResize{resize_refusal, any_strides, lower_resize};
const Lowerer kScan{scan_refusal, only_others, lower_scan};

}  // namespace dunnock::opencl
