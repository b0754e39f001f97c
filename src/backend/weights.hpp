// The weights of one session, in the forms that its backends want, shared among all its plans.
#pragma once

#include <functional>
#include <memory>
#include <unordered_map>

#include "base/digest.hpp"
#include "base/locks.hpp"
#include "ir/graph.hpp"

namespace dunnock::backend {

/// An entry lasts for as long as some plan holds it.
class WeightStore {
 public:
  using Handle = std::shared_ptr<const void>;

  /// What `make` gives, unless that is still there from an earlier call with this digest.
  Handle get(const Digest& digest, const std::function<Handle()>& make);

  /// A copy of a constant's data.
  Handle copy_of(const ir::Constant& constant);
  Handle copy_of(const ir::Graph& graph, ir::ValueId constant) { return copy_of(*graph.constant(constant)); }

  /// The tensor's data, which keeps the tensor alive.
  static Handle hold(const Tensor& tensor) { return {tensor.owner(), tensor.data()}; }

 private:
  Mutex mutex_;
  std::unordered_map<Digest, std::weak_ptr<const void>, Digest::Hash> entries_;
  size_t sweep_at_ = 0;
};

}  // namespace dunnock::backend
