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

ConstantPtr Constant::in(BlobPtr blob, Blob::Range range) {
  if (range.size <= kLargestKept) {
    std::array<std::byte, kLargestKept> bytes;
    blob->read(range, bytes.data());
    return of(Tensor(DType::u8, {static_cast<int64_t>(range.size)}, bytes.data()));
  }
  auto constant = std::make_shared<Constant>();
  constant->bytes_ = range.size;
  constant->digest_ = Digest::of(blob->identity(), range.offset, range.size);
  constant->offset_ = range.offset;
  constant->blob_ = std::move(blob);
  return constant;
}

ConstantPtr Constant::in(const Outline& file, std::span<const std::byte> part) {
  if (part.size() > kLargestKept) return in(file.blob(), file.range_of(part));
  return of(Tensor(DType::u8, {std::ssize(part)}, file.contents(part).data()));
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
  if (blob_) return blob_->borrow({offset_, bytes_});
  Tensor made = make_();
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
  if (!blob_) {
    const Shape shape{static_cast<int64_t>(bytes_)};
    if (!make_ || bytes_ <= kLargestKept) return load(DType::u8, shape).clone();
    const std::shared_ptr<const void> made = produce();
    return {DType::u8, shape, made.get(), made};
  }
  Tensor result = allocate_filled(bytes_);
  blob_->read({offset_, bytes_}, result.data());
  return result;
}

}  // namespace dunnock::ir
