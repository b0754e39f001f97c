// Ways to set the OpenCL backend up, so that one device runs what others would.
#pragma once

#include "backends/opencl/overrides.hpp"
#include "support/harness.hpp"

namespace dunnock::testing {

/// The device as it is, with a buffer for each tensor.
opencl::Overrides as_found();

/// With a Mali's limits, and one of the better tilings.
opencl::Overrides like_mali(int64_t seed);

/// With fast local memory, chains and any of the tilings. The matrix instructions are as the device has them.
opencl::Overrides like_desktop(int64_t seed);

/// With a cache beside the tests, which keeps a second run from building anything.
std::unique_ptr<backend::Backend> make_opencl(const opencl::Overrides& overrides,
                                              Precision precision = Precision::fp32);

}  // namespace dunnock::testing
