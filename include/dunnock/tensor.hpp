// Element types, shapes and tensors.
#pragma once

#include <algorithm>
#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "dunnock/error.hpp"

namespace dunnock {

enum class DType : uint8_t { f32, f64, f16, bf16, i8, u8, i16, u16, i32, u32, i64, u64, boolean, c64 };

/// Bytes per element.
constexpr size_t size_of(DType type) {
  constexpr std::array<uint8_t, 14> kSizes{4, 8, 2, 2, 1, 1, 2, 2, 4, 4, 8, 8, 1, 8};
  return kSizes[static_cast<size_t>(type)];
}

/// NumPy's name for the type, such as "float32".
DUNNOCK_API std::string to_string(DType type);

/// The element type that a C++ type stands for.
template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_same_v<T, std::complex<float>>) {
    return DType::c64;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DType::f32 : DType::f64;
  } else {
    static_assert(std::is_integral_v<T>, "not an element type");
    constexpr DType kSigned = sizeof(T) == 1   ? DType::i8
                              : sizeof(T) == 2 ? DType::i16
                              : sizeof(T) == 4 ? DType::i32
                                               : DType::i64;
    return static_cast<DType>(static_cast<int>(kSigned) + (std::is_signed_v<T> ? 0 : 1));
  }
}

/// A short list of integers, one per dimension, that never allocates.
class DUNNOCK_API Shape {
 public:
  static constexpr size_t kMaxRank = 12;
  using value_type = int64_t;

  Shape() = default;
  Shape(std::initializer_list<int64_t> dims) : Shape(dims.begin(), dims.end()) {}
  template <std::input_iterator It>
  Shape(It first, It last) {
    for (; first != last; ++first) push_back(static_cast<int64_t>(*first));
  }
  static Shape filled(size_t rank, int64_t value);

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t* begin() { return dims_.data(); }
  int64_t* end() { return dims_.data() + size_; }
  const int64_t* begin() const { return dims_.data(); }
  const int64_t* end() const { return dims_.data() + size_; }
  int64_t& operator[](size_t i) { return dims_[i]; }
  int64_t operator[](size_t i) const { return dims_[i]; }
  int64_t& back() { return dims_[size_ - 1]; }
  int64_t back() const { return dims_[size_ - 1]; }

  void push_back(int64_t dim) {
    if (size_ == kMaxRank) refuse_rank();
    dims_[size_++] = dim;
  }
  void pop_back() { --size_; }
  void insert(size_t at, int64_t dim);
  void erase(size_t at);
  /// The dimensions from `first` up to, and not including, `last`.
  Shape sub(size_t first, size_t last = kMaxRank) const {
    return {begin() + std::min(first, size_), begin() + std::max(std::min(first, size_), std::min(last, size_))};
  }
  /// The product of the dimensions. Throws if one is negative or the product is too large to address.
  int64_t elements() const;

  friend bool operator==(const Shape& a, const Shape& b) { return std::equal(a.begin(), a.end(), b.begin(), b.end()); }
  /// Joins two lists.
  friend Shape operator+(Shape a, const Shape& b) {
    for (int64_t dim : b) a.push_back(dim);
    return a;
  }

 private:
  [[noreturn]] static void refuse_rank();

  size_t size_ = 0;
  std::array<int64_t, kMaxRank> dims_{};
};

/// As "[1, 224, 224, 3]".
DUNNOCK_API std::string to_string(const Shape& shape);

/// How stored integers stand for real numbers: real = (stored - zero_point) * scale.
///
/// Per tensor, there is one scale. Per channel, there is one for each index of `axis`. Per block, `block` consecutive
/// indices of `axis` share one, and the scales have the tensor's shape with that axis divided by `block`, rounded up.
struct Quantization {
  std::vector<float> scales;
  std::vector<int32_t> zero_points;  ///< As many as there are scales.
  int axis = 0;
  int64_t block = 0;

  bool per_tensor() const { return scales.size() == 1; }
  friend bool operator==(const Quantization&, const Quantization&) = default;
};

/// A dense, row-major array. It either shares ownership of its memory or views the caller's. Copies are shallow.
class DUNNOCK_API Tensor {
 public:
  /// No tensor at all. As an output of `run`, it asks for a new one.
  Tensor() = default;
  /// Allocates. The contents are not initialised.
  Tensor(DType dtype, const Shape& shape);
  /// Views memory, at any alignment. `owner`, if given, is kept alive for as long as the tensor.
  Tensor(DType dtype, const Shape& shape, const void* data, std::shared_ptr<const void> owner = {})
      : dtype_(dtype), present_(true), shape_(shape), data_(const_cast<void*>(data)), owner_(std::move(owner)) {}
  /// Views a typed array.
  template <class T>
  Tensor(const T* data, const Shape& shape) : Tensor(dtype_of<T>(), shape, data) {}

  static Tensor zeros(DType dtype, const Shape& shape);
  /// A copy that owns its memory.
  Tensor clone() const;

  explicit operator bool() const { return present_; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  size_t size() const { return static_cast<size_t>(shape_.elements()); }
  size_t bytes() const { return size() * size_of(dtype_); }
  void* data() const { return data_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }

  /// The elements. Throws if `T` is not the tensor's type.
  template <class T>
  std::span<T> values() const {
    require(dtype_of<std::remove_const_t<T>>());
    return {static_cast<T*>(data_), size()};
  }

 private:
  void require(DType dtype) const;

  DType dtype_ = DType::f32;
  bool present_ = false;
  Shape shape_;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

/// The tensor's values as real numbers in float32, through `quantization` if there is one.
DUNNOCK_API Tensor to_float(const Tensor& tensor, const Quantization* quantization = nullptr);

/// Real numbers as `dtype`, through `quantization` if there is one, saturating.
DUNNOCK_API Tensor from_float(const Tensor& reals, DType dtype, const Quantization* quantization = nullptr);

}  // namespace dunnock
