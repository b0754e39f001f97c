// Normalizations.
#include <limits>

#include "import/onnx/operators.hpp"
#include "import/onnx/operators/functions.hpp"
#include "ops/norms.hpp"

namespace dunnock::import::onnx {
namespace {

using ops::unary;

double epsilon_of(const Call& c) { return c.real("epsilon", 1e-5F); }
Value mean_over(Value x, const Shape& axes) { return ops::reduce(Reduction::mean, x, axes, true); }

Values batch_normalization(const Call& c) {
  const Value x = c.in(0);
  const auto parameter = [&](size_t i) { return ops::convert(c.in(i), ops::dequantize(x).element()); };
  Value mean = parameter(3);
  Value variance = parameter(4);
  Values results{Value()};
  if (c.flag("training_mode")) {
    const Shape axes = Shape{0} + axis_range(2, x.rank());
    const Value center = mean_over(x, axes);
    const double momentum = c.real("momentum", 0.9F);
    const auto update = [&](Value& running, Value now) {
      now = ops::squeeze(now, axes);
      results.push_back(std::exchange(running, now) * momentum + now * (1 - momentum));
    };
    update(mean, center);
    update(variance, mean_over(ops::square(x - center), axes));
  }
  const Value factor = parameter(1) / unary(Fn::sqrt, variance + epsilon_of(c));
  const int64_t axis = x.rank() > 1 ? 1 : 0;
  results[0] = x * align_at(factor, axis, x.rank()) + align_at(parameter(2) - mean * factor, axis, x.rank());
  return results;
}

/// It never reshapes x itself, so that x can stay channels-last.
Value normalize_groups(const Call& c, Value x, int64_t groups) {
  const auto group_mean = [&](Value v) {
    const Value channels = mean_over(v, axis_range(2, x.rank()));
    const Value grouped = ops::reshape(channels, {x.dim(0), groups, x.dim(1) / groups});
    return ops::reshape(ops::broadcast_to(mean_over(grouped, {2}), grouped.shape()), channels.shape());
  };
  // The two differences go opposite ways, so that each is fused with its own reader, and neither is stored.
  const Value mean = group_mean(x);
  return (x - mean) * unary(Fn::rsqrt, group_mean(ops::square(mean - x)) + epsilon_of(c));
}

/// x times input 1, plus input 2, which have an entry for each channel or for each group of them.
Value scale_channels(const Call& c, Value x) {
  const auto parameter = [&](size_t i) {
    const Value given = ranked(c.in(i), 1, 1);
    return align_at(repeat_each(given, 0, x.dim(1) / std::max<int64_t>(given.dim(0), 1)), 1, x.rank());
  };
  return x * parameter(1) + parameter(2);
}

Values instance_normalization(const Call& c) {
  const Value x = ranked(c.in(0), 3);
  // PyTorch writes a group norm as an instance norm of its input, reshaped to [batch, groups, rest].
  const Value image = x.made_by<ir::Reshape>() ? x.operand(0) : x;
  if (image.rank() > x.rank() && image.dim(0) == x.dim(0) && image.dim(1) % x.dim(1) == 0) {
    return {ops::reshape(scale_channels(c, normalize_groups(c, image, x.dim(1))), x.shape())};
  }
  return {scale_channels(c, ops::normalize(x, 2, -1, epsilon_of(c)))};
}

Values group_normalization(const Call& c) {
  const Value x = ranked(c.in(0), 2);
  const int64_t groups = c.size("num_groups");
  require(x.dim(1) % groups == 0, "{} channels do not make {} groups", x.dim(1), groups);
  return {scale_channels(c, normalize_groups(c, x, groups))};
}

Values layer_normalization(const Call& c) {
  const Value x = c.in(0);
  const auto axis = static_cast<int64_t>(ops::wrap_axis(c.integer("axis", -1), x.rank()));
  const Value y = ops::plus(ops::normalize(x, axis, -1, epsilon_of(c)) * c.in(1), c.maybe(2));
  if (!c.wants(1) && !c.wants(2)) return {y};
  const Shape axes = axis_range(axis, x.rank());
  const Value mean = mean_over(x, axes);
  return {y, mean, unary(Fn::rsqrt, mean_over(ops::square(x - mean), axes) + epsilon_of(c))};
}

Values rms_normalization(const Call& c) {
  const Value normal = ops::normalize(c.in(0), c.integer("axis", -1), -1, epsilon_of(c), false);
  return {normal * ops::convert(c.in(1), normal.element())};
}

Values mean_variance_normalization(const Call& c) {
  const Value x = c.in(0);
  Shape axes = c.has("axes") ? to_shape(c.list("axes").ints) : Shape{0, 2, 3};
  if (axes.empty()) axes = axis_range(0, x.rank());
  const Value centered = x - mean_over(x, axes);
  return {centered / (unary(Fn::sqrt, mean_over(ops::square(centered), axes)) + c.real("epsilon", 1e-9F))};
}

Values lp_normalization(const Call& c) {
  // The floor makes zeros of a vector of zeros.
  return {ops::lp_normalize(c.in(0), c.integer("axis", -1), static_cast<double>(c.size("p", 2)),
                            std::numeric_limits<float>::min())};
}

Values local_response_normalization(const Call& c) {
  const int64_t size = c.size("size");
  return {to_channels_first(
      ops::local_response_norm(to_channels_last(c.in(0)), (size - 1) / 2, size / 2, c.real("bias", 1),
                               c.real("alpha", 1e-4F) / static_cast<double>(size), c.real("beta", 0.75F)))};
}

}  // namespace

Operators normalization_operators() {
  return {
      {"BatchNormalization", widened<batch_normalization>, {like(0), like(3)}},
      {"GroupNormalization", widened<group_normalization>},
      {"InstanceNormalization", widened<instance_normalization>},
      {"LRN", widened<local_response_normalization>},
      {"LayerNormalization", widened<layer_normalization>, {like(0), {.attribute = "stash_type"}}},
      {"LpNormalization", widened<lp_normalization>},
      {"MeanVarianceNormalization", widened<mean_variance_normalization>},
      {"RMSNormalization", widened<rms_normalization>, {like(1)}},
  };
}

}  // namespace dunnock::import::onnx
