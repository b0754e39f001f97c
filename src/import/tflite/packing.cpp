#include "import/tflite/packing.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace dunnock::import::tflite {
namespace {

using fb::Storage;

Tensor load_bytes(const ir::Constant& constant) {
  return constant.load(DType::u8, {static_cast<int64_t>(constant.bytes())});
}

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

/// 32 weights: a float16 scale, for Q4_1 a float16 offset, and then the integers.
class GgmlBlock {
 public:
  static constexpr size_t kWeights = 32;

  static size_t bytes(Storage storage) {
    return header(storage) + (storage == Storage::GGML_Q8_0 ? kWeights : kWeights / 2);
  }
  GgmlBlock(Storage storage, const void* blocks, size_t index)
      : storage_(storage), data_(static_cast<const uint8_t*>(blocks) + index * bytes(storage)) {}

  float scale() const { return half(0); }
  float offset() const { return half(1); }
  int weight(size_t i) const {
    const uint8_t* integers = data_ + header(storage_);
    if (storage_ == Storage::GGML_Q8_0) return static_cast<int8_t>(integers[i]);
    // The low halves of the bytes hold the first 16.
    const int nibble = i < kWeights / 2 ? integers[i] % 16 : integers[i - kWeights / 2] / 16;
    return storage_ == Storage::GGML_Q4_0 ? nibble - 8 : nibble;
  }

 private:
  static size_t header(Storage storage) { return sizeof(Half) * (storage == Storage::GGML_Q4_1 ? 2 : 1); }
  float half(size_t index) const {
    Half value{};
    std::memcpy(&value, data_ + index * sizeof value, sizeof value);
    return static_cast<float>(value);
  }

  Storage storage_;
  const uint8_t* data_;
};

/// An element's scales are positive, so a block's sign goes into its integers.
int8_t signed_weight(const GgmlBlock& block, size_t i) {
  const int sign = (block.scale() > 0 ? 1 : 0) - (block.scale() < 0 ? 1 : 0);
  return static_cast<int8_t>(std::min<int>(sign * block.weight(i), std::numeric_limits<int8_t>::max()));
}

float real_weight(const GgmlBlock& block, size_t i) {
  return block.scale() * static_cast<float>(block.weight(i)) + block.offset();
}

template <class T>
ir::ConstantPtr decode_blocks(const ir::ConstantPtr& blocks, Storage storage, int64_t count,
                              T (*decode)(const GgmlBlock&, size_t)) {
  return ir::Constant::lazy(Digest::of(blocks->digest(), storage), ir::Type{dtype_of<T>(), {count}}.bytes(), [=] {
    const Tensor packed = load_bytes(*blocks);
    Tensor result(dtype_of<T>(), {count});
    const std::span<T> weights = result.values<T>();
    for (size_t first = 0; first < weights.size(); first += GgmlBlock::kWeights) {
      const GgmlBlock block(storage, packed.data(), first / GgmlBlock::kWeights);
      for (size_t i = 0; i < GgmlBlock::kWeights; ++i) weights[first + i] = decode(block, i);
    }
    return result;
  });
}

}  // namespace

ir::ConstantPtr unpack_bits(const ir::ConstantPtr& packed, int bits, DType dtype, int64_t count) {
  return ir::Constant::lazy(Digest::of(packed->digest(), bits, dtype, count), static_cast<size_t>(count), [=] {
    const Tensor source = load_bytes(*packed);
    Tensor result(dtype, {count});
    const auto* in = static_cast<const uint8_t*>(source.data());
    auto* out = static_cast<uint8_t*>(result.data());
    const int mask = (1 << bits) - 1;
    const int sign = is_unsigned(dtype) ? 0 : 1 << (bits - 1);
    for (int64_t i = 0, bit = 0; i < count; ++i, bit += bits) {
      out[i] = static_cast<uint8_t>((((in[bit / 8] >> (bit % 8)) & mask) ^ sign) - sign);
    }
    return result;
  });
}

SparseLayout::SparseLayout(const fb::Sparsity& table, const Shape& shape) : shape_(shape) {
  const Shape order = to_shape(items(table.order()));
  const Shape block_axes = to_shape(items(table.block_axes()));
  const auto& levels = items(table.levels());
  Shape axes;
  for (size_t axis = 0; axis < shape.size() + block_axes.size(); ++axis) axes.push_back(static_cast<int64_t>(axis));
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

std::vector<int64_t> SparseLayout::positions() const {
  std::vector<int64_t> parents{0};
  for (const Level& level : levels_) {
    std::vector<int64_t> children;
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
    const Tensor source = load_bytes(*stored);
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

bool is_ggml(Storage storage) {
  return storage == Storage::GGML_Q4_0 || storage == Storage::GGML_Q4_1 || storage == Storage::GGML_Q8_0;
}

std::pair<ir::Element, ir::ConstantPtr> read_ggml(const BlobPtr& blob, std::span<const std::byte> bytes,
                                                  Storage storage, const Shape& shape) {
  constexpr int64_t kBlock = GgmlBlock::kWeights;
  const int64_t count = shape.elements();
  const size_t blocks = bytes.size() / GgmlBlock::bytes(storage);
  require(count > 0 && !shape.empty() && shape.back() % kBlock == 0 && std::cmp_equal(blocks, count / kBlock),
          "{} bytes of {} blocks do not fit its shape {}", bytes.size(), fb::EnumNameStorage(storage), shape);
  const ir::ConstantPtr packed = ir::Constant::in(blob, bytes);
  if (storage == Storage::GGML_Q4_1) return {DType::f32, decode_blocks(packed, storage, count, real_weight)};

  Quantization quantization{.zero_points = {0}, .axis = static_cast<int>(shape.size()) - 1, .block = kBlock};
  for (size_t i = 0; i < blocks; ++i) {
    const float scale = std::abs(GgmlBlock(storage, bytes.data(), i).scale());
    quantization.scales.push_back(scale == 0 ? 1 : scale);
  }
  return {ir::Element(DType::i8, std::move(quantization)), decode_blocks(packed, storage, count, signed_weight)};
}

}  // namespace dunnock::import::tflite
