// Constants on the device. Those that a plan adds share one buffer, and stay for as long as any plan uses one of them.
#pragma once

#include <functional>

#include "backends/opencl/kernel.hpp"

namespace dunnock::opencl {

struct Slab {
  size_t bytes = 0;
  Owned<cl_mem> buffer;  ///< Null until the plan that adds it knows all its constants.
};

struct Resident {
  std::shared_ptr<Slab> slab;
  size_t offset = 0;
};

/// How a new resident gets its contents.
struct Upload {
  int32_t storage;
  std::function<Tensor()> load;
  /// If there is one, the tensor goes to a staging buffer, from which this makes the resident.
  std::optional<Kernel> transform{};
  size_t staged_bytes = 0;
};

/// The new constants of one plan.
class Slabs {
 public:
  /// A slab takes no more once it would pass `limit` bytes.
  explicit Slabs(size_t limit) : limit_(limit) {}

  std::shared_ptr<const Resident> reserve(size_t bytes);
  void allocate(const Device& device) const;

 private:
  size_t limit_;
  std::vector<std::shared_ptr<Slab>> slabs_;
};

}  // namespace dunnock::opencl
