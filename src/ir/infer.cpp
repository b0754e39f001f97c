// The shape rule of each primitive, which also checks its operands and attributes.
#include <algorithm>
#include <cmath>

#include "ir/primitives.hpp"

namespace dunnock::ir {
namespace {

using Operands = std::span<const Type* const>;
using Types = std::vector<Type>;

/// Keeps sums and products of window and padding attributes far from overflow.
constexpr int64_t kLargestAttribute = int64_t{1} << 30;

void expect(Operands in, size_t least, size_t most) {
  require(in.size() >= least && in.size() <= most, "it cannot take {} operands", in.size());
}

const Type& only(Operands in) {
  expect(in, 1, 1);
  return *in[0];
}

void check_axis(size_t axis, const Type& x) { require(axis < x.shape.size(), "{} has no axis {}", x.shape, axis); }

void check_rank(const Type& x, size_t rank, const char* role) {
  require(x.shape.size() == rank, "the {} must have rank {}, and has the shape {}", role, rank, x.shape);
}

const Element& uniform(const Type& x) {
  require(!x.element.varies(), "it cannot take {}", x.element);
  return x.element;
}

/// The element that arithmetic on these operands gives.
Element computed(Operands in) {
  const bool real = in[0]->element.real();
  DType dtype = in[0]->element.quantized() ? DType::f32 : in[0]->dtype();
  for (const Type* x : in) {
    require<UnsupportedError>(x->dtype() != DType::c64, "arithmetic on complex numbers is not supported");
    require(real ? x->element.real() : x->element == in[0]->element, "it cannot combine {} with {}", in[0]->element,
            x->element);
    if (x->element != dtype) dtype = dtype == DType::f64 || x->dtype() == DType::f64 ? DType::f64 : DType::f32;
  }
  return dtype;
}

Element computed_real(Operands in) {
  require(in[0]->element.real(), "it takes floats or quantized values, not {}", in[0]->element);
  return computed(in);
}

/// For a product of two operands. Beside quantized ones, a plain integer bias is in units of their sums.
Element computed_product(Operands in, int64_t channels) {
  if (in.size() == 2) return computed(in);
  require(in[2]->shape == Shape{channels}, "the bias has the shape {}, for {} channels", in[2]->shape, channels);
  const bool raw = in[0]->element.quantized() && in[1]->element.quantized() && is_integer(in[2]->dtype());
  return computed(raw ? in.first(2) : in);
}

int64_t broadcast(int64_t a, int64_t b, const Shape& left, const Shape& right) {
  require(a == b || a == 1 || b == 1, "the shapes {} and {} do not broadcast", left, right);
  return a == 1 ? b : a;
}

void check_indices(const Type& indices) {
  require(indices.element == DType::i32 || indices.element == DType::i64, "indices cannot be {}", indices.element);
  require(!indices.shape.empty(), "the indices need an axis of coordinates");
}

Shape slide(const std::array<Window, 2>& windows, const Type& x) {
  check_rank(x, 4, "image");
  Shape shape = x.shape;
  for (size_t i = 0; i < 2; ++i) {
    const Window& w = windows[i];
    require(std::min({w.size, w.stride, w.dilation}) >= 1 && std::min(w.before, w.after) >= 0 &&
                std::max({w.size, w.stride, w.dilation, w.before, w.after}) <= kLargestAttribute,
            "a window of {} with stride {}, dilation {} and padding {} and {} is not valid", w.size, w.stride,
            w.dilation, w.before, w.after);
    shape[i + 1] = w.outputs(x.shape[i + 1]);
  }
  return shape;
}

Types rule(const Reshape& op, Operands in) {
  const Type& x = only(in);
  require(op.shape.elements() == x.shape.elements(), "{} cannot be reshaped to {}", x.shape, op.shape);
  return {{uniform(x), op.shape}};
}

Types rule(const Bitcast& op, Operands in) {
  require(op.type.bytes() == only(in).bytes(), "{} cannot be read as {}", *in[0], op.type);
  return {op.type};
}

Types rule(const Transpose& op, Operands in) {
  const Type& x = only(in);
  bool valid = op.order.size() == x.shape.size();
  for (int64_t axis = 0; axis < std::ssize(x.shape); ++axis) valid = valid && std::ranges::contains(op.order, axis);
  require(valid, "{} is not an order of the axes of {}", op.order, x.shape);
  Shape shape;
  for (const int64_t axis : op.order) shape.push_back(x.shape[axis]);
  return {{uniform(x), shape}};
}

Types rule(const Slice& op, Operands in) {
  const Type& x = only(in);
  for (const Shape* list : {&op.start, &op.step, &op.size}) check_rank(x, list->size(), "operand");
  for (size_t i = 0; i < x.shape.size() && op.size.elements() > 0; ++i) {
    const int64_t room = op.step[i] > 0 ? x.shape[i] - 1 - op.start[i] : -op.start[i];
    require(op.step[i] != 0 && op.start[i] >= 0 && op.start[i] < x.shape[i] && op.size[i] - 1 <= room / op.step[i],
            "{} elements from {}, {} apart, are not all within {}", op.size, op.start, op.step, x.shape);
  }
  return {{uniform(x), op.size}};
}

Types rule(const Broadcast& op, Operands in) {
  const Type& x = only(in);
  bool valid = x.shape.size() == op.shape.size();
  for (size_t i = 0; i < x.shape.size(); ++i) valid = valid && (x.shape[i] == 1 || x.shape[i] == op.shape[i]);
  require(valid, "{} cannot be broadcast to {}", x.shape, op.shape);
  return {{uniform(x), op.shape}};
}

Types rule(const Pad& op, Operands in) {
  const bool constant = op.mode == PadMode::constant;
  expect(in, constant ? 2 : 1, constant ? 2 : 1);
  const Type& x = *in[0];
  require(!constant || *in[1] == Type{x.element, {}}, "the padding value must be a scalar of {}", x.element);
  check_rank(x, op.before.size(), "operand");
  check_rank(x, op.after.size(), "operand");
  Shape shape = x.shape;
  for (size_t i = 0; i < shape.size(); ++i) {
    const auto [least, most] = std::minmax({op.before[i], op.after[i]});
    require(least >= 0 && most <= kLargestAttribute && (constant || most == 0 || shape[i] > 0),
            "{} cannot be padded by {} and {}", x.shape, op.before, op.after);
    shape[i] += op.before[i] + op.after[i];
  }
  return {{uniform(x), shape}};
}

Types rule(const Concat& op, Operands in) {
  require(!in.empty(), "there is nothing to concatenate");
  check_axis(op.axis, *in[0]);
  Type result{uniform(*in[0]), in[0]->shape};
  for (const Type* part : in.subspan(1)) {
    Type expected = result;
    expected.shape[op.axis] = op.axis < part->shape.size() ? part->shape[op.axis] : 0;
    require(*part == expected, "{} and {} cannot be joined on axis {}", *in[0], *part, op.axis);
    result.shape[op.axis] += part->shape[op.axis];
    result.shape.elements();
  }
  return {result};
}

Types rule(const Elementwise& op, Operands in) {
  const FunctionInfo& info = info_of(op.fn);
  expect(in, info.operands, info.operands);
  Shape shape = in[0]->shape;
  for (const Type* x : in.subspan(1)) {
    check_rank(*x, shape.size(), "operand");
    for (size_t i = 0; i < shape.size(); ++i) shape[i] = broadcast(shape[i], x->shape[i], in[0]->shape, x->shape);
  }
  if (op.fn == Fn::select) {
    require(in[0]->element == DType::boolean, "the condition must be bool, not {}", in[0]->element);
    in = in.subspan(1);
  }
  require(info.domain != Domain::bits || !in[0]->element.real(), "{} cannot take {}", op.fn, in[0]->element);
  const Element element = info.domain == Domain::real ? computed_real(in) : computed(in);
  return {{info.domain == Domain::compare ? DType::boolean : element, shape}};
}

Types rule(const Reduce& op, Operands in) {
  const Type& x = only(in);
  const bool position = op.kind == Reduction::argmax || op.kind == Reduction::argmin;
  Shape shape = x.shape;
  for (size_t i = 0; i < op.axes.size(); ++i) {
    check_axis(op.axes[i], x);
    require(i == 0 || op.axes[i - 1] < op.axes[i], "the axes {} do not ascend", op.axes);
    shape[op.axes[i]] = 1;
  }
  const Element element = computed(in);
  if (!position) return {{is_arithmetic(op) ? element : uniform(x), shape}};
  uniform(x);
  require(op.axes.size() == 1 && x.shape[op.axes[0]] > 0, "{} needs one axis that is not empty", op.kind);
  return {{DType::i64, shape}};
}

Types rule(const Scan& op, Operands in) {
  check_axis(op.axis, only(in));
  require(op.kind == Reduction::sum || op.kind == Reduction::product, "there is no running {}", op.kind);
  return {{computed(in), in[0]->shape}};
}

Types rule(const MatMul& op, Operands in) {
  expect(in, 2, 3);
  const Shape& a = in[0]->shape;
  const Shape& b = in[1]->shape;
  require(
      a.size() >= 2 && (b.size() == 2 || b.size() == a.size()) && a.back() == b[b.size() - (op.transpose_b ? 1 : 2)],
      "{} cannot be multiplied by {}{}", a, op.transpose_b ? "the transpose of " : "", b);
  Shape shape = a;
  for (size_t i = 0; i + 2 < b.size(); ++i) shape[i] = broadcast(a[i], b[i], a, b);
  shape.back() = b[b.size() - (op.transpose_b ? 2 : 1)];
  return {{computed_product(in, shape.back()), shape}};
}

Types rule(const Conv& op, Operands in) {
  expect(in, 2, 3);
  Shape shape = slide(op.window, *in[0]);
  check_rank(*in[1], 4, "weights");
  const Shape& w = in[1]->shape;
  require(op.groups >= 1 && w[0] % op.groups == 0 && shape[3] % op.groups == 0 && w[3] == shape[3] / op.groups &&
              w[1] == op.window[0].size && w[2] == op.window[1].size,
          "weights of {} in {} group(s) do not fit an image of {}", w, op.groups, in[0]->shape);
  require(op.padding == PadMode::constant || in[0]->shape.elements() > 0, "an empty image cannot be mirrored");
  shape[3] = w[0];
  return {{computed_product(in, w[0]), shape}};
}

Types rule(const Pool& op, Operands in) {
  require(op.kind == Reduction::max || op.kind == Reduction::mean, "there is no pooling by {}", op.kind);
  const Shape shape = slide(op.window, only(in));
  for (const int64_t counted : op.counted)
    require(counted >= 0 && counted <= kLargestAttribute, "{} padding cannot count", counted);
  const Element element = computed(in);
  return {{op.kind == Reduction::max ? uniform(*in[0]) : element, shape}};
}

Types rule(const Resize& op, Operands in) {
  check_rank(only(in), 4, "image");
  Shape shape = in[0]->shape;
  for (const size_t axis : {1, 2}) {
    const std::vector<float>& positions = axis == 1 ? op.rows : op.columns;
    for (const double at : positions) {
      require(at >= 0 && at <= static_cast<double>(shape[axis] - 1) && (!op.nearest || at == std::floor(at)),
              "the position {} is not on axis {} of {}", at, axis, in[0]->shape);
    }
    shape[axis] = std::ssize(positions);
  }
  return {{op.nearest ? uniform(*in[0]) : computed_real(in), shape}};
}

Types rule(const Gather& op, Operands in) {
  expect(in, 2, 2);
  check_indices(*in[1]);
  const Shape& data = in[0]->shape;
  const Shape& indices = in[1]->shape;
  require(op.batch_dims <= op.axis && op.batch_dims < indices.size() && op.axis <= data.size() &&
              std::cmp_less_equal(indices.back(), data.size() - op.axis) &&
              data.sub(0, op.batch_dims) == indices.sub(0, op.batch_dims),
          "indices of {} do not fit axis {} of {}, with {} batch axes", indices, op.axis, data, op.batch_dims);
  return {{uniform(*in[0]),
           data.sub(0, op.axis) + indices.sub(op.batch_dims, indices.size() - 1) + data.sub(op.axis + indices.back())}};
}

Types rule(const Scatter& op, Operands in) {
  expect(in, 3, 3);
  check_indices(*in[1]);
  const Shape& indices = in[1]->shape;
  require(
      op.combine == Fn::convert || (info_of(op.combine).operands == 2 && info_of(op.combine).domain == Domain::number),
      "updates cannot be combined by {}", op.combine);
  require(std::cmp_less_equal(indices.back(), in[0]->shape.size()) &&
              *in[2] == Type{in[0]->element, indices.sub(0, indices.size() - 1) + in[0]->shape.sub(indices.back())},
          "updates of {} at indices of {} do not fit {}", *in[2], indices, *in[0]);
  return {{uniform(*in[0]), in[0]->shape}};
}

Types rule(const TopK& op, Operands in) {
  check_axis(0, only(in));
  computed(in);
  Shape shape = in[0]->shape;
  require(op.k >= 0 && op.k <= shape.back(), "{} of {} elements cannot be taken", op.k, shape.back());
  shape.back() = op.k;
  return {{uniform(*in[0]), shape}, {DType::i64, shape}};
}

Types rule(const Fft& /*op*/, Operands in) {
  const Shape& shape = only(in).shape;
  require(shape.size() >= 2 && (shape.back() == 1 || shape.back() == 2),
          "{} does not hold pairs of real and imaginary parts", shape);
  return {{computed_real(in), shape.sub(0, shape.size() - 1) + Shape{2}}};
}

Types rule(const Suppress& op, Operands in) {
  expect(in, 3, 3);
  check_rank(*in[1], 3, "scores");
  const Shape& scores = in[1]->shape;
  require(*in[0] == Type{DType::f32, {scores[0], scores[2], 4}} && in[1]->element == DType::f32 &&
              *in[2] == Type{DType::f32, {3}},
          "boxes of {}, scores of {} and thresholds of {} do not fit", *in[0], *in[1], *in[2]);
  const Shape kept{scores[0], scores[1], op.limit};
  return {{DType::i32, kept}, {DType::f32, kept}, {DType::i32, kept.sub(0, 2)}};
}

Types rule(const Custom& op, Operands /*in*/) { return op.results; }

Types rule(const Softmax& /*op*/, Operands in) {
  check_axis(0, only(in));
  return {{computed_real(in), in[0]->shape}};
}

Types rule(const Normalize& op, Operands in) {
  check_axis(op.last, only(in));
  require(op.first <= op.last, "the axes {} to {} are not a range", op.first, op.last);
  return {{computed_real(in), in[0]->shape}};
}

Types rule(const Attention& /*op*/, Operands in) {
  expect(in, 3, 4);
  const Type scores = rule(MatMul{}, in.first(2))[0];
  const Type result = rule(MatMul{}, std::array{&scores, in[2]})[0];
  const auto leading = [](const Type* x) { return x->shape.sub(0, x->shape.size() - 2); };
  require(leading(in[0]) == leading(in[1]) && leading(in[0]) == leading(in[2]) &&
              (in.size() == 3 || rule(Elementwise{Fn::add}, std::array{&scores, in[3]})[0].shape == scores.shape),
          "queries of {}, keys of {} and values of {} do not fit each other or the mask", in[0]->shape, in[1]->shape,
          in[2]->shape);
  return {{computed_real(in), result.shape}};
}

}  // namespace

std::vector<Type> infer(const Op& op, std::span<const Type* const> operands) {
  return std::visit([&](const auto& primitive) { return rule(primitive, operands); }, op);
}

}  // namespace dunnock::ir
