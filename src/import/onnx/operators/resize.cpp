// Resize and Upsample. Positions are computed in float32, as ONNX Runtime does, so that ties fall the same way.
#include <cmath>

#include "import/onnx/operators.hpp"
#include "import/onnx/operators/functions.hpp"
#include "ops/indexing.hpp"
#include "ops/spatial.hpp"

namespace dunnock::import::onnx {
namespace {

/// Beyond this, float32 cannot tell neighbouring positions apart.
constexpr int64_t kLongestAxis = int64_t{1} << 24U;

enum class Mode : uint8_t { nearest, linear, cubic };
enum class Transform : uint8_t { half_pixel, symmetric, pytorch, align_corners, asymmetric, tf_half_pixel, crop };

/// How one axis is resized.
struct Axis {
  int64_t inputs, outputs;
  float scale = 1;
  float start = 0, end = 1;  ///< The region of interest, as fractions.

  bool changes() const { return outputs != inputs || scale != 1 || start != 0 || end != 1; }
};

void set_outputs(Axis& axis, double outputs) {
  require(outputs >= 0 && outputs <= kLongestAxis && (axis.inputs > 0 || outputs < 1),
          "a dimension of {} cannot be resized to {}", axis.inputs, outputs);
  axis.outputs = static_cast<int64_t>(outputs);
}

std::vector<double> reals_or_none(Value x) { return x ? x.reals() : std::vector<double>(); }

void apply_sizes(const Call& c, const std::vector<Axis*>& axes, const std::vector<double>& sizes) {
  std::vector<float> scales;
  for (size_t i = 0; i < axes.size(); ++i) {
    set_outputs(*axes[i], sizes[i]);
    if (axes[i]->inputs > 0) axes[i]->scale = static_cast<float>(sizes[i]) / static_cast<float>(axes[i]->inputs);
    scales.push_back(axes[i]->scale);
  }
  const size_t policy = c.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == 0) return;
  for (Axis* axis : axes) {
    axis->scale = policy == 1 ? std::ranges::min(scales) : std::ranges::max(scales);
    set_outputs(*axis, std::round(axis->scale * static_cast<float>(axis->inputs)));
  }
}

std::vector<Axis> read_axes(const Call& c, Transform transform) {
  const Value x = c.in(0);
  std::vector<Axis> all;
  for (const int64_t size : x.shape()) all.push_back({size, size});
  std::vector<Axis*> named;
  for (const int64_t axis : c.has("axes") ? to_shape(c.list("axes").ints) : axis_range(0, x.rank())) {
    named.push_back(&all[ops::wrap_axis(axis, x.rank())]);
  }
  if (transform == Transform::crop) {
    const std::vector<double> region = c.in(1).reals();
    require(region.size() == 2 * named.size(), "roi has {} entries for {} axes", region.size(), named.size());
    for (size_t i = 0; i < named.size(); ++i) {
      named[i]->start = static_cast<float>(region[i]);
      named[i]->end = static_cast<float>(region[named.size() + i]);
    }
  }
  std::vector<double> scales = reals_or_none(c.maybe(c.opset() < 11 ? 1 : 2));
  if (c.has("scales")) scales.assign(c.list("scales").floats.begin(), c.list("scales").floats.end());
  if (c.has("height_scale")) scales = {1, 1, c.real("height_scale"), c.real("width_scale")};
  const std::vector<double> sizes = reals_or_none(c.maybe(3));
  require((sizes.empty() ? scales : sizes).size() == named.size(), "it needs {} scales or sizes", named.size());
  if (!sizes.empty()) apply_sizes(c, named, sizes);
  for (size_t i = 0; i < named.size() && sizes.empty(); ++i) {
    named[i]->scale = static_cast<float>(scales[i]);
    require(named[i]->scale > 0, "a scale of {} is not valid", scales[i]);
    set_outputs(*named[i], named[i]->scale * static_cast<float>(named[i]->inputs));
  }
  return all;
}

/// Where in the input output `index` lies.
float position_of(const Axis& axis, Transform transform, int64_t index) {
  const auto i = static_cast<float>(index);
  const auto inputs = static_cast<float>(axis.inputs);
  const auto outputs = static_cast<float>(axis.outputs);
  const float centered = (i + 0.5F) / axis.scale - 0.5F;
  switch (transform) {
    case Transform::half_pixel: return centered;
    case Transform::symmetric: return inputs / 2 * (1 - outputs / (axis.scale * inputs)) + centered;
    case Transform::pytorch: return outputs > 1 ? centered : 0;
    case Transform::align_corners: return outputs > 1 ? i * (inputs - 1) / (outputs - 1) : 0;
    case Transform::asymmetric: return i / axis.scale;
    case Transform::tf_half_pixel: return (i + 0.5F) / axis.scale;
    case Transform::crop: break;
  }
  if (outputs <= 1) return (axis.start + axis.end) * (inputs - 1) / 2;
  return axis.start * (inputs - 1) + i * (axis.end - axis.start) * (inputs - 1) / (outputs - 1);
}

class Resizer {
 public:
  explicit Resizer(const Call& c) : c_(c) {
    const size_t mode = c.choice("mode", {"nearest", "linear", "cubic", "bilinear"});
    mode_ = mode == 3 ? Mode::linear : static_cast<Mode>(mode);
    if (c.opset() >= 11) {
      transform_ =
          static_cast<Transform>(c.choice("coordinate_transformation_mode",
                                          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                           "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
    }
    axes_ = read_axes(c, transform_);
  }

  Value run() {
    Value x = c_.in(0);
    const bool is_integer = !x.element().real();
    if (is_integer && mode_ != Mode::nearest) x = ops::convert(x, DType::f32);
    const bool is_channels_first = x.rank() > 2 && !axes_[1].changes();
    if (is_channels_first) {
      x = to_channels_last(x);
      std::rotate(axes_.begin() + 1, axes_.begin() + 2, axes_.end());
    }
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      if (!axes_[axis].changes()) continue;
      if (!needs_filter(axes_[axis])) {
        x = sample(x, axis);
        if (pairs_with_next(axis)) ++axis;
      } else {
        x = filter(x, axis);
      }
    }
    if (transform_ == Transform::crop) x = extrapolate(x);
    if (is_integer && mode_ != Mode::nearest) x = ops::unary(Fn::round, x);
    return is_channels_first ? to_channels_first(x) : x;
  }

 private:
  /// How much the filter is narrowed, in the output's favour.
  float squeeze_of(const Axis& axis) const { return c_.flag("antialias") ? std::min(axis.scale, 1.0F) : 1; }
  bool needs_filter(const Axis& axis) const {
    return axis.outputs > 0 && (mode_ == Mode::cubic || (mode_ == Mode::linear && squeeze_of(axis) < 1));
  }
  bool pairs_with_next(size_t axis) const {
    return axis + 1 < axes_.size() && axes_[axis + 1].changes() && !needs_filter(axes_[axis + 1]);
  }

  std::vector<float> positions(const Axis& axis) const {
    std::vector<float> all =
        ops::list_positions(axis.outputs, [&](int64_t i) { return position_of(axis, transform_, i); });
    require(std::ranges::all_of(all, [](float at) { return std::abs(at) <= 4 * kLongestAxis; }),
            "its region is not valid");
    return all;
  }

  std::vector<float> sample_positions(const Axis& axis) const {
    std::vector<float> all = positions(axis);
    if (mode_ != Mode::nearest) return all;
    enum Rounding : uint8_t { kHalfDown, kHalfUp, kFloor, kCeil };
    size_t rounding = c_.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    if (c_.opset() < 11) rounding = axis.scale < 1 ? kCeil : kFloor;
    for (float& at : all) {
      // A half that the division missed by a rounding error is still a tie.
      constexpr double kHalf = 0.5 + 1e-6;
      const double shifted = rounding == kHalfDown ? at - kHalf : (rounding == kHalfUp ? at + kHalf : at);
      at = static_cast<float>(rounding == kHalfDown || rounding == kCeil ? std::ceil(shifted) : std::floor(shifted));
    }
    return all;
  }

  /// Resizes `axis`, and the next one too if they make a pair, as the rows and columns of an image.
  Value sample(Value x, size_t axis) const {
    const bool pair = pairs_with_next(axis);
    const size_t end = axis + (pair ? 2 : 1);
    const Shape outer = x.shape().sub(0, axis);
    const Shape inner = x.shape().sub(end);
    const Axis rows = pair ? axes_[axis] : Axis{1, 1};
    const Axis& columns = axes_[end - 1];
    const Value image = ops::reshape(x, {outer.elements(), rows.inputs, columns.inputs, inner.elements()});
    const Value y = ops::resize(image, pair ? sample_positions(rows) : std::vector{0.0F}, sample_positions(columns),
                                mode_ == Mode::nearest);
    return ops::reshape(y, outer + y.shape().sub(pair ? 1 : 2, 3) + inner);
  }

  /// A weighted sum of neighbours along one axis.
  Value filter(Value x, size_t at) const {
    Graph& graph = c_.graph();
    const Axis& axis = axes_[at];
    const float squeeze = squeeze_of(axis);
    const auto reach = static_cast<int64_t>(std::ceil((mode_ == Mode::cubic ? 2.0F : 1.0F) / squeeze));
    const DType dtype = ops::dequantize(x).dtype();
    const Value centers = ops::unsqueeze(ops::convert(ops::constant(graph, positions(axis)), dtype), {1});
    const Value taps =
        ops::unary(Fn::floor, centers) + (ops::iota(graph, 2 * reach, dtype) - static_cast<double>(reach - 1));
    const Value inside = ops::clamp(taps, 0, static_cast<double>(axis.inputs - 1));
    const Value distances = ops::unary(Fn::abs, taps - centers) * squeeze;
    Value weights =
        mode_ == Mode::cubic ? cubic_weight(distances, c_.real("cubic_coeff_a", -0.75F)) : ops::relu(1.0 - distances);
    if (c_.flag("exclude_outside")) weights = keep_where(ops::binary(Fn::equal, taps, inside), weights);
    weights = weights / ops::reduce(Reduction::sum, weights, {1}, true);
    const auto position = static_cast<int64_t>(at);
    const Value neighbours = ops::gather(x, ops::convert(inside, DType::i32), position);
    return ops::reduce(Reduction::sum, neighbours * align_at(weights, position, neighbours.rank()), {position + 1},
                       false);
  }

  Value extrapolate(Value x) const {
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      const Axis& resized = axes_[static_cast<size_t>(axis)];
      if (!resized.changes()) continue;
      const Value at = ops::constant(c_.graph(), positions(resized));
      const Value is_inside = ops::binary(Fn::equal, at, ops::clamp(at, 0, static_cast<double>(resized.inputs - 1)));
      x = keep_where(align_at(is_inside, axis, x.rank()), x, c_.real("extrapolation_value", 0));
    }
    return x;
  }

  const Call& c_;
  Mode mode_;
  Transform transform_ = Transform::asymmetric;
  std::vector<Axis> axes_;
};

Values resize(const Call& c) { return {Resizer(c).run()}; }

}  // namespace

Operators resize_operators() { return {{"Resize", widened<resize>}, {"Upsample", widened<resize>}}; }

}  // namespace dunnock::import::onnx
