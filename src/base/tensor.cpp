#include "dunnock/tensor.hpp"

#include <cstdlib>
#include <cstring>

#include "base/text.hpp"
#include "base/watch.hpp"

namespace dunnock {

std::string to_string(DType type) {
  static constexpr std::array kNames{"float32", "float64", "float16", "bfloat16", "int8",   "uint8", "int16",
                                     "uint16",  "int32",   "uint32",  "int64",    "uint64", "bool",  "complex64"};
  return kNames.at(static_cast<size_t>(type));
}

Shape Shape::filled(size_t rank, int64_t value) {
  Shape shape;
  while (shape.size() < rank) shape.push_back(value);
  return shape;
}

void Shape::insert(size_t at, int64_t dim) {
  push_back(dim);
  std::rotate(begin() + at, end() - 1, end());
}

void Shape::erase(size_t at) {
  std::rotate(begin() + at, begin() + at + 1, end());
  pop_back();
}

int64_t Shape::elements() const {
  // Leaves room to multiply by an element's size, and to add such sizes, without overflow.
  constexpr int64_t kMost = sizeof(size_t) == 8 ? int64_t{1} << 48 : int64_t{1} << 28;
  int64_t product = 1;  // of the dimensions that are not 0, so that strides cannot overflow either
  bool none = false;
  for (const int64_t dim : *this) {
    if (dim < 0) fail("the shape {} has a negative dimension", *this);
    none |= dim == 0;
    if (__builtin_mul_overflow(product, std::max<int64_t>(dim, 1), &product) || product > kMost) {
      fail("the shape {} is too large", *this);
    }
  }
  return none ? 0 : product;
}

void Shape::refuse_rank() {
  fail<LimitError>("a tensor needs more than {} dimensions, which is the highest rank limit", kMaxRank);
}

std::string to_string(const Shape& shape) { return "[" + join(shape) + "]"; }

Tensor::Tensor(DType dtype, const Shape& shape) : dtype_(dtype), present_(true), shape_(shape) {
  constexpr size_t kCacheLine = 64;
  size_t room = bytes() + kCacheLine;
  Charge charge("a tensor", bytes());
  void* block = std::malloc(room);
  if (block == nullptr) fail<RunError>("out of memory for a {} tensor of shape {}", dtype, shape);
  owner_ = std::shared_ptr<void>(block, [charge = std::move(charge)](void* memory) mutable {
    std::free(memory);
    charge = {};  // a weak pointer may keep the deleter
  });
  data_ = std::align(kCacheLine, bytes(), block, room);
}

Tensor Tensor::zeros(DType dtype, const Shape& shape) {
  Tensor tensor(dtype, shape);
  std::memset(tensor.data(), 0, tensor.bytes());
  return tensor;
}

Tensor Tensor::clone() const {
  Tensor copy(dtype_, shape_);
  if (size() > 0) std::memcpy(copy.data(), data_, bytes());
  return copy;
}

void Tensor::require(DType dtype) const {
  dunnock::require<InputError>(dtype == dtype_, "the tensor holds {}, not {}", dtype_, dtype);
}

}  // namespace dunnock
