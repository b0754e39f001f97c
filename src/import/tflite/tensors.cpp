#include "import/tflite/tensors.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "import/tflite/packing.hpp"
#include "ir/evaluate.hpp"
#include "ops/packed.hpp"

namespace dunnock::import::tflite {
namespace {

using fb::Storage;

struct Format {
  Storage storage;
  DType dtype;
  int packed_bits = 0;  ///< For a type that is narrower than a byte, and is widened to one.
};

constexpr std::array kFormats = std::to_array<Format>({
    {Storage::FLOAT32, DType::f32},   {Storage::FLOAT64, DType::f64},        {Storage::FLOAT16, DType::f16},
    {Storage::BFLOAT16, DType::bf16}, {Storage::COMPLEX64, DType::c64},      {Storage::BOOL, DType::boolean},
    {Storage::INT8, DType::i8},       {Storage::INT16, DType::i16},          {Storage::INT32, DType::i32},
    {Storage::INT64, DType::i64},     {Storage::UINT8, DType::u8},           {Storage::UINT16, DType::u16},
    {Storage::UINT32, DType::u32},    {Storage::UINT64, DType::u64},         {Storage::RESOURCE, DType::i32},
    {Storage::INT4, DType::i8, 4},    {Storage::CIRCLE_UINT4, DType::u8, 4}, {Storage::UINT4, DType::u8, 4},
    {Storage::INT2, DType::i8, 2},
});

Format format_of(Storage storage, bool circle) {
  const bool exists = circle ? storage < Storage::INT2 : storage >= Storage::FLOAT32;
  const std::string_view name = exists ? fb::EnumNameStorage(storage) : "";
  require<UnsupportedError>(!name.empty(), "tensors of type {}", static_cast<int>(storage));
  const auto* format = std::ranges::find(kFormats, storage, &Format::storage);
  require<UnsupportedError>(format != kFormats.end(), "{} tensors", name);
  return *format;
}

/// The tensor's elements in row-major order, or null if the file has none.
ir::ConstantPtr read_data(const Source& source, const fb::Tensor& table, const Format& format, const Shape& shape) {
  const auto bytes = source.buffer(table.buffer());
  std::optional<SparseLayout> sparse;
  if (table.sparsity()) source.count(sparse.emplace(*table.sparsity(), shape).bytes());
  if (bytes.empty() && !sparse) return nullptr;

  const int64_t count = sparse ? sparse->stored_elements() : shape.elements();
  const size_t needed = format.packed_bits ? static_cast<size_t>(ceil_div(count, 8 / format.packed_bits))
                                           : ir::Type{format.dtype, {count}}.bytes();
  require(bytes.size() >= needed, "it has {} bytes of data, and its shape {} needs {}", bytes.size(), shape, needed);
  ir::ConstantPtr data = ir::Constant::in(source.outline(), bytes.first(needed));
  if (format.packed_bits) data = ops::widen_packed(data, format.packed_bits, count, format.dtype);
  return sparse ? densify(data, format.dtype, std::move(*sparse)) : data;
}

/// The contents of a tensor that holds another's scales or zero points.
std::vector<float> read_parameters(const Source& source, const fb::Subgraph& subgraph, int32_t index) {
  require(index >= 0 && std::cmp_less(index, subgraph.tensors()->size()),
          "its quantization is in tensor {}, which the model does not have", index);
  const fb::Tensor& table = *subgraph.tensors()->Get(static_cast<uint32_t>(index));
  const Format format = format_of(table.storage(), source.circle());
  const Shape shape = to_shape(items(table.shape()));
  const ir::ConstantPtr data = read_data(source, table, format, shape);
  require(data != nullptr, "its quantization is in tensor {}, which is not constant", index);
  source.count(ir::Type{DType::f64, shape}.bytes());
  const Tensor reals = ir::convert(data->load(format.dtype, shape), format.dtype, DType::f32);
  return {reals.values<float>().begin(), reals.values<float>().end()};
}

int32_t to_zero_point(double value) {
  require(value >= std::numeric_limits<int32_t>::min() && value <= std::numeric_limits<int32_t>::max(),
          "its zero point {} is out of range", value);
  return static_cast<int32_t>(value);
}

Quantization read_blocks(const Source& source, const fb::Subgraph& subgraph, const fb::Scaling& scaling, size_t rank) {
  const fb::Blocks* blocks = source.circle() ? scaling.scheme_as_CircleBlocks() : scaling.scheme_as_TfliteBlocks();
  require<UnsupportedError>(blocks && items(blocks->shape()).size() == 0, "quantization scheme {}",
                            static_cast<int>(scaling.scheme_type()));
  require(rank > 0 && blocks->size() > 0, "it cannot be quantized in blocks of {}", blocks->size());
  Quantization quantization{.scales = read_parameters(source, subgraph, blocks->scales()),
                            .axis = static_cast<int>(rank) - 1,
                            .block = blocks->size()};
  if (blocks->zero_points() != kAbsent) {
    for (const float value : read_parameters(source, subgraph, blocks->zero_points())) {
      quantization.zero_points.push_back(to_zero_point(value));
    }
  }
  return quantization;
}

ir::Element read_element(const Source& source, const fb::Subgraph& subgraph, const fb::Tensor& table, DType dtype) {
  const fb::Scaling* scaling = table.scaling();
  if (!scaling || !is_integer(dtype)) return dtype;
  const size_t rank = items(table.shape()).size();
  Quantization quantization;
  if (scaling->scheme_type() != fb::Scheme::NONE) {
    quantization = read_blocks(source, subgraph, *scaling, rank);
  } else {
    source.count((size_t{items(scaling->scales()).size()} + items(scaling->zero_points()).size()) * sizeof(int64_t));
    quantization.scales.assign(items(scaling->scales()).begin(), items(scaling->scales()).end());
    // Writers do not all align these to 8 bytes.
    std::vector<int64_t> zero_points(items(scaling->zero_points()).size());
    std::copy_n(items(scaling->zero_points()).Data(), std::span(zero_points).size_bytes(),
                reinterpret_cast<uint8_t*>(zero_points.data()));
    for (const int64_t value : zero_points) {
      quantization.zero_points.push_back(to_zero_point(static_cast<double>(value)));
    }
    // Some converters give a bias the quantized axis of its weights.
    quantization.axis = rank > 1 && !quantization.per_tensor() ? scaling->axis() : 0;
    if (quantization.scales.empty() || quantization.scales == std::vector{0.0F}) return dtype;
  }
  // A channel that is all zeros may have a scale of zero.
  std::ranges::replace(quantization.scales, 0.0F, std::numeric_limits<float>::min());
  if (quantization.zero_points.empty()) quantization.zero_points = {0};
  return {dtype, std::move(quantization)};
}

void read_contents(const Source& source, const fb::Subgraph& subgraph, const fb::Tensor& table, TensorDef& tensor) {
  require<UnsupportedError>(!source.circle() || table.circle_compression() == 0, "compressed weights");
  if (const std::string_view ggml = ggml_format(table.storage()); source.circle() && !ggml.empty()) {
    source.count(source.buffer(table.buffer()).size() / 2);  // for its scales
    std::tie(tensor.type.element, tensor.constant) =
        read_ggml(ir::Constant::in(source.outline(), source.buffer(table.buffer())), ggml, tensor.type.shape);
    return;
  }
  const Format format = format_of(table.storage(), source.circle());
  tensor.type.element = read_element(source, subgraph, table, format.dtype);
  tensor.constant = read_data(source, table, format, tensor.type.shape);
  require<UnsupportedError>(tensor.constant || !format.packed_bits, "{}-bit activations", format.packed_bits);
}

}  // namespace

TensorDef read_tensor(const Source& source, const fb::Subgraph& subgraph, const fb::Tensor& table) {
  TensorDef tensor{.type = {.shape = to_shape(items(table.shape()))}, .signature = to_shape(items(table.signature()))};
  if (tensor.signature.size() != tensor.type.shape.size()) tensor.signature = tensor.type.shape;
  for (int64_t& dim : tensor.signature) dim = std::max<int64_t>(dim, -1);
  std::ranges::replace(tensor.type.shape, -1, 1);
  tensor.has_rank = table.has_rank() || !tensor.type.shape.empty();
  try {
    read_contents(source, subgraph, table, tensor);
  } catch (const UnsupportedError& error) {
    tensor.unsupported = error.what();  // It only matters if the tensor is used.
  }
  if (tensor.constant || tensor.has_rank) tensor.type.validate();
  return tensor;
}

}  // namespace dunnock::import::tflite
