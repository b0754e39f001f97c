// The primitives. Each has one shape rule (infer.cpp) and one naive evaluation (eval/).
//
// Axes are never negative here. Arithmetic takes quantized operands as the real numbers that they stand for, and gives
// float32 unless the node asks for another element; the result is then rounded once, into that.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "base/function.hpp"
#include "base/window.hpp"
#include "ir/type.hpp"

// Names a primitive, and lists its attributes for digests, the text form and plug-ins.
#define DUNNOCK_PRIMITIVE(name, ...)                   \
  static constexpr const char* kName = name;           \
  static constexpr const char* kFields = #__VA_ARGS__; \
  auto fields() const { return std::tie(__VA_ARGS__); }

namespace dunnock::ir {

using dunnock::PadMode;
using dunnock::Reduction;
using dunnock::Window;

// Movement: the result has the operand's element.

struct Reshape {
  Shape shape;
  DUNNOCK_PRIMITIVE("reshape", shape)
};

/// The same bytes under another type.
struct Bitcast {
  Type type;
  DUNNOCK_PRIMITIVE("bitcast", type)
};

/// Axis i of the result is axis `order[i]` of the operand.
struct Transpose {
  Shape order;
  DUNNOCK_PRIMITIVE("transpose", order)
};

/// Along each axis, `size` elements from `start`, `step` apart. A step may be negative.
struct Slice {
  Shape start, step, size;
  DUNNOCK_PRIMITIVE("slice", start, step, size)
};

/// Repeats the dimensions that are 1. The rank stays.
struct Broadcast {
  Shape shape;
  DUNNOCK_PRIMITIVE("broadcast", shape)
};

/// (x, value). The value is a scalar of x's element, and is only there in constant mode.
struct Pad {
  Shape before, after;
  PadMode mode = PadMode::constant;
  DUNNOCK_PRIMITIVE("pad", before, after, mode)
};

struct Concat {
  size_t axis = 0;
  DUNNOCK_PRIMITIVE("concat", axis)
};

// Arithmetic.

/// Operands have one rank, and dimensions of 1 broadcast.
struct Elementwise {
  Fn fn = Fn::convert;
  double a = 0, b = 0;
  DUNNOCK_PRIMITIVE("elementwise", fn, a, b)
};

/// The axes, which ascend, stay as dimensions of 1.
struct Reduce {
  Reduction kind = Reduction::sum;
  Shape axes;
  DUNNOCK_PRIMITIVE("reduce", kind, axes)
};

/// Running sums or products along an axis.
struct Scan {
  Reduction kind = Reduction::sum;
  size_t axis = 0;
  bool exclusive = false, reverse = false;
  DUNNOCK_PRIMITIVE("scan", kind, axis, exclusive, reverse)
};

// Structured. Images are [batch, height, width, channels].

/// (a [..., M, K], b [..., K, N] or [..., N, K], optional bias [N]). Ranks are equal, or b has rank 2. Leading
/// dimensions of 1 broadcast. Two quantized operands give exact integer sums, which a plain int32 result takes raw.
struct MatMul {
  bool transpose_b = false;
  DUNNOCK_PRIMITIVE("matmul", transpose_b)
};

/// (x, weights [outputs, height, width, inputs / groups], optional bias [outputs]). Sums are as in MatMul.
/// Constant padding is real zero.
struct Conv {
  std::array<Window, 2> window;
  int64_t groups = 1;
  PadMode padding = PadMode::constant;
  DUNNOCK_PRIMITIVE("conv", window, groups, padding)
};

/// Max or mean over a window. Max ignores padding. Mean takes it as zero, and leaves it out of the divisor except for
/// the `counted` positions nearest to the image: {top, bottom, left, right}.
struct Pool {
  Reduction kind = Reduction::max;
  std::array<Window, 2> window;
  std::array<int64_t, 4> counted{};
  DUNNOCK_PRIMITIVE("pool", kind, window, counted)
};

/// Bilinear sampling of an image. Each output row and column has its position in the input, within [0, size - 1].
/// If `nearest`, the positions are whole numbers and the element stays.
struct Resize {
  std::vector<float> rows, columns;
  bool nearest = false;
  DUNNOCK_PRIMITIVE("resize", rows, columns, nearest)
};

// Indexing. Indices are int32 or int64. A negative one counts from the end, and one out of range is an error.

/// (data [B..., O..., D..., I...], indices [B..., N..., depth]) gives [B..., O..., N..., I...]. B is `batch_dims`
/// axes, and D is the `depth` axes from `axis` on.
struct Gather {
  size_t axis = 0, batch_dims = 0;
  DUNNOCK_PRIMITIVE("gather", axis, batch_dims)
};

/// (data [D..., I...], indices [N..., depth], updates [N..., I...]) gives data, with each update in turn combined
/// into its place by `combine`: add, mul, min, max, or convert to replace it.
struct Scatter {
  Fn combine = Fn::convert;
  DUNNOCK_PRIMITIVE("scatter", combine)
};

/// (values, int64 indices) of the k greatest or least along the last axis, sorted. Ties go to the lower index.
struct TopK {
  int64_t k = 1;
  bool largest = true;
  DUNNOCK_PRIMITIVE("top_k", k, largest)
};

// Irreducible algorithms.

/// The discrete Fourier transform of [..., n, 2], for any n, where the last axis is (real, imaginary).
/// The operand may be [..., n, 1], and is then real. The inverse divides by n.
struct Fft {
  bool inverse = false;
  DUNNOCK_PRIMITIVE("fft", inverse)
};

/// Greedy non-max suppression, for each batch and class apart.
/// (boxes [B, N, 4] as two opposite corners (y, x, y, x), scores [B, C, N], thresholds [3]), all float32, gives
/// (int32 indices [B, C, limit], their scores [B, C, limit], int32 counts [B, C]), best first and padded with zeros.
/// The thresholds are (IoU, score, sigma). A box is dropped if its overlap with a kept one is above the first. A score
/// must be above the second. `iou_inclusive` and `score_inclusive` make those "at least". A positive sigma makes it
/// soft suppression: each overlap scales the score by exp(-overlap^2 / (2 sigma)).
struct Suppress {
  int64_t limit = 0;
  bool iou_inclusive = false, score_inclusive = false;
  DUNNOCK_PRIMITIVE("suppress", limit, iou_inclusive, score_inclusive)
};

/// A call of the program's own code, on plain elements. Only `reference` takes it.
struct Custom {
  std::string name;
  Digest identity;
  std::vector<Type> results;
  std::shared_ptr<const std::function<void(std::span<const Tensor>, std::span<const Tensor>)>> kernel;
  DUNNOCK_PRIMITIVE("custom", name, identity.low, identity.high)
};

// Composites: a backend runs one whole, or has it expanded into the primitives above (ops/composite.hpp).

/// Along the last axis.
struct Softmax {
  bool log = false;
  DUNNOCK_PRIMITIVE("softmax", log)
};

/// (x - mean) / sqrt(variance + epsilon) over the axes from `first` to `last` inclusive. Without `center`, the mean is
/// taken as zero, which makes it RMS normalisation.
struct Normalize {
  size_t first = 0, last = 0;
  float epsilon = 0;
  bool center = true;
  DUNNOCK_PRIMITIVE("normalize", first, last, epsilon, center)
};

/// (queries [..., M, D], keys [..., D, N], values [..., N, E], optional mask [..., M, N]) gives
/// softmax(scale * queries keys + mask) values. The leading dimensions are the same, but the mask's may broadcast.
/// With `zero_nans`, weights that are NaN count as zero: so a query whose keys are all masked out gives zeros.
struct Attention {
  float scale = 1;
  bool zero_nans = false;
  DUNNOCK_PRIMITIVE("attention", scale, zero_nans)
};

using Op =
    std::variant<Reshape, Bitcast, Transpose, Slice, Broadcast, Pad, Concat, Elementwise, Reduce, Scan, MatMul, Conv,
                 Pool, Resize, Gather, Scatter, TopK, Fft, Suppress, Softmax, Normalize, Attention, Custom>;

/// The primitive's name; for an Elementwise, its function's, and for a Custom, its own.
std::string name_of(const Op& op);
/// With its attributes.
std::string to_string(const Op& op);
std::string to_string(PadMode mode);
Digest digest_of(const Op& op);

bool is_composite(const Op& op);
/// Whether it computes new numbers, so that a node may ask for them in an element of its choice.
bool is_arithmetic(const Op& op);

/// The shape rule: the types of the results. Throws a ModelError if the operands or attributes are not valid.
std::vector<Type> infer(const Op& op, std::span<const Type* const> operands);

}  // namespace dunnock::ir
