#include "import/onnx/operators/functions.hpp"

#include <cmath>

#include "ops/control.hpp"

namespace dunnock::import::onnx {

using ops::binary;
using ops::unary;

Value align_at(Value x, int64_t axis, int64_t rank) {
  require(axis + x.rank() <= rank, "{} does not fit at axis {} of rank {}", x.shape(), axis, rank);
  return ops::reshape(x, x.shape() + Shape::filled(static_cast<size_t>(rank - axis - x.rank()), 1));
}

Value as_matrix(Value x, int64_t axis) {
  const size_t at = axis == x.rank() ? x.shape().size() : ops::wrap_axis(axis, x.rank());
  return ops::reshape(x, {x.shape().sub(0, at).elements(), x.shape().sub(at).elements()});
}

Value apply_softmax_like(const Call& c, Value x, int64_t opset, Value (*function)(Value, int64_t)) {
  if (opset >= 13) return function(x, c.integer("axis", -1));
  const auto axis = static_cast<int64_t>(ops::wrap_axis(c.integer("axis", 1), x.rank()));
  return axis == x.rank() - 1 ? function(x, axis) : ops::reshape(function(as_matrix(x, axis), 1), x.shape());
}

Value repeat_each(Value x, int64_t axis, int64_t times) {
  const size_t at = ops::wrap_axis(axis, x.rank());
  Shape repeated = x.shape();
  repeated.insert(at + 1, times);
  Shape joined = x.shape();
  joined[at] = repeated.sub(at, at + 2).elements();
  return ops::reshape(ops::broadcast_to(ops::unsqueeze(x, {static_cast<int64_t>(at) + 1}), repeated), joined);
}

Value split_heads(Value x, int64_t heads) {
  require(x.rank() == 3 && x.dim(2) % heads == 0, "{} cannot be split into {} heads", x.shape(), heads);
  return ops::reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads});
}

Value join_heads(Value x) { return ops::reshape(x, {x.dim(0), x.dim(1), x.shape().sub(2).elements()}); }

double attention_scale(const Call& c, int64_t depth) {
  return c.real("scale", 0) != 0 ? c.real("scale") : 1 / std::sqrt(static_cast<double>(depth));
}

Value keep_where(Value condition, Value x, double otherwise) {
  return ops::select(condition, x, ops::scalar_like(x, otherwise));
}

Value cubic_weight(Value distance, double a) {
  const Value d = ops::clamp(distance, 0, 2);
  const Value near = (d * (a + 2) - (a + 3)) * d * d + 1;
  return ops::select(binary(Fn::less_equal, d, 1.0), near, (((d - 5) * d + 8) * d - 4) * a);
}

Value softsign(Value x) { return x / (unary(Fn::abs, x) + 1); }

Value thresholded_relu(Value x, double threshold) {
  return keep_where(ops::greater(x, ops::scalar_like(x, threshold)), x);
}

Values count_loop(Value limit, Value condition, Values carried, Values invariant, const ir::Function& body,
                  std::vector<ir::Type> scanned) {
  const auto both = [](Value go_on, Value step, Value most) {
    return binary(Fn::bit_and, ops::reshape(go_on, {}), binary(Fn::less, step, most));
  };
  const bool limited = static_cast<bool>(limit);
  const auto counted = [=](Graph& graph, std::span<const Value> operands) {
    Values results = body(graph, operands.first(operands.size() - (limited ? 1 : 0)));
    const Value next = operands[0] + 1;
    if (limited) results[0] = both(results[0], next, operands.back());
    results.insert(results.begin() + 1, next);
    return results;
  };
  carried.insert(carried.begin(), ops::scalar(condition.graph(), 0, DType::i64));
  if (limited) {
    invariant.push_back(ops::convert(ops::reshape(limit, {}), DType::i64));
    condition = both(condition, carried[0], invariant.back());
  }
  Values results = ops::while_loop(condition, carried, invariant, counted, std::move(scanned));
  results.erase(results.begin());
  return results;
}

}  // namespace dunnock::import::onnx
