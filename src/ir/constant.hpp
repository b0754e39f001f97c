// Constants, as recipes that are only followed when somebody needs the data.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "base/digest.hpp"
#include "base/locks.hpp"
#include "base/outline.hpp"
#include "dunnock/tensor.hpp"

namespace dunnock::ir {

class Constant;
using ConstantPtr = std::shared_ptr<const Constant>;

/// Bytes with an identity: two constants with one digest hold the same bytes. A backend remembers packed weights by
/// that digest, so planning for a new shape neither computes nor reads them. Constants belong to no graph.
class Constant {
 public:
  /// How deep the recipes under a constant lie, and how many of them may have to be followed to make it.
  struct Effort {
    int depth, recipes;
  };

  /// Data in memory, identified by its contents.
  static ConstantPtr of(const Tensor& tensor);
  /// A range of a model file, at any alignment. It is not read until it is needed.
  static ConstantPtr in(BlobPtr blob, Blob::Range range);
  /// The same for a part of its outline.
  static ConstantPtr in(const Outline& file, std::span<const std::byte> part);
  /// Data that `make` computes when it is needed. `digest` must follow from all that decides the data.
  static ConstantPtr lazy(Digest digest, size_t bytes, std::function<Tensor()> make, Effort effort = {1, 1});

  const Digest& digest() const { return digest_; }
  size_t bytes() const { return bytes_; }
  Effort effort() const { return effort_; }

  /// The data, aligned for `dtype`. It may be borrowed from the file: a plan must keep a `copy` instead.
  Tensor load(DType dtype, const Shape& shape) const;
  /// The bytes in memory of their own, made without ever holding them twice.
  Tensor copy() const;
  /// Whether it is a range of a file on disk, of which `read` can then take any part.
  bool is_on_disk() const { return blob_ && blob_->in_memory() == nullptr; }
  void read(Blob::Range part, void* to) const { blob_->read({offset_ + part.offset, part.size}, to); }

 private:
  /// The data, which keeps its owner alive.
  std::shared_ptr<const void> produce() const;

  Digest digest_;
  size_t bytes_ = 0;
  Effort effort_{};
  std::function<Tensor()> make_;
  BlobPtr blob_;
  size_t offset_ = 0;  // in the blob
  mutable Mutex mutex_;
  mutable std::shared_ptr<const void> kept_;  // small results stay; large ones last only while somebody holds them
  mutable std::weak_ptr<const void> shared_;
};

}  // namespace dunnock::ir
