#include "backends/opencl/compiler.hpp"

#include <set>

#include "base/text.hpp"
#include "opencl_sources.hpp"

namespace dunnock::opencl {
namespace {

std::string macros_for(const Traits& traits) {
  return text("{}{}{}", traits.ptx ? "#define PTX\n" : "", traits.matrix_units ? "#define MATRIX_UNITS\n" : "",
              join(traits.extensions, "", [](const std::string& name) { return "#define HAS_" + name + "\n"; }));
}

}  // namespace

Compiler::Compiler(const Device& device, const Traits& traits, const Cache& cache, const std::string& prelude)
    : device_(device),
      cache_(cache),
      header_(text("{}\n{}{}{}{}{}", prelude, macros_for(traits), cl::common, cl::functions, cl::products, cl::chain)),
      options_(text("-cl-std=CL1.2 -w{}", traits.exact_division ? " -cl-fp32-correctly-rounded-divide-sqrt" : "")) {}

void Compiler::build(std::span<const KernelSource* const> kernels) {
  std::string source = header_;
  std::set<std::string_view> defined;
  for (const KernelSource* kernel : kernels) {
    if (homes_.contains(kernel->back().name)) continue;
    for (const Definition& definition : *kernel) {
      if (defined.insert(definition.name).second) source += definition.text;
    }
  }
  if (defined.empty()) return;
  const Digest key = Digest::lasting(source, options_);
  const std::optional<std::string> binary = cache_.get(key, "program");
  Owned<cl_program> program = binary ? load(*binary) : nullptr;
  if (!program) {
    program = compile(source);
    if (const std::string made = binary_of(program.get()); !made.empty()) cache_.put(key, "program", made);
  }
  for (const KernelSource* kernel : kernels) homes_.try_emplace(kernel->back().name, program);
}

// Null if the driver does not take it.
Owned<cl_program> Compiler::load(const std::string& binary) const {
  const Driver& cl = *device_.driver;
  const size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  cl_int status = CL_SUCCESS;
  cl_program made = cl.CreateProgramWithBinary(device_.context(), 1, &device_.id, &size, &bytes, nullptr, &status);
  if (status != CL_SUCCESS) return nullptr;
  const Owned<cl_program> program = own(made, cl.ReleaseProgram);
  return cl.BuildProgram(made, 1, &device_.id, options_.c_str(), nullptr, nullptr) == CL_SUCCESS ? program : nullptr;
}

Owned<cl_program> Compiler::compile(const std::string& source) const {
  constexpr size_t kLongestLog = 2000;
  const Driver& cl = *device_.driver;
  const char* start = source.c_str();
  Owned<cl_program> program =
      create("take a program", cl.CreateProgramWithSource, cl.ReleaseProgram, device_.context(), 1, &start, nullptr);
  const cl_int status = cl.BuildProgram(program.get(), 1, &device_.id, options_.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    const std::string log = query_text(cl.GetProgramBuildInfo, program.get(), device_.id, CL_PROGRAM_BUILD_LOG);
    fail<RunError>("OpenCL could not build the kernels for {}: {}", device_.name, log.substr(0, kLongestLog));
  }
  check(status, "build the kernels");
  return program;
}

// Empty if the driver has none to give.
std::string Compiler::binary_of(cl_program program) const {
  const auto get = device_.driver->GetProgramInfo;
  size_t size = 0;
  if (get(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr) != CL_SUCCESS) return {};
  std::string binary(size, '\0');
  char* start = binary.data();
  return size > 0 && get(program, CL_PROGRAM_BINARIES, sizeof start, &start, nullptr) == CL_SUCCESS ? binary : "";
}

Owned<cl_kernel> Compiler::instantiate(const std::string& name, int items) const {
  const Driver& cl = *device_.driver;
  Owned<cl_kernel> kernel =
      create("make a kernel", cl.CreateKernel, cl.ReleaseKernel, homes_.at(name).get(), name.c_str());
  const auto most = query<size_t>(cl.GetKernelWorkGroupInfo, kernel.get(), device_.id, CL_KERNEL_WORK_GROUP_SIZE);
  require<RunError>(std::cmp_less_equal(items, most), "{} can run a kernel in work groups of only {}, and it needs {}",
                    device_.name, most, items);
  return kernel;
}

}  // namespace dunnock::opencl
