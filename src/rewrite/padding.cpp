// Rules about pads and the borders of sliding windows.
#include "ir/quantized.hpp"
#include "rewrite/rules.hpp"

namespace dunnock::rewrite {
namespace {

using Windows = std::array<ir::Window, 2>;

/// An image that is padded in height and width only.
struct Padded {
  Value image;
  ir::Pad pad;
  std::optional<double> value;

  Windows added_to(Windows windows) const {
    for (size_t i = 0; i < 2; ++i) {
      windows[i].before += pad.before[i + 1];
      windows[i].after += pad.after[i + 1];
    }
    return windows;
  }
};

std::optional<Padded> padded_image(Value x) {
  // A channels-first input is padded before it is transposed.
  if (const auto* transpose = x.made_by<ir::Transpose>(); transpose && x.operand(0).made_by<ir::Pad>()) {
    ir::Pad pad = *x.operand(0).made_by<ir::Pad>();
    pad = {permuted(pad.before, transpose->order), permuted(pad.after, transpose->order), pad.mode};
    Values operands = operands_of(x.operand(0));
    operands[0] = ops::transpose(operands[0], transpose->order);
    return padded_image(x.graph().add(pad, operands));
  }
  // A 1-D window reads its data through a reshape that adds a height of 1.
  const bool raised =
      x.made_by<ir::Reshape>() && x.dim(1) == 1 && x.operand(0).shape() == Shape{x.dim(0), x.dim(2), x.dim(3)};
  const Value padded = raised ? x.operand(0) : x;
  const auto* op = padded.made_by<ir::Pad>();
  if (op == nullptr || op->before[0] + op->after[0] + op->before.back() + op->after.back() != 0) return {};
  Padded result{padded.operand(0), *op};
  if (op->mode == ir::PadMode::constant) result.value = scalar_of(padded.operand(1));
  if (raised) {
    result.image = ops::unsqueeze(result.image, {1});
    result.pad.before.insert(1, 0);
    result.pad.after.insert(1, 0);
  }
  return result;
}

bool pads(const Windows& windows) {
  return windows[0].before + windows[0].after + windows[1].before + windows[1].after > 0;
}

bool is_least(double value, const Element& element) {
  if (!ir::is_summable(element)) return value == -ops::kInfinity;
  return ir::quantize(static_cast<float>(value), element) == range_of(element.dtype()).lo;
}

}  // namespace

Value fold_pad_into_conv(const ir::Conv& op, const Site& site) {
  const std::optional<Padded> padded = padded_image(site.operand(0));
  if (!padded) return {};
  const bool zeros = padded->pad.mode == ir::PadMode::constant;
  // A convolution has one way of padding, and mirroring twice is not the same as mirroring further.
  if (zeros ? padded->value != 0.0 || (pads(op.window) && op.padding != ir::PadMode::constant) : pads(op.window))
    return {};
  Values operands = site.operands();
  operands[0] = padded->image;
  return site.with(ir::Conv{padded->added_to(op.window), op.groups, padded->pad.mode}, operands);
}

Value fold_pad_into_pool(const ir::Pool& op, const Site& site) {
  const std::optional<Padded> padded = padded_image(site.operand(0));
  if (!padded || !padded->value) return {};
  if (op.kind == Reduction::max ? !is_least(*padded->value, padded->image.element()) : *padded->value != 0) return {};
  // The zeros of the pad count in a mean's divisor. The pool's own padding lies beyond them, and counts as it did.
  const ir::Pad& pad = padded->pad;
  const std::array counted{op.counted[0] + pad.before[1], op.counted[1] + pad.after[1], op.counted[2] + pad.before[2],
                           op.counted[3] + pad.after[2]};
  return site.with(ir::Pool{op.kind, padded->added_to(op.window), counted}, {padded->image});
}

// What is cropped off a convolution's result need not be computed, if all that it takes is less padding.
Value fold_crop_into_conv(const ir::Slice& op, const Site& site) {
  const Value x = site.operand(0);
  const auto* conv = x.made_by<ir::Conv>();
  if (conv == nullptr || !site.sole_use(x) || op.step != Shape{1, 1, 1, 1} || op.size[0] != x.dim(0) ||
      op.size[3] != x.dim(3))
    return {};
  ir::Conv cropped = *conv;
  for (size_t i = 0; i < 2; ++i) {
    ir::Window& w = cropped.window[i];
    w.before -= op.start[i + 1] * w.stride;
    w.after -= (x.shape()[i + 1] - op.start[i + 1] - op.size[i + 1]) * w.stride;
    if (w.before < 0 || w.after < 0) return {};
  }
  return x.graph().add(cropped, operands_of(x), x.element());
}

// The transform takes real data as it is.
Value drop_zero_imaginary(const ir::Fft& op, const Site& site) {
  const Value x = site.operand(0);
  const auto* pad = x.made_by<ir::Pad>();
  if (pad == nullptr || scalar_of(operands_of(x).back()) != 0.0 || pad->mode != PadMode::constant ||
      pad->before.back() != 0 || x.dim(-1) != 2 || x.operand(0).shape() != x.shape().sub(0, x.rank() - 1) + Shape{1}) {
    return {};
  }
  return site.with(op, {x.operand(0)});
}

Value global_pool_as_reduce(const ir::Pool& op, const Site& site) {
  const Value x = site.operand(0);
  for (size_t i = 0; i < 2; ++i) {
    const ir::Window& w = op.window[i];
    if (w.size != x.shape()[i + 1] || w.extent() != w.size || w.before != 0 || site.result().shape()[i + 1] != 1)
      return {};
  }
  return site.with(ir::Reduce{op.kind, {1, 2}}, {x});
}

}  // namespace dunnock::rewrite
