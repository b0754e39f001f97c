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

}  // namespace

Value widen_narrow_conv(const rewrite::Site& site, const kernels::Kernels& kernels) {
  const auto* op = std::get_if<ir::Conv>(&site.op());
  if (op == nullptr || op->groups != 1 || op->window[1].dilation != 1 || op->window[1].size == 1) return {};
  ir::Values operands = site.operands();
  const auto can_repeat = [](Value v) {
    return v.constant() && (!v.element().varies() || ops::channel_axis(v) == size_t{0});
  };
  const Shape& shape = site.result().shape();
  if (shape[3] >= 2 * kernels.lanes || !std::all_of(operands.begin() + 1, operands.end(), can_repeat)) return {};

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

}  // namespace dunnock::cpu
