// Matrix products on the caller's memory, float or quantized, with no model.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dunnock/session.hpp"

namespace dunnock {

/// An array in the caller's memory, aligned for its elements. Strides count elements, and none is negative. Without
/// any, it is dense. `TensorView()` is no array, as for an operand that is left out.
struct TensorView {
  TensorView() = default;
  TensorView(DType type, const Shape& dims, const void* elements, const Shape& steps = {})
      : dtype(type), shape(dims), strides(steps), data(const_cast<void*>(elements)) {}
  template <class T>
  TensorView(const T* elements, const Shape& dims, const Shape& steps = {})
      : TensorView(dtype_of<T>(), dims, elements, steps) {}
  // NOLINTNEXTLINE(google-explicit-constructor): a tensor is a dense view
  TensorView(const Tensor& tensor) : TensorView(tensor.dtype(), tensor.shape(), tensor.data()) {}

  explicit operator bool() const { return data != nullptr || !shape.empty(); }

  DType dtype = DType::f32;
  Shape shape, strides;
  void* data = nullptr;
};

enum class Activation : uint8_t { none, relu, relu6, sigmoid, tanh, silu, hard_swish, gelu };

/// out = activation(alpha * a b + bias + beta * c), where a is [batch..., M, K], b is [batch..., K, N] and out is
/// [batch..., M, N]. The batch dimensions broadcast.
struct GemmOptions {
  float alpha = 1;
  float beta = 1;  ///< If it is 0, c is not read.
  /// The operand is stored with K on the other side: a as [batch..., K, M], or b as [batch..., N, K].
  bool transpose_a = false, transpose_b = false;
  Activation activation = Activation::none;

  /// a has two axes in place of M: planes, and the rows of each.
  bool input_3d = false;
  /// Unless this is 0, out and c have two axes in place of M: this many planes, and the rows of each.
  int64_t output_planes = 0;

  // An operand of int8, uint8 or int16 stands for (stored - zero point) * scale. Two of them give exact sums, and their
  // bias is int32, in the unit of those sums.
  float a_scale = 1;
  int32_t a_zero_point = 0;
  /// Each has one entry for all of b, or one for each of its N channels. With none, they are 1 and 0.
  std::vector<float> b_scale{};
  std::vector<int32_t> b_zero_point{};
  /// That of out and c. By default it is out's own; else a's if that is a float; else int32, which takes the raw sums.
  /// Sums may also go to float32, or be quantized to int8, uint8 or int16 by the next two.
  std::optional<DType> dtype{};
  float out_scale = 1;
  int32_t out_zero_point = 0;

  // As in SessionOptions.
  std::string backend = "cpu";
  int threads = 0;
  Precision precision = Precision::fp32;

  friend bool operator==(const GemmOptions&, const GemmOptions&) = default;
};

struct GemmOperands {
  TensorView a, b{};
  TensorView bias{};  ///< [N].
  TensorView c{};     ///< It broadcasts to out's shape, and may be out itself.
  /// Where the result goes. Its gaps stay as they are. If it is left out, the result is a new tensor.
  TensorView out{};
};

/// A product that is ready to be run many times, from any number of threads, at any shapes. Copies are shallow.
class DUNNOCK_API Gemm {
 public:
  /// Each run is given b, and any bias.
  explicit Gemm(const GemmOptions& options = {});
  /// Copies b and the bias, which may be left out, and packs them once for all runs.
  Gemm(const TensorView& b, const TensorView& bias, const GemmOptions& options = {});

  /// Returns the new tensor, or `Tensor()` if it was given `out`.
  Tensor run(const GemmOperands& operands) const;

  /// The steps that the latest run took.
  PlanInfo plan() const;

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

/// `Gemm(options).run(operands)`, but it keeps the plans for the latest few sets of options.
DUNNOCK_API Tensor gemm(const GemmOperands& operands, const GemmOptions& options = {});

}  // namespace dunnock
