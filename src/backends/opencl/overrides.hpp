#pragma once

#include "backend/backend.hpp"
#include "backend/rounding.hpp"
#include "backends/opencl/kernel.hpp"

namespace dunnock::opencl {

/// What tests change, to reach on one device what would run on others.
struct Overrides {
  std::function<void(Traits&)> adjust{};
  std::optional<Baking> baking{};
  std::string prelude{};                                     ///< Goes before all the source.
  std::function<Tiling(const std::vector<Tiling>&)> pick{};  ///< They are in order of merit.
  bool separate_buffers = false;  ///< One for each tensor, so that a checker sees where each ends.
  int64_t many_weights = backend::kManyWeights;
};
std::unique_ptr<backend::Backend> make_backend(const SessionOptions& options, const Overrides& overrides);

}  // namespace dunnock::opencl
