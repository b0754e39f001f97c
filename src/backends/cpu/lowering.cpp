#include "backends/cpu/lowering.hpp"

#include "backend/report.hpp"
#include "backends/cpu/mixed.hpp"
#include "base/strided.hpp"
#include "ir/nodes.hpp"
#include "ir/quantized.hpp"
#include "kernels/movement.hpp"
#include "kernels/space.hpp"

namespace dunnock::cpu {
namespace {

struct Table {
  const Lowerer& operator()(const ir::Elementwise& /*op*/) const { return kElementwise; }
  const Lowerer& operator()(const ir::Conv& /*op*/) const { return kProduct; }
  const Lowerer& operator()(const ir::MatMul& /*op*/) const { return kProduct; }
  const Lowerer& operator()(const ir::Pool& /*op*/) const { return kPool; }
  const Lowerer& operator()(const ir::Resize& /*op*/) const { return kResize; }
  const Lowerer& operator()(const ir::Reduce& /*op*/) const { return kReduce; }
  const Lowerer& operator()(const ir::Gather& /*op*/) const { return kGather; }
  const Lowerer& operator()(const ir::Softmax& /*op*/) const { return kSoftmax; }
  const Lowerer& operator()(const ir::Normalize& /*op*/) const { return kNormalize; }
  const Lowerer& operator()(const ir::Attention& /*op*/) const { return kAttention; }
  const Lowerer& operator()(const ir::Fft& /*op*/) const { return kFft; }
  const Lowerer& operator()(const ir::Scan& /*op*/) const { return kScan; }
  const Lowerer& operator()(const ir::TopK& /*op*/) const { return kTopK; }
  /// Scatters and suppression. Movement never gets this far: the layout deals with it.
  template <class Other>
  const Lowerer& operator()(const Other& /*op*/) const {
    return kAlgorithm;
  }
};

std::vector<bool> find_roundable(const Graph& graph, const Settings& settings) {
  if (settings.precision != Precision::fp16) return {};
  std::vector<bool> roundable(graph.nodes().size());
  std::vector<ValueId> quantized;
  for (ir::NodeId id = 0; id < std::ssize(roundable); ++id) {
    const Node& node = graph.nodes()[id];
    roundable[id] = ir::is_product(node.op) && backend::matrix_weights(graph, node) >= settings.many_weights;
    if (backend::quantizes(graph, node) || mixed_form(graph, node) == Mixed::dynamic) quantized.push_back(node.output);
  }
  for (const ir::NodeId id : graph.ancestors(quantized, [](ValueId) { return false; })) roundable[id] = false;
  return roundable;
}

}  // namespace

const Lowerer& lowerer_for(const ir::Op& op) { return std::visit(Table{}, op); }

Lowering::Lowering(const Settings& settings, const Graph& nodes, backend::WeightStore& store, OverflowCheck& check,
                   std::vector<Storage> storages)
    : kernels(settings.kernels),
      team(settings.team),
      precision(settings.precision),
      graph(nodes),
      weights(store),
      overflow(check),
      steps_{{}, std::move(storages)},
      roundable_(find_roundable(nodes, settings)) {
  steps_.constants.resize(steps_.storages.size());
}

void Lowering::lower(const Placement& placement) {
  placement_ = &placement;
  placement.cluster ? lowerer_for(lead().op).lower(*this) : lower_copy();
}

void Lowering::lower_copy() {
  const ir::Type& type = placement_->copied;
  const View& to = placement_->results[0];
  const View& from = placement_->reads[0];
  add({kernels::make_copy(kernels, type.shape, to.strides, from.strides, size_of(type.dtype())),
       {bind(to), bind(from)},
       1,
       backend::describe(graph, *placement_)});
}

Binding Lowering::bind(ValueId value) { return bind(view(value)); }

Binding Lowering::bind(const View& view) {
  const Storage& storage = steps_.storages[view.storage];
  if (storage.kind == Storage::Kind::constant && !steps_.constants[view.storage]) {
    steps_.constants[view.storage] = weights.copy_of(graph, storage.index);
  }
  return {view.storage, view.offset};
}

Binding Lowering::add_constant(backend::WeightStore::Handle data) {
  steps_.storages.push_back({Storage::Kind::constant, ir::kNone, 0});
  steps_.constants.push_back(std::move(data));
  return {static_cast<int32_t>(steps_.storages.size() - 1), 0};
}

Binding Lowering::add_temporary(size_t bytes) {
  const Binding binding = add_constant(nullptr);
  steps_.storages.back() = {Storage::Kind::arena, 0, bytes};
  return binding;
}

void Lowering::add_step(std::unique_ptr<kernels::Operator> op, std::vector<Binding> operands, size_t results) {
  op->name += backend::epilogue_names(graph, cluster());
  add({std::move(op), std::move(operands), results, backend::describe(graph, *placement_)});
}

void Lowering::add_preparation(std::unique_ptr<kernels::Operator> op, std::vector<Binding> operands) {
  Step step{std::move(op), std::move(operands), 1, {{.kind = "pack"}, lead().sources}};
  step.report.info.bytes = 2 * static_cast<int64_t>(steps_.storages[step.operands[0].storage].bytes);
  add(std::move(step));
}

// The arena has room past its end for a kernel that reads whole vectors. The caller's memory and constants have none.
void Lowering::add(Step step) {
  for (size_t i = step.results; i < step.operands.size(); ++i) {
    const Storage storage = steps_.storages[step.operands[i].storage];
    if (!step.op->access[i].overreads || storage.kind == Storage::Kind::arena) continue;
    const Binding spare = add_temporary(storage.bytes);
    const auto bytes = static_cast<int64_t>(storage.bytes);
    add({kernels::make_copy(kernels, {bytes}, {1}, {1}, 1),
         {spare, {step.operands[i].storage, 0}},
         1,
         {{.kind = "copy", .bytes = 2 * bytes}, step.report.sources}});
    step.operands[i].storage = spare.storage;
  }
  step.report.info.kernel = step.op->name;
  steps_.list.push_back(std::move(step));
}

bool is_native(const Element& element) {
  return element == DType::f32 || (ir::is_summable(element) && element.dtype() != DType::u16);
}

std::optional<kernels::Image> as_image(const ir::Type& type, const Shape& strides) {
  const Shape& shape = type.shape;
  const size_t rank = shape.size();
  const size_t leading = kernels::row_axes(rank);
  Shape rows = shape.sub(0, leading);
  Shape row_strides = strides.sub(0, leading);
  simplify(rows, {&row_strides, 1});
  kernels::Image image{type.dtype(), rank == 4 ? shape[0] : 1, rank == 4 ? shape[1] : rows[0],
                       rank >= 4 ? shape[rank - 2] : 1, shape.back()};
  if (rows.size() > 1 || (image.channels > 1 && strides.back() != image.element_size())) return {};
  image.pixel_stride = image.width > 1 ? strides[rank - 2] : rows[0] > 1 ? row_strides[0] : image.pixel_bytes();
  image.row_stride = rows[0] > 1 ? row_strides[0] : image.width * image.pixel_stride;
  if (image.pixel_stride <= 0 || image.row_stride <= 0) return {};
  return image;
}

std::optional<kernels::Image> as_matrix(const ir::Type& type, const Shape& strides) {
  return as_image({type.element, type.shape.sub(type.shape.size() - 2)}, strides.sub(strides.size() - 2));
}

kernels::Rounding rounding_for(const Element& element) {
  if (!element.quantized()) return {};
  const auto [lo, hi] = range_of(element.dtype());
  const int32_t zero = element.zero_point();
  return {ir::step_factor(element.scale()), static_cast<float>(lo - zero), static_cast<float>(hi - zero), zero};
}

}  // namespace dunnock::cpu
