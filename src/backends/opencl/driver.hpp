// An OpenCL library, which is loaded at run time, and its errors.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

namespace dunnock::opencl {

#define DUNNOCK_OPENCL_FUNCTIONS(X)         \
  X(BuildProgram)                           \
  X(CreateBuffer)                           \
  X(CreateCommandQueue)                     \
  X(CreateContext)                          \
  X(CreateKernel)                           \
  X(CreateProgramWithBinary)                \
  X(CreateProgramWithSource)                \
  X(EnqueueMapBuffer)                       \
  X(EnqueueNDRangeKernel)                   \
  X(EnqueueReadBuffer)                      \
  X(EnqueueUnmapMemObject)                  \
  X(EnqueueWriteBuffer)                     \
  X(Finish)                                 \
  X(GetDeviceIDs)                           \
  X(GetDeviceInfo)                          \
  X(GetEventProfilingInfo)                  \
  X(GetExtensionFunctionAddressForPlatform) \
  X(GetKernelWorkGroupInfo)                 \
  X(GetPlatformIDs)                         \
  X(GetProgramBuildInfo)                    \
  X(GetProgramInfo)                         \
  X(ReleaseCommandQueue)                    \
  X(ReleaseContext)                         \
  X(ReleaseEvent)                           \
  X(ReleaseKernel)                          \
  X(ReleaseMemObject)                       \
  X(ReleaseProgram)                         \
  X(SetKernelArg)

struct Driver {
  std::string library;
#define DUNNOCK_POINTER(name) decltype(&::cl##name) name = nullptr;
  DUNNOCK_OPENCL_FUNCTIONS(DUNNOCK_POINTER)
#undef DUNNOCK_POINTER
};

/// Throws a RunError if the library cannot be loaded or lacks a function. It is never unloaded.
const Driver& load_driver(const std::string& library);

/// A driver's threads do not survive `fork`, so in a child of the process that loaded one, any call may hang.
bool is_forked();
/// Throws a RunError if so.
void require_unforked();

/// Throws a RunError, which says that OpenCL could not do `action` and why, unless `status` is success.
void check(cl_int status, std::string_view action);

/// Shared ownership of an OpenCL object.
template <class Object>
using Owned = std::shared_ptr<std::remove_pointer_t<Object>>;

template <class Object, class Release>
Owned<Object> own(Object object, Release release) {
  return {object, [release](Object owned) { return is_forked() ? CL_SUCCESS : release(owned); }};
}

/// Calls a function that makes an object, and whose last parameter takes the status.
template <class Create, class Release, class... Arguments>
auto create(std::string_view action, Create function, Release release, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  const auto object = function(arguments..., &status);
  check(status, action);
  return own(object, release);
}

/// The text that one of the clGet...Info functions gives.
template <class Get, class... Arguments>
std::string query_text(Get get, Arguments... arguments) {
  size_t size = 0;
  check(get(arguments..., 0, nullptr, &size), "answer a query");
  std::string answer(size, '\0');
  check(get(arguments..., size, answer.data(), nullptr), "answer a query");
  answer.erase(answer.find_last_not_of(std::string_view(" \n\0", 3)) + 1);
  return answer;
}

template <class T, class Get, class... Arguments>
T query(Get get, Arguments... arguments) {
  T answer{};
  check(get(arguments..., sizeof answer, &answer, nullptr), "answer a query");  // NOLINT(bugprone-sizeof-expression)
  return answer;
}

}  // namespace dunnock::opencl
