// Reductions, and the normalisations that are made of them.
#include <algorithm>

#include "import/tflite/fixed_point.hpp"
#include "import/tflite/operators/custom_options.hpp"
#include "import/tflite/operators/table.hpp"
#include "ops/norms.hpp"

namespace dunnock::import::tflite {
namespace {

Value reduce_axes(const Call& op, Reduction kind, bool keep_dims) {
  const Shape axes = op[0].rank() == 0 ? Shape() : op.dims(1);
  return ops::convert(ops::reduce(kind, op[0], axes, keep_dims), op.element());
}

template <Reduction kKind>
Results reduce(const Call& op) {
  return reduce_axes(op, kKind, op.options<fb::Reduce>().keep_dims);
}

template <Reduction kKind>
Results find(const Call& op) {
  return ops::reduce(kKind, op[0], {op.integer(1)}, false);
}

Results all(const Call& op) { return reduce_axes(op, Reduction::min, NamedOptions(op).flag("keep_dims")); }

Results cumulative_sum(const Call& op) {
  const auto& options = op.options<fb::Cumsum>();
  return ops::scan(Reduction::sum, op[0], op.integer(1), options.exclusive, options.reverse);
}

Fn function_of(fb::Combiner combiner) {
  switch (combiner) {
    case fb::Combiner::add: return Fn::add;
    case fb::Combiner::mul: return Fn::mul;
    case fb::Combiner::min:
    case fb::Combiner::all: return Fn::min;
    case fb::Combiner::max:
    case fb::Combiner::any: return Fn::max;
    default: fail("there is no reduction {}", static_cast<int>(combiner));
  }
}

/// A window over every axis, which is combined one axis at a time.
Results reduce_window(const Call& op) {
  Value x = op[0];
  const Fn combine = function_of(op.options<fb::ReduceWindow>().combiner);
  const Shape sizes = op.dims(2, x.rank());
  const Shape strides = op.dims(3, x.rank());
  const Shape dilations = op.dims(4, x.rank());
  for (size_t i = 0; i < sizes.size(); ++i) {
    const ir::Window window{sizes[i], strides[i], dilations[i]};
    const auto [least, greatest] = std::minmax({window.size, window.stride, window.dilation});
    require(least > 0 && greatest <= INT32_MAX, "a window of {} with strides {} and dilations {} is not valid", sizes,
            strides, dilations);
    const auto axis = static_cast<int64_t>(i);
    const int64_t count = window.outputs(x.dim(axis));
    const auto tap = [&](int64_t first) {
      return ops::slice(x, axis, {first, first + count * window.stride, window.stride});
    };
    Value combined = tap(0);
    for (int64_t at = 1; at < window.size && count > 0; ++at) {
      combined = ops::binary(combine, combined, tap(at * window.dilation));
    }
    x = combined;
  }
  return ops::binary(combine, x, ops::reshape(op[1], {}));
}

Results softmax(const Call& op) {
  const float beta = op.options<fb::Softmax>().beta;
  if (const Value interpolated = int16_softmax(op[0], beta, op.element())) return interpolated;
  return ops::softmax(beta == 1 ? op[0] : op[0] * beta, -1);
}

Results l2_normalize(const Call& op) {
  constexpr double kLeastNorm = 1e-6;
  return activate(ops::lp_normalize(op[0], -1, 2, kLeastNorm), op.options<fb::L2Norm>().activation);
}

Results response_norm(const Call& op) {
  const auto& options = op.options<fb::ResponseNorm>();
  return ops::local_response_norm(op[0], options.radius, options.radius, options.bias, options.alpha, options.beta);
}

/// Over an image [batch, height, width, channels], or a signal [batch, channels, length].
Results instance_norm(const Call& op) {
  const auto& options = op.options<fb::InstanceNorm>();
  const bool image = op[0].rank() == 4;
  require(image || op[0].rank() == 3, "its input must have rank 3 or 4, not shape {}", op[0].shape());
  const Shape per_channel = image ? Shape{-1} : Shape{-1, 1};
  const Value x = ops::normalize(op[0], image ? 1 : 2, 2, options.epsilon);
  return activate(x * ops::reshape(op[1], per_channel) + ops::reshape(op[2], per_channel), options.activation);
}

Results rms_norm(const Call& op) {
  const Value x = ops::normalize(op[0], -1, -1, op.options<fb::RmsNorm>().epsilon, false) * op[1];
  return op.has(2) ? x + op[2] : x;
}

}  // namespace

Rows reduce_operators() {
  return {
      {Code::ARG_MAX, find<Reduction::argmax>},
      {Code::ARG_MIN, find<Reduction::argmin>},
      {Code::CUMSUM, cumulative_sum},
      {Code::INSTANCE_NORM, instance_norm},
      {Code::L2_NORMALIZATION, l2_normalize},
      {Code::LOCAL_RESPONSE_NORMALIZATION, response_norm},
      {Code::LOG_SOFTMAX, [](const Call& op) -> Results { return ops::softmax(op[0], -1, true); }},
      {Code::MEAN, reduce<Reduction::mean>},
      {Code::REDUCE_ALL, reduce<Reduction::min>},
      {Code::REDUCE_ANY, reduce<Reduction::max>},
      {Code::REDUCE_MAX, reduce<Reduction::max>},
      {Code::REDUCE_MIN, reduce<Reduction::min>},
      {Code::REDUCE_PROD, reduce<Reduction::product>},
      {Code::REDUCE_WINDOW, reduce_window},
      {Code::RMS_NORM, rms_norm},
      {Code::SOFTMAX, softmax},
      {Code::SUM, reduce<Reduction::sum>},
      {"All", all},
  };
}

}  // namespace dunnock::import::tflite
