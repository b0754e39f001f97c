// Constants, as recipes that are only followed when somebody needs the data.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <span>

#include "base/blob.hpp"
#include "base/digest.hpp"
#include "dunnock/tensor.hpp"

namespace dunnock::ir {

class Constant;
using ConstantPtr = std::shared_ptr<const Constant>;

/// Bytes with an identity: two constants with one digest hold the same bytes. A backend remembers packed weights by
/// that digest, so planning for a new shape neither computes nor reads them. Constants belong to no graph.
class Constant {
 public:
  /// Data in memory, identified by its contents.
  static ConstantPtr of(const Tensor& tensor);
  /// A range of a model file, at any alignment. It is not read until it is needed.
  static ConstantPtr in(BlobPtr blob, std::span<const std::byte> bytes);
  /// Data that `make` computes when it is needed. `digest` must follow from all that decides the data.
  static ConstantPtr lazy(Digest digest, size_t bytes, std::function<Tensor()> make, int depth = 1);

  const Digest& digest() const { return digest_; }
  size_t bytes() const { return bytes_; }
  /// How many recipes lie under this one.
  int depth() const { return depth_; }

  /// The data, aligned for `dtype`. It may point into a mapped file: a plan must keep a `copy` instead.
  Tensor load(DType dtype, const Shape& shape) const;
  /// The bytes in memory of their own, made without ever holding them twice.
  Tensor copy() const;

 private:
  Digest digest_;
  size_t bytes_ = 0;
  int depth_ = 0;
  std::function<Tensor()> make_;
  BlobPtr blob_;
  mutable std::mutex mutex_;
  mutable const void* data_ = nullptr;
  mutable std::shared_ptr<const void> kept_;  // small results stay; large ones last only while somebody holds them
  mutable std::weak_ptr<const void> shared_;
};

}  // namespace dunnock::ir
