// The micro-kernels of one instruction-set level. They are written once, in vector/, and compiled for each level.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/cores.hpp"
#include "base/function.hpp"
#include "dunnock/tensor.hpp"

namespace dunnock::kernels {

/// How products are summed. Each 32-bit lane takes one float, two 16-bit integers, four bytes or two float16s of each
/// operand. `pairs` are bytes too, on a level that adds their products in twos, in 16 bits.
enum class Arithmetic : uint8_t { floats, words, bytes, halves, pairs };

constexpr bool takes_bytes(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::bytes || arithmetic == Arithmetic::pairs;
}

/// Elements per lane.
constexpr int64_t group_of(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::floats ? 1 : takes_bytes(arithmetic) ? 4 : 2;
}
constexpr bool sums_integers(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::words || takes_bytes(arithmetic);
}
constexpr int64_t kLaneBytes = 4;

constexpr int64_t kCacheLine = 64;

/// The widest vector of any level. A kernel that says so may read this far past the end of its data.
constexpr int64_t kOverread = 64;

/// Stored = clamp(round(real * factor), lo, hi) + zero_point. The bounds are whole numbers.
struct Rounding {
  float factor = 1, lo = 0, hi = 0;
  int32_t zero_point = 0;
};

/// Real = (stored - zero_point) * scale.
struct Scaling {
  float scale = 1;
  int32_t zero_point = 0;
};

/// Packed weights start with arrays that have an entry per channel: the bias; the multipliers (for integer sums) or the
/// slopes below zero (for floats); and, as a float, any part of the bias that is kept out of the sums.
constexpr int64_t kHeadArrays = 3;
/// That part is a multiple of this. It and the same multiples of any sum then add up exactly in a float.
constexpr int32_t kBiasQuantum = 256;

/// Numbers that turn integer sums into floats, and may only be known at run time. Any of them may be null.
struct Affine {
  const int32_t* offsets = nullptr;  ///< By channel, taken from the sums.
  const float* scales = nullptr;     ///< By channel, or one for all.
  bool one_scale = false;
  const float* pixel_scales = nullptr;  ///< By pixel of the call.
  const float* shifts = nullptr;        ///< By channel, added last.
};

/// What a convolution does with its sums.
///
/// Floats: add the residual, apply the slopes, clamp to [lo, hi], and apply `activation`.
/// Integer sums: to int32, they are stored less their offsets. To float32 they are multiplied, go through `affine`, and
/// are then treated as floats are, but have no slopes. To a quantized type they are multiplied and go through
/// `rounding`; and if there is a residual, the result is read through `own`, added to the residual as read through
/// `residual`, and goes through `sum_rounding`.
struct OutputStage {
  DType dtype = DType::f32;
  float lo = -__builtin_inff(), hi = __builtin_inff();
  bool has_slopes = false;
  Fn activation = Fn::convert;  ///< Or one for which `is_activation` holds.
  Rounding rounding, sum_rounding;
  Scaling own, residual;
  int64_t residual_channels = 0;  ///< The residual has the result's type. Channels past these count as zero.
  int64_t residual_stride = 0;    ///< Bytes between its pixels.
  int64_t stride = 0;             ///< Bytes between the result's pixels.
  bool split_bias = false;        ///< Some of the bias is in the third array.
  bool plain_bytes = false;  ///< Bytes with no residual, and too small a multiplier to overflow: the quick way applies.
  bool only_clamps = false;  ///< Floats with a lower bound, and no residual, slopes or activation: likewise.
  Affine affine;
};

constexpr bool is_activation(Fn fn) {
  return fn == Fn::hard_swish || fn == Fn::silu || fn == Fn::sigmoid || fn == Fn::tanh || fn == Fn::gelu ||
         fn == Fn::gelu_tanh;
}

constexpr int kMostFoldedVectors = 3;

/// A run of pixels times one panel of packed weights.
///
/// A pixel's data is `segment_count` runs of `segment_bytes`, at `segments[i]` from its start. Pixels are `pixel_step`
/// apart, and every `width` of them make a line; lines are `line_step` apart.
/// A panel is the head arrays, then for each lane of each segment one vector per `lanes` channels.
///
/// Channels that would leave much of a vector empty are folded: each gets `fold` neighbouring lanes of a vector, for as
/// many lanes of a segment, and those are added up at the end. The head arrays stay as they are.
///
/// Float16 weights are not in lanes: for each element of each segment, they are the channels in whole vectors.
struct GemmCall {
  const std::byte* data;
  int64_t pixels, width, pixel_step, line_step;
  const int64_t* segments;
  int64_t segment_count, segment_bytes;
  int64_t spare_pixels;        ///< How many past the start of the last line may be read, whatever its width.
  const int32_t* pixel_terms;  ///< Null, or a number to add to all the sums of each pixel.
  const std::byte* panel;
  int64_t fold;     ///< 1, 2 or 4, such that a step is at most kMostFoldedVectors, and not two for 4.
  bool fetch_next;  ///< Whether to bring the panel that follows into the cache meanwhile, a little at each step.
  int64_t first_channel, channels;
  std::byte* result;  ///< At the first pixel and channel 0, as is `residual`.
  const std::byte* residual;
  const OutputStage* stage;
};

constexpr int kLongestRun = 12, kOtherPairings = 2;

/// Follows the weights in a panel for Arithmetic::pairs, and is followed by a Place for each step. Such a product has
/// one segment.
///
/// Most weights are small, so that the products of several steps fit 16 bits together, whatever the data. Such steps
/// make a run, and are widened once. The panel has its steps in this order: the groups of runs of one length; those
/// that are alone in their runs; those that only fit if their bytes are paired in another way; and the wide ones, which
/// may never fit. Weights are less their zero point, except that wide ones are unsigned.
struct RunOrder {
  int16_t zero_point;  ///< Of the wide steps.
  uint16_t group_count, alone, reordered[kOtherPairings], wide;
  struct {
    uint16_t length, steps;
  } groups[kLongestRun - 1];

  using Place = uint16_t;  ///< Which lane of the data a step takes.
  static constexpr int64_t kMostSteps = UINT16_MAX - kOtherPairings - 1;
};

/// From the steps of a panel of int8 weights, in their plain order, to the same in runs, with their RunOrder.
struct RunOrdering {
  std::byte* weights;
  int64_t channels, steps;
  int32_t zero_point;
  std::byte* scratch;  ///< As large as the panel.
};

/// One line of input that a depthwise window reads: `taps` neighbouring columns, the first at `shift`.
struct DepthwiseLine {
  uintptr_t data;  ///< Where that column is, from the call's `origin`. It may lie before the row.
  int64_t shift;
  int32_t taps;       ///< 3 or 5 at a stride of 1 or 2, or 1 at any.
  int32_t first_tap;  ///< Among the weights of a block.
};

/// One output row. Its lines from `remainders` on are only for the blocks of weights that have remainders.
struct DepthwiseRow {
  const DepthwiseLine *lines, *remainders, *end;
  std::byte* result;  ///< At channel 0, as is `residual`.
  const std::byte* residual;
};

/// The same columns of a few output rows of a depthwise convolution. Input is in lanes: floats, or staged groups of
/// rows. It is read in whole vectors of channels.
///
/// Output x reads columns `x * stride + shift + tap` of each line. Floats outside [0, columns) count as zero.
/// Weights come in blocks, `block_bytes` apart, that are laid out like panels: the head arrays, then the taps.
struct DepthwiseCall {
  uintptr_t origin;
  const DepthwiseRow* rows;
  int64_t row_count, stride;
  int64_t taps, shift;  ///< Of every line, if they are all alike. Otherwise `taps` is 0.
  int64_t columns, column_step;
  int64_t outputs;
  int64_t first_inside, end_inside;  ///< The outputs that read no column outside.
  const std::byte* weights;
  int64_t block_bytes;
  const std::byte* has_remainders;  ///< Null, or a flag for each block.
  int64_t first_channel, channels;  ///< The lines and the weights point at the first channel.
  const OutputStage* stage;
};

/// Lane i of the result gets element i of each of a group of rows. Lanes of `padding` go before and after them.
/// It may write four vectors more.
struct InterleaveCall {
  const std::byte* rows[kLaneBytes];
  DType dtype;
  int64_t count, before, after;
  uint32_t padding;
  std::byte* lanes;
};

/// The kernels that multiply, for one arithmetic.
struct Products {
  void (*gemm)(const GemmCall&) = nullptr;
  void (*depthwise)(const DepthwiseCall&) = nullptr;
  void (*interleave)(const InterleaveCall&) = nullptr;
};

/// Winograd's transforms evaluate at 0, at plus and minus each of a few numbers, and at infinity, in that order.
constexpr int64_t kMostWinogradPoints = 8;
/// Number `pair` of those, for a transform of 4, 6 or 8 points. For floats, 0.625 and 1.5 round several times less than
/// the 1 and 2 that integers need.
constexpr double winograd_point(Arithmetic arithmetic, int64_t points, int64_t pair) {
  if (arithmetic == Arithmetic::floats && points == 6) return pair == 0 ? 0.625 : 1.5;
  return pair == 0 ? 1 : pair == 1 ? 2 : 0.5;
}
/// Integer weights are transformed times this, along each axis, so that they stay whole.
constexpr int32_t winograd_scale(int64_t points) { return points == 4 ? 2 : 24; }
/// Their last point is left smaller by this factor, so as to fit 16 bits, and the output transform makes it up.
constexpr int32_t winograd_shortfall(int64_t points) { return points == 4 ? 1 : 4; }

/// Turns the sums at the points of some tiles into outputs.
struct WinogradOutput {
  const std::byte* sums;
  int64_t point_step;
  const std::byte* head;                           ///< The arrays of the panel.
  int64_t tile;                                    ///< The outputs along each axis that is transformed.
  int64_t rows, columns, first_channel, channels;  ///< What is stored.
  std::byte* result;                               ///< At channel 0, as is `residual`.
  const std::byte* residual;
  int64_t result_step, residual_step;  ///< From row to row.
  const OutputStage* stage;
};

/// The transforms of square tiles, for floats, or for bytes that are multiplied as words.
struct WinogradKernels {
  /// From `tile + 2` pixels square, each `shift` bytes past its pointer and in whole vectors of channels, to as many
  /// points, `step` bytes apart. Unsigned bytes are taken less 128.
  void (*input)(int64_t tile, const std::byte* const* pixels, int64_t shift, int64_t channels, std::byte* points,
                int64_t step) = nullptr;
  void (*output)(const WinogradOutput&) = nullptr;  ///< For one tile.
};

/// One panel of float weights that are kept as integers of 4 or 8 bits.
///
/// It is the head arrays, and then blocks of `block_lanes` lanes. A block is an array of scales, one of zero
/// points as floats, and for each lane one vector per `lanes` channels. A lane's fields are unsigned, the lowest first.
struct NarrowPanel {
  const std::byte* data;
  int64_t bits, depth, block_lanes, channels;
};

/// Products of float matrices where they lie, with dense rows that are `steps` bytes apart. Both arrays are in the
/// order (result, a, b), and `offsets` has three entries for each product.
struct UnpackedCall {
  std::byte* data[3];
  int64_t steps[3];
  const int64_t* offsets;
  int64_t products, rows, depth, columns;
  bool turned;  ///< It is b's columns that are dense, and a step apart.
};

struct Routines;

struct Kernels {
  const char* name = nullptr;
  int64_t lanes = 1;
  /// The most vectors of channels in a panel of weights, and in a block of depthwise ones.
  int64_t panel_vectors = 1, block_vectors = 1;
  /// The type that kernels take and give quantized bytes in: the one that the level's byte products need.
  DType byte_type = DType::u8;
  /// Multiply-accumulates in a nanosecond, roughly, for floats. It only steers how work is shared out.
  double float_rate = 1;

  /// A level that multiplies bytes in whole tiles does best with this many pixels, and segments of this many bytes.
  struct {
    int64_t pixels = 0, bytes = kLaneBytes;
  } byte_tile;

  /// Not 0 if bytes are multiplied as matrices of two pixels by two channels. Their panels then have up to this many
  /// vectors of channels, and are always folded in two.
  int64_t paired_vectors = 0;
  /// Whether each vector of 16-bit weights has the first halves of all its lanes, and then the second halves.
  bool words_apart = false;
  /// The time to multiply a vector of words, over that for floats.
  double word_cost = 1;
  Caches caches;

  /// By Arithmetic. Only some levels have any for `bytes`, or a `gemm` for `halves` or `pairs`.
  Products products[5];
  void (*order_runs)(const RunOrdering&) = nullptr;
  void (*to_halves)(const std::byte* floats, int64_t count, int16_t* halves) = nullptr;
  /// Sums `bytes` bytes of each segment of each pixel, and multiplies that by `factor`.
  void (*sum_pixels)(const GemmCall& call, int64_t bytes, int32_t factor, int32_t* terms) = nullptr;
  void (*widen)(const std::byte* bytes, int64_t count, int16_t* words) = nullptr;

  /// Quantizes each of `pixels` runs of `count` floats, `step` bytes apart, with a scale of its own, to bytes of
  /// `byte_type` whose zero is in the middle; or to words, in the same range. Each run is padded to whole lanes.
  void (*quantize_pixels)(const std::byte* data, int64_t step, int64_t pixels, int64_t count, Arithmetic arithmetic,
                          std::byte* steps, float* scales) = nullptr;
  /// Writes the panel as GemmCall has it.
  void (*expand_panel)(const NarrowPanel& panel, std::byte* floats) = nullptr;
  /// Of the call, only the first pixel and where it goes count.
  void (*narrow_product)(const NarrowPanel& panel, const GemmCall& call) = nullptr;
  /// Bytes times a panel of one segment, in which each byte has the weights of two steps: the first in its high half.
  void (*nibble_product)(const GemmCall&) = nullptr;
  /// Words times a panel whose weights are only a byte each, a pixel at a time.
  void (*compact_product)(const GemmCall&) = nullptr;
  void (*unpacked_product)(const UnpackedCall&) = nullptr;

  WinogradKernels winograd[2];  ///< By Arithmetic.
  /// From eight rows of `count` floats, in whole vectors, to as many points, `step` bytes apart.
  void (*winograd_rows_input)(const std::byte* const* rows, int64_t count, std::byte* points, int64_t step) = nullptr;
  /// For `columns` neighbouring tiles, whose sums lie side by side in whole vectors.
  void (*winograd_rows_output)(const WinogradOutput&) = nullptr;

  /// It is not among the routines, because an extension may replace it.
  void (*look_up)(const uint8_t* table, const uint8_t* in, int64_t count, uint8_t* out) = nullptr;
  /// All the others, which routines.hpp lists.
  const Routines* routines = nullptr;

  bool has(Arithmetic arithmetic) const { return products_for(arithmetic).gemm != nullptr; }
  const Products& products_for(Arithmetic arithmetic) const { return products[static_cast<int>(arithmetic)]; }
};

/// The levels that this build has and this processor can run, from the plainest up.
std::span<const Kernels> available_levels();

/// The best of those, or the one that the environment's DUNNOCK_ISA caps it at.
const Kernels& best_level();

}  // namespace dunnock::kernels
