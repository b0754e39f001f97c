// Convolutions that exporters spell out by moving blocks of pixels into the batch or the channels.
#include "base/strided.hpp"
#include "ops/channels.hpp"
#include "rewrite/rules.hpp"

namespace dunnock::rewrite {
namespace {

/// A value as a rearrangement of another: the order in which it has that one's elements, in its simplest form.
struct Rearranged {
  Value base;
  Shape shape, strides;

  /// Whether it is `base` split into `dims`, with those transposed into `order`.
  bool is(const Shape& dims, const Shape& order) const {
    Shape wanted = permuted(dims, order);
    Shape wanted_strides = permuted(dense_strides(dims), order);
    simplify(wanted, {&wanted_strides, 1});
    return dims.elements() == base.elements() && wanted == shape && wanted_strides == strides;
  }
};

/// For a transpose between optional reshapes.
std::optional<Rearranged> rearranged(Value value) {
  if (value.made_by<ir::Reshape>()) value = value.operand(0);
  const auto* transpose = value.made_by<ir::Transpose>();
  if (transpose == nullptr) return {};
  const Value source = value.operand(0);
  Rearranged result{source.made_by<ir::Reshape>() ? source.operand(0) : source, value.shape(),
                    permuted(dense_strides(source.shape()), transpose->order)};
  simplify(result.shape, {&result.strides, 1});
  return result;
}

bool is_plain(const ir::Window& w) { return w.stride == 1 && w.dilation == 1; }

/// An image whose pixels went into the channels, `down` by `across` at a time. `phases` says which pixel of the block,
/// in row-major order, each group of channels came from.
struct Blocked {
  Value image;
  int64_t down, across;
  std::vector<int64_t> phases;
};

/// As strided slices that are joined, in either layout.
std::optional<Blocked> blocked_by_slices(Value x) {
  const auto* transpose = x.made_by<ir::Transpose>();
  const Shape order = transpose ? transpose->order : Shape{0, 1, 2, 3};
  const Value joined = transpose ? x.operand(0) : x;
  const auto* concat = joined.made_by<ir::Concat>();
  if (concat == nullptr || std::cmp_not_equal(concat->axis, order[3]) || !joined.operand(0).made_by<ir::Slice>())
    return {};
  const Value source = joined.operand(0).operand(0);
  const Shape step = joined.operand(0).made_by<ir::Slice>()->step;
  Blocked blocked{{}, step[order[1]], step[order[2]]};
  if (step[order[0]] != 1 || step[order[3]] != 1) return {};
  for (const Value part : operands_of(joined)) {
    const auto* slice = part.made_by<ir::Slice>();
    if (slice == nullptr || part.operand(0) != source || slice->step != step) return {};
    for (size_t axis = 0; axis < 4; ++axis) {
      if (slice->size[axis] * step[axis] != source.shape()[axis]) return {};
    }
    blocked.phases.push_back(slice->start[order[1]] * blocked.across + slice->start[order[2]]);
  }
  std::vector<int64_t> sorted = blocked.phases;
  std::sort(sorted.begin(), sorted.end());
  if (std::ssize(sorted) != blocked.down * blocked.across ||
      std::adjacent_find(sorted.begin(), sorted.end()) != sorted.end())
    return {};
  blocked.image = ops::transpose(source, order);
  return blocked;
}

std::optional<Blocked> blocked_by_transpose(Value x) {
  const std::optional<Rearranged> moved = rearranged(x);
  if (!moved || moved->base.rank() != 4 || moved->base.dim(0) != x.dim(0) || moved->base.dim(1) % x.dim(1) != 0 ||
      moved->base.dim(2) % x.dim(2) != 0)
    return {};
  Blocked blocked{moved->base, moved->base.dim(1) / x.dim(1), moved->base.dim(2) / x.dim(2)};
  if (!moved->is({x.dim(0), x.dim(1), blocked.down, x.dim(2), blocked.across, moved->base.dim(3)}, {0, 1, 3, 2, 4, 5}))
    return {};
  while (std::ssize(blocked.phases) < blocked.down * blocked.across)
    blocked.phases.push_back(std::ssize(blocked.phases));
  return blocked;
}

}  // namespace

// Space to batch, a convolution, and batch to space. The pad before them and the crop after them are folded apart.
Value recognise_dilated_conv(const ir::Reshape& op, const Site& site) {
  if (!site.operand(0).made_by<ir::Transpose>()) return {};
  const std::optional<Rearranged> after = rearranged(site.result());
  const auto* conv = after ? after->base.made_by<ir::Conv>() : nullptr;
  if (conv == nullptr) return {};
  const Value small = after->base.operand(0);
  const std::optional<Rearranged> before = rearranged(small);
  if (!before || before->base.rank() < 3 || before->base.rank() > 4) return {};
  const Value image =
      before->base.rank() == 4 ? before->base : ops::unsqueeze(before->base, {small.dim(1) == 1 ? 1 : 2});
  ir::Conv dilated = *conv;
  for (const int64_t i : {0, 1}) {
    ir::Window& w = dilated.window[i];
    if (!is_plain(w) || w.before != 0 || w.after != 0 || image.dim(i + 1) % small.dim(i + 1) != 0) return {};
    w.dilation = image.dim(i + 1) / small.dim(i + 1);
  }
  const int64_t down = dilated.window[0].dilation;
  const int64_t across = dilated.window[1].dilation;
  const Shape& result = after->base.shape();
  if (!before->is({image.dim(0), small.dim(1), down, small.dim(2), across, small.dim(3)}, {2, 4, 0, 1, 3, 5}) ||
      !after->is({down, across, image.dim(0), result[1], result[2], result[3]}, {2, 3, 0, 4, 1, 5}) ||
      image.dim(3) != small.dim(3)) {
    return {};
  }
  Values operands = operands_of(after->base);
  operands[0] = image;
  return ops::reshape(image.graph().add(dilated, operands, after->base.element()), op.shape);
}

// A 1 x 1 convolution does not care where its pixels are. If it makes them smaller, they are better moved after it.
Value sink_pixel_shuffle(const ir::Conv& op, const Site& site) {
  const Value x = site.operand(0);
  const Value moved = x.made_by<ir::Reshape>() && site.sole_use(x) ? x.operand(0) : x;
  const auto* transpose = moved.made_by<ir::Transpose>();
  const int64_t channels = site.result().dim(3);
  if (transpose == nullptr || !site.sole_use(moved) || !is_pointwise(op.window) ||
      transpose->order.back() != moved.rank() - 1 || moved.dim(-1) != x.dim(3) || channels >= x.dim(3) ||
      moved.rank() < 4) {
    return {};
  }
  Shape split = moved.operand(0).shape();
  Values operands = site.operands();
  operands[0] = ops::reshape(moved.operand(0), {split[0], split[1], -1, x.dim(3)});
  split.back() = channels;
  return ops::reshape(ops::transpose(ops::reshape(site.with(op, operands), split), transpose->order),
                      site.result().shape());
}

// A convolution over blocks of pixels that went into the channels is a larger, strided one over the pixels themselves.
Value fold_space_to_depth(const ir::Conv& op, const Site& site) {
  Values operands = site.operands();
  if (op.groups != 1 || op.padding != PadMode::constant || op.window[0].dilation != 1 || op.window[1].dilation != 1 ||
      !operands[1].constant() || (operands[1].element().varies() && ops::channel_axis(operands[1]) != size_t{0}) ||
      !site.sole_use(operands[0]) || operands[0].elements() == 0) {
    return {};
  }
  std::optional<Blocked> blocked = blocked_by_slices(operands[0]);
  if (!blocked) blocked = blocked_by_transpose(operands[0]);
  if (!blocked) return {};
  ir::Conv wide = op;
  for (const int i : {0, 1}) {
    const int64_t block = i == 0 ? blocked->down : blocked->across;
    const ir::Window& w = op.window[i];
    wide.window[i] = {w.size * block, w.stride * block, 1, w.before * block, w.after * block};
  }
  const auto spread = [&](Value weights) {
    const Values groups = ops::split_evenly(weights, 3, std::ssize(blocked->phases));
    Values by_phase(groups.size());
    for (size_t i = 0; i < groups.size(); ++i) by_phase[blocked->phases[i]] = groups[i];
    const Value split =
        ops::reshape(ops::concat(by_phase, 3), weights.shape().sub(0, 3) + Shape{blocked->down, blocked->across, -1});
    return ops::reshape(ops::transpose(split, {0, 1, 3, 2, 4, 5}),
                        {weights.dim(0), wide.window[0].size, wide.window[1].size, -1});
  };
  operands[0] = blocked->image;
  operands[1] = ops::move_channels(operands[1], spread, 0);
  return site.with(wide, operands);
}

}  // namespace dunnock::rewrite
