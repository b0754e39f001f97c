#include "ops/movement.hpp"

#include <algorithm>
#include <numeric>

#include "ir/evaluate.hpp"
#include "ops/channels.hpp"
#include "ops/math.hpp"

namespace dunnock::ops {
namespace {

/// One flag for each axis of `rank`: whether it is among `axes`.
Shape flags_for(const Shape& axes, int64_t rank) {
  Shape flags = Shape::filled(rank, 0);
  for (const int64_t axis : axes) flags[wrap_axis(axis, rank)] = 1;
  return flags;
}

Shape infer_dimension(Shape shape, const Shape& from) {
  int64_t* unknown = std::find(shape.begin(), shape.end(), -1);
  if (unknown == shape.end()) return shape;
  const Shape asked = shape;
  *unknown = 1;
  const int64_t known = shape.elements();
  require(known > 0 && from.elements() % known == 0, "{} cannot be reshaped to {}", from, asked);
  *unknown = from.elements() / known;
  return shape;
}

Value join_axes(Value x, const Shape& split, const Shape& order, const Shape& joined) {
  return reshape(transpose(reshape(x, split), order), joined);
}

}  // namespace

size_t wrap_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "the axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Shape axis_range(int64_t first, int64_t last) {
  Shape axes;
  for (int64_t axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

Shape inverse_of(const Shape& order) {
  Shape inverse = order;
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  return inverse;
}

Value constant(Graph& graph, const Tensor& tensor) {
  return graph.add_constant({tensor.dtype(), tensor.shape()}, ir::Constant::of(tensor));
}

Value list(Graph& graph, const Shape& numbers) {
  return constant(graph, Tensor(numbers.begin(), {std::ssize(numbers)}));
}

Value scalar(Graph& graph, double value, const Element& element) {
  if (element.quantized()) {
    return graph.add_constant({element, {}}, ir::Constant::of(ir::convert(Tensor(&value, {}), DType::f64, element)));
  }
  return with_storage(element.dtype(), [&]<class T>(T) {
    const T stored = cast<T>(value);
    return constant(graph, Tensor(element.dtype(), {}, &stored));
  });
}

Value full(Graph& graph, const Shape& shape, double value, const Element& element) {
  if (element == DType::c64) {
    const std::complex<float> number(static_cast<float>(value));
    return broadcast_to(constant(graph, Tensor(&number, {})), shape);
  }
  return broadcast_to(scalar(graph, value, element), shape);
}

Value iota(Graph& graph, int64_t count, DType dtype) {
  const ir::Type type{DType::i64, {count}};
  const auto make = [count] {
    Tensor numbers(DType::i64, {count});
    std::iota(numbers.values<int64_t>().begin(), numbers.values<int64_t>().end(), 0);
    return numbers;
  };
  return convert(
      graph.add_constant(type, ir::Constant::lazy(Digest::of(std::string_view("iota"), count), type.bytes(), make)),
      dtype);
}

Value reshape(Value x, Shape shape) {
  shape = infer_dimension(shape, x.shape());
  if (shape == x.shape()) return x;
  const auto move = [&](Value v) { return v.graph().add(ir::Reshape{shape}, {v}); };
  if (const std::optional<size_t> channels = channel_axis(x)) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == x.shape()[*channels] &&
          shape.sub(0, axis).elements() == x.shape().sub(0, *channels).elements()) {
        return move_channels(x, move, axis);
      }
    }
  }
  return move(uniform(x));
}

Value squeeze(Value x, const Shape& axes) {
  const Shape dropped = flags_for(axes, x.rank());
  Shape shape;
  for (size_t axis = 0; axis < dropped.size(); ++axis) {
    require(!dropped[axis] || x.shape()[axis] == 1, "axis {} of {} cannot be squeezed", axis, x.shape());
    if (!dropped[axis]) shape.push_back(x.shape()[axis]);
  }
  return reshape(x, shape);
}

Value squeeze(Value x) {
  Shape shape;
  std::copy_if(x.shape().begin(), x.shape().end(), std::back_inserter(shape), [](int64_t dim) { return dim != 1; });
  return reshape(x, shape);
}

Value unsqueeze(Value x, const Shape& axes) {
  Shape shape = flags_for(axes, x.rank() + std::ssize(axes));
  require(std::count(shape.begin(), shape.end(), 1) == std::ssize(axes), "the axes {} repeat", axes);
  const int64_t* next = x.shape().begin();
  for (int64_t& dim : shape) dim = dim ? 1 : *next++;
  return reshape(x, shape);
}

Value with_rank(Value x, int64_t rank) {
  return x.rank() >= rank ? x : reshape(x, Shape::filled(rank - x.rank(), 1) + x.shape());
}

Value bitcast(Value x, const Element& element) {
  const auto from = static_cast<int64_t>(size_of(x.dtype()));
  const auto to = static_cast<int64_t>(size_of(element.dtype()));
  ir::Type type{element, x.shape()};
  if (from > to) type.shape.push_back(from / to);
  if (from < to) {
    require(x.rank() > 0 && x.dim(-1) * from == to, "{} cannot be read as {}", x.type(), element);
    type.shape.pop_back();
  }
  if (type != x.type() && x.made_by<ir::Bitcast>()) x = x.operand(0);
  return type == x.type() ? x : x.graph().add(ir::Bitcast{std::move(type)}, {x});
}

Value transpose(Value x, const Shape& order) {
  Shape wrapped;
  for (const int64_t axis : order) wrapped.push_back(static_cast<int64_t>(wrap_axis(axis, x.rank())));
  if (wrapped == axis_range(0, x.rank())) return x;
  const int64_t* channels =
      std::find(wrapped.begin(), wrapped.end(), static_cast<int64_t>(channel_axis(x).value_or(0)));
  return move_channels(
      x, [&](Value v) { return v.graph().add(ir::Transpose{wrapped}, {v}); }, channels - wrapped.begin());
}

Value move_axis(Value x, int64_t from, int64_t to) {
  Shape order = axis_range(0, x.rank());
  const size_t moved = wrap_axis(from, x.rank());
  order.erase(moved);
  order.insert(wrap_axis(to, x.rank()), static_cast<int64_t>(moved));
  return transpose(x, order);
}

Value swap_axes(Value x, int64_t a, int64_t b) {
  Shape order = axis_range(0, x.rank());
  std::swap(order[wrap_axis(a, x.rank())], order[wrap_axis(b, x.rank())]);
  return transpose(x, order);
}

Value slice(Value x, std::span<const Range> ranges) {
  const size_t rank = x.shape().size();
  require(ranges.size() <= rank, "{} ranges do not fit the shape {}", ranges.size(), x.shape());
  ir::Slice op{Shape::filled(rank, 0), Shape::filled(rank, 1), x.shape()};
  for (size_t axis = 0; axis < ranges.size(); ++axis) {
    const int64_t length = x.shape()[axis];
    require(ranges[axis].step != 0, "a slice's step is 0");
    const int64_t step = std::clamp(ranges[axis].step, -length - 1, length + 1);
    const int64_t first = step > 0 ? 0 : -1;
    const auto place = [&](const std::optional<int64_t>& at, int64_t otherwise) {
      return at ? std::clamp(*at < 0 ? *at + length : *at, first, first + length) : otherwise;
    };
    const int64_t start = place(ranges[axis].start, step > 0 ? 0 : length - 1);
    const int64_t span = place(ranges[axis].stop, step > 0 ? length : -1) - start;
    op.size[axis] = ceil_div(std::max<int64_t>(step > 0 ? span : -span, 0), std::abs(step));
    op.start[axis] = op.size[axis] > 0 ? start : 0;
    op.step[axis] = op.size[axis] > 1 ? step : 1;
  }
  if (op.size == x.shape() && op.step == Shape::filled(rank, 1)) return x;
  const size_t channels = channel_axis(x).value_or(0);
  return move_channels(
      x, [&](Value v) { return v.graph().add(op, {v}); }, channels,
      [&](int64_t i) { return op.start[channels] + i * op.step[channels]; });
}

Value slice(Value x, int64_t axis, const Range& range) {
  std::vector<Range> ranges(wrap_axis(axis, x.rank()));
  ranges.push_back(range);
  return slice(x, ranges);
}

Value index(Value x, int64_t axis, int64_t index) {
  const int64_t length = x.dim(axis);
  require(index >= -length && index < length, "the index {} is out of range for a dimension of {}", index, length);
  const int64_t at = index < 0 ? index + length : index;
  return squeeze(slice(x, axis, {at, at + 1}), {axis});
}

Value reverse(Value x, const Shape& axes) {
  std::vector<Range> ranges(x.rank());
  for (const int64_t axis : axes) ranges[wrap_axis(axis, x.rank())].step = -1;
  return slice(x, ranges);
}

Values split(Value x, int64_t axis, std::span<const int64_t> sizes) {
  const int64_t length = x.dim(axis);
  const auto unknown = std::count(sizes.begin(), sizes.end(), -1);
  int64_t rest = length;
  for (const int64_t size : sizes) rest = size < -1 || size > rest ? -1 : rest - std::max<int64_t>(size, 0);
  require(unknown == 1 ? rest >= 0 : unknown == 0 && rest == 0, "a dimension of {} cannot be split into [{}]", length,
          join(sizes));
  Values parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    const int64_t stop = start + (size < 0 ? rest : size);
    parts.push_back(slice(x, axis, {std::exchange(start, stop), stop}));
  }
  return parts;
}

Values split_evenly(Value x, int64_t axis, int64_t parts) {
  require(parts > 0 && x.dim(axis) % parts == 0, "a dimension of {} cannot be split into {} equal parts", x.dim(axis),
          parts);
  return split(x, axis, std::vector<int64_t>(parts, x.dim(axis) / parts));
}

Values unstack(Value x, int64_t axis) {
  Values parts;
  for (int64_t i = 0; i < x.dim(axis); ++i) parts.push_back(index(x, axis, i));
  return parts;
}

Value concat(std::span<const Value> parts, int64_t axis, const std::optional<Element>& element) {
  require(!parts.empty(), "there is nothing to concatenate");
  const bool alike =
      std::all_of(parts.begin(), parts.end(), [&](Value part) { return part.element() == parts[0].element(); });
  const Element common = element ? *element : alike ? parts[0].element() : DType::f32;
  // Empty parts add nothing, and exporters are careless about their other dimensions.
  Values operands;
  std::copy_if(parts.begin(), parts.end(), std::back_inserter(operands),
               [](Value part) { return part.elements() > 0; });
  if (operands.empty()) operands.assign(parts.begin(), parts.end());
  for (Value& operand : operands) operand = convert(operand, common.varies() ? DType::f32 : common);
  const ir::Concat op{wrap_axis(axis, operands[0].rank())};
  return operands.size() == 1 ? operands[0] : operands[0].graph().add(op, operands);
}

Value stack(std::span<const Value> parts, int64_t axis, const std::optional<Element>& element) {
  Values raised;
  for (const Value part : parts) raised.push_back(unsqueeze(part, {axis}));
  return concat(raised, axis, element);
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape shape = a.size() > b.size() ? a : b;
  const Shape& other = a.size() > b.size() ? b : a;
  for (size_t i = 0; i < other.size(); ++i) {
    int64_t& dim = shape[shape.size() - other.size() + i];
    require(dim == other[i] || dim == 1 || other[i] == 1, "the shapes {} and {} do not broadcast", a, b);
    if (dim == 1) dim = other[i];
  }
  return shape;
}

Value broadcast_to(Value x, const Shape& shape) {
  x = with_rank(x, std::ssize(shape));
  return x.shape() == shape ? x : x.graph().add(ir::Broadcast{shape}, {uniform(x)});
}

Value tile(Value x, const Shape& repeats) {
  require(std::ssize(repeats) == x.rank(), "the repeats {} do not fit the shape {}", repeats, x.shape());
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    if (repeats[axis] == 1) continue;
    Shape repeated = x.shape();
    repeated.insert(axis, repeats[axis]);
    Shape joined = x.shape();
    joined[axis] = repeated.sub(axis, axis + 2).elements();
    x = reshape(broadcast_to(unsqueeze(x, {static_cast<int64_t>(axis)}), repeated), joined);
  }
  return x;
}

Value pad(Value x, const Shape& before, const Shape& after, PadMode mode, Value value) {
  require(std::ssize(before) == x.rank() && std::ssize(after) == x.rank(),
          "the padding {} and {} does not fit the shape {}", before, after, x.shape());
  ir::Pad op{before, after, mode};
  std::vector<Range> crop(x.rank());
  for (size_t axis = 0; axis < before.size(); ++axis) {
    op.before[axis] = std::max<int64_t>(before[axis], 0);
    op.after[axis] = std::max<int64_t>(after[axis], 0);
    if (before[axis] < 0) crop[axis].start = -std::max(before[axis], -x.shape()[axis]);
    if (after[axis] < 0) crop[axis].stop = after[axis];
  }
  x = slice(x, crop);
  const Shape none = Shape::filled(before.size(), 0);
  if (op.before == none && op.after == none) return x;
  x = uniform(x);
  if (mode != PadMode::constant) return x.graph().add(op, {x});
  return x.graph().add(op, {x, value ? convert(reshape(value, {}), x.element()) : full(x.graph(), {}, 0, x.element())});
}

Value pad_axis(Value x, int64_t axis, int64_t before, int64_t after, Value value) {
  Shape befores = Shape::filled(x.rank(), 0);
  Shape afters = befores;
  befores[wrap_axis(axis, x.rank())] = before;
  afters[wrap_axis(axis, x.rank())] = after;
  return pad(x, befores, afters, PadMode::constant, value);
}

Value dilate(Value x, int64_t axis, int64_t factor, Value value) {
  require(factor >= 1, "a dilation of {} is not valid", factor);
  if (factor == 1 || x.dim(axis) <= 1) return x;
  const auto at = static_cast<int64_t>(wrap_axis(axis, x.rank()));
  const Value spaced = pad_axis(unsqueeze(x, {at + 1}), at + 1, 0, factor - 1, value);
  Shape joined = x.shape();
  joined[at] *= factor;
  return slice(reshape(spaced, joined), at, {0, 1 - factor});
}

Value depth_to_space(Value x, int64_t block, bool channel_major) {
  require(x.rank() == 4 && block >= 1 && x.dim(3) % block == 0 && x.dim(3) / block % block == 0,
          "{} cannot be spread into blocks of {}", x.shape(), block);
  const Shape& s = x.shape();
  const int64_t channels = s[3] / block / block;
  return join_axes(x, s.sub(0, 3) + (channel_major ? Shape{channels, block, block} : Shape{block, block, channels}),
                   channel_major ? Shape{0, 1, 4, 2, 5, 3} : Shape{0, 1, 3, 2, 4, 5},
                   {s[0], Shape{s[1], block}.elements(), Shape{s[2], block}.elements(), channels});
}

Value space_to_depth(Value x, int64_t block, bool channel_major) {
  require(x.rank() == 4 && block >= 1 && x.dim(1) % block == 0 && x.dim(2) % block == 0,
          "{} cannot be cut into blocks of {}", x.shape(), block);
  const Shape& s = x.shape();
  return join_axes(x, {s[0], s[1] / block, block, s[2] / block, block, s[3]},
                   channel_major ? Shape{0, 1, 3, 5, 2, 4} : Shape{0, 1, 3, 2, 4, 5},
                   {s[0], s[1] / block, s[2] / block, Shape{s[3], block, block}.elements()});
}

}  // namespace dunnock::ops
