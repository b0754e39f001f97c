#include "ir/constant.hpp"

#include "base/pages.hpp"
#include "base/text.hpp"

namespace dunnock::ir {
namespace {

/// Shapes, axes and scalars are read again for every plan, and cost little to keep.
constexpr size_t kLargestKept = 256;

}  // namespace

ConstantPtr Constant::of(const Tensor& tensor) {
  auto constant = std::make_shared<Constant>();
  const Tensor owned = tensor.clone();
  constant->bytes_ = owned.bytes();
  constant->digest_ = Digest::of_bytes(owned.data(), owned.bytes());
  constant->data_ = owned.data();
  constant->kept_ = owned.owner();
  return constant;
}

ConstantPtr Constant::in(BlobPtr blob, std::span<const std::byte> bytes) {
  const Tensor view(DType::u8, {static_cast<int64_t>(bytes.size())}, bytes.data(), blob);
  if (bytes.size() <= kLargestKept) return of(view);
  auto constant = std::make_shared<Constant>();
  constant->bytes_ = bytes.size();
  constant->digest_ = Digest::of(blob->identity(), bytes.data() - blob->bytes().data(), bytes.size());
  constant->data_ = bytes.data();
  constant->blob_ = std::move(blob);
  return constant;
}

ConstantPtr Constant::lazy(Digest digest, size_t bytes, std::function<Tensor()> make, int depth) {
  auto constant = std::make_shared<Constant>();
  constant->digest_ = digest;
  constant->bytes_ = bytes;
  constant->depth_ = depth;
  constant->make_ = std::move(make);
  return constant;
}

Tensor Constant::load(DType dtype, const Shape& shape) const {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const void> owner = kept_ ? kept_ : shared_.lock();
  if (!owner && blob_) {
    shared_ = owner = {data_, [blob = blob_, bytes = bytes_](const void*) { blob->done_with(bytes); }};
  } else if (!owner) {
    Tensor made = make_();
    require(made.bytes() == bytes_, "a constant has {} bytes where {} were expected", made.bytes(), bytes_);
    if (!made.owner()) made = made.clone();
    data_ = made.data();
    shared_ = owner = made.owner();
    if (bytes_ <= kLargestKept) kept_ = owner;
  }
  const Tensor tensor(dtype, shape, data_, std::move(owner));
  require(tensor.bytes() == bytes_, "a constant of {} bytes cannot be {} {}", bytes_, dtype, shape);
  return reinterpret_cast<uintptr_t>(data_) % size_of(dtype) == 0 ? tensor : tensor.clone();
}

Tensor Constant::copy() const {
  constexpr size_t kPiece = 1 << 20;
  const Shape shape{static_cast<int64_t>(bytes_)};
  if (!blob_) return load(DType::u8, shape).clone();
  Tensor result = allocate_filled(bytes_);
  for (size_t done = 0; done < bytes_; done += kPiece) {
    std::copy_n(static_cast<const char*>(data_) + done, std::min(kPiece, bytes_ - done),
                static_cast<char*>(result.data()) + done);
    blob_->done_with(std::min(kPiece, bytes_ - done));
  }
  return result;
}

}  // namespace dunnock::ir
