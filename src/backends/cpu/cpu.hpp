#pragma once

#include "backend/backend.hpp"
#include "backend/rounding.hpp"
#include "backends/cpu/team.hpp"
#include "kernels/table.hpp"

namespace dunnock::cpu {

struct Settings {
  const kernels::Kernels& kernels;
  Team team;
  Precision precision = Precision::fp32;
  /// The kernels round their partial sums too, which about triples a product's error.
  int64_t many_weights = 4 * backend::kManyWeights;
};

/// On the best instruction-set level and this machine's cores, or as given.
std::unique_ptr<backend::Backend> make_backend(const SessionOptions& options);
std::unique_ptr<backend::Backend> make_backend(Settings settings);

DeviceInfo device();

}  // namespace dunnock::cpu
