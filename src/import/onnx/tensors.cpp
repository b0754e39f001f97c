#include "import/onnx/tensors.hpp"

#include <array>
#include <charconv>
#include <cstring>

#include "ops/packed.hpp"

namespace dunnock::import::onnx {
namespace {

using ir::Constant;
using ir::ConstantPtr;

constexpr int64_t kExternal = 1;

constexpr std::array<DataType, 29> kDataTypes{{
    {"undefined", {}},        {"float32", DType::f32},   {"uint8", DType::u8},
    {"int8", DType::i8},      {"uint16", DType::u16},    {"int16", DType::i16},
    {"int32", DType::i32},    {"int64", DType::i64},     {"string", {}},
    {"bool", DType::boolean}, {"float16", DType::f16},   {"float64", DType::f64},
    {"uint32", DType::u32},   {"uint64", DType::u64},    {"complex64", DType::c64},
    {"complex128", {}},       {"bfloat16", DType::bf16}, {"float8e4m3fn", {}},
    {"float8e4m3fnuz", {}},   {"float8e5m2", {}},        {"float8e5m2fnuz", {}},
    {"uint4", DType::u8, 4},  {"int4", DType::i8, 4},    {"float4e2m1", {}},
    {"float8e8m0", {}},       {"uint2", DType::u8, 2},   {"int2", DType::i8, 2},
    {"float6e2m3", {}},       {"float6e3m2", {}},
}};

void require_size(size_t stored, size_t needed) {
  require(stored == needed, "it has {} bytes of data where its shape needs {}", stored, needed);
}

/// The low `width` bytes of each value.
ConstantPtr from_integers(const std::vector<int64_t>& values, size_t width, size_t bytes) {
  require_size(values.size() * width, bytes);
  const Tensor data(DType::u8, {static_cast<int64_t>(bytes)});
  auto* out = static_cast<char*>(data.data());
  for (size_t i = 0; i < values.size(); ++i) std::memcpy(out + i * width, &values[i], width);
  return Constant::of(data);
}

size_t parse_size(std::string_view key, std::string_view digits) {
  size_t value = 0;
  const char* const end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value);
  require(error == std::errc() && stop == end, "the {} of its external data, '{}', is not a size", key, digits);
  return value;
}

/// `indices` has a flat position for each value, or a row of coordinates.
Tensor densify(const ir::Type& type, const Stored& values, const Stored& indices) {
  const Tensor entries = values.constant->load(type.dtype(), values.type.shape);
  const Tensor places = indices.constant->load(DType::i64, indices.type.shape);
  const Shape limits = places.shape().size() == 1 ? Shape{type.shape.elements()} : type.shape;
  Tensor result = Tensor::zeros(type.dtype(), type.shape);
  const size_t width = size_of(type.dtype());
  const int64_t* next = places.values<const int64_t>().data();
  for (size_t i = 0; i < entries.size(); ++i) {
    int64_t position = 0;
    for (const int64_t limit : limits) {
      require(*next >= 0 && *next < limit, "index {} is outside a sparse tensor of shape {}", *next, type.shape);
      position = position * limit + *next++;
    }
    std::memcpy(static_cast<char*>(result.data()) + static_cast<size_t>(position) * width,
                static_cast<const char*>(entries.data()) + i * width, width);
  }
  return result;
}

}  // namespace

DType DataType::dtype() const {
  if (!held_as) fail<UnsupportedError>("tensors of type {} are not supported", name);
  return *held_as;
}

const DataType& data_type(int64_t code) {
  static constexpr DataType kUnknown{"unknown", {}};
  return code >= 0 && code < std::ssize(kDataTypes) ? kDataTypes[static_cast<size_t>(code)] : kUnknown;
}

Stored Stored::of(const Tensor& tensor) {
  return {&*std::ranges::find(kDataTypes, tensor.dtype(), &DataType::held_as),
          {tensor.dtype(), tensor.shape()},
          Constant::of(tensor)};
}

Stored TensorReader::dense(const Message& tensor) try {
  const DataType& declared = data_type(tensor.integer(TensorProto::kDataType));
  if (!declared.held_as) return {&declared, {}, nullptr};
  const ir::Type type{declared.dtype(), to_shape(tensor.integers(TensorProto::kDims))};
  type.validate();
  const int bits = declared.narrow_bits;
  if (bits == 0) return {&declared, type, data_of(tensor, type.dtype(), type.bytes())};
  const ConstantPtr packed = data_of(tensor, DType::u8, ceil_div(type.bytes(), static_cast<size_t>(8 / bits)));
  return {&declared, type, ops::widen_packed(packed, bits, type.shape.elements(), type.dtype())};
} catch (const Error&) {
  rethrow_within(text("tensor '{}'", tensor.bytes(TensorProto::kName)));
}

Stored TensorReader::sparse(const Message& tensor) {
  Stored values = dense(tensor.message(SparseTensorProto::kValues));
  if (!values.constant) return values;
  const Stored indices = dense(tensor.message(SparseTensorProto::kIndices));
  const ir::Type type{values.type.element, to_shape(tensor.integers(SparseTensorProto::kDims))};
  type.validate();
  const int64_t count = values.type.shape.elements();
  require(indices.constant && indices.type.dtype() == DType::i64 &&
              (indices.type.shape == Shape{count} || indices.type.shape == Shape{count, std::ssize(type.shape)}),
          "a sparse tensor of shape {} with {} values cannot have indices {}", type.shape, count, indices.type);
  return {values.declared, type,
          Constant::lazy(Digest::unique(), type.bytes(), [=] { return densify(type, values, indices); })};
}

std::vector<BlobPtr> TensorReader::blobs() const {
  std::vector<BlobPtr> blobs{model_.blob()};
  for (const auto& file : files_) blobs.push_back(file.second);
  return blobs;
}

ConstantPtr TensorReader::data_of(const Message& tensor, DType dtype, size_t bytes) {
  if (tensor.integer(TensorProto::kDataLocation) == kExternal) return external(tensor, bytes);
  std::vector<std::string_view> runs;
  if (tensor.has(TensorProto::kRawData)) {
    runs = {tensor.bytes(TensorProto::kRawData)};
  } else if (dtype == DType::f32 || dtype == DType::c64 || dtype == DType::f64) {
    runs = tensor.reals(dtype == DType::f64 ? TensorProto::kDoubleData : TensorProto::kFloatData);
  } else {
    const auto wide = dtype == DType::i64 ? TensorProto::kInt64Data : TensorProto::kUint64Data;
    const bool is_wide = dtype == DType::i64 || dtype == DType::u32 || dtype == DType::u64;
    return from_integers(tensor.integers(is_wide ? wide : TensorProto::kInt32Data), size_of(dtype), bytes);
  }
  if (runs.size() == 1) {
    require_size(runs[0].size(), bytes);
    return Constant::in(model_, std::as_bytes(std::span(runs[0])));
  }
  const std::string joined =
      join(runs, "", [&](std::string_view run) { return model_.contents(std::as_bytes(std::span(run))); });
  require_size(joined.size(), bytes);
  return Constant::of(Tensor(DType::u8, {std::ssize(joined)}, joined.data()));
}

ConstantPtr TensorReader::external(const Message& tensor, size_t bytes) {
  std::string location;
  size_t offset = 0;
  for (const std::string_view item : tensor.list(TensorProto::kExternalData)) {
    const Message entry(item);
    const std::string_view key = entry.bytes(EntryProto::kKey);
    const std::string_view value = entry.bytes(EntryProto::kValue);
    if (key == "location") location = value;
    if (key == "offset") offset = parse_size(key, value);
    if (key == "length") require_size(parse_size(key, value), bytes);
  }
  try {
    const BlobPtr& file = open(location);
    const size_t size = file->size();
    require(offset <= size && bytes <= size - offset, "it has {} bytes, too few for {} at offset {}", size, bytes,
            offset);
    return Constant::in(file, {offset, bytes});
  } catch (const Error&) {
    rethrow_within(text("external data '{}'", location));
  }
}

const BlobPtr& TensorReader::open(const std::string& location) {
  if (!folder_) fail("a model that is loaded from memory cannot read other files; load it by its path");
  const std::filesystem::path path = file_within(*folder_, location);
  BlobPtr& file = files_[path];
  if (!file) file = Blob::open(path);
  return file;
}

}  // namespace dunnock::import::onnx
