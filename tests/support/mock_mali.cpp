// A libmali.so for the tests. It passes the system's first OpenCL device off as a GPU with a Mali's limits, fails as
// MOCK_FAULT says, and writes the calls of interest to the file MOCK_LOG. What it does not define is the loader's.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string_view>

#define REAL(name) reinterpret_cast<decltype(&name)>(dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #name))

namespace {

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

bool fails(std::string_view fault) { return variable("MOCK_FAULT") == fault; }

void note(const char* call) {
  if (!variable("MOCK_LOG").empty()) std::ofstream(variable("MOCK_LOG").data(), std::ios::app) << call << '\n';
}

template <class T>
cl_int answer(const T& value, void* to, size_t* size) {
  if (to != nullptr) std::memcpy(to, &value, sizeof value);
  if (size != nullptr) *size = sizeof value;
  return CL_SUCCESS;
}

cl_mem import_memory(cl_context context, cl_mem_flags flags, const intptr_t* /*properties*/, void* data, size_t bytes,
                     cl_int* status) {
  note("import");
  *status = CL_INVALID_OPERATION;
  return fails("import") ? nullptr : REAL(clCreateBuffer)(context, flags | CL_MEM_USE_HOST_PTR, bytes, data, status);
}

}  // namespace

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t room, void* to, size_t* size) {
  switch (what) {
    case CL_DEVICE_NAME: return answer("Mali-Mock", to, size);
    case CL_DEVICE_TYPE: return answer(cl_device_type{CL_DEVICE_TYPE_GPU}, to, size);
    case CL_DEVICE_EXTENSIONS: return answer("cl_arm_import_memory cl_arm_import_memory_host", to, size);
    case CL_DEVICE_MAX_COMPUTE_UNITS: return answer(cl_uint{4}, to, size);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE: return answer(size_t{fails("tiny") ? 16U : 256U}, to, size);
    case CL_DEVICE_LOCAL_MEM_SIZE: return answer(cl_ulong{32 << 10}, to, size);
    case CL_DEVICE_MEM_BASE_ADDR_ALIGN: return answer(cl_uint{1024}, to, size);
    case CL_DRIVER_VERSION:
      if (fails("update")) return answer("another", to, size);
      [[fallthrough]];
    default: return REAL(clGetDeviceInfo)(device, what, room, to, size);
  }
}

void* clGetExtensionFunctionAddressForPlatform(cl_platform_id /*platform*/, const char* name) {
  return std::string_view(name) == "clImportMemoryARM" ? reinterpret_cast<void*>(import_memory) : nullptr;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** sources, const size_t* lengths,
                                     cl_int* status) {
  note("compile");
  const char* broken = "#error the compiler gave up\n";
  return REAL(clCreateProgramWithSource)(context, count, fails("build") ? &broken : sources, lengths, status);
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id* devices,
                                     const size_t* lengths, const unsigned char** binaries, cl_int* each,
                                     cl_int* status) {
  note("load");
  *status = CL_INVALID_BINARY;
  return fails("binary") ? nullptr
                         : REAL(clCreateProgramWithBinary)(context, count, devices, lengths, binaries, each, status);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void* data, cl_int* status) {
  *status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
  return fails("memory") ? nullptr : REAL(clCreateBuffer)(context, flags, bytes, data, status);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t* offset,
                              const size_t* all, const size_t* group, cl_uint count, const cl_event* after,
                              cl_event* event) {
  if (group[0] > 256 || all[0] % group[0] != 0) return CL_INVALID_WORK_GROUP_SIZE;
  if (fails("lost")) return CL_OUT_OF_RESOURCES;
  return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, all, group, count, after, event);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool waits, size_t offset, size_t bytes,
                            const void* data, cl_uint count, const cl_event* after, cl_event* event) {
  note(waits == CL_TRUE ? "wait" : "write");
  return REAL(clEnqueueWriteBuffer)(queue, buffer, waits, offset, bytes, data, count, after, event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool waits, size_t offset, size_t bytes,
                           void* data, cl_uint count, const cl_event* after, cl_event* event) {
  note(waits == CL_TRUE ? "wait" : "read");
  return REAL(clEnqueueReadBuffer)(queue, buffer, waits, offset, bytes, data, count, after, event);
}

cl_int clFinish(cl_command_queue queue) {
  note("wait");
  return REAL(clFinish)(queue);
}
