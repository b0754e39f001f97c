// Making a model without a file.
//
//   Builder b;
//   Expr x = b.input("x", DType::f32, {-1, 4});
//   b.output("y", b.relu(b.matmul(x, b.constant(weights)) + 1));
//   Session session(b.model());
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dunnock/info.hpp"

namespace dunnock {

class Model;
class Recording;

/// A tensor that a Builder's model will compute. `Expr()` is no tensor, as for a bias that is left out.
class DUNNOCK_API Expr {
 public:
  Expr() = default;
  explicit operator bool() const { return recording_ != nullptr; }

  /// Its name, type, shape and quantization. A dimension that follows an open one of an input is -1.
  TensorInfo info() const;

 private:
  friend class Builder;
  friend class Recording;
  Expr(std::shared_ptr<Recording> recording, size_t id) : recording_(std::move(recording)), id_(id) {}

  std::shared_ptr<Recording> recording_;
  size_t id_ = 0;
};

enum class Layout : uint8_t {
  channels_last,   ///< [batch, spatial..., channels]
  channels_first,  ///< [batch, channels, spatial...]
};

/// A sliding window. Each list is empty for its default, or has one number for all spatial axes, or one for each.
struct WindowOptions {
  Shape stride{}, dilation{};
  Shape before{}, after{};  ///< Padding.
  bool same = false;        ///< Pads for ceil(size / stride) outputs instead. An odd one goes after.
  Layout layout = Layout::channels_last;
};

/// Records operations, each of which is checked at once: a wrong one throws a ModelError, and leaves the builder as it
/// was. Operands broadcast as in NumPy, and a negative axis counts from the end. Copies of a Builder are the same one.
///
/// Arithmetic takes a quantized tensor as the real numbers that it stands for, and gives float32. `quantize` that
/// result to get an integer operator. Moving data keeps its quantization.
class DUNNOCK_API Builder {
 public:
  Builder();
  /// The builder that made `x`.
  static Builder of(const Expr& x);

  /// A dimension of -1 takes any size. Operations on it are checked at the size in `default_shape`, or else at one
  /// that has many divisors.
  Expr input(const TensorInfo& info);
  Expr input(const std::string& name, DType dtype, const Shape& shape, std::optional<Quantization> quantization = {});
  /// The data is copied.
  Expr constant(const Tensor& data, const std::optional<Quantization>& quantization = {});
  /// A number that combines with `like`: of its type, or float32 if it is quantized.
  Expr scalar(double value, const Expr& like);
  void output(const std::string& name, const Expr& x);
  /// For `Session`. What is recorded later does not change it.
  std::shared_ptr<const Model> model() const;

  // Types.

  /// The same numbers as another type, which dequantizes too. A float goes to an integer towards zero.
  Expr cast(const Expr& x, DType dtype);
  /// Rounds halves to even, and saturates.
  Expr quantize(const Expr& x, DType dtype, const Quantization& quantization);

  // Arithmetic.

  /// One of `functions()`, such as "sigmoid", "max" or "select". `a` and `b` are for "clamp" (to [a, b]), "elu" (its
  /// factor) and "hard_sigmoid" (of a * x + b).
  Expr apply(const std::string& function, const std::vector<Expr>& operands, double a = 0, double b = 0);
  static std::vector<std::string> functions();
  Expr relu(const Expr& x);
  /// `kind` is "sum", "mean", "product", "max" or "min"; or over one axis, "argmax" or "argmin".
  Expr reduce(const std::string& kind, const Expr& x, const Shape& axes, bool keep_dims = false);
  Expr cumsum(const Expr& x, int64_t axis);
  Expr matmul(const Expr& a, const Expr& b);
  /// x [..., inputs] by weights [outputs, inputs].
  Expr linear(const Expr& x, const Expr& weights, const Expr& bias = {});
  Expr softmax(const Expr& x, int64_t axis = -1, bool log = false);
  /// (x - mean) / sqrt(variance + epsilon) over the axes from `first` to `last`. Without `center`, the mean is zero.
  Expr normalize(const Expr& x, int64_t first = -1, int64_t last = -1, double epsilon = 1e-5, bool center = true);

  // Images and signals, with any number of spatial axes.

  /// Weights are laid out as x is: [outputs, spatial..., inputs / groups] or [outputs, inputs / groups, spatial...].
  Expr conv(const Expr& x, const Expr& weights, const Expr& bias = {}, const WindowOptions& window = {},
            int64_t groups = 1);
  /// Weights are as for `conv`. Padding removes outputs, and `same` leaves size * stride of them.
  Expr conv_transpose(const Expr& x, const Expr& weights, const Expr& bias = {}, const WindowOptions& window = {},
                      int64_t groups = 1);
  /// The stride of a pool is its size, unless it is given.
  Expr max_pool(const Expr& x, const Shape& size, const WindowOptions& window = {});
  Expr average_pool(const Expr& x, const Shape& size, const WindowOptions& window = {}, bool count_padding = false);
  /// Bilinear or nearest, for two spatial axes. Pixel centres line up, or with `align_corners` the outermost pixels.
  Expr resize(const Expr& x, int64_t height, int64_t width, Layout layout = Layout::channels_last, bool nearest = false,
              bool align_corners = false);
  /// The channel axis is read as (row, column, channel) if it is last, and as (channel, row, column) if it is first.
  Expr depth_to_space(const Expr& x, int64_t block, Layout layout = Layout::channels_last);
  Expr space_to_depth(const Expr& x, int64_t block, Layout layout = Layout::channels_last);

  // Movement.

  /// One dimension may be -1, and is then inferred. A 0 keeps the dimension that x has in that place.
  Expr reshape(const Expr& x, const Shape& shape);
  Expr squeeze(const Expr& x, const Shape& axes);
  Expr unsqueeze(const Expr& x, const Shape& axes);
  Expr transpose(const Expr& x, const Shape& order);
  /// `start:stop:step` along one axis, as in Python.
  Expr slice(const Expr& x, int64_t axis, std::optional<int64_t> start, std::optional<int64_t> stop, int64_t step = 1);
  /// One position of an axis, without that axis.
  Expr index(const Expr& x, int64_t axis, int64_t position);
  /// One size may be -1, and is then inferred.
  std::vector<Expr> split(const Expr& x, int64_t axis, const std::vector<int64_t>& sizes);
  std::vector<Expr> split_evenly(const Expr& x, int64_t axis, int64_t parts);
  std::vector<Expr> unstack(const Expr& x, int64_t axis);
  Expr concat(const std::vector<Expr>& parts, int64_t axis);
  Expr stack(const std::vector<Expr>& parts, int64_t axis);
  Expr broadcast_to(const Expr& x, const Shape& shape);
  Expr tile(const Expr& x, const Shape& repeats);
  /// `mode` is "constant", "reflect", "symmetric", "edge" or "wrap", as in NumPy. `value` is a real number, which is
  /// quantized as x is.
  Expr pad(const Expr& x, const Shape& before, const Shape& after, const std::string& mode = "constant",
           double value = 0);
  /// As NumPy's `take`.
  Expr gather(const Expr& x, const Expr& indices, int64_t axis = 0);
  /// The values and their int64 indices, best first.
  std::vector<Expr> top_k(const Expr& x, int64_t k, int64_t axis = -1, bool largest = true);

 private:
  explicit Builder(std::shared_ptr<Recording> recording) : recording_(std::move(recording)) {}

  std::shared_ptr<Recording> recording_;
};

#define DUNNOCK_EXPR_OPERATOR(symbol, function)                                                                \
  inline Expr operator symbol(const Expr& x, const Expr& y) { return Builder::of(x).apply(function, {x, y}); } \
  inline Expr operator symbol(const Expr& x, double y) { return x symbol Builder::of(x).scalar(y, x); }        \
  inline Expr operator symbol(double x, const Expr& y) { return Builder::of(y).scalar(x, y) symbol y; }
DUNNOCK_EXPR_OPERATOR(+, "add")
DUNNOCK_EXPR_OPERATOR(-, "sub")
DUNNOCK_EXPR_OPERATOR(*, "mul")
DUNNOCK_EXPR_OPERATOR(/, "div")
#undef DUNNOCK_EXPR_OPERATOR

inline Expr operator-(const Expr& x) { return Builder::of(x).apply("neg", {x}); }

}  // namespace dunnock
