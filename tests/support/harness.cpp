#include "support/harness.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <list>

#include "backends/cpu/cpu.hpp"
#include "backends/reference/reference.hpp"
#include "ir/evaluate.hpp"
#include "runtime/plan.hpp"

namespace dunnock::testing {
namespace {

class Guarded {
 public:
  explicit Guarded(size_t bytes) : page_(sysconf(_SC_PAGESIZE)), room_(round_up(bytes + kGuardBytes, page_)) {
    start_ =
        static_cast<uint8_t*>(mmap(nullptr, room_ + page_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(start_ + room_, page_, PROT_NONE);
    std::fill_n(start_, room_, kFiller);
    data_ = start_ + room_ - bytes;
  }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() {
    EXPECT_TRUE(std::all_of(data_ - kGuardBytes, data_, [](uint8_t byte) { return byte == kFiller; }))
        << "a write before a buffer";
    munmap(start_, room_ + page_);
  }

  uint8_t* data() const { return data_; }
  void make_read_only() const { mprotect(start_, room_, PROT_READ); }

 private:
  static constexpr size_t kGuardBytes = 256;
  static constexpr uint8_t kFiller = 0xFF;  // as a float, NaN
  size_t page_, room_;
  uint8_t *start_, *data_;
};

}  // namespace

std::string Target::name() const {
  return text("{} on {} thread(s){}", level ? level->name : "reference", threads, optimize ? "" : ", unoptimized");
}

int Outcome::count(std::string_view kind) const {
  return static_cast<int>(std::ranges::count(plan.steps, kind, &StepInfo::kind));
}

bool Outcome::all_on(std::string_view backend) const {
  return std::ranges::all_of(plan.steps, [&](const StepInfo& step) { return step.backend == backend; });
}

Outcome run(const Sketch& sketch, const Values& outputs, const Target& target) {
  if (target.level == nullptr) return run_on(sketch, outputs, nullptr, target.optimize);
  const cpu::Team team = target.speeds.empty() ? cpu::Team(target.threads) : cpu::Team(target.speeds);
  // In float16, even the smallest products are rounded, so that the tests reach those kernels.
  return run_on(sketch, outputs, cpu::make_backend({*target.level, team, target.precision, 0}), target.optimize);
}

Outcome run_on(const Sketch& sketch, const Values& outputs, std::unique_ptr<backend::Backend> backend, bool optimize) {
  runtime::Environment environment{nullptr, {}, {}, optimize ? -1 : 0};
  if (backend) environment.backends.push_back(std::move(backend));
  environment.backends.push_back(reference::make_backend({}));
  std::vector<ir::ValueId> ids;
  for (const Value output : outputs) ids.push_back(output.id());
  const runtime::Plan plan(sketch.graph.extract(sketch.graph.inputs(), ids), environment);

  std::list<Guarded> buffers;
  std::vector<void*> in;
  std::vector<void*> out;
  for (const Tensor& input : sketch.inputs) {
    std::copy_n(static_cast<const uint8_t*>(input.data()), input.bytes(), buffers.emplace_back(input.bytes()).data());
    buffers.back().make_read_only();
    in.push_back(buffers.back().data());
  }
  for (const Value output : outputs) out.push_back(buffers.emplace_back(output.type().bytes()).data());
  plan.run(in.data(), out.data(), reinterpret_cast<std::byte*>(buffers.emplace_back(plan.arena_bytes()).data()),
           nullptr);

  Outcome outcome;
  for (size_t i = 0; i < outputs.size(); ++i)
    outcome.outputs.push_back(Tensor(outputs[i].dtype(), outputs[i].shape(), out[i]).clone());
  plan.describe(outcome.plan);
  return outcome;
}

std::vector<double> numbers(const Tensor& tensor) {
  const Tensor converted = ir::convert(tensor, tensor.dtype(), DType::f64);
  return {converted.values<double>().begin(), converted.values<double>().end()};
}

double relative_error(const Tensor& actual, const Tensor& expected) {
  const std::vector<double> ours = numbers(actual);
  const std::vector<double> theirs = numbers(expected);
  EXPECT_EQ(ours.size(), theirs.size());
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < theirs.size(); ++i) {
    error += std::pow(ours.at(i) - theirs[i], 2);
    size += std::pow(theirs[i], 2);
  }
  return error == 0 ? 0 : std::sqrt(error / size);
}

::testing::AssertionResult matches(const Tensor& actual, const Tensor& expected, double tolerance, int steps) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure() << text("{} {} is not {} {}", actual.dtype(), actual.shape(), expected.dtype(),
                                                 expected.shape());
  }
  if (std::memcmp(actual.data(), expected.data(), actual.bytes()) == 0) return ::testing::AssertionSuccess();
  const std::vector<double> got = numbers(actual);
  const std::vector<double> wanted = numbers(expected);
  double largest = 0;
  for (const double number : wanted) largest = std::isfinite(number) ? std::max(largest, std::abs(number)) : largest;
  const double allowed = is_float(actual.dtype()) ? tolerance * largest : steps;
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || std::abs(got[i] - wanted[i]) <= allowed || (std::isnan(got[i]) && std::isnan(wanted[i])))
      continue;
    return ::testing::AssertionFailure() << text("element {} of {} is {}, not {}", i, actual.shape(), got[i],
                                                 wanted[i]);
  }
  return ::testing::AssertionSuccess();
}

int64_t seed_count(int64_t usual) {
  const char* asked = std::getenv("DUNNOCK_SEEDS");  // NOLINT(concurrency-mt-unsafe)
  return asked ? std::stoll(asked) : usual;
}

}  // namespace dunnock::testing
