#include "import/tflite/packing.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ops/packed.hpp"

namespace dunnock::import::tflite {
namespace {

using fb::Storage;

std::vector<int32_t> read_positions(fb::Positions type, const void* table) {
  const auto copy = [](const auto* list) {
    return std::vector<int32_t>(items(list->values()).begin(), items(list->values()).end());
  };
  switch (table ? type : fb::Positions::NONE) {
    case fb::Positions::Ints: return copy(static_cast<const fb::Ints*>(table));
    case fb::Positions::Shorts: return copy(static_cast<const fb::Shorts*>(table));
    case fb::Positions::Bytes: return copy(static_cast<const fb::Bytes*>(table));
    default: fail("a compressed axis has no indices");
  }
}

/// A constant belongs to no graph, so a graph of its own serves to write down a recipe for one.
ir::Value bytes_in(ir::Graph& scratch, const ir::ConstantPtr& constant) {
  return scratch.add_constant({DType::u8, {static_cast<int64_t>(constant->bytes())}}, constant);
}

}  // namespace

SparseLayout::SparseLayout(const fb::Sparsity& table, const Shape& shape) : shape_(shape) {
  const Shape order = to_shape(items(table.order()));
  const Shape block_axes = to_shape(items(table.block_axes()));
  const auto& levels = items(table.levels());
  const Shape axes = ops::axis_range(0, std::ssize(shape) + std::ssize(block_axes));
  require(shape.elements() > 0 && levels.size() == order.size() && std::ranges::is_permutation(order, axes),
          "its sparse axes {} do not fit its shape {}", order, shape);

  // The sizes and strides of the axes that count blocks, and then of those within a block.
  Shape sizes = shape;
  Shape strides;
  for (size_t axis = 0; axis < shape.size(); ++axis) strides.push_back(shape.sub(axis + 1).elements());
  for (const int64_t blocked : block_axes) {
    const auto axis = static_cast<size_t>(blocked);
    const auto level = std::ranges::find(order, static_cast<int64_t>(sizes.size())) - order.begin();
    const int64_t block = levels[static_cast<uint32_t>(level)]->size();
    require(axis < shape.size() && block > 0 && sizes[axis] % block == 0,
            "sparse blocks of {} along axis {} do not fit its shape {}", block, blocked, shape);
    sizes.push_back(block);
    strides.push_back(strides[axis]);
    sizes[axis] /= block;
    strides[axis] *= block;
  }
  for (uint32_t level = 0; level < levels.size(); ++level) {
    const auto axis = static_cast<size_t>(order[level]);
    add_level(*levels[level], sizes[axis], strides[axis]);
  }
}

void SparseLayout::add_level(const fb::Level& table, int64_t size, int64_t stride) {
  Level& level = levels_.emplace_back(Level{.size = size, .stride = stride, .compressed = table.compressed()});
  if (!level.compressed) {
    stored_ = Shape{stored_, size}.elements();
    return;
  }
  level.segments = read_positions(table.segments_type(), table.segments());
  level.indices = read_positions(table.indices_type(), table.indices());
  require(std::ssize(level.segments) == stored_ + 1 && level.segments[0] == 0 &&
              std::ranges::is_sorted(level.segments) && level.segments.back() <= std::ssize(level.indices) &&
              std::ranges::all_of(level.indices, [&](int32_t index) { return index >= 0 && index < size; }),
          "its sparse indices do not fit its shape {}", shape_);
  stored_ = level.segments.back();
}

size_t SparseLayout::bytes() const {
  size_t count = 0;
  for (const Level& level : levels_) count += level.segments.size() + level.indices.size();
  return count * sizeof(int32_t);
}

std::pmr::vector<int64_t> SparseLayout::positions() const {
  std::pmr::vector<int64_t> parents(1, 0, working_memory());
  for (const Level& level : levels_) {
    std::pmr::vector<int64_t> children(working_memory());
    for (size_t parent = 0; parent < parents.size(); ++parent) {
      const int64_t end = level.compressed ? level.segments[parent + 1] : level.size;
      for (int64_t i = level.compressed ? level.segments[parent] : 0; i < end; ++i) {
        children.push_back(parents[parent] +
                           level.stride * (level.compressed ? level.indices[static_cast<size_t>(i)] : i));
      }
    }
    parents = std::move(children);
  }
  return parents;
}

ir::ConstantPtr densify(const ir::ConstantPtr& stored, DType dtype, SparseLayout layout) {
  const size_t bytes = ir::Type{dtype, layout.shape()}.bytes();
  return ir::Constant::lazy(Digest::unique(), bytes, [stored, dtype, layout = std::move(layout)] {
    const Tensor source = stored->load(dtype, {layout.stored_elements()});
    Tensor result = Tensor::zeros(dtype, layout.shape());
    const size_t size = size_of(dtype);
    const auto* next = static_cast<const std::byte*>(source.data());
    for (const int64_t position : layout.positions()) {
      std::memcpy(static_cast<std::byte*>(result.data()) + static_cast<size_t>(position) * size, next, size);
      next += size;
    }
    return result;
  });
}

std::string_view ggml_format(Storage storage) {
  switch (storage) {
    case Storage::GGML_Q4_0: return "q4_0";
    case Storage::GGML_Q4_1: return "q4_1";
    case Storage::GGML_Q8_0: return "q8_0";
    case Storage::GGML_Q8_1: return "q8_1";
    default: return {};
  }
}

std::pair<ir::Element, ir::ConstantPtr> read_ggml(const ir::ConstantPtr& blocks, std::string_view format,
                                                  const Shape& shape) {
  ir::Graph scratch;
  const auto [codes, scales, offsets] = ops::ggml_weights(bytes_in(scratch, blocks), format);
  require(shape.elements() == codes.elements() && !shape.empty() && shape.back() % codes.dim(1) == 0,
          "{} bytes of {} blocks do not fit its shape {}", blocks->bytes(), format, shape);
  if (offsets) return {DType::f32, (ops::convert(codes, DType::f32) * scales + offsets).constant()};

  // An element's scales are positive, so a block's sign goes into its integers. A whole byte may have no opposite.
  const auto factors = scales.reals();
  if (format.starts_with("q8") && std::ranges::any_of(factors, [](double scale) { return scale < 0; }))
    return {DType::f32, (ops::convert(codes, DType::f32) * scales).constant()};
  Quantization quantization{.zero_points = {0}, .axis = static_cast<int>(shape.size()) - 1, .block = codes.dim(1)};
  for (const double scale : factors) {
    quantization.scales.push_back(scale == 0 ? 1 : static_cast<float>(std::abs(scale)));
  }
  const ir::Value signs = ops::convert(ops::unary(Fn::sign, scales), DType::i8);
  return {ir::Element(DType::i8, std::move(quantization)), (codes * signs).constant()};
}

}  // namespace dunnock::import::tflite
