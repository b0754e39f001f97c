#include "backends/opencl/output_stage.hpp"

#include <cmath>

#include "backend/tables.hpp"
#include "ir/quantized.hpp"

namespace dunnock::opencl {
namespace {

/// Whether a device may round the function in a way of its own.
bool is_inexact(Fn fn) {
  if (fn == Fn::hard_sigmoid || fn == Fn::hard_swish) return false;
  return info_of(fn).domain == Domain::real || fn == Fn::div || fn == Fn::floor_div || fn == Fn::pow;
}

const char* comparison_of(Fn fn) {
  return fn == Fn::equal ? "==" : fn == Fn::not_equal ? "!=" : fn == Fn::less ? "<" : "<=";
}

/// The function on operands of type `lane`, which is "float", "long" or "ulong".
std::string call(const ir::Elementwise& op, const std::string& lane, std::vector<std::string> operands) {
  if (op.fn == Fn::convert) return operands[0];
  if (op.fn == Fn::select) return text("{} != 0 ? {} : {}", operands[0], operands[1], operands[2]);
  if (info_of(op.fn).domain == Domain::compare) return text("{} {} {}", operands[0], comparison_of(op.fn), operands[1]);
  const auto parameter = [&](double value, double whole) {
    if (lane == "float") return literal(static_cast<float>(value));
    return text("({}){:#x}ul", lane, lane == "long" ? saturate<int64_t>(whole) : saturate<uint64_t>(whole));
  };
  if (op.fn == Fn::clamp || op.fn == Fn::hard_sigmoid || op.fn == Fn::elu)
    operands.push_back(parameter(op.a, std::ceil(op.a)));
  if (op.fn == Fn::clamp || op.fn == Fn::hard_sigmoid) operands.push_back(parameter(op.b, std::floor(op.b)));
  return text("{}_{}({})", lane == "float" ? "real" : lane, op.fn, join(operands));
}

Shape with_rank(const Shape& list, size_t rank, int64_t filler) {
  return Shape::filled(rank - list.size(), filler) + list;
}

}  // namespace

OutputStage::OutputStage(Lowering& lowering, Kernel& kernel)
    : OutputStage(lowering, kernel, lowering.graph.type(lowering.result()).shape, lowering.operand(lowering.result())) {
  if (std::holds_alternative<ir::Elementwise>(lowering.lead().op)) add_epilogue();
}

OutputStage::OutputStage(Lowering& lowering, Kernel& kernel, Shape shape, Operand result)
    : lowering_(lowering), graph_(lowering.graph), kernel_(kernel), shape_(shape.empty() ? Shape{1} : shape) {
  side(result);
}

std::string OutputStage::side(Operand operand) {
  operand.strides = with_rank(operand.strides, shape_.size(), 0);
  operands_.push_back(operand);
  return text("s{}", operands_.size() - 1);
}

std::string OutputStage::real_side(ValueId value) {
  return to_real(graph_.type(value).element, scaling(value), side(lowering_.operand(value)));
}

void OutputStage::lead_real(const std::string& expression) {
  lead_stored("float", from_real(lowering_.lead().output, "(" + expression + ")"));
}

void OutputStage::lead_scaled(std::string type, const std::string& expression) {
  const ValueId value = lowering_.lead().output;
  lead_stored(std::move(type), from_scaled(graph_.type(value).element, scaling(value).zero_point, expression));
}

void OutputStage::lead_stored(std::string type, const std::string& expression) {
  lead_type_ = std::move(type);
  last_ = expression;
  if (lowering_.placement().cluster == nullptr) return;
  assign(lowering_.lead().output, expression);
  add_epilogue();
}

void OutputStage::add_epilogue() {
  for (const ir::NodeId id : lowering_.cluster().nodes) {
    if (std::holds_alternative<ir::Elementwise>(graph_.nodes()[id].op)) add_node(id);
  }
}

const OutputStage::Known& OutputStage::known(ValueId value) {
  if (const auto found = known_.find(value); found != known_.end()) return found->second;
  const bool is_root = is_byte(graph_.type(value).dtype()) && !graph_.constant(value);
  return known_[value] = {side(lowering_.operand(value)), is_root ? value : ir::kNone};
}

OutputStage::Known& OutputStage::assign(ValueId value, const std::string& expression) {
  const DType dtype = graph_.type(value).dtype();
  last_ = text("v{}", known_.size());
  statements_ += text("  const {} {} = {};\n", register_type(dtype), last_, expression);
  return known_[value] = {last_, is_byte(dtype) ? value : ir::kNone};
}

Scaling OutputStage::scaling(ValueId value) {
  const ir::Type& type = graph_.type(value);
  const Quantization* q = type.element.quantization();
  if (q == nullptr) return {};
  std::vector<float> factors(q->scales.size());
  std::ranges::transform(q->scales, factors.begin(), ir::step_factor);
  if (q->per_tensor()) return {kernel_.real(q->scales[0]), kernel_.real(factors[0]), kernel_.fixed(q->zero_points[0])};
  Shape strides = Shape::filled(type.shape.size(), 0);
  strides[q->axis] = 1;
  return {side({lowering_.add_constant(q->scales), DType::f32, strides}),
          side({lowering_.add_constant(factors), DType::f32, strides}),
          side({lowering_.add_constant(q->zero_points), DType::i32, strides})};
}

std::string OutputStage::from_real(ValueId value, const std::string& real) {
  const Element& element = graph_.type(value).element;
  const Scaling steps = scaling(value);
  return from_scaled(element, steps.zero_point, element.quantized() ? text("times({}, {})", real, steps.factor) : real);
}

std::string OutputStage::compute(const Node& node) {
  const auto any = [&](auto test) {
    return std::ranges::any_of(node.inputs, [&](ValueId input) { return test(graph_.type(input).element); });
  };
  const bool real = any([](const Element& e) { return e.real(); });
  const std::string lane = real ? "float" : any([](const Element& e) { return e == DType::u64; }) ? "ulong" : "long";
  std::vector<std::string> operands;
  for (const ValueId input : node.inputs) {
    const std::string& name = known(input).name;
    operands.push_back(real ? to_real(graph_.type(input).element, scaling(input), name) : text("({}){}", lane, name));
  }
  const std::string number = text("n{}", known_.size());
  statements_ += text("  const {} {} = {};\n", lane, number, call(std::get<ir::Elementwise>(node.op), lane, operands));
  const Element& element = graph_.type(node.output).element;
  return real || element.quantized() ? from_real(node.output, "(float)" + number)
                                     : from_integer(element.dtype(), number);
}

// A function of one byte that the device might round differently is looked up instead.
void OutputStage::add_node(ir::NodeId id) {
  const Node& node = graph_.nodes()[id];
  std::optional<ValueId> root;
  std::vector<ir::NodeId> nodes{id};
  for (const ValueId input : node.inputs) {
    if (graph_.constant(input) && graph_.type(input).shape.elements() == 1) continue;
    const Known& operand = known(input);
    root =
        root.value_or(operand.root) == operand.root && !graph_.type(input).element.varies() ? operand.root : ir::kNone;
    nodes.append_range(operand.nodes);
  }
  std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  const DType dtype = graph_.type(node.output).dtype();
  const bool has_root = root.value_or(ir::kNone) != ir::kNone && !graph_.type(node.output).element.varies();
  std::string expression;
  if (has_root && is_inexact(std::get<ir::Elementwise>(node.op).fn)) {
    const Place table = lowering_.add_constant(backend::tabulate(graph_, nodes, *root));
    expression =
        from_memory(dtype, text("{}[(uchar){}]", kernel_.pointer(table, memory_type(dtype)), known(*root).name));
  } else {
    expression = compute(node);
  }
  Known& result = assign(node.output, expression);
  if (has_root) result = {result.name, *root, std::move(nodes)};
}

bool OutputStage::takes_vectors(size_t first) const {
  return std::ranges::all_of(operands_, [&](const Operand& operand) {
    return reshape_strides(shape_.sub(first), operand.strides.sub(first), {shape_.sub(first).elements()}).has_value();
  });
}

int64_t OutputStage::emit_flat() {
  std::vector<Shape> strides;
  for (const Operand& operand : operands_) strides.push_back(operand.strides);
  simplify(shape_, strides);
  for (size_t i = 0; i < strides.size(); ++i) operands_[i].strides = strides[i];
  const int lanes = shape_.back() > 2 && strides[0].back() == 1 ? 4 : 1;
  emit(lanes);
  return shape_.elements() / shape_.back() * ceil_div(shape_.back(), lanes);
}

void OutputStage::emit(size_t first, int lanes, int64_t run) {
  const Shape rows = shape_.sub(0, first);
  const Shape columns = shape_.sub(first);
  kernel_.define("LANES", lanes);
  kernel_.define("RESULT_ROWS", kernel_.size(rows.elements()));
  kernel_.define("RESULT_COLUMNS", kernel_.size(columns.elements()));

  std::string members;
  std::string parameters;
  std::string loads;
  std::string store;
  std::vector<std::string> arguments(lanes);
  for (size_t i = 0; i < operands_.size(); ++i) {
    Operand operand = operands_[i];
    const std::string type = memory_type(operand.dtype);
    const std::string pointer = kernel_.pointer(operand.place, type, i == 0 ? Access::write : Access::read);
    std::string at = kernel_.offset_of("row", rows, operand.strides.sub(0, first));
    Columns way{1, "0", true, true};
    if (lanes == 1) {
      at += " + " + kernel_.offset_of("column", columns, operand.strides.sub(first));
    } else {
      const int64_t step = reshape_strides(columns, operand.strides.sub(first), {columns.elements()}).value()[0];
      operand.strides = operand.strides.sub(0, first) + Shape{columns.elements() > 1 ? step : 0};
      way = Columns::of(kernel_, operand, i == 0 || operand.strides.back() != 0 ? lanes : 1, run);
      at += " + (int)column * " + way.step;
    }
    if (i == 0) {
      store = text("  global {}* to = {} + ({});\n", type, pointer, at);
      if (way.aligned) store += text("  *(global {}*)to = v;\n", vector_of(type, lanes));
      for (int lane = 0; lane < lanes && !way.aligned; ++lane)
        store += text("  if ({0} || {1} < count) to[{1} * {2}] = v.s{1};\n", way.whole ? 1 : 0, lane, way.step);
      continue;
    }
    members += text("{} s{}; ", vector_of(type, way.lanes), i);
    parameters += text(", {} s{}", register_type(operand.dtype), i);
    loads += text("  const int at{0} = {1};\n  sides.s{0} = {2};\n", i, at,
                  way.load(pointer, operand.dtype, text("at{}", i), "count"));
    for (int lane = 0; lane < lanes; ++lane)
      arguments[lane] +=
          ", " + from_memory(operand.dtype, text("sides.s{}{}", i, way.lanes > 1 ? text(".s{}", lane) : ""));
  }
  for (int lane = 0; lane < lanes; ++lane)
    arguments[lane] = text("STEP(element)(PASS, lead{}{})", lanes > 1 ? text(".s{}", lane) : "", arguments[lane]);

  const DType dtype = operands_[0].dtype;
  kernel_.add_code(text(R"(typedef {0} STEP(Lead);
typedef struct {{ {1}}} STEP(Sides);
INLINE {2} STEP(element)(ARGUMENTS, {3} lead{4}) {{
{5}  return {6};
}}
INLINE STEP(Sides) STEP(fetch)(ARGUMENTS, uint row, uint column, int count) {{
  STEP(Sides) sides = {{0}};
{7}  return sides;
}}
INLINE void STEP(finish)(ARGUMENTS, uint row, uint column, int count, STEP(Sides) sides, STEP(Lead) lead) {{
  const {8} v = ({8})({9});
{10}}}
)",
                        vector_of(lead_type_, lanes), "int none; " + members, memory_type(dtype), lead_type_,
                        parameters, statements_, to_memory(dtype, last_), loads, vector_of(memory_type(dtype), lanes),
                        join(arguments), store));
}

}  // namespace dunnock::opencl
