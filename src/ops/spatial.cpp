#include "ops/spatial.hpp"

#include <algorithm>
#include <cmath>

#include "ops/channels.hpp"
#include "ops/composite.hpp"

namespace dunnock::ops {
namespace {

void check_window(const Window& w) {
  constexpr int64_t kLargest = int64_t{1} << 30;
  require(std::min({w.size, w.stride, w.dilation}) >= 1 && std::min(w.before, w.after) >= -kLargest &&
              std::max({w.size, w.stride, w.dilation, w.before, w.after}) <= kLargest,
          "a window of {} with stride {}, dilation {} and padding {} and {} is not valid", w.size, w.stride, w.dilation,
          w.before, w.after);
}

void check_windows(Value x, const Windows& windows) {
  require(!windows.empty() && std::ssize(windows) + 2 == x.rank(), "{} window(s) do not fit data of {}", windows.size(),
          x.shape());
  for (const Window& window : windows) check_window(window);
}

void take_sizes(Value x, Value weights, int64_t groups, Windows& windows) {
  require(weights.rank() == x.rank() && x.rank() >= 3 && groups >= 1 && weights.dim(0) % groups == 0 &&
              x.dim(-1) % groups == 0 && x.dim(-1) / groups == weights.dim(-1),
          "weights of {} in {} group(s) do not fit data of {}", weights.shape(), groups, x.shape());
  for (int64_t i = 0; i < std::ssize(windows); ++i) windows[i].size = weights.dim(i + 1);
  check_windows(x, windows);
}

/// Crops x by any negative padding.
Value crop(Value x, Windows& windows) {
  for (int64_t i = 0; i < std::ssize(windows); ++i) {
    Window& w = windows[i];
    if (w.before >= 0 && w.after >= 0) continue;
    x = pad_axis(x, i + 1, std::min<int64_t>(w.before, 0), std::min<int64_t>(w.after, 0));
    w.before = std::max<int64_t>(w.before, 0);
    w.after = std::max<int64_t>(w.after, 0);
  }
  return x;
}

/// The first two axes as one.
Value merge_leading(Value x) { return reshape(x, Shape{x.dim(0) * x.dim(1)} + x.shape().sub(2)); }

/// A convolution with one spatial axis fewer: the first one's taps become channels, and its positions join the batch.
Value conv_by_slices(Value x, Value weights, Value bias, const Windows& windows, int64_t groups, bool raw_sums) {
  const Window& w = windows[0];
  const int64_t outputs = w.outputs(x.dim(1));
  const Shape grouped = x.shape().sub(2, x.rank() - 1) + Shape{groups, weights.dim(-1)};
  const Value padded = pad_axis(x, 1, w.before, w.after);
  Values taps;
  for (int64_t tap = 0; tap < w.size; ++tap) {
    const Value strided = slice(padded, 1, {tap * w.dilation, tap * w.dilation + outputs * w.stride, w.stride});
    taps.push_back(reshape(merge_leading(strided), Shape{x.dim(0) * outputs} + grouped));
  }
  const Value stacked = concat(taps, -1);
  const Value y =
      conv(reshape(stacked, stacked.shape().sub(0, stacked.rank() - 2) + Shape{w.size * x.dim(-1)}),
           reshape(move_axis(weights, 1, -2), Shape{weights.dim(0)} + weights.shape().sub(2, weights.rank() - 1) +
                                                  Shape{w.size * weights.dim(-1)}),
           bias, {windows.begin() + 1, windows.end()}, groups, raw_sums);
  return reshape(y, Shape{x.dim(0), outputs} + y.shape().sub(1));
}

/// The weights of a transposed convolution as those of a plain one, which gives each of the `stride` phases of the
/// result its own channels: [group, phases..., output of the group].
Value phase_weights(Value weights, const Windows& windows, int64_t groups) {
  const int64_t rank = std::ssize(windows);
  Shape split{groups, weights.dim(0) / groups};
  Shape phases;
  Shape taps;
  Shape joined{-1};
  for (int64_t i = 0; i < rank; ++i) {
    const Window& w = windows[i];
    const int64_t count = ceil_div(w.extent(), w.stride);
    weights = pad_axis(dilate(weights, i + 1, w.dilation), i + 1, 0, count * w.stride - w.extent());
    split = split + Shape{count, w.stride};
    taps.push_back(2 + 2 * i);
    phases.push_back(3 + 2 * i);
    joined.push_back(count);
  }
  const Shape inputs{weights.dim(-1)};
  const Value flipped = reverse(reshape(weights, split + inputs), taps);
  return reshape(transpose(flipped, Shape{0} + phases + Shape{1} + taps + Shape{-1}), joined + inputs);
}

/// Pools two axes at a time, which is exact because the windows are boxes.
Value pool(Reduction kind, Value x, Windows windows, const Shape& before, const Shape& after) {
  check_windows(x, windows);
  x = crop(uniform(x), windows);
  const auto counted = [](const Shape& list, size_t i) { return i < list.size() ? list[i] : 0; };
  if (windows.size() == 1) {
    return squeeze(pool(kind, unsqueeze(x, {1}), {Window{}, windows[0]}, Shape{0} + before, Shape{0} + after), {1});
  }
  if (windows.size() == 2) {
    return x.graph().add(ir::Pool{kind,
                                  {windows[0], windows[1]},
                                  {counted(before, 0), counted(after, 0), counted(before, 1), counted(after, 1)}},
                         {x});
  }
  const Value inner = pool(kind, merge_leading(x), {windows.begin() + 1, windows.end()}, before.sub(1), after.sub(1));
  const Shape rest = inner.shape().sub(1);
  const Value y = pool(kind, reshape(inner, {x.dim(0), x.dim(1), rest.elements()}), {windows[0]}, before.sub(0, 1),
                       after.sub(0, 1));
  return reshape(y, y.shape().sub(0, 2) + rest);
}

}  // namespace

Window pad_same(Window window, int64_t inputs, bool extra_before) {
  check_window(window);
  const int64_t total =
      std::max<int64_t>((ceil_div(inputs, window.stride) - 1) * window.stride + window.extent() - inputs, 0);
  window.before = extra_before ? total - total / 2 : total / 2;
  window.after = total - window.before;
  return window;
}

Value conv(Value x, Value weights, Value bias, Windows windows, int64_t groups, bool raw_sums) {
  take_sizes(x, weights, groups, windows);
  x = crop(x, windows);
  if (windows.size() == 1) {
    return squeeze(conv(unsqueeze(x, {1}), unsqueeze(weights, {1}), bias, {Window{}, windows[0]}, groups, raw_sums),
                   {1});
  }
  if (windows.size() > 2) return conv_by_slices(x, weights, bias, windows, groups, raw_sums);
  return product(ir::Conv{{windows[0], windows[1]}, groups}, x, weights, bias, raw_sums);
}

Value conv_transpose(Value x, Value weights, Value bias, Windows windows, int64_t groups) {
  take_sizes(x, weights, groups, windows);
  const int64_t rank = std::ssize(windows);
  const int64_t per_group = weights.dim(0) / groups;
  Windows plain(rank);
  Shape strides;
  Shape order{0};
  Shape joined{x.dim(0)};
  std::vector<Range> wanted(1);
  for (int64_t i = 0; i < rank; ++i) {
    const Window& w = windows[i];
    const int64_t outputs = Shape{x.dim(i + 1), w.stride}.elements() - w.stride + w.extent() - w.before - w.after;
    require(outputs >= 0, "padding of {} and {} leaves nothing of the result", w.before, w.after);
    // Position p of the plain convolution gives the results from p * stride on.
    const int64_t first = std::min<int64_t>(w.before >= 0 ? w.before / w.stride : -ceil_div(-w.before, w.stride),
                                            ceil_div(w.extent(), w.stride) - 1);
    const int64_t skipped = w.before - first * w.stride;
    const int64_t positions = ceil_div(skipped + outputs, w.stride);
    plain[i].before = ceil_div(w.extent(), w.stride) - 1 - first;
    plain[i].after = first + positions - x.dim(i + 1);
    strides.push_back(w.stride);
    order = order + Shape{1 + i, rank + 2 + i};
    joined.push_back(positions * w.stride);
    wanted.push_back({skipped, skipped + outputs});
  }
  const int64_t phases = strides.elements();
  const auto source = [&](int64_t channel) { return channel / (phases * per_group) * per_group + channel % per_group; };
  if (channel_axis(weights) != size_t{0}) weights = uniform(weights);
  weights = move_channels(weights, [&](Value v) { return phase_weights(v, windows, groups); }, 0, source);
  if (bias) {
    const auto repeat = [&](Value v) {
      return reshape(broadcast_to(reshape(v, {groups, 1, per_group}), {groups, phases, per_group}), {-1});
    };
    bias = move_channels(bias, repeat, 0, source);
  }
  const Value y = conv(x, weights, bias, plain, groups);
  const Value split = reshape(y, y.shape().sub(0, rank + 1) + Shape{groups} + strides + Shape{per_group});
  return slice(reshape(transpose(split, order + Shape{rank + 1, -1}), joined + Shape{groups * per_group}), wanted);
}

Value max_pool(Value x, const Windows& windows) { return pool(Reduction::max, x, windows, {}, {}); }

Value average_pool(Value x, const Windows& windows, const Shape& counted_before, const Shape& counted_after) {
  return pool(Reduction::mean, x, windows, counted_before, counted_after);
}

std::vector<float> list_positions(int64_t outputs, const std::function<float(int64_t)>& position) {
  require_size_within_memory("a list of positions", Shape{outputs}.elements() * sizeof(float));
  std::vector<float> positions(static_cast<size_t>(outputs));
  for (size_t i = 0; i < positions.size(); ++i) {
    if (i % kWorkPerOperator == 0) poll(kWorkPerOperator);
    positions[i] = position(static_cast<int64_t>(i));
  }
  return positions;
}

Value resize(Value x, std::vector<float> rows, std::vector<float> columns, bool nearest) {
  bool same = true;
  for (const int64_t axis : {1, 2}) {
    std::vector<float>& positions = axis == 1 ? rows : columns;
    same = same && std::ssize(positions) == x.dim(axis);
    const auto last = static_cast<float>(x.dim(axis) - 1);
    for (size_t i = 0; i < positions.size(); ++i) {
      positions[i] = std::max(std::min(positions[i], last), 0.0F);
      same = same && positions[i] == static_cast<float>(i);
    }
  }
  if (same) return x;
  return x.graph().add(ir::Resize{std::move(rows), std::move(columns), nearest}, {uniform(x)});
}

}  // namespace dunnock::ops
