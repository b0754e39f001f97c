// Operators that read or change a shape, or make a tensor from one.
#include "import/onnx/operators.hpp"
#include "import/onnx/operators/functions.hpp"
#include "ops/indexing.hpp"

namespace dunnock::import::onnx {
namespace {

Values identity(const Call& c) { return {c.in(0)}; }

Values shape(const Call& c) {
  const Shape& dims = c.in(0).shape();
  const auto bound = [rank = std::ssize(dims)](int64_t at) {
    return static_cast<size_t>(std::clamp<int64_t>(at < 0 ? at + rank : at, 0, rank));
  };
  const Shape part = dims.sub(bound(c.integer("start", 0)), bound(c.integer("end", std::ssize(dims))));
  return {ops::list(c.graph(), part)};
}

Values size(const Call& c) {
  const int64_t count = c.in(0).elements();
  return {ops::constant(c.graph(), Tensor(&count, {}))};
}

Values reshape(const Call& c) {
  const Value x = c.in(0);
  Shape dims = to_shape(c.ints("shape", 1));
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] == 0 && !c.flag("allowzero")) dims[i] = x.dim(static_cast<int64_t>(i));
  }
  return {ops::reshape(x, dims)};
}

Values flatten(const Call& c) { return {as_matrix(c.in(0), c.integer("axis", 1))}; }

Values squeeze(const Call& c) {
  const Ints axes = c.ints("axes", 1);
  return {axes.empty() ? ops::squeeze(c.in(0)) : ops::squeeze(c.in(0), to_shape(axes))};
}

Values unsqueeze(const Call& c) { return {ops::unsqueeze(c.in(0), to_shape(c.ints("axes", 1)))}; }

Values bit_cast(const Call& c) {
  const Value x = ops::dequantize(c.in(0));
  require(size_of(x.dtype()) == size_of(c.result_type()), "{} and {} differ in size", x.dtype(), c.result_type());
  return {ops::bitcast(x, c.result_type())};
}

Values constant_of_shape(const Call& c) {
  const std::shared_ptr<const Stored>& given = c.list("value").tensor;
  const Value value = given ? c.graph().add_constant(given->type, given->constant) : ops::scalar(c.graph(), 0);
  return {ops::broadcast_to(ops::reshape(value, {}), to_shape(c.in(0).ints()))};
}

/// Column less row, at each position of a matrix.
Value diagonals(Value x) {
  return ops::iota(x.graph(), x.dim(-1)) - ops::unsqueeze(ops::iota(x.graph(), x.dim(-2)), {1});
}

Values eye_like(const Call& c) {
  return {ops::binary(Fn::equal, diagonals(ranked(c.in(0), 2, 2)), static_cast<double>(c.integer("k", 0)))};
}

Values trilu(const Call& c) {
  const Value diagonal = diagonals(c.in(0));
  const Value k = c.maybe(1) ? ops::reshape(c.in(1), {}) : ops::scalar_like(diagonal, 0);
  return {
      keep_where(c.flag("upper", true) ? ops::greater_equal(diagonal, k) : ops::greater_equal(k, diagonal), c.in(0))};
}

Values range(const Call& c) { return {ops::arange(ops::dequantize(c.in(0)), c.in(1), c.in(2))}; }

}  // namespace

Operators shape_operators() {
  return {
      {"BitCast", bit_cast, {{.attribute = "to", .input = 0}}},
      {"ConstantOfShape", constant_of_shape, {{.attribute = "value"}}},
      {"EyeLike", eye_like, {{.attribute = "dtype", .input = 0}}},
      {"Flatten", flatten},
      {"Identity", identity},
      {"Range", widened<range>},
      {"Reshape", reshape},
      {"Shape", shape, {always(DType::i64)}},
      {"Size", size, {always(DType::i64)}},
      {"Squeeze", squeeze},
      {"Trilu", trilu},
      {"Unsqueeze", unsqueeze},
  };
}

}  // namespace dunnock::import::onnx
