// Runs a graph on a chosen backend, with guards round all its memory, and compares results.
#pragma once

#include <gtest/gtest.h>

#include "backend/backend.hpp"
#include "kernels/table.hpp"
#include "support/sketch.hpp"

namespace dunnock::testing {

struct Target {
  const kernels::Kernels* level = nullptr;  ///< Null for the reference backend.
  int threads = 1;
  bool optimize = true;
  Precision precision = Precision::fp32;
  /// Of the threads' cores, if they differ.
  std::vector<double> speeds{};

  std::string name() const;
};

/// The meaning of a graph: the reference backend, with no rewrites.
inline const Target kPlain{nullptr, 1, false};

struct Outcome {
  std::vector<Tensor> outputs;
  PlanInfo plan;

  int count(std::string_view kind) const;
  bool all_on(std::string_view backend) const;
};

/// Each input, output and the arena ends where a page that cannot be touched begins, and has guard bytes before it.
Outcome run(const Sketch& sketch, const Values& outputs, const Target& target);
/// What `backend` refuses runs on the reference.
Outcome run_on(const Sketch& sketch, const Values& outputs, std::unique_ptr<backend::Backend> backend,
               bool optimize = true);

/// Integers are at most `steps` apart. Floats are within `tolerance` of the largest expected magnitude, with NaN and
/// the infinities in the same places.
::testing::AssertionResult matches(const Tensor& actual, const Tensor& expected, double tolerance = 1e-5,
                                   int steps = 0);

/// In the L2 norm, which is what the contract's bound for float16 is of.
double relative_error(const Tensor& actual, const Tensor& expected);

std::vector<double> numbers(const Tensor& tensor);

/// How many seeds a property test tries: `usual`, or what DUNNOCK_SEEDS asks for.
int64_t seed_count(int64_t usual);

}  // namespace dunnock::testing
