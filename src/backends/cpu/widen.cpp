#include "backends/cpu/widen.hpp"

#include "kernels/packing.hpp"
#include "ops/channels.hpp"

namespace dunnock::cpu {
namespace {

using ir::Value;

/// It must gain this much to be worth its larger weights; and this much, if the result must then be cropped, which
/// keeps what follows from fusing with it.
constexpr double kLeastGain = 1.15;
constexpr double kLeastGainWithCrop = 1.8;

bool can_move(Value v) { return v.constant() && (!v.element().varies() || ops::channel_axis(v) == size_t{0}); }

}  // namespace

Value widen_narrow_conv(const rewrite::Site& site, const kernels::Kernels& kernels) {
  const auto* op = std::get_if<ir::Conv>(&site.op());
  if (op == nullptr || op->groups != 1 || op->window[1].dilation != 1 || op->window[1].size == 1) return {};
  ir::Values operands = site.operands();
  const Shape& shape = site.result().shape();
  if (shape[3] >= 2 * kernels.lanes || !std::all_of(operands.begin() + 1, operands.end(), can_move)) return {};

  const ir::Type& weights = operands[1].type();
  const Quantization* q = weights.element.quantization();
  const kernels::Arithmetic arithmetic = kernels::choose_arithmetic(kernels, operands[0].dtype(), weights.dtype(),
                                                                    q ? q->zero_points : std::span<const int32_t>());
  const auto cost = [&](int64_t pixels) {
    const int64_t length = (weights.shape[2] + (pixels - 1) * op->window[1].stride) * weights.shape[3];
    return kernels::GemmPacking(kernels, arithmetic, pixels * shape[3], weights.shape[1], length)
        .cost(ceil_div(shape[2], pixels));
  };
  int64_t pixels = 1;
  double best = cost(1);
  for (int64_t more = 2; more * shape[3] <= 3 * kernels.lanes; ++more) {
    const bool crops = shape[2] % more != 0;
    const double weighed = cost(more) * (crops ? kLeastGainWithCrop : kLeastGain);
    if (weighed >= best || (crops && op->padding != PadMode::constant)) continue;
    best = weighed;
    pixels = more;
  }
  if (pixels == 1) return {};

  const int64_t stride = op->window[1].stride;
  const int64_t width = round_up(shape[2], pixels);
  ir::Conv wide = *op;
  wide.window[1].size += (pixels - 1) * stride;
  wide.window[1].stride *= pixels;
  wide.window[1].after += (width - shape[2]) * stride;
  for (Value& parameter : std::span(operands).subspan(1)) {
    const auto repeat = [&](Value v) {
      ir::Values copies(pixels, v);
      for (int64_t i = 0; i < pixels && v.rank() == 4; ++i)
        copies[i] = ops::pad_axis(v, 2, i * stride, (pixels - 1 - i) * stride);
      return ops::concat(copies, 0);
    };
    parameter = ops::move_channels(parameter, repeat, 0, [&](int64_t channel) { return channel % shape[3]; });
  }
  return ops::slice(ops::reshape(site.with(wide, operands), {shape[0], shape[1], width, shape[3]}), 2, {0, shape[2]});
}

Value merge_narrow_groups(const rewrite::Site& site, const kernels::Kernels& kernels) {
  const auto* op = std::get_if<ir::Conv>(&site.op());
  if (op == nullptr || op->groups == 1 || !site.operand(0).element().quantized()) return {};
  ir::Values operands = site.operands();
  const Shape shape = operands[1].shape();
  const int64_t outputs = shape[0] / op->groups;
  if (shape[3] == 1 || outputs == 0 || !can_move(operands[1])) return {};
  int64_t count = std::min(kernels.lanes / outputs, op->groups);
  while (count > 1 && op->groups % count != 0) --count;
  if (count <= 1) return {};

  const auto spread = [&](Value weights) {
    const Value groups = ops::reshape(weights, Shape{op->groups / count, count, outputs} + shape.sub(1));
    ir::Values blocks;
    for (int64_t i = 0; i < count; ++i)
      blocks.push_back(ops::pad_axis(ops::slice(groups, 1, {i, i + 1}), -1, i * shape[3], (count - 1 - i) * shape[3]));
    return ops::reshape(ops::concat(blocks, 1), shape.sub(0, 3) + Shape{count * shape[3]});
  };
  operands[1] = ops::move_channels(operands[1], spread, 0);
  ir::Conv merged = *op;
  merged.groups /= count;
  return site.with(merged, operands);
}

}  // namespace dunnock::cpu
