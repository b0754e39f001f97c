// The Builder's operations, except the spatial ones.
#include "dunnock/builder.hpp"

#include <algorithm>

#include "api/builder_recording.hpp"
#include "ops/indexing.hpp"

namespace dunnock {
namespace {

using ir::Graph;
using ir::Value;
using ir::Values;
using Operands = std::span<const Value>;

/// The enumerator in the place that `name` has among `names`.
template <class Enum, class Names = std::initializer_list<std::string_view>>
Enum choose(const char* what, const std::string& name, const Names& names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) fail("there is no {} '{}': choose among {}", what, name, join(names));
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

TensorInfo Expr::info() const {
  require(recording_ != nullptr, "an operand is missing");
  return recording_->describe(*this);
}

Builder::Builder() : recording_(std::make_shared<Recording>()) {}

Builder Builder::of(const Expr& x) {
  require(x.recording_ != nullptr, "an operand is missing");
  return Builder(x.recording_);
}

Expr Builder::input(const TensorInfo& info) { return recording_->add_input(info); }

Expr Builder::input(const std::string& name, DType dtype, const Shape& shape,
                    std::optional<Quantization> quantization) {
  return input({.name = name, .dtype = dtype, .shape = shape, .quantization = std::move(quantization)});
}

Expr Builder::constant(const Tensor& data, const std::optional<Quantization>& quantization) {
  require(static_cast<bool>(data), "a constant has no data");
  const ir::Type type{quantization ? ir::Element(data.dtype(), *quantization) : data.dtype(), data.shape()};
  const auto add = [type, kept = ir::Constant::of(data)](Graph& graph, Operands) {
    return Values{graph.add_constant(type, kept)};
  };
  return recording_->add_call("constant", {}, add)[0];
}

Expr Builder::scalar(double value, const Expr& like) {
  return recording_->add("constant", [=](Value x) { return ops::scalar_like(x, value); }, like);
}

void Builder::output(const std::string& name, const Expr& x) { recording_->add_output(name, x); }

std::shared_ptr<const Model> Builder::model() const { return recording_->model(); }

Expr Builder::cast(const Expr& x, DType dtype) {
  return recording_->add("cast", [=](Value v) { return ops::convert(v, dtype); }, x);
}

Expr Builder::quantize(const Expr& x, DType dtype, const Quantization& quantization) {
  return recording_->add(
      "quantize", [element = ir::Element(dtype, quantization)](Value v) { return ops::convert(v, element); }, x);
}

std::vector<std::string> Builder::functions() {
#define DUNNOCK_NAME(name, operands, domain) #name,
  return {DUNNOCK_FUNCTIONS(DUNNOCK_NAME)};
#undef DUNNOCK_NAME
}

Expr Builder::apply(const std::string& function, const std::vector<Expr>& operands, double a, double b) {
  static const std::vector<std::string> kNames = functions();
  const Fn fn = choose<Fn>("function", function, kNames);
  require(std::ssize(operands) == info_of(fn).operands, "{}: it takes {} operands, not {}", function,
          info_of(fn).operands, operands.size());
  return recording_->add_call(function, operands, [=](Graph&, Operands v) {
    if (v.size() == 1) return Values{ops::unary(fn, v[0], a, b)};
    return Values{v.size() == 2 ? ops::binary(fn, v[0], v[1]) : ops::ternary(fn, v[0], v[1], v[2])};
  })[0];
}

Expr Builder::relu(const Expr& x) { return recording_->add("relu", ops::relu, x); }

Expr Builder::reduce(const std::string& kind, const Expr& x, const Shape& axes, bool keep_dims) {
  const auto reduction =
      choose<ir::Reduction>("reduction", kind, {"sum", "mean", "product", "max", "min", "argmax", "argmin"});
  return recording_->add("reduce_" + kind, [=](Value v) { return ops::reduce(reduction, v, axes, keep_dims); }, x);
}

Expr Builder::cumsum(const Expr& x, int64_t axis) {
  return recording_->add("cumsum", [=](Value v) { return ops::scan(ir::Reduction::sum, v, axis); }, x);
}

Expr Builder::matmul(const Expr& a, const Expr& b) {
  return recording_->add("matmul", [](Value left, Value right) { return ops::matmul(left, right); }, a, b);
}

Expr Builder::linear(const Expr& x, const Expr& weights, const Expr& bias) {
  return recording_->add("linear", ops::linear, x, weights, bias);
}

Expr Builder::softmax(const Expr& x, int64_t axis, bool log) {
  return recording_->add("softmax", [=](Value v) { return ops::softmax(v, axis, log); }, x);
}

Expr Builder::normalize(const Expr& x, int64_t first, int64_t last, double epsilon, bool center) {
  return recording_->add("normalize", [=](Value v) { return ops::normalize(v, first, last, epsilon, center); }, x);
}

Expr Builder::reshape(const Expr& x, const Shape& shape) {
  const auto reshape = [=](Value v) {
    Shape sizes = shape;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (sizes[axis] == 0) sizes[axis] = v.dim(static_cast<int64_t>(axis));
    }
    return ops::reshape(v, sizes);
  };
  return recording_->add("reshape", reshape, x);
}

Expr Builder::squeeze(const Expr& x, const Shape& axes) {
  return recording_->add("squeeze", [=](Value v) { return ops::squeeze(v, axes); }, x);
}

Expr Builder::unsqueeze(const Expr& x, const Shape& axes) {
  return recording_->add("unsqueeze", [=](Value v) { return ops::unsqueeze(v, axes); }, x);
}

Expr Builder::transpose(const Expr& x, const Shape& order) {
  return recording_->add("transpose", [=](Value v) { return ops::transpose(v, order); }, x);
}

Expr Builder::slice(const Expr& x, int64_t axis, std::optional<int64_t> start, std::optional<int64_t> stop,
                    int64_t step) {
  return recording_->add("slice", [=](Value v) { return ops::slice(v, axis, {start, stop, step}); }, x);
}

Expr Builder::index(const Expr& x, int64_t axis, int64_t position) {
  return recording_->add("index", [=](Value v) { return ops::index(v, axis, position); }, x);
}

std::vector<Expr> Builder::split(const Expr& x, int64_t axis, const std::vector<int64_t>& sizes) {
  return recording_->add_call("split", {x}, [=](Graph&, Operands v) { return ops::split(v[0], axis, sizes); });
}

std::vector<Expr> Builder::split_evenly(const Expr& x, int64_t axis, int64_t parts) {
  return recording_->add_call("split", {x}, [=](Graph&, Operands v) { return ops::split_evenly(v[0], axis, parts); });
}

std::vector<Expr> Builder::unstack(const Expr& x, int64_t axis) {
  const Shape shape = x.info().shape;
  require(shape[ops::wrap_axis(axis, std::ssize(shape))] >= 0, "unstack: axis {} of {} has no fixed size", axis, shape);
  return recording_->add_call("unstack", {x}, [=](Graph&, Operands v) { return ops::unstack(v[0], axis); });
}

Expr Builder::concat(const std::vector<Expr>& parts, int64_t axis) {
  return recording_->add_call("concat", parts, [=](Graph&, Operands v) { return Values{ops::concat(v, axis)}; })[0];
}

Expr Builder::stack(const std::vector<Expr>& parts, int64_t axis) {
  return recording_->add_call("stack", parts, [=](Graph&, Operands v) { return Values{ops::stack(v, axis)}; })[0];
}

Expr Builder::broadcast_to(const Expr& x, const Shape& shape) {
  return recording_->add("broadcast_to", [=](Value v) { return ops::broadcast_to(v, shape); }, x);
}

Expr Builder::tile(const Expr& x, const Shape& repeats) {
  return recording_->add("tile", [=](Value v) { return ops::tile(v, repeats); }, x);
}

Expr Builder::pad(const Expr& x, const Shape& before, const Shape& after, const std::string& mode, double value) {
  const auto how = choose<ir::PadMode>("padding mode", mode, {"constant", "reflect", "symmetric", "edge", "wrap"});
  return recording_->add(
      "pad", [=](Value v) { return ops::pad(v, before, after, how, ops::scalar_like(v, value)); }, x);
}

Expr Builder::gather(const Expr& x, const Expr& indices, int64_t axis) {
  return recording_->add(
      "gather", [=](Value data, Value places) { return ops::gather(data, places, axis); }, x, indices);
}

std::vector<Expr> Builder::top_k(const Expr& x, int64_t k, int64_t axis, bool largest) {
  return recording_->add_call("top_k", {x}, [=](Graph&, Operands v) {
    const auto [values, indices] = ops::top_k(v[0], k, axis, largest);
    return Values{values, indices};
  });
}

}  // namespace dunnock
