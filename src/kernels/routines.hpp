// The micro-kernels that do not multiply: elementwise programs, copies, windows and work along an axis.
#pragma once

#include "kernels/plane.hpp"
#include "kernels/table.hpp"

namespace dunnock::kernels {

/// The steps of an elementwise program. It keeps a run of values, the accumulator, in registers. A value is a float or
/// an int32, and a truth is the float 0 or 1.
enum class MapOp : uint8_t {
  // From the slot to the accumulator. The narrow types are dequantized.
  load,
  load_one,
  load_u8,
  load_i8,
  load_i16,
  // The other way. The narrow types are quantized.
  store,
  store_u8,
  store_i8,
  store_i16,
  // On the accumulator alone.
  round_trip,  ///< Quantizes, and dequantizes again.
  clamp,
  square,
  round,
  truncate,  ///< Towards zero, with NaN as zero.
  to_float,
  to_int,  ///< The same, saturating.
  nonzero,
  // The accumulator with the slot. Each is followed by its other forms: see MapForm.
  add,
  sub = add + 4,
  mul = sub + 4,
  div = mul + 4,
  min = div + 2,
  max = min + 2,
  prelu = max + 2,
  less = prelu + 2,
  add_ints = less + 2,
  sub_ints = add_ints + 2,
  mul_ints = sub_ints + 2,
  equal_ints = mul_ints + 2,
  // Any other function, from the first three slots to the fourth and to the accumulator.
  call = equal_ints + 2,
  call_ints,
};

/// What the slot holds: lanes, or one value for all. For add, sub and mul it may also be bytes, which are dequantized.
enum class MapForm : uint8_t { lanes, one, u8, i8 };
constexpr MapOp in_form(MapOp op, MapForm form) {
  return static_cast<MapOp>(static_cast<int>(op) + static_cast<int>(form));
}

struct MapStep {
  MapOp op;
  uint8_t slots[4] = {};
  Fn fn = Fn::convert;
  bool tame = false;    ///< Of a store to bytes: no value is NaN or comes near the limits of int32.
  double a = 0, b = 0;  ///< Those of `fn`.
  Rounding rounding{};  ///< A clamp has its bounds here.
  Scaling scaling{};
};

/// Element i of row r is at `data + r * row_stride + i * step`; or if it is periodic, at `i % period` in place of i.
/// A temporary has neither stride, and holds kMapRun values. A periodic one has that many more than a period.
struct MapSlot {
  std::byte* data;
  int64_t row_stride;
  int32_t step;
  bool periodic;
};

/// The most values that any level keeps in its accumulator.
constexpr int64_t kMapRun = 256;

/// Elements may be computed twice, so no result may lie over an operand.
struct MapCall {
  const MapStep *first, *end;
  const MapSlot* slots;
  int64_t rows, columns, period;
};

/// Planes of elements of `size` bytes, `count` times over at these steps.
struct CopyCall {
  Plane to, from;
  int64_t rows, columns, size;
  int64_t count = 1, to_step = 0, from_step = 0;
};

/// The maximum or the sum over a box of pixels, for a run of outputs along a row.
struct PoolCall {
  const std::byte* const* lines;  ///< At the first tap of the first output.
  int64_t line_count, taps, tap_step;
  int64_t outputs, output_step, channels;
  DType dtype;
  std::byte* result;
  int64_t result_step;
  // For sums: (sum - offset) * rounding.factor is stored as `result_dtype`.
  int32_t offset;
  DType result_dtype;
  Rounding rounding;
};

/// One output column of a bilinear resize.
struct ColumnTap {
  int32_t left, right;  ///< In floats from the start of the line.
  float weight;         ///< Of the right one.
};

/// The same for each element of a dense row, in place of each pixel. The left sources of each vector of them lie within
/// one vector from its `start`, and the right ones `channels` further on.
struct ElementTaps {
  const int32_t *starts, *lanes;
  const float* weights;
  int64_t count, channels;
};

/// The most results of one ReduceCall.
constexpr int64_t kMostReduced = 512;

/// Reduces `length` rows of `count` elements, `step` bytes apart, to `count` results; or, for `reduce_lines`, each of
/// `count` lines of `length` elements, `step` bytes apart, to one. It has no mean and no product.
/// The elements are float32, int32, int16 or bytes. Positions and the results of integers are int32.
struct ReduceCall {
  Reduction kind;
  DType dtype;
  const std::byte* data;
  int64_t length, count, step;
  void* results;
};

/// (x - mean) / sqrt(variance + epsilon) of dense lines.
struct NormalizeCall {
  const float* in;
  int64_t lines, length;
  float epsilon;
  bool center;
  float* out;
};

/// The softmax of `scale * in + mask`, along each line. There may be no mask, and `out` may be `in`.
struct SoftmaxCall {
  const float *in, *mask;
  int64_t lines, length;
  int64_t step, mask_step;  ///< Floats from line to line. `out` has the step of `in`.
  float scale;
  bool log;
  float* out;
};

/// The positions of the k greatest or least of a line, as ir::TopK orders them. It takes the types that reductions do.
struct TopKCall {
  DType dtype;
  const std::byte* data;
  int64_t length, k;
  bool largest;
  int32_t* scratch;  ///< Four arrays of `length + kOverread`.
  int64_t* positions;
};

/// Fourier transforms of `lanes` signals at once, times `factor`. Both arrays are [n][2][lanes], or `in` is [n][lanes]
/// if it is real. n is a power of two, and not 1.
struct FftCall {
  const float* in;
  bool real;
  float factor;
  int64_t n;
  const int64_t* reversed;  ///< Each position with its bits reversed.
  const float* roots;       ///< The first n / 2 powers of the root of unity, as (real, imaginary).
  float* out;
};

struct Routines {
  /// From any type but complex64. `scaling` applies to bytes and int16.
  void (*to_floats)(const std::byte* data, DType dtype, const Scaling& scaling, int64_t count, float* floats);
  /// To bytes or int16.
  void (*from_floats)(const float* floats, int64_t count, DType dtype, const Rounding& rounding, std::byte* data);
  void (*map)(const MapCall&);
  /// A step that is a `call`, on dense arrays of any length.
  void (*apply)(const MapStep& step, const void* x, const void* y, const void* z, int64_t count, void* out);
  /// Takes bytes from one signedness to the other.
  void (*flip)(const uint8_t* in, int64_t count, uint8_t* out);
  /// Whichever of two bytes is the greater after an exclusive or with `order`.
  void (*pick)(const uint8_t* a, const uint8_t* b, int64_t count, uint8_t order, uint8_t* out);

  void (*copy)(const CopyCall&);

  void (*max_pool)(const PoolCall&);
  void (*sum_pool)(const PoolCall&);
  void (*blend_lines)(const float* top, const float* bottom, float weight, int64_t count, float* out);
  /// These two read whole vectors. Output pixels are `step` floats apart.
  void (*blend_columns)(const float* line, const ColumnTap* taps, int64_t count, int64_t channels, float* out,
                        int64_t step);
  void (*blend_elements)(const float* line, const ElementTaps& taps, float* out);

  void (*reduce_columns)(const ReduceCall&);
  void (*reduce_lines)(const ReduceCall&);
  void (*normalize)(const NormalizeCall&);
  void (*softmax)(const SoftmaxCall&);
  void (*top_k)(const TopKCall&);
  void (*fft)(const FftCall&);
};

}  // namespace dunnock::kernels
