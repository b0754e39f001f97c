#include "formats/npy.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "terminal.hpp"

namespace dunnock::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
/// For each DType, in that order.
constexpr std::array<std::string_view, 14> kCodes{"f4", "f8", "f2", "bfloat16", "i1", "u1", "i2",
                                                  "u2", "i4", "u4", "i8",       "u8", "b1", "c8"};

[[noreturn]] void damaged() { refuse("its .npy header is damaged"); }

/// Removes the first `count` bytes of `file`, and returns them.
std::string_view take(std::string_view& file, size_t count) {
  if (count > file.size()) refuse("it is cut short");
  const std::string_view taken = file.substr(0, count);
  file.remove_prefix(count);
  return taken;
}

/// The header is a Python dictionary. This is all of it from the value of `key` on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t start = header.find_first_not_of(": ", header.find(':', header.find(key)));
  if (start == std::string_view::npos) damaged();
  return header.substr(start);
}

Shape parse_shape(std::string_view value) {
  if (!value.starts_with('(') || value.find(')') == std::string_view::npos) damaged();
  Shape shape;
  for (size_t at = 1; value[at = value.find_first_not_of(", L", at)] != ')';) {
    int64_t dim = 0;
    const auto [end, error] = std::from_chars(value.data() + at, value.data() + value.size(), dim);
    if (error != std::errc() || dim < 0) damaged();
    shape.push_back(dim);
    at = static_cast<size_t>(end - value.data());
  }
  return shape;
}

/// Copies elements whose first axis varies fastest.
void copy_from_fortran_order(const char* source, const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const size_t width = size_of(tensor.dtype());
  for (size_t from = 0, count = tensor.size(); from < count; ++from) {
    size_t to = 0;
    size_t rest = from;
    for (const int64_t dim : shape) {
      to = to * static_cast<size_t>(dim) + rest % static_cast<size_t>(dim);
      rest /= static_cast<size_t>(dim);
    }
    std::memcpy(static_cast<char*>(tensor.data()) + to * width, source + from * width, width);
  }
}

void swap_bytes(const Tensor& tensor) {
  const size_t width = size_of(tensor.dtype() == DType::c64 ? DType::f32 : tensor.dtype());
  char* bytes = static_cast<char*>(tensor.data());
  for (size_t at = 0, end = tensor.bytes(); at < end; at += width) std::reverse(bytes + at, bytes + at + width);
}

}  // namespace

Tensor decode_npy(std::string_view file) {
  if (!file.starts_with(kMagic)) refuse("it is not a .npy file");
  const char version = take(file, kMagic.size() + 2)[kMagic.size()];
  const std::string_view length_bytes = take(file, version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  const std::string_view header = take(file, length);

  const std::string_view descriptor = value_of(header, "descr");
  if (descriptor.starts_with('[')) refuse("it holds records, not numbers");
  const size_t close = descriptor.find(descriptor[0], 2);
  if (close == std::string_view::npos) damaged();
  const auto* code = std::ranges::find(kCodes, descriptor.substr(2, close - 2));
  if (code == kCodes.end()) refuse("its type is {}, which no model takes", descriptor.substr(0, close + 1));
  const auto dtype = static_cast<DType>(code - kCodes.begin());

  const Shape shape = parse_shape(value_of(header, "shape"));
  if (static_cast<uint64_t>(shape.elements()) > file.size() / size_of(dtype)) refuse("it is cut short");
  Tensor tensor(dtype, shape);
  if (value_of(header, "fortran_order").starts_with("True")) {
    copy_from_fortran_order(file.data(), tensor);
  } else {
    std::copy_n(file.data(), tensor.bytes(), static_cast<char*>(tensor.data()));
  }
  if (descriptor[1] == '>') swap_bytes(tensor);
  return tensor;
}

std::string encode_npy(const Tensor& tensor) {
  if (tensor.dtype() == DType::bf16) return encode_npy(to_float(tensor));
  constexpr size_t kAlignment = 64;
  constexpr size_t kPreamble = kMagic.size() + 4;  // with the version and the header's length
  std::string dims;
  for (const int64_t dim : tensor.shape()) dims += text("{}, ", dim);
  std::string header =
      text("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}", size_of(tensor.dtype()) == 1 ? '|' : '<',
           kCodes.at(static_cast<size_t>(tensor.dtype())), dims);
  header.append(kAlignment - 1 - (kPreamble + header.size()) % kAlignment, ' ') += '\n';
  std::string file(kMagic);
  file += {'\1', '\0', static_cast<char>(header.size() & 0xFFU), static_cast<char>(header.size() >> 8U)};
  return (file += header).append(static_cast<const char*>(tensor.data()), tensor.bytes());
}

}  // namespace dunnock::cli
