// Losses, which models also use to score their own results.
#include "import/onnx/operators.hpp"
#include "import/onnx/operators/functions.hpp"
#include "ops/indexing.hpp"

namespace dunnock::import::onnx {
namespace {

/// For log-probabilities [batch, classes, more...].
Value negative_log_likelihood(const Call& c, Value scores) {
  Value target = ops::convert(c.in(1), DType::i64);
  Value counts = ops::full(c.graph(), target.shape(), 1, DType::boolean);
  if (c.has("ignore_index")) {
    counts = ops::binary(Fn::not_equal, target, static_cast<double>(c.integer("ignore_index")));
    target = keep_where(counts, target);
  }
  const Value picked = ops::squeeze(ops::gather_elements(scores, ops::unsqueeze(target, {1}), 1), {1});
  const Value weights = keep_where(counts, c.maybe(2) ? ops::gather(c.in(2), target, 0) : ops::scalar_like(scores, 1));
  const Value losses = keep_where(counts, -picked) * weights;
  const auto total = [](Value x) { return ops::reduce(Reduction::sum, x, axis_range(0, x.rank()), false); };
  const size_t reduction = c.choice("reduction", {"mean", "sum", "none"});
  if (reduction == 2) return losses;
  return reduction == 1 ? total(losses) : total(losses) / total(weights);
}

Values likelihood_loss(const Call& c) { return {negative_log_likelihood(c, c.in(0))}; }

Values cross_entropy_loss(const Call& c) {
  const Value scores = ops::softmax(c.in(0), 1, true);
  return {negative_log_likelihood(c, scores), scores};
}

}  // namespace

Operators loss_operators() {
  return {
      {"NegativeLogLikelihoodLoss", widened<likelihood_loss>},
      {"SoftmaxCrossEntropyLoss", widened<cross_entropy_loss>},
  };
}

}  // namespace dunnock::import::onnx
