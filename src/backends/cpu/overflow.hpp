// Proves that a product's integer sums fit the 32 bits that the kernels keep them in.
#pragma once

#include <unordered_map>

#include "base/locks.hpp"
#include "ir/graph.hpp"

namespace dunnock::cpu {

enum class Fit : uint8_t { whole, without_bias, never };

/// The furthest that a stored value can be from its zero point.
int64_t reach_of(const ir::Element& element);

/// How many terms each of a product's sums has.
int64_t depth_of(const ir::Graph& graph, const ir::Node& node);

/// The most that one of them can be, without its bias, whatever the weights are.
double most_sum(const ir::Graph& graph, const ir::Node& node);

/// It remembers its answers, so that a new plan does not read the weights again.
class OverflowCheck {
 public:
  /// For a node that has integer sums. Sums may wrap on the way, so long as the true total fits.
  Fit check(const ir::Graph& graph, const ir::Node& node);

 private:
  Mutex mutex_;
  std::unordered_map<Digest, Fit, Digest::Hash> answers_;
};

}  // namespace dunnock::cpu
