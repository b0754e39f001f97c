// The type of a value in the graph: how its elements are stored, and its shape.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "base/digest.hpp"
#include "base/numbers.hpp"
#include "dunnock/tensor.hpp"

namespace dunnock::ir {

/// How one element is stored. A quantized element stands for a real number, and arithmetic works on that number.
/// Copies are cheap. Making a quantized one reads all its scales, so an importer makes each once and keeps it.
class Element {
 public:
  Element(DType dtype = DType::f32) : dtype_(dtype) {}  // NOLINT(google-explicit-constructor): a DType is an Element
  /// Throws unless the type is an integer, the scales are positive and finite, and the zero points fit.
  /// A single zero point is repeated for every scale.
  Element(DType dtype, Quantization quantization);
  Element(DType dtype, float scale, int32_t zero_point) : Element(dtype, Quantization{{scale}, {zero_point}}) {}

  DType dtype() const { return dtype_; }
  /// Null for a plain element.
  const Quantization* quantization() const { return shared_ ? &shared_->quantization : nullptr; }
  bool quantized() const { return shared_ != nullptr; }
  bool per_tensor() const { return shared_ && shared_->quantization.per_tensor(); }
  /// Quantized, with a scale that depends on the position.
  bool varies() const { return quantized() && !per_tensor(); }
  /// A float, or a quantized value.
  bool real() const { return quantized() || is_float(dtype_); }
  /// The first scale and zero point; 1 and 0 for a plain element.
  float scale() const { return shared_ ? shared_->quantization.scales[0] : 1.0F; }
  int32_t zero_point() const { return shared_ ? shared_->quantization.zero_points[0] : 0; }
  /// The same, with the scales running along another axis.
  Element along(int axis) const;

  Digest digest() const { return shared_ ? shared_->digest : Digest{static_cast<uint64_t>(dtype_), 0}; }
  friend bool operator==(const Element& a, const Element& b) { return a.digest() == b.digest(); }

 private:
  struct Shared {
    Quantization quantization;
    Digest digest;
  };
  DType dtype_;
  std::shared_ptr<const Shared> shared_;
};

struct Type {
  Element element;
  Shape shape;

  DType dtype() const { return element.dtype(); }
  size_t bytes() const { return static_cast<size_t>(shape.elements()) * size_of(dtype()); }
  /// Throws if a dimension is negative, the size overflows, or the scales do not fit the shape.
  void validate() const;

  auto fields() const { return std::tie(element, shape); }
  friend bool operator==(const Type&, const Type&) = default;
};

std::string to_string(const Element& element);
std::string to_string(const Type& type);

}  // namespace dunnock::ir
