#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "backend/backend.hpp"
#include "base/locks.hpp"
#include "base/text.hpp"
#include "ir/model.hpp"

namespace dunnock::runtime {

inline std::string passed_over(std::string_view backend, std::string_view cause) {
  return text("the backend {} was passed over: {}", backend, cause);
}

class Warnings {
 public:
  void add(const std::string& warning) {
    const std::lock_guard lock(mutex_);
    if (!std::ranges::contains(list_, warning)) list_.push_back(warning);
  }
  std::vector<std::string> list() const {
    const std::lock_guard lock(mutex_);
    return list_;
  }

 private:
  mutable Mutex mutex_;
  std::vector<std::string> list_;
};

/// What all the plans of one session share.
struct Environment {
  std::shared_ptr<const Model> model;  ///< Null for plans that are made from bare graphs.
  /// In order of preference. The last accepts every primitive.
  std::vector<std::unique_ptr<backend::Backend>> backends;
  backend::WeightStore weights;
  int64_t max_rewrites = -1;
  Warnings warnings{};

  /// Whether the user named a backend after this one.
  bool has_fallback(size_t backend) const { return backend + 2 < backends.size(); }
};

}  // namespace dunnock::runtime
