// Finds OpenCL devices, says what each can do, and opens one.
#pragma once

#include <vector>

#include "backends/opencl/driver.hpp"
#include "dunnock/info.hpp"

namespace dunnock::opencl {

/// All that kernels and their tilings depend on.
struct Traits {
  int units = 1;       ///< Compute units.
  int most_items = 0;  ///< In a work group.
  size_t local_bytes = 0;
  size_t largest_buffer = 0;
  bool is_cpu = false;  ///< Then a build takes longer than specialising a kernel saves.
  bool fast_local_memory = false;
  bool exact_division = false;
  size_t import_alignment = 0;  ///< Of host memory that the device can use in place, or 0 if it cannot.
  bool ptx = false;             ///< NVIDIA's inline assembly, as of compute capability 7.0.
  bool matrix_units = false;    ///< mma.sync and cp.async.
  bool chains = false;          ///< Whether work groups see each other's results within a launch.
  /// Those of its extensions that the backend uses. A compiler may define the macros of others too.
  std::vector<std::string> extensions;
};

/// A device as it is found, before it is opened.
struct Candidate {
  const Driver* driver;
  cl_device_id id;
  std::string name, version;
  cl_device_type type;
  Traits traits;
};

/// The option, or else DUNNOCK_OPENCL_DEVICE.
std::string wanted_device(const std::string& option);

std::vector<DeviceInfo> describe_devices(const std::string& library);

/// A context on one device, which the sessions of a process share.
class Device : public Candidate {
 public:
  /// `wanted` is a position in the list of devices, a part of a name, or empty for the first.
  static std::shared_ptr<const Device> open(const std::string& library, const std::string& wanted);
  explicit Device(Candidate found);

  cl_context context() const { return context_.get(); }
  Owned<cl_command_queue> make_queue(bool profiling) const;
  Owned<cl_mem> allocate(size_t bytes) const;

  /// The host's memory as a buffer, or null if that would take a copy.
  Owned<cl_mem> import(void* data, size_t bytes, bool written) const;
  /// Makes what kernels wrote to an imported buffer visible to the host, by the time that the queue has finished.
  void publish(cl_command_queue queue, cl_mem imported, size_t bytes) const;

  /// `data` must last until the queue has finished, unless the call waits.
  void write(cl_command_queue queue, cl_mem to, size_t offset, const void* data, size_t bytes, bool wait,
             cl_event* event = nullptr) const;
  void read(cl_command_queue queue, cl_mem from, size_t offset, void* data, size_t bytes,
            cl_event* event = nullptr) const;
  void finish(cl_command_queue queue) const { check(driver->Finish(queue), "finish its work"); }

 private:
  using ImportMemory = cl_mem (*)(cl_context, cl_mem_flags, const intptr_t*, void*, size_t, cl_int*);

  Owned<cl_context> context_;
  ImportMemory import_memory_ = nullptr;  // Arm's, whose driver copies memory that it is given in the standard way
};

}  // namespace dunnock::opencl
