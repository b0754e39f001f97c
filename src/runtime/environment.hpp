#pragma once

#include <memory>
#include <vector>

#include "backend/backend.hpp"
#include "ir/model.hpp"

namespace dunnock::runtime {

/// What all the plans of one session share.
struct Environment {
  std::shared_ptr<const Model> model;
  /// In order of preference. The last accepts every primitive.
  std::vector<std::unique_ptr<backend::Backend>> backends;
  backend::WeightStore weights;
  int64_t max_rewrites = -1;
};

}  // namespace dunnock::runtime
