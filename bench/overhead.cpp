// Prints the seconds that each of overhead.py's calls takes from C++.
#include <chrono>
#include <cstdio>
#include <dunnock/dunnock.hpp>

namespace {

template <class Call>
void print_time(Call call) {
  constexpr int kCalls = 100'000;
  constexpr int kRepeats = 5;
  auto best = std::chrono::duration<double>::max();
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kCalls; ++i) call();
    best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
  }
  std::printf("%g\n", best.count() / kCalls);
}

}  // namespace

int main() {
  using namespace dunnock;
  Builder builder;
  builder.output("y", builder.relu(builder.input("x", DType::f32, {1, 4})));
  Session session(builder.model());
  const std::array x{Tensor::zeros(DType::f32, {1, 4})};
  std::array y{Tensor::zeros(DType::f32, {1, 4})};
  const Tensor b = Tensor::zeros(DType::f32, {4, 4});
  const Gemm packed(b, {});
  print_time([&] { session.run(x, y); });
  print_time([&] { session.run(x); });
  print_time([&] { packed.run({.a = x[0], .out = y[0]}); });
  print_time([&] { gemm({x[0], b}); });
}
