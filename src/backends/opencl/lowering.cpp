#include "backends/opencl/lowering.hpp"

#include "backend/report.hpp"
#include "base/watch.hpp"
#include "ir/nodes.hpp"
#include "ir/quantized.hpp"

namespace dunnock::opencl {
namespace {

Refusal fft_refusal(const Graph& graph, const Node& node, const Traits& /*traits*/) {
  const Shape& shape = graph.type(node.output).shape;
  return shape[shape.size() - 2] <= kLongestFft ? Refusal() : text("it transforms up to {} points", kLongestFft);
}

Refusal no_kernel(const Graph& /*graph*/, const Node& node, const Traits& /*traits*/) {
  return text("it has no kernel for {}", ir::name_of(node.op));
}

// Neither gets as far as being lowered.
const Lowerer kFft{fft_refusal, nullptr, nullptr};
const Lowerer kMissing{no_kernel, nullptr, nullptr};

struct Table {
  const Lowerer& operator()(const ir::Elementwise& /*op*/) const { return kElementwise; }
  const Lowerer& operator()(const ir::Conv& /*op*/) const { return kProduct; }
  const Lowerer& operator()(const ir::MatMul& /*op*/) const { return kProduct; }
  const Lowerer& operator()(const ir::Pool& /*op*/) const { return kPool; }
  const Lowerer& operator()(const ir::Resize& /*op*/) const { return kResize; }
  const Lowerer& operator()(const ir::Gather& /*op*/) const { return kGather; }
  const Lowerer& operator()(const ir::Scan& /*op*/) const { return kScan; }
  const Lowerer& operator()(const ir::Reduce& /*op*/) const { return kReduce; }
  const Lowerer& operator()(const ir::Softmax& /*op*/) const { return kRows; }
  const Lowerer& operator()(const ir::Normalize& /*op*/) const { return kRows; }
  const Lowerer& operator()(const ir::Attention& /*op*/) const { return kAttention; }
  const Lowerer& operator()(const ir::Fft& /*op*/) const { return kFft; }
  const Lowerer& operator()(const ir::TopK& /*op*/) const { return kSelection; }
  const Lowerer& operator()(const ir::Suppress& /*op*/) const { return kSelection; }
  /// Scatters, whose updates must be made in order. Movement never gets this far: the layout deals with it.
  template <class Other>
  const Lowerer& operator()(const Other& /*op*/) const {
    return kMissing;
  }
};

Refusal value_refusal(const Graph& graph, const Node& node, ValueId value, const Traits& traits) {
  const ir::Type& type = graph.type(value);
  const Element& element = type.element;
  // Packing may make each element a word.
  if (std::max<size_t>(type.bytes(), 4 * type.shape.elements()) > traits.largest_buffer)
    return text("{} is larger than the device's largest buffer", type);
  if (backend::only_moves(node.op)) return {};
  if (type.bytes() == 0) return "it has no kernel for empty data";
  if (type.dtype() == DType::f64 || type.dtype() == DType::c64) return text("it has no arithmetic on {}", type.dtype());
  if (!element.quantized()) return {};
  const bool is_parameter = ir::is_product(node.op) && value != node.inputs[0] && value != node.output;
  const bool elementwise = std::holds_alternative<ir::Elementwise>(node.op);
  if (is_parameter ? has_integer_sums(graph, node) || graph.constant(value) : elementwise && graph.constant(value))
    return {};
  const bool takes_scales = element.per_tensor() || (elementwise && element.quantization()->block == 0);
  return takes_scales && size_of(type.dtype()) <= 4 ? Refusal() : text("it has no kernel for {}", element);
}

Shape element_strides(const backend::View& view, const ir::Type& type) {
  Shape strides = broadcast_strides(type.shape, view.strides);
  for (int64_t& stride : strides) stride /= static_cast<int64_t>(size_of(type.dtype()));
  return strides;
}

}  // namespace

const Lowerer& lowerer_for(const ir::Op& op) { return std::visit(Table{}, op); }

Refusal refusal_of(const Graph& graph, const Node& node, const Traits& traits) {
  for (const ValueId input : node.inputs) {
    if (Refusal refusal = value_refusal(graph, node, input, traits)) return refusal;
  }
  if (Refusal refusal = value_refusal(graph, node, node.output, traits)) return refusal;
  return backend::only_moves(node.op) ? Refusal() : lowerer_for(node.op).refusal(graph, node, traits);
}

Refusal refuses_nothing(const Graph& /*graph*/, const Node& /*node*/, const Traits& /*traits*/) { return {}; }

bool any_strides(const Graph& /*graph*/, const Node& /*lead*/, ValueId /*value*/, const Shape& /*strides*/) {
  return true;
}

bool has_integer_sums(const Graph& graph, const Node& node) {
  return ir::has_integer_sums(node.op, ir::operand_types(graph, node));
}

bool is_depthwise(const Graph& graph, const Node& node) {
  const auto* conv = std::get_if<ir::Conv>(&node.op);
  const Shape& weights = graph.type(node.inputs[1]).shape;
  return conv != nullptr && conv->groups > 1 && conv->groups == weights[0] && weights[3] == 1;
}

Lowering::Lowering(const Graph& nodes, const Setting& setting, std::vector<Storage> storages, Precisions precisions)
    : graph(nodes),
      traits(setting.traits),
      setting_(setting),
      steps_{{}, std::move(storages), {}, {}, Slabs(setting.slab_bytes)},
      precisions_(std::move(precisions)) {
  steps_.residents.resize(steps_.storages.size());
  for (const int32_t storage : precisions_.narrowed) steps_.storages[storage].bytes /= 2;
}

void Lowering::lower(const Placement& placement) {
  poll(kWorkPerOperator);
  placement_ = &placement;
  placement.cluster ? lowerer_for(lead().op).lower(*this) : lower_copy(*this);
}

Operand Lowering::operand(const backend::View& view, const ir::Type& type) {
  const Storage& storage = steps_.storages[view.storage];
  if (storage.kind == Storage::Kind::constant && !steps_.residents[view.storage])
    upload(view.storage, graph.constant(storage.index));
  const bool narrowed = precisions_.narrowed.contains(view.storage);
  return {{view.storage, narrowed ? view.offset / 2 : view.offset},
          narrowed ? DType::f16 : type.dtype(),
          element_strides(view, type)};
}

Factors Lowering::factors() const {
  const auto found = precisions_.factors.find(lead().output);
  return found == precisions_.factors.end() ? Factors::floats : found->second;
}

int32_t Lowering::add_storage(Storage::Kind kind, size_t bytes) {
  steps_.storages.push_back({kind, ir::kNone, bytes});
  steps_.residents.emplace_back();
  return static_cast<int32_t>(steps_.storages.size() - 1);
}

bool Lowering::make_resident(int32_t storage, const Digest& digest) {
  bool is_new = false;
  steps_.residents[storage] =
      std::static_pointer_cast<const Resident>(setting_.weights.get(Digest::of(setting_.context, digest), [&] {
        is_new = true;
        return steps_.slabs.reserve(steps_.storages[storage].bytes);
      }));
  return is_new;
}

void Lowering::upload(int32_t storage, const ir::ConstantPtr& constant) {
  if (!make_resident(storage, constant->digest())) return;
  steps_.uploads.push_back(
      {storage, [constant] { return constant->load(DType::u8, {static_cast<int64_t>(constant->bytes())}); }});
}

Place Lowering::add_constant(const ir::ConstantPtr& constant) {
  const int32_t storage = add_storage(Storage::Kind::constant, constant->bytes());
  upload(storage, constant);
  return {storage};
}

Place Lowering::add_derived(ValueId value, const Digest& form, size_t bytes,
                            const std::function<Kernel(Place, const Operand&)>& transform) {
  const ir::Type& type = graph.type(value);
  const ir::ConstantPtr& constant = graph.constant(value);
  const Place place{add_storage(constant ? Storage::Kind::constant : Storage::Kind::arena, bytes)};
  if (!constant) {
    Step step{transform(place, operand(value)), {{.kind = "pack"}, lead().sources}};
    step.report.info.kernel = step.kernel.name;
    step.report.info.bytes = static_cast<int64_t>(type.bytes() + bytes);
    steps_.list.push_back(std::move(step));
  } else if (make_resident(place.storage, Digest::of(constant->digest(), type, form))) {
    Kernel kernel = transform(place, {{kStaging}, type.dtype(), element_strides(placement_->view(graph, value), type)});
    steps_.uploads.push_back({place.storage, [constant, type] { return constant->load(type.dtype(), type.shape); },
                              std::move(kernel), type.bytes()});
  }
  return place;
}

Place Lowering::index_error() {
  if (steps_.status == ir::kNone) steps_.status = add_storage(Storage::Kind::output, sizeof(IndexError));
  return {steps_.status};
}

void Lowering::add_step(Kernel kernel) {
  Step step{std::move(kernel), backend::describe(graph, *placement_)};
  step.report.info.kernel = step.kernel.name + (placement_->cluster ? backend::epilogue_names(graph, cluster()) : "");
  steps_.list.push_back(std::move(step));
}

}  // namespace dunnock::opencl
