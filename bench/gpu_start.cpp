// The time from an OpenCL context being ready to a model's first result. docs/gpu.md has the way to run it.
#include <chrono>
#include <cstdio>
#include <dunnock/dunnock.hpp>

int main(int argc, char** argv) {
  if (argc != 2) return std::fputs("Usage: gpu_start MODEL\n", stderr), 2;
  const dunnock::Gemm holds_the_context({.backend = "opencl"});  // it builds nothing until it is run
  const auto start = std::chrono::steady_clock::now();
  dunnock::Session session(argv[1], {.backends = {"opencl"}});
  const dunnock::TensorInfo& input = session.inputs().at(0);
  session.run({dunnock::Tensor::zeros(input.dtype, input.default_shape.value_or(input.shape))});
  std::printf("%.1f ms\n", std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
}
