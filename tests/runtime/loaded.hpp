// A session on a model that is just a function.
#pragma once

#include <atomic>

#include "dunnock/session.hpp"
#include "ir/model.hpp"
#include "ops/control.hpp"
#include "support/harness.hpp"

namespace dunnock::testing {

using Numbers = std::vector<double>;

/// One float input of any length, and one output.
class Function final : public Model {
 public:
  explicit Function(std::function<Value(Value)> body) : body_(std::move(body)) {
    info_.inputs = {{"x", DType::f32, {-1}}};
    info_.outputs = {{"y", DType::f32, {}, false}};
  }
  const ModelInfo& info() const override { return info_; }
  Values build(ir::Graph& /*graph*/, std::span<const Value> inputs) const override {
    ++builds;
    return {body_(inputs[0])};
  }

  mutable std::atomic<int> builds{0};

 private:
  ModelInfo info_;
  std::function<Value(Value)> body_;
};

struct Loaded {
  explicit Loaded(std::function<Value(Value)> body, const SessionOptions& options = {})
      : model(std::make_shared<Function>(std::move(body))), session(model, options) {}
  Numbers operator()(const std::vector<float>& x) { return call(session, x); }
  static Numbers call(Stream& stream, const std::vector<float>& x, const RunOptions& options = {}) {
    return numbers(stream.run({Tensor(x.data(), {std::ssize(x)})}, options)[0]);
  }

  std::shared_ptr<Function> model;
  Session session;
};

inline Value total(Value x) { return ops::reduce(Reduction::sum, x, {0}, false); }

inline Value running_total(Value x) {
  ir::Host& host = x.graph().host();
  const Value sum = host.read_state("sum", ops::scalar(x.graph(), 0)) + total(x);
  host.write_state("sum", sum);
  // An index from the data, so that a run can be made to fail.
  return sum + ops::gather(ops::full(x.graph(), {10}, 0), ops::convert(x, DType::i32), 0);
}

}  // namespace dunnock::testing
