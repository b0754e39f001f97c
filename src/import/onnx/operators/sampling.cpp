// Operators that sample an image at positions that come from data.
#include "import/onnx/operators.hpp"
#include "import/onnx/operators/functions.hpp"
#include "import/onnx/operators/windows.hpp"
#include "ops/indexing.hpp"

namespace dunnock::import::onnx {
namespace {

using ops::binary;
using ops::unary;

/// The most samples along one side of a region's bin. Each row of them is a few nodes.
constexpr int64_t kMostSamples = 1024;

/// A neighbour along one axis. Its position is a whole number, but still a float.
struct Tap {
  Value position, weight;
};
using Taps = std::vector<Tap>;

Taps linear_taps(Value at) {
  const Value low = unary(Fn::floor, at);
  const Value fraction = at - low;
  return {{low, 1.0 - fraction}, {low + 1, fraction}};
}

Taps cubic_taps(Value at) {
  Taps taps;
  for (const double offset : {-1, 0, 1, 2}) {
    const Value position = unary(Fn::floor, at) + offset;
    taps.push_back({position, cubic_weight(unary(Fn::abs, position - at), -0.75)});
  }
  return taps;
}

Value clamp_within(Value at, int64_t size) { return ops::clamp(at, 0, static_cast<double>(size - 1)); }

/// Those outside an axis of `size` get no weight.
Taps zero_outside(Taps taps, int64_t size) {
  for (Tap& tap : taps) {
    tap.weight = keep_where(binary(Fn::equal, tap.position, clamp_within(tap.position, size)), tap.weight);
  }
  return taps;
}

/// Pixels of x [batch, spatial..., channels]. `images` picks from the batch, and broadcasts against the positions.
class Pixels {
 public:
  Pixels(Value x, Value images)
      : sizes_(spatial_shape(x)), rows_(as_matrix(x, -1)), images_(ops::convert(images, DType::i64)) {}

  /// The pixels at one position on each axis, with the channels as a new last axis. Positions are clamped.
  Value at(const Values& positions) const {
    Value row = images_;
    for (size_t axis = 0; axis < sizes_.size(); ++axis) {
      row = row * static_cast<double>(sizes_[axis]) +
            clamp_within(ops::convert(positions[axis], DType::i64), sizes_[axis]);
    }
    return ops::gather(rows_, row, 0);
  }

  /// Combines the weighted pixels at every choice of one tap on each axis.
  Value blend(const std::vector<Taps>& axes, Fn combine = Fn::add, const Values& chosen = {}, Value weight = {}) const {
    if (chosen.size() == axes.size()) return at(chosen) * ops::unsqueeze(weight, {-1});
    Value result;
    for (const Tap& tap : axes[chosen.size()]) {
      Values positions = chosen;
      positions.push_back(tap.position);
      const Value part = blend(axes, combine, positions, weight ? weight * tap.weight : tap.weight);
      result = result ? binary(combine, result, part) : part;
    }
    return result;
  }

 private:
  Shape sizes_;
  Value rows_, images_;
};

/// A whole position, mirrored into an axis of `size`: about the outer pixels, or else about their outer edges.
Value reflect(Value at, int64_t size, bool about_pixels) {
  const auto period = static_cast<double>(about_pixels ? std::max<int64_t>(2 * size - 2, 1) : 2 * size);
  const Value phase = binary(Fn::floor_mod, at, period);
  return binary(Fn::min, phase, period - (about_pixels ? 0 : 1) - phase);
}

Values grid_sample(const Call& c) {
  constexpr int64_t kMostAxes = 4;  // The nodes grow as a power of this.
  const Value x = to_channels_last(ranked(c.in(0), 3, 2 + kMostAxes));
  const Value grid = ops::convert(c.in(1), ops::dequantize(x).element());
  const Shape sizes = spatial_shape(x);
  require(grid.rank() == x.rank() && grid.dim(0) == x.dim(0) && grid.dim(-1) == std::ssize(sizes),
          "a grid of {} does not fit {}", grid.shape(), c.in(0).shape());
  const size_t mode = c.choice("mode", {"linear", "cubic", "nearest", "bilinear", "bicubic"}) % 3;
  const size_t padding = c.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool corners = c.flag("align_corners");

  std::vector<Taps> axes;
  for (const int64_t size : sizes) {
    const Value unit = ops::index(grid, -1, -1 - std::ssize(axes)) + 1;
    const auto extent = static_cast<double>(size);
    const Value at = corners ? unit * ((extent - 1) / 2) : (unit * extent - 1) * 0.5;
    Taps taps = mode == 0 ? linear_taps(at)
                          : (mode == 1 ? cubic_taps(at) : Taps{{unary(Fn::round, at), ops::scalar_like(at, 1)}});
    if (padding == 0) taps = zero_outside(taps, size);
    for (Tap& tap : taps) {
      if (padding == 2) tap.position = reflect(tap.position, size, corners);
    }
    axes.push_back(taps);
  }
  return {to_channels_first(Pixels(x, align_at(ops::iota(c.graph(), x.dim(0)), 0, x.rank() - 1)).blend(axes))};
}

Values affine_grid(const Call& c) {
  const Value theta = ranked(c.in(0), 3, 3);
  const Shape sizes = to_shape(c.in(1).ints()).sub(2);
  Values coordinates{ops::full(c.graph(), sizes, 1, theta.element())};
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    const int64_t size = sizes[static_cast<size_t>(axis)];
    const auto last = static_cast<double>(size - 1);
    const Value doubled = ops::iota(c.graph(), size, theta.dtype()) * 2 - last;
    const Value line = doubled / std::max(c.flag("align_corners") ? last : last + 1, 1.0);
    coordinates.insert(coordinates.begin(), ops::broadcast_to(align_at(line, axis, std::ssize(sizes)), sizes));
  }
  const Value points = ops::matmul(as_matrix(ops::stack(coordinates, -1), -1), theta, {.transpose_b = true});
  return {ops::reshape(points, Shape{theta.dim(0)} + sizes + Shape{theta.dim(1)})};
}

Values deform_conv(const Call& c) {
  Graph& graph = c.graph();
  const Value x = to_channels_last(ranked(c.in(0), 3, 5));
  const Value weights = to_channels_last(c.in(1));
  const Shape sizes = spatial_shape(x);
  const Shape kernel = spatial_shape(weights);
  const ops::Windows windows = windows_over(c, x, kernel);
  const int64_t rank = std::ssize(sizes);
  const int64_t groups = c.size("offset_group", 1);
  const Shape outputs = c.in(2).shape().sub(2);
  // Each group of channels is an image of its own, and the positions are [images, kernel..., outputs...].
  const Shape places = Shape{Shape{x.dim(0), groups}.elements()} + kernel + outputs;
  const Value images =
      ops::move_axis(ops::reshape(x, Shape{x.dim(0)} + sizes + Shape{groups, x.dim(-1) / groups}), -2, 1);
  const Value offsets = ops::reshape(c.in(2), places.sub(0, 1 + kernel.size()) + Shape{rank} + outputs);

  std::vector<Taps> axes;
  for (const ops::Window& window : windows) {
    const int64_t axis = std::ssize(axes);
    const auto steps = [&](int64_t count, int64_t step, int64_t at) {
      return align_at(ops::iota(graph, count, offsets.dtype()) * static_cast<double>(step), at, 1 + 2 * rank);
    };
    const Value regular = steps(window.size, window.dilation, 1 + axis) +
                          steps(window.outputs(x.dim(1 + axis)), window.stride, 1 + rank + axis);
    const Value at = regular - static_cast<double>(window.before) + ops::index(offsets, 1 + rank, axis);
    axes.push_back(zero_outside(linear_taps(at), x.dim(1 + axis)));
  }
  const Pixels pixels(ops::reshape(images, Shape{places[0]} + images.shape().sub(2)),
                      align_at(ops::iota(graph, places[0]), 0, 1 + 2 * rank));
  const Value samples = pixels.blend(axes, Fn::add, {}, c.maybe(4) ? ops::reshape(c.in(4), places) : Value());

  // As an image with a row for each output and a column for each tap, it takes a plain convolution.
  const int64_t taps = kernel.elements();
  const Value split = ops::reshape(samples, {x.dim(0), groups, taps, outputs.elements(), samples.dim(-1)});
  const Value table =
      ops::reshape(ops::transpose(split, {0, 3, 2, 1, 4}), {x.dim(0), outputs.elements(), taps, x.dim(-1)});
  const Value y = ops::conv(table, ops::reshape(weights, {weights.dim(0), 1, taps, weights.dim(-1)}), c.maybe(3),
                            ops::Windows(2), c.size("group", 1));
  return {to_channels_first(ops::reshape(y, Shape{x.dim(0)} + outputs + Shape{weights.dim(0)}))};
}

/// Column i of `regions`, as [regions, 1, 1, 1]. The other axes are for a bin's row, its column, and a sample in it.
Value corner(Value regions, int64_t i) { return align_at(ops::index(regions, 1, i), 0, 4); }
Value bin_numbers(Value like, int64_t count, int64_t axis) {
  return align_at(ops::iota(like.graph(), count, like.dtype()), axis, 4);
}

/// The greatest of the counts, which decides a shape.
int64_t most_samples(Value counts) {
  if (counts.elements() == 0) return 1;
  const Value greatest = ops::reduce(Reduction::max, counts, axis_range(0, counts.rank()), false);
  const int64_t most = ops::convert(greatest, DType::i64).ints()[0];
  require<RunError>(most <= kMostSamples, "a region needs {} samples across a bin, and the limit is {}", most,
                    kMostSamples);
  return std::max<int64_t>(most, 1);
}

/// The bins of RoiAlign along one axis: 1 for rows, and 2 for columns.
struct AlignedBins {
  Value starts, size, samples;
  int64_t most, extent;

  AlignedBins(const Call& c, Value x, int64_t axis) : most(c.integer("sampling_ratio", 0)), extent(x.dim(axis)) {
    const Value regions = ranked(c.in(1), 2, 2) * c.real("spatial_scale", 1);
    const bool half_pixel =
        c.word("coordinate_transformation_mode", c.opset() < 16 ? "" : "half_pixel") == "half_pixel";
    const int64_t count = c.size(axis == 1 ? "output_height" : "output_width", 1);
    const Value start = corner(regions, 2 - axis) - (half_pixel ? 0.5 : 0);
    const Value length = corner(regions, 4 - axis) - (half_pixel ? 0.5 : 0) - start;
    size = (half_pixel ? length : ops::clamp(length, 1, ops::kInfinity)) / static_cast<double>(count);
    starts = start + bin_numbers(size, count, axis) * size;
    require(most <= kMostSamples, "sampling_ratio is {}, and the limit is {}", most, kMostSamples);
    samples = most > 0 ? ops::scalar_like(size, static_cast<double>(most)) : unary(Fn::ceil, size);
    if (most <= 0) most = most_samples(samples);
  }

  Value has(Value sample) const { return binary(Fn::less, sample, samples); }

  /// A sample that is up to a pixel outside counts as the edge, and beyond that as zero.
  Taps taps(Value sample) const {
    const Value at = starts + (sample + 0.5) * size / ops::clamp(samples, 1, ops::kInfinity);
    const Value is_near = binary(Fn::equal, at, ops::clamp(at, -1, static_cast<double>(extent)));
    Taps both = linear_taps(clamp_within(at, extent));
    for (Tap& tap : both) tap.weight = keep_where(binary(Fn::bit_and, is_near, has(sample)), tap.weight);
    return both;
  }
};

Values roi_align(const Call& c) {
  const Value x = to_channels_last(ranked(c.in(0), 4, 4));
  const bool is_max = c.choice("mode", {"avg", "max"}) == 1;
  const Fn combine = is_max ? Fn::max : Fn::add;
  const AlignedBins rows(c, x, 1);
  const AlignedBins columns(c, x, 2);
  const Pixels pixels(x, align_at(c.in(2), 0, 4));
  const Value across = bin_numbers(columns.size, columns.most, 3);
  const Taps column_taps = columns.taps(across);
  Value y;
  for (int64_t i = 0; i < rows.most; ++i) {
    const Value down = ops::scalar_like(across, static_cast<double>(i));
    Value line = pixels.blend({rows.taps(down), column_taps}, combine);
    if (is_max) {
      line = keep_where(ops::unsqueeze(binary(Fn::bit_and, rows.has(down), columns.has(across)), {-1}), line,
                        -ops::kInfinity);
    }
    line = ops::reduce(is_max ? Reduction::max : Reduction::sum, line, {3}, false);
    y = y ? binary(combine, y, line) : line;
  }
  const Value count = ops::relu(rows.samples) * ops::relu(columns.samples);
  return {to_channels_first(keep_where(ops::greater(count, ops::scalar_like(count, 0)), is_max ? y : y / count))};
}

/// The bins of MaxRoiPool along one axis: their first pixels, and those after their last.
std::pair<Value, Value> pooled_bins(const Call& c, Value x, int64_t axis) {
  const Ints& counts = c.list("pooled_shape").ints;
  require(counts.size() == 2, "pooled_shape must have two entries");
  const int64_t count = checked_size("pooled_shape", counts[static_cast<size_t>(axis - 1)]);
  const auto pixel = [&](int64_t column) {
    const Value at = corner(c.in(1), column) * c.real("spatial_scale", 1);
    return unary(Fn::sign, at) * unary(Fn::floor, unary(Fn::abs, at) + 0.5);
  };
  const Value start = pixel(3 - axis);
  const Value size = ops::clamp(pixel(5 - axis) - start + 1, 1, ops::kInfinity) / static_cast<double>(count);
  const Value bins = bin_numbers(size, count, axis);
  const auto inside = [&](Value at) { return ops::clamp(at + start, 0, static_cast<double>(x.dim(axis))); };
  return {inside(unary(Fn::floor, bins * size)), inside(unary(Fn::ceil, (bins + 1) * size))};
}

Values max_roi_pool(const Call& c) {
  const Value x = to_channels_last(ranked(c.in(0), 4, 4));
  const auto [top, bottom] = pooled_bins(c, x, 1);
  const auto [left, right] = pooled_bins(c, x, 2);
  const Pixels pixels(x, corner(c.in(1), 0));
  // A narrow bin reads its last pixel again, which does not change its maximum.
  const Value columns = binary(Fn::min, left + bin_numbers(left, most_samples(right - left), 3), right - 1);
  Value y;
  for (int64_t i = most_samples(bottom - top); i-- > 0;) {
    const Value row = binary(Fn::min, top + static_cast<double>(i), bottom - 1);
    const Value line = ops::reduce(Reduction::max, pixels.at({row, columns}), {3}, false);
    y = y ? binary(Fn::max, y, line) : line;
  }
  return {to_channels_first(keep_where(binary(Fn::bit_and, ops::greater(bottom, top), ops::greater(right, left)), y))};
}

}  // namespace

Operators sampling_operators() {
  return {
      {"AffineGrid", widened<affine_grid>},  {"DeformConv", widened<deform_conv>}, {"GridSample", widened<grid_sample>},
      {"MaxRoiPool", widened<max_roi_pool>}, {"RoiAlign", widened<roi_align>},
  };
}

}  // namespace dunnock::import::onnx
