#include "backends/opencl/weights.hpp"

#include "base/numbers.hpp"

namespace dunnock::opencl {

std::shared_ptr<const Resident> Slabs::reserve(size_t bytes) {
  constexpr size_t kAlignment = 128;  // the longest cache line
  if (slabs_.empty() || round_up(slabs_.back()->bytes, kAlignment) + bytes > limit_)
    slabs_.push_back(std::make_shared<Slab>());
  const size_t offset = round_up(slabs_.back()->bytes, kAlignment);
  slabs_.back()->bytes = offset + bytes;
  return std::make_shared<Resident>(Resident{slabs_.back(), offset});
}

void Slabs::allocate(const Device& device) const {
  for (const auto& slab : slabs_) slab->buffer = device.allocate(slab->bytes);
}

}  // namespace dunnock::opencl
