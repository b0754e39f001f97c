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
  constant->kept_ = {owned.owner(), owned.data()};
  return constant;
}

ConstantPtr Constant::in(BlobPtr blob, std::span<const std::byte> bytes) {
  const Tensor view(DType::u8, {static_cast<int64_t>(bytes.size())}, bytes.data(), blob);
  if (bytes.size() <= kLargestKept) return of(view);
  auto constant = std::make_shared<Constant>();
  constant->bytes_ = bytes.size();
  constant->digest_ = Digest::of(blob->identity(), bytes.data() - blob->bytes().data(), bytes.size());
  constant->range_ = bytes;
  constant->blob_ = std::move(blob);
  return constant;
}

ConstantPtr Constant::lazy(Digest digest, size_t bytes, std::function<Tensor()> make, Effort effort) {
  auto constant = std::make_shared<Constant>();
  constant->digest_ = digest;
  constant->bytes_ = bytes;
  constant->effort_ = {effort.depth, bytes <= kLargestKept ? 1 : effort.recipes};
  constant->make_ = std::move(make);
  return constant;
}

std::shared_ptr<const void> Constant::produce() const {
  if (blob_ && blob_->is_in_memory()) {
    return {range_.data(), [blob = blob_, bytes = bytes_](const void*) { blob->done_with(bytes); }};
  }
  Tensor made = blob_ ? copy() : make_();
  require(made.bytes() == bytes_, "a constant has {} bytes where {} were expected", made.bytes(), bytes_);
  if (!made.owner()) made = made.clone();
  return {made.owner(), made.data()};
}

Tensor Constant::load(DType dtype, const Shape& shape) const {
  std::unique_lock lock(mutex_);
  std::shared_ptr<const void> data = kept_ ? kept_ : shared_.lock();
  lock.unlock();
  if (!data) {
    data = produce();
    lock.lock();
    shared_ = data;
    if (bytes_ <= kLargestKept) kept_ = data;
    lock.unlock();
  }
  const Tensor tensor(dtype, shape, data.get(), data);
  require(tensor.bytes() == bytes_, "a constant of {} bytes cannot be {} {}", bytes_, dtype, shape);
  return reinterpret_cast<uintptr_t>(data.get()) % size_of(dtype) == 0 ? tensor : tensor.clone();
}

Tensor Constant::copy() const {
  if (!blob_) return load(DType::u8, {static_cast<int64_t>(bytes_)}).clone();
  Tensor result = allocate_filled(bytes_);
  blob_->read(range_, result.data());
  return result;
}

}  // namespace dunnock::ir
