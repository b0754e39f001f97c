// What lowering hands to the scheduler.
#pragma once

#include <memory>
#include <vector>

#include "backend/backend.hpp"
#include "backend/layout.hpp"
#include "kernels/operator.hpp"

namespace dunnock::cpu {

using backend::Storage;

struct Binding {
  int32_t storage;
  int64_t offset;
};

struct Step {
  std::unique_ptr<kernels::Operator> op;
  std::vector<Binding> operands;  ///< The results, and then what it reads.
  size_t results = 1;
  backend::Step report;
};

struct Steps {
  std::vector<Step> list;
  std::vector<Storage> storages;
  /// By storage: the data of a constant one that is used.
  std::vector<backend::WeightStore::Handle> constants;
};

}  // namespace dunnock::cpu
