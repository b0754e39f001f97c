#include "backends/opencl/driver.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <map>

#include "base/locks.hpp"
#include "base/text.hpp"

namespace dunnock::opencl {
namespace {

const char* cause_of(cl_int status) {
  switch (status) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE: return "the device is out of memory";
    case CL_INVALID_BUFFER_SIZE: return "the device does not allow so large a buffer";
    case CL_OUT_OF_HOST_MEMORY: return "the host is out of memory";
    case CL_OUT_OF_RESOURCES: return "the device is out of resources, or was lost";
    case CL_DEVICE_NOT_AVAILABLE:
    case CL_INVALID_COMMAND_QUEUE:
    case CL_INVALID_CONTEXT:
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST: return "the device was lost";
    case CL_COMPILER_NOT_AVAILABLE: return "the driver has no compiler";
    default: return "the driver failed";
  }
}

}  // namespace

bool is_forked() {
  static const pid_t kFirst = getpid();
  return getpid() != kFirst;
}

void require_unforked() {
  require<RunError>(!is_forked(),
                    "OpenCL cannot be used after a fork from a process that used it; spawn the process instead");
}

const Driver& load_driver(const std::string& library) {
  require_unforked();
  static Turn turn;
  static auto* const drivers = new std::map<std::string, Driver>;  // sessions may outlive static objects
  const std::lock_guard lock(turn);
  if (const auto found = drivers->find(library); found != drivers->end()) return found->second;
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail<RunError>("{}", dlerror());  // NOLINT(concurrency-mt-unsafe)
  Driver driver{library};
#define DUNNOCK_FIND(name)                                                          \
  driver.name = reinterpret_cast<decltype(driver.name)>(dlsym(handle, "cl" #name)); \
  require<RunError>(driver.name != nullptr, "{} has no cl" #name ", so it is not an OpenCL 1.2 library", library);
  DUNNOCK_OPENCL_FUNCTIONS(DUNNOCK_FIND)
#undef DUNNOCK_FIND
  return drivers->emplace(library, std::move(driver)).first->second;
}

void check(cl_int status, std::string_view action) {
  if (status != CL_SUCCESS) fail<RunError>("OpenCL could not {}: {} (error {})", action, cause_of(status), status);
}

}  // namespace dunnock::opencl
