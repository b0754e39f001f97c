// What a model may cost, and how to stop it.
#pragma once

#include <cstdint>
#include <functional>

#include "dunnock/tensor.hpp"

namespace dunnock {

/// The model needs more than one of the session's `Limits` allows.
class DUNNOCK_API LimitError : public Error {
 public:
  using Error::Error;
};

/// Loading or a run was cancelled, or its timeout passed.
class DUNNOCK_API CancelledError : public RunError {
 public:
  using RunError::RunError;
};

/// Past one of these, loading or running throws a LimitError that names it. SECURITY.md says what each one counts.
struct Limits {
  /// The most dimensions of a tensor. The default is also the highest that can be set.
  int64_t rank = Shape::kMaxRank;
  /// The most operators, with every call of a subgraph or function counted afresh.
  int64_t operators = 1'000'000;
  /// How deep subgraphs and functions may be nested, up to 128.
  int64_t nesting = 48;
  /// The most bytes that the session and its streams hold at once. 0 means three quarters of what the machine, or the
  /// process's container, has.
  int64_t memory = 0;
  /// The most time for loading, and for each run. 0 means no limit.
  double seconds = 0;
};

/// Says whether to stop, with a CancelledError. The thread that is loading or running asks it, every 50 ms or so.
using Cancelled = std::function<bool()>;

struct RunOptions {
  /// The run stops with a CancelledError after this many seconds. 0 means never.
  double timeout = 0;
  Cancelled cancelled{};
};

}  // namespace dunnock
