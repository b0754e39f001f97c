// Builds kernels. All that a plan lacks go into one program, whose binary is kept in the cache.
#pragma once

#include <map>
#include <span>

#include "backends/opencl/cache.hpp"
#include "backends/opencl/device.hpp"

namespace dunnock::opencl {

/// Source text, whose name follows from the text.
struct Definition {
  std::string name, text;
};

/// The functions that a kernel needs, and last the kernel itself.
using KernelSource = std::vector<Definition>;

class Compiler {
 public:
  /// `prelude` goes before all the source.
  Compiler(const Device& device, const Traits& traits, const Cache& cache, const std::string& prelude);

  /// Throws a RunError, with the start of the driver's log, if that fails.
  void build(std::span<const KernelSource* const> kernels);
  /// A new instance of a kernel that was built. Throws if the device cannot run it in groups of `items`.
  Owned<cl_kernel> instantiate(const std::string& name, int items) const;

 private:
  Owned<cl_program> load(const std::string& binary) const;
  Owned<cl_program> compile(const std::string& source) const;
  std::string binary_of(cl_program program) const;

  const Device& device_;
  const Cache& cache_;
  std::string header_, options_;
  std::map<std::string, Owned<cl_program>> homes_;  // by kernel
};

}  // namespace dunnock::opencl
