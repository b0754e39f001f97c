// Reductions, running reductions, softmax and ranking.
#include "import/onnx/operators.hpp"
#include "import/onnx/operators/functions.hpp"
#include "ops/indexing.hpp"

namespace dunnock::import::onnx {
namespace {

using ops::binary;
using ops::unary;

/// The axes of a Reduce operator, and what it does over them.
class Reducer {
 public:
  explicit Reducer(const Call& c) : axes_(to_shape(c.ints("axes", 1))), keep_(c.flag("keepdims", true)) {
    if (axes_.empty() && !c.flag("noop_with_empty_axes")) axes_ = axis_range(0, c.in(0).rank());
  }
  Value kept(Reduction kind, Value x) const { return ops::reduce(kind, x, axes_, true); }
  Value finish(Value x) const { return keep_ ? x : ops::squeeze(x, axes_); }
  Value operator()(Reduction kind, Value x) const { return ops::reduce(kind, x, axes_, keep_); }

 private:
  Shape axes_;
  bool keep_;
};

template <Reduction kKind>
Values reduce(const Call& c) {
  return {Reducer(c)(kKind, c.in(0))};
}

Values reduce_l1(const Call& c) { return {Reducer(c)(Reduction::sum, unary(Fn::abs, c.in(0)))}; }
Values reduce_sum_square(const Call& c) { return {Reducer(c)(Reduction::sum, ops::square(c.in(0)))}; }
Values reduce_l2(const Call& c) { return {unary(Fn::sqrt, Reducer(c)(Reduction::sum, ops::square(as_real(c.in(0)))))}; }
Values reduce_log_sum(const Call& c) { return {unary(Fn::log, Reducer(c)(Reduction::sum, as_real(c.in(0))))}; }

Values reduce_log_sum_exp(const Call& c) {
  const Reducer reducer(c);
  const Value x = as_real(c.in(0));
  const Value greatest = reducer.kept(Reduction::max, x);
  const Value shift = keep_where(binary(Fn::less, unary(Fn::abs, greatest), ops::kInfinity), greatest);
  return {reducer.finish(unary(Fn::log, reducer.kept(Reduction::sum, unary(Fn::exp, x - shift))) + shift)};
}

template <Reduction kKind>
Values arg_extreme(const Call& c) {
  const Value x = c.in(0);
  const int64_t axis = c.integer("axis", 0);
  const bool keep = c.flag("keepdims", true);
  if (!c.flag("select_last_index")) return {ops::reduce(kKind, x, {axis}, keep)};
  return {static_cast<double>(x.dim(axis) - 1) - ops::reduce(kKind, ops::reverse(x, {axis}), {axis}, keep)};
}

template <Reduction kKind>
Values cumulate(const Call& c) {
  return {ops::scan(kKind, c.in(0), c.scalar_in(1), c.flag("exclusive"), c.flag("reverse"))};
}

Value log_add_exp(Value a, Value b) {
  // Equal infinities have no difference.
  const Value gap = keep_where(binary(Fn::not_equal, a, b), unary(Fn::abs, a - b));
  return binary(Fn::max, a, b) + ops::log1p(unary(Fn::exp, -gap));
}

/// Each round doubles the length of the prefixes that are done.
Values log_cum_sum_exp(const Call& c) {
  Value x = c.in(0);
  const int64_t axis = c.integer("axis", 0);
  for (int64_t done = 1; done < x.dim(axis); done *= 2) {
    x = log_add_exp(x, ops::pad_axis(x, axis, done, -done, ops::scalar_like(x, -ops::kInfinity)));
  }
  return {x};
}

Value softmax(Value x, int64_t axis) { return ops::softmax(x, axis); }
Value log_softmax(Value x, int64_t axis) { return ops::softmax(x, axis, true); }
Value hardmax(Value x, int64_t axis) {
  return ops::one_hot(ops::reduce(Reduction::argmax, x, {axis}, false), x.dim(axis), ops::scalar_like(x, 1),
                      ops::scalar_like(x, 0), axis);
}

template <Value (*kFunction)(Value, int64_t)>
Values along_axis(const Call& c) {
  return {apply_softmax_like(c, c.in(0), c.opset(), kFunction)};
}

Values top_k(const Call& c) {
  const int64_t k = c.has("k") ? c.integer("k") : c.scalar_in(1);
  const auto [values, indices] = ops::top_k(c.in(0), k, c.integer("axis", -1), c.flag("largest", true));
  return {values, indices};
}

}  // namespace

Operators reduction_operators() {
  return {
      {"ArgMax", arg_extreme<Reduction::argmax>, {always(DType::i64)}},
      {"ArgMin", arg_extreme<Reduction::argmin>, {always(DType::i64)}},
      {"CumProd", cumulate<Reduction::product>},
      {"CumSum", cumulate<Reduction::sum>},
      {"Hardmax", along_axis<hardmax>},
      {"LogCumSumExp", widened<log_cum_sum_exp>},
      {"LogSoftmax", along_axis<log_softmax>},
      {"ReduceL1", reduce_l1},
      {"ReduceL2", widened<reduce_l2>},
      {"ReduceLogSum", widened<reduce_log_sum>},
      {"ReduceLogSumExp", widened<reduce_log_sum_exp>},
      {"ReduceMax", reduce<Reduction::max>},
      {"ReduceMean", reduce<Reduction::mean>},
      {"ReduceMin", reduce<Reduction::min>},
      {"ReduceProd", reduce<Reduction::product>},
      {"ReduceSum", reduce<Reduction::sum>},
      {"ReduceSumSquare", widened<reduce_sum_square>},
      {"Softmax", along_axis<softmax>},
      {"TopK", top_k, {like(0), always(DType::i64)}},
  };
}

}  // namespace dunnock::import::onnx
