// Steps as the launches that run them: one for each, or one for each chain of them.
#pragma once

#include "backends/opencl/lowering.hpp"

namespace dunnock::opencl {

/// Somewhere in one of a list of buffers.
struct Address {
  size_t buffer;
  size_t offset;
};

/// When a command ran, in seconds on the device's clock.
struct Interval {
  double start, end;
};
Interval interval_of(const Device& device, cl_event event);

class Sequence {
 public:
  struct Item {
    const Kernel* kernel;
    Tiling tiling;
    int phase;  ///< Items with the same one do not depend on each other.
  };
  using Locate = std::function<Address(const Place&)>;

  Sequence(const Traits& traits, Baking baking, std::span<const Item> items, const Locate& locate);

  /// Builds what all the sequences need as one program, and makes them ready to be launched.
  static void build(const Device& device, Compiler& compiler, cl_command_queue queue,
                    std::span<Sequence* const> sequences);

  size_t launches() const { return launches_.size(); }
  /// The first item of a launch, and the one after its last.
  std::pair<size_t, size_t> items_of(size_t launch) const { return {launches_[launch].first, launches_[launch].end}; }
  void launch(size_t index, cl_command_queue queue, std::span<const cl_mem> buffers, cl_event* event);
  /// Forgets the buffers of the last launches, which may have been released since.
  void unbind();

  /// For each item of a chain, when it was done in the last launch. The clock counts nanoseconds and wraps.
  std::vector<uint32_t> read_stamps(cl_command_queue queue) const;

 private:
  struct Launch {
    size_t first, end;
    KernelSource source;
    int items;
    int64_t groups;
    uint32_t table_at;
    std::vector<Address> addresses;
    Owned<cl_kernel> kernel{};
    std::vector<cl_mem> bound{};
    uint32_t count = 0;  ///< How often it has run.
  };
  class ChainWriter;

  uint32_t add_numbers(const Kernel& kernel);
  void add_single(size_t index, Item item, const Locate& locate);

  const Device* device_ = nullptr;
  size_t item_count_;
  std::vector<Launch> launches_;
  std::vector<int32_t> table_;  // the items' stamps, and then their numbers and the chains' counters
  Owned<cl_mem> table_buffer_;
};

}  // namespace dunnock::opencl
