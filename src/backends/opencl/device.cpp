#include "backends/opencl/device.hpp"

#include <CL/cl_ext.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "base/locks.hpp"
#include "base/text.hpp"
#include "base/watch.hpp"
#include "dunnock/spelling.hpp"

namespace dunnock::opencl {
namespace {

constexpr std::array kLoaders{"libOpenCL.so.1", "libOpenCL.so"};
constexpr std::array kMaliLibraries{"libmali.so.1", "libmali.so", "libMali.so", "libGLES_mali.so"};

/// The smallest work group that every kernel has a tiling for.
constexpr int kLeastItems = 64;

bool has_word(std::string_view list, std::string_view word, char separator = ' ') {
  return text("{0}{1}{0}", separator, list).contains(text("{0}{1}{0}", separator, word));
}

std::string option_or(const std::string& option, const char* variable) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  return option.empty() && value != nullptr ? value : option;
}

std::string wanted_library(const std::string& option) { return option_or(option, "DUNNOCK_OPENCL_LIBRARY"); }

bool allowed(std::string_view feature) { return !has_word(option_or("", "DUNNOCK_OPENCL_WITHOUT"), feature, ','); }

Candidate examine(const Driver& driver, cl_device_id id) {
  const auto ask = [&]<class T>(T, cl_device_info what) { return query<T>(driver.GetDeviceInfo, id, what); };
  const auto ask_text = [&](cl_device_info what) { return query_text(driver.GetDeviceInfo, id, what); };
  Candidate found{&driver, id, ask_text(CL_DEVICE_NAME),
                  text("{}, driver {}", ask_text(CL_DEVICE_VERSION), ask_text(CL_DRIVER_VERSION)),
                  ask(cl_device_type{}, CL_DEVICE_TYPE)};
  const std::string extensions = ask_text(CL_DEVICE_EXTENSIONS);
  Traits& traits = found.traits;
  traits.units = static_cast<int>(std::max(ask(cl_uint{}, CL_DEVICE_MAX_COMPUTE_UNITS), 1U));
  traits.most_items = static_cast<int>(std::min(ask(size_t{}, CL_DEVICE_MAX_WORK_GROUP_SIZE),
                                                ask(std::array<size_t, 8>{}, CL_DEVICE_MAX_WORK_ITEM_SIZES)[0]));
  traits.local_bytes = ask(cl_ulong{}, CL_DEVICE_LOCAL_MEM_SIZE);
  traits.largest_buffer = std::min<cl_ulong>(ask(cl_ulong{}, CL_DEVICE_MAX_MEM_ALLOC_SIZE), INT32_MAX);
  traits.is_cpu = (found.type & CL_DEVICE_TYPE_CPU) != 0;
  traits.fast_local_memory = ask(cl_device_local_mem_type{}, CL_DEVICE_LOCAL_MEM_TYPE) == CL_LOCAL;
  traits.exact_division =
      (ask(cl_device_fp_config{}, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  if (ask(cl_bool{}, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0 && allowed("import"))
    traits.import_alignment = std::max(ask(cl_uint{}, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8, 64U);
  for (const char* name : {"cl_khr_fp16", "cl_khr_integer_dot_product", "cl_arm_integer_dot_product_int8",
                           "cl_arm_integer_dot_product_accumulate_int8", "cl_arm_import_memory_host"}) {
    if (has_word(extensions, name)) traits.extensions.emplace_back(name);
  }
  if (has_word(extensions, "cl_nv_device_attribute_query") && allowed("ptx")) {
    const cl_uint generation = ask(cl_uint{}, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV);
    traits.ptx = generation >= 7;
    traits.matrix_units = generation >= 8 && allowed("mma");
    traits.chains = traits.ptx && allowed("chains");
  }
  return found;
}

void add_devices(const Driver& driver, std::vector<Candidate>& found) {
  constexpr cl_uint kMost = 64;
  std::array<cl_platform_id, kMost> platforms{};
  cl_uint platform_count = 0;
  if (driver.GetPlatformIDs(kMost, platforms.data(), &platform_count) != CL_SUCCESS) platform_count = 0;
  const size_t before = found.size();
  for (cl_uint p = 0; p < std::min(platform_count, kMost); ++p) {
    std::array<cl_device_id, kMost> ids{};
    cl_uint count = 0;
    if (driver.GetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, kMost, ids.data(), &count) != CL_SUCCESS) continue;
    for (cl_uint d = 0; d < std::min(count, kMost); ++d) found.push_back(examine(driver, ids[d]));
  }
  require<RunError>(found.size() > before, "{} has no devices", driver.library);
}

bool is_gpu(const Candidate& device) { return !device.traits.is_cpu && (device.type & CL_DEVICE_TYPE_GPU) != 0; }

/// Empty if the kernels can run on it.
std::string shortcoming(const Candidate& device) {
  if (device.traits.most_items >= kLeastItems) return {};
  return text("its work groups have {} items, and the kernels need {}", device.traits.most_items, kLeastItems);
}

const Candidate& pick(const std::vector<Candidate>& found, const std::string& wanted) {
  const bool is_number = !wanted.empty() && wanted.find_first_not_of("0123456789") == std::string::npos;
  std::string list;
  for (size_t i = 0; i < found.size(); ++i) {
    if (is_number ? wanted == text("{}", i) : lowercase(found[i].name).contains(lowercase(wanted))) return found[i];
    list += text("{}{} ({})", i == 0 ? "" : ", ", i, found[i].name);
  }
  fail<InputError>("there is no OpenCL device '{}'; the devices are {}", wanted, list);
}

std::string features_of(const Candidate& device) {
  std::vector<std::string> features;
  for (const auto& [name, present] : {std::pair{"ptx", device.traits.ptx},
                                      {"mma", device.traits.matrix_units},
                                      {"chains", device.traits.chains},
                                      {"import", device.traits.import_alignment != 0}}) {
    if (present) features.emplace_back(name);
  }
  features.append_range(device.traits.extensions);
  return features.empty() ? "none" : join(features);
}

/// The devices of the named library or, if there is no name, of the system's loader and of Mali's own libraries. GPUs
/// come first. Throws a RunError that says why if there are none.
std::vector<Candidate> find_devices(const std::string& library) {
  std::vector<Candidate> found;
  std::string cause;
  const auto look_in = [&](const std::string& name) {
    try {
      add_devices(load_driver(name), found);
    } catch (const CancelledError&) {
      throw;
    } catch (const RunError& error) {
      if (cause.empty()) cause = error.what();
    }
  };
  if (const std::string named = wanted_library(library); !named.empty()) {
    look_in(named);
  } else {
    for (const char* name : kLoaders) {
      if (found.empty()) look_in(name);
    }
    for (const char* name : kMaliLibraries) {
      if (std::ranges::none_of(found, is_gpu)) look_in(name);
    }
    cause += "; nor does a libmali.so have any";
  }
  require<RunError>(!found.empty(), "no OpenCL device was found: {}", cause);
  // A GPU with its own memory is likely to be the quicker of two.
  std::ranges::stable_sort(found, {}, [](const Candidate& device) {
    return std::tuple(!is_gpu(device), device.traits.is_cpu, device.traits.import_alignment != 0);
  });
  return found;
}

}  // namespace

std::string wanted_device(const std::string& option) { return option_or(option, "DUNNOCK_OPENCL_DEVICE"); }

std::vector<DeviceInfo> describe_devices(const std::string& library) {
  std::vector<DeviceInfo> infos;
  try {
    for (const Candidate& device : find_devices(library)) {
      const std::string reason = shortcoming(device);
      infos.push_back({"opencl",
                       device.name,
                       reason.empty(),
                       reason,
                       {{"index", text("{}", infos.size())},
                        {"type", is_gpu(device)         ? "GPU"
                                 : device.traits.is_cpu ? "CPU"
                                                        : "other"},
                        {"version", device.version},
                        {"library", device.driver->library},
                        {"compute units", text("{}", device.traits.units)},
                        {"work group", text("{}", device.traits.most_items)},
                        {"local memory", text("{} KiB", device.traits.local_bytes / 1024)},
                        {"features", features_of(device)}}});
    }
  } catch (const RunError& error) {
    infos.push_back({"opencl", "none", false, error.what()});
  }
  return infos;
}

std::shared_ptr<const Device> Device::open(const std::string& library, const std::string& wanted) {
  require_unforked();
  static Turn turn;
  static auto* const devices = new std::map<std::pair<const Driver*, cl_device_id>, std::weak_ptr<const Device>>;
  static auto* const answers = new std::map<std::array<std::string, 2>, std::weak_ptr<const Device>>;
  const std::lock_guard lock(turn);
  const std::string choice = wanted_device(wanted);
  std::weak_ptr<const Device>& answer = (*answers)[{wanted_library(library), choice}];
  if (std::shared_ptr<const Device> device = answer.lock()) return device;
  const std::vector<Candidate> found = find_devices(library);
  const Candidate& chosen = pick(found, choice);
  require<RunError>(shortcoming(chosen).empty(), "{} cannot be used: {}", chosen.name, shortcoming(chosen));
  std::weak_ptr<const Device>& entry = (*devices)[{chosen.driver, chosen.id}];
  std::shared_ptr<const Device> device = entry.lock();
  if (!device) entry = device = std::make_shared<Device>(chosen);
  answer = device;
  return device;
}

Device::Device(Candidate found) : Candidate(std::move(found)) {
  auto* const platform = query<cl_platform_id>(driver->GetDeviceInfo, id, CL_DEVICE_PLATFORM);
  const std::array<cl_context_properties, 3> properties{CL_CONTEXT_PLATFORM,
                                                        reinterpret_cast<cl_context_properties>(platform), 0};
  context_ = create("open " + name, driver->CreateContext, driver->ReleaseContext, properties.data(), 1, &id, nullptr,
                    nullptr);
  if (std::ranges::contains(traits.extensions, "cl_arm_import_memory_host"))
    import_memory_ =
        reinterpret_cast<ImportMemory>(driver->GetExtensionFunctionAddressForPlatform(platform, "clImportMemoryARM"));
}

Owned<cl_command_queue> Device::make_queue(bool profiling) const {
  return create("make a queue", driver->CreateCommandQueue, driver->ReleaseCommandQueue, context(), id,
                profiling ? CL_QUEUE_PROFILING_ENABLE : 0);
}

Owned<cl_mem> Device::allocate(size_t bytes) const {
  const std::string action = text("allocate {} bytes", bytes);
  require_size_within_memory("a buffer on the device", bytes);
  check(bytes <= traits.largest_buffer ? CL_SUCCESS : CL_INVALID_BUFFER_SIZE, action);
  return create(action, driver->CreateBuffer, driver->ReleaseMemObject, context(), CL_MEM_READ_WRITE,
                std::max<size_t>(bytes, 1), nullptr);
}

Owned<cl_mem> Device::import(void* data, size_t bytes, bool written) const {
  if (traits.import_alignment == 0 || reinterpret_cast<uintptr_t>(data) % traits.import_alignment != 0) return nullptr;
  const cl_mem_flags access = written ? CL_MEM_READ_WRITE : CL_MEM_READ_ONLY;
  cl_int status = CL_SUCCESS;
  cl_mem buffer = import_memory_ ? import_memory_(context(), access, nullptr, data, bytes, &status)
                                 : driver->CreateBuffer(context(), access | CL_MEM_USE_HOST_PTR, bytes, data, &status);
  return status == CL_SUCCESS ? Owned<cl_mem>(buffer, driver->ReleaseMemObject) : nullptr;
}

void Device::publish(cl_command_queue queue, cl_mem imported, size_t bytes) const {
  if (import_memory_ != nullptr) return;  // the driver keeps that kind consistent, and does not let it be mapped
  cl_int status = CL_SUCCESS;
  void* mapped =
      driver->EnqueueMapBuffer(queue, imported, CL_FALSE, CL_MAP_READ, 0, bytes, 0, nullptr, nullptr, &status);
  check(status, "map an output");
  check(driver->EnqueueUnmapMemObject(queue, imported, mapped, 0, nullptr, nullptr), "unmap an output");
}

void Device::write(cl_command_queue queue, cl_mem to, size_t offset, const void* data, size_t bytes, bool wait,
                   cl_event* event) const {
  check(driver->EnqueueWriteBuffer(queue, to, wait ? CL_TRUE : CL_FALSE, offset, bytes, data, 0, nullptr, event),
        "copy to the device");
}

void Device::read(cl_command_queue queue, cl_mem from, size_t offset, void* data, size_t bytes, cl_event* event) const {
  check(driver->EnqueueReadBuffer(queue, from, CL_FALSE, offset, bytes, data, 0, nullptr, event),
        "copy from the device");
}

}  // namespace dunnock::opencl
