// Operators that move data by a pattern that planning knows.
#include <array>

#include "import/onnx/operators.hpp"
#include "import/onnx/operators/functions.hpp"
#include "ops/indexing.hpp"

namespace dunnock::import::onnx {
namespace {

/// The given axes, or else the first `count`.
std::vector<size_t> axes_for(Value x, const Ints& given, size_t count) {
  require(given.empty() || given.size() == count, "{} axes are named for {} entries", given.size(), count);
  std::vector<size_t> axes;
  for (size_t i = 0; i < count; ++i) {
    axes.push_back(ops::wrap_axis(given.empty() ? static_cast<int64_t>(i) : given[i], x.rank()));
  }
  return axes;
}

Values transpose(const Call& c) {
  Shape order = to_shape(c.list("perm").ints);
  if (order.empty()) {
    order = axis_range(0, c.in(0).rank());
    std::ranges::reverse(order);
  }
  return {ops::transpose(c.in(0), order)};
}

Values concat(const Call& c) { return {ops::concat(c.inputs(), c.integer("axis", 1))}; }

Values split(const Call& c) {
  const int64_t axis = c.integer("axis", 0);
  Ints sizes = c.ints("split", 1);
  if (sizes.empty()) {
    // The last parts are smaller if the axis does not divide evenly.
    const auto parts = static_cast<int64_t>(c.output_count());
    int64_t left = c.in(0).dim(axis);
    const int64_t each = ceil_div(left, parts);
    for (int64_t i = 0; i < parts; ++i) left -= sizes.emplace_back(std::min(each, left));
  }
  return ops::split(c.in(0), axis, sizes);
}

/// The positions that a slice takes from a dimension of `size`.
Value slice_positions(Value start, Value end, int64_t step, int64_t size) {
  const auto last = static_cast<double>(step > 0 ? size : size - 1);
  const auto place = [&](Value at, double first) {
    return ops::clamp(ops::from_front(ops::convert(at, DType::i64), size), std::min(first, last), last);
  };
  const Value first = place(start, 0);
  return ops::arange(first, place(end, step > 0 ? 0 : -1),
                     ops::scalar_like(first, static_cast<double>(std::clamp(step, -size - 1, size + 1))));
}

Values slice(const Call& c) {
  Value x = c.in(0);
  const auto bounds = [&](const char* name, size_t i) {
    return c.maybe(i) ? ranked(c.in(i), 1, 1) : ops::constant(c.graph(), c.list(name).ints);
  };
  const Value starts = bounds("starts", 1);
  const Value ends = bounds("ends", 2);
  require(starts.dim(0) <= x.rank(), "{} starts do not fit the shape {}", starts.dim(0), x.shape());
  const std::vector axes = axes_for(x, c.ints("axes", 3), static_cast<size_t>(starts.dim(0)));
  const Ints steps = c.maybe(4) ? c.in(4).ints() : Ints(axes.size(), 1);
  require(ends.shape() == starts.shape() && steps.size() == axes.size(), "it has {} starts, {} ends and {} steps",
          axes.size(), ends.dim(0), steps.size());
  if (!starts.constant()) {
    // A window that moves with the data then keeps one plan, for as long as it keeps its size.
    for (size_t i = 0; i < axes.size(); ++i) {
      const auto entry = [&](Value list) { return ops::index(list, 0, static_cast<int64_t>(i)); };
      x = ops::gather(x, slice_positions(entry(starts), entry(ends), steps[i], x.shape()[axes[i]]),
                      static_cast<int64_t>(axes[i]));
    }
    return {x};
  }
  const Ints first = starts.ints();
  const Ints stop = ends.ints();
  std::vector<ops::Range> ranges(x.shape().size());
  for (size_t i = 0; i < axes.size(); ++i) {
    // Unlike in Python, a start before the first element is that element, even with a negative step.
    ranges[axes[i]] = {std::max(first[i], -x.shape()[axes[i]]), stop[i], steps[i]};
  }
  return {ops::slice(x, ranges)};
}

Values expand(const Call& c) {
  return {ops::broadcast_to(c.in(0), ops::broadcast_shapes(c.in(0).shape(), to_shape(c.in(1).ints())))};
}

Values tile(const Call& c) { return {ops::tile(c.in(0), to_shape(c.in(1).ints()))}; }

Values pad(const Call& c) {
  using ops::PadMode;
  Value x = c.in(0);
  const Ints amounts = c.ints(c.has("paddings") ? "paddings" : "pads", 1);
  const Ints named = c.ints("axes", 3);
  const std::vector axes = axes_for(x, named, named.empty() ? x.shape().size() : named.size());
  require(amounts.size() == 2 * axes.size(), "{} amounts do not pad {} axes", amounts.size(), axes.size());
  Shape before = Shape::filled(x.shape().size(), 0);
  Shape after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = amounts[i];
    after[axes[i]] = amounts[axes.size() + i];
    // What is cropped beyond the data comes off the other side's padding.
    for (const auto& [side, other] : {std::tie(before, after), std::tie(after, before)}) {
      const int64_t excess = std::min<int64_t>(side[axes[i]], 0) + x.shape()[axes[i]];
      if (excess < 0 && other[axes[i]] > 0) other[axes[i]] += excess;
    }
  }
  Value value = c.has("value") ? ops::scalar_like(x, c.real("value")) : c.maybe(2);
  if (value && (value.elements() == 0 || (x.element().quantized() && value.constant() && value.reals()[0] == 0)))
    value = {};
  // Another value than zero need not be one that x's quantization has.
  if (value && value.element() != x.element()) x = ops::dequantize(x);
  constexpr std::array kModes{PadMode::constant, PadMode::reflect, PadMode::edge, PadMode::wrap, PadMode::symmetric};
  return {ops::pad(x, before, after, kModes.at(c.choice("mode", {"constant", "reflect", "edge", "wrap", "symmetric"})),
                   value)};
}

Values center_crop_pad(const Call& c) {
  const Value x = c.in(0);
  const Ints sizes = c.in(1).ints();
  const std::vector axes = axes_for(x, c.list("axes").ints, sizes.size());
  Shape before = Shape::filled(x.shape().size(), 0);
  Shape after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t growth = checked_size("a size", sizes[i], 0) - x.shape()[axes[i]];
    before[axes[i]] = growth / 2;
    after[axes[i]] = growth - growth / 2;
  }
  return {ops::pad(x, before, after)};
}

template <Value (*kShuffle)(Value, int64_t, bool)>
Values shuffle_blocks(const Call& c) {
  const bool channel_major = c.choice("mode", {"DCR", "CRD"}) == 1;
  return {to_channels_first(kShuffle(to_channels_last(c.in(0)), c.size("blocksize"), channel_major))};
}

}  // namespace

Operators movement_operators() {
  return {
      {"CenterCropPad", center_crop_pad},
      {"Concat", concat},
      {"DepthToSpace", shuffle_blocks<ops::depth_to_space>},
      {"Expand", expand},
      {"Pad", pad},
      {"Slice", slice},
      {"SpaceToDepth", shuffle_blocks<ops::space_to_depth>},
      {"Split", split},
      {"Tile", tile},
      {"Transpose", transpose},
  };
}

}  // namespace dunnock::import::onnx
