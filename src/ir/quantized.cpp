#include "ir/quantized.hpp"

#include <algorithm>

namespace dunnock::ir {
namespace {

double scale_of(const Element& element, int64_t channel) {
  return element.varies() ? element.quantization()->scales[channel] : element.scale();
}

bool bias_is_in_sum_units(const Type& data, const Type& weights, const Type& bias) {
  // Converters store the product of the two scales after rounding it in various ways, and mean it to be exact.
  constexpr double kTolerance = 1e-4;
  if (!bias.element.quantized()) return is_integer(bias.dtype());
  const Quantization& q = *bias.element.quantization();
  if (q.block > 0 || std::any_of(q.zero_points.begin(), q.zero_points.end(), [](int32_t z) { return z != 0; })) {
    return false;
  }
  const int64_t channels = weights.element.varies() || bias.element.varies() ? bias.shape.elements() : 1;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double unit = data.element.scale() * scale_of(weights.element, channel);
    if (std::abs(scale_of(bias.element, channel) - unit) > kTolerance * unit) return false;
  }
  return true;
}

}  // namespace

bool has_integer_sums(const Op& op, std::span<const Type* const> operands) {
  const auto* matmul = std::get_if<MatMul>(&op);
  if (matmul == nullptr && !std::holds_alternative<Conv>(op)) return false;
  const Type& weights = *operands[1];
  if (!is_summable(operands[0]->element) || !weights.element.quantized() || size_of(weights.dtype()) > 2) return false;
  const int channel_axis = matmul ? static_cast<int>(weights.shape.size()) - (matmul->transpose_b ? 2 : 1) : 0;
  const Quantization& q = *weights.element.quantization();
  if (!q.per_tensor() && (q.block > 0 || q.axis != channel_axis)) return false;
  return operands.size() == 2 || bias_is_in_sum_units(*operands[0], weights, *operands[2]);
}

float product_multiplier(const Element& data, const Element& weights, int64_t channel, const Element& result) {
  return static_cast<float>(data.scale() * scale_of(weights, channel) / result.scale());
}

float sum_multiplier(const Element& data, int64_t count, const Element& result) {
  return static_cast<float>(data.scale() / (static_cast<double>(std::max<int64_t>(count, 1)) * result.scale()));
}

}  // namespace dunnock::ir
