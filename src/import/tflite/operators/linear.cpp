// Matrix products, attention, and the Fourier transform.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "import/tflite/operators/custom_options.hpp"
#include "import/tflite/operators/table.hpp"
#include "ops/attention.hpp"
#include "ops/ordering.hpp"

namespace dunnock::import::tflite {
namespace {

/// A matrix that is stored tile by tile, in rows.
Value untile(Value tiles, int64_t rows, int64_t columns) {
  const Value divided = ops::reshape(tiles, {tiles.dim(0) / rows, tiles.dim(1) / columns, rows, columns});
  return ops::reshape(ops::swap_axes(divided, 1, 2), tiles.shape());
}

Value in_rows(Value weights, fb::WeightLayout layout) {
  switch (layout) {
    case fb::WeightLayout::rows: return weights;
    case fb::WeightLayout::circle_tiles_16x1: return untile(weights, 16, 1);
    case fb::WeightLayout::tiles_4x16: {
      // They are declared as uint8, and stored with the top bit flipped.
      const Element& declared = weights.element();
      require(is_byte(declared.dtype()), "weights in tiles of 4 x 16 must be bytes, not {}", declared);
      return untile(ops::bitcast(weights, Element(DType::i8, declared.scale(), declared.zero_point() - 128)), 4, 16);
    }
  }
  fail("there is no weight layout {}", static_cast<int>(layout));
}

Results fully_connected(const Call& op) {
  const auto& options = op.options<fb::FullyConnected>();
  require(op[1].rank() == 2, "its weights must be a matrix, not {}", op[1].shape());
  const Value weights = in_rows(weights_for(op[0], op, 1), options.layout);
  const Value x = options.keep_dims ? op[0] : ops::reshape(op[0], {-1, weights.dim(1)});
  const Value y = activate(ops::linear(x, weights, bias_for(x, weights, op, 2)), options.activation);
  // Tiled weights come with a second output, which is only their kernel's scratch space.
  return options.layout == fb::WeightLayout::tiles_4x16 ? Results{y, x} : Results{y};
}

Results batch_matmul(const Call& op) {
  const auto& options = op.options<fb::BatchMatMul>();
  // The int32 product of two int8 matrices is their raw sums.
  const bool raw_sums = op.element() == Element(DType::i32) && op[0].element().quantized();
  return ops::matmul(op[0], weights_for(op[0], op, 1),
                     {.transpose_a = options.transpose_a, .transpose_b = options.transpose_b, .raw_sums = raw_sums});
}

Results custom_batch_matmul(const Call& op) {
  const NamedOptions options(op);
  return ops::matmul(op[0], op[1], {.transpose_a = options.flag("adj_x"), .transpose_b = options.flag("adj_y")});
}

Results rotate(const Call& op) {
  const int32_t mode = op.options<fb::Rope>().mode;
  require(mode == 0 || mode == 1, "there is no mode {}", mode);
  return ops::rotate_pairs(op[0], op[2], op[1], mode == 1);
}

/// A decoder's self-attention over caches [batch, positions, heads, depth], which it writes its keys and values into.
Results attention(const Call& op) {
  enum Input : uint8_t { kX, kQuery, kKey, kValue, kOutput, kCos, kSin, kMask, kKeyCache, kValueCache, kPosition };
  const Value x = op[kX];
  require(x.rank() == 3 && op[kKeyCache].rank() == 4, "an input of {} and a cache of {} must have ranks 3 and 4",
          x.shape(), op[kKeyCache].shape());
  const int64_t depth = op[kKeyCache].dim(3);
  const auto heads = [&](Input weights) {
    return ops::reshape(ops::linear(x, op[weights]), {x.dim(0), x.dim(1), -1, depth});
  };
  const auto rotated = [&](Input weights) {
    const Shape table{-1, x.dim(1), 1, depth};
    return ops::rotate_pairs(heads(weights), ops::reshape(op[kCos], table), ops::reshape(op[kSin], table), false);
  };
  const Value starts = ops::pad_axis(ops::slice(ops::reshape(op.raw(kPosition), {-1}), 0, {0, 1}), 0, 1, 2);
  const ops::Range visible{.stop = std::min(op[kMask].dim(-1), op[kKeyCache].dim(1))};
  const auto remember = [&](Input cache, Value latest) {
    const Value all = ops::update_slice(op[cache], latest, starts);
    op.update(cache, all);
    return ops::swap_axes(ops::slice(all, 1, visible), 1, 2);
  };

  const Value keys = remember(kKeyCache, rotated(kKey));
  const Value values = remember(kValueCache, heads(kValue));
  const Value scores = ops::attention_scores(ops::swap_axes(rotated(kQuery), 1, 2), keys, 1 / std::sqrt(depth));
  const Value mixed = ops::attend(ops::softmax(scores + ops::slice(op[kMask], -1, visible), -1), values);
  return ops::linear(ops::reshape(ops::swap_axes(mixed, 1, 2), {x.dim(0), x.dim(1), -1}), op[kOutput]);
}

/// Over the last two axes, which are first cut or padded to the lengths given.
Results real_fft_2d(const Call& op) {
  const Shape lengths = op.dims(1, 2);
  require(lengths.elements() > 0, "it cannot transform {} elements", lengths);
  Value x = ops::pad_axis(op[0], -2, 0, lengths[0] - op[0].dim(-2));
  x = ops::pad_axis(x, -1, 0, lengths[1] - x.dim(-1));
  x = ops::fft(ops::pad_axis(ops::unsqueeze(x, {-1}), -1, 0, 1));
  x = ops::slice(x, -2, {.stop = lengths[1] / 2 + 1});
  if (lengths[0] > 1) x = ops::swap_axes(ops::fft(ops::swap_axes(x, -2, -3)), -2, -3);
  return ops::bitcast(x, DType::c64);
}

}  // namespace

Value weights_for(Value x, const Call& op, size_t i) {
  const Value weights = op[i];
  const Element& element = weights.element();
  if (!is_float(x.dtype())) return weights;
  if (is_float(weights.dtype())) return ops::convert(weights, x.element());
  // Before TFLite had int8, it declared symmetric weights for float inputs as uint8.
  const bool mislabelled = !op.frame().file().circle && weights.dtype() == DType::u8 && element.per_tensor();
  return mislabelled && element.zero_point() == 0 ? ops::bitcast(weights, Element(DType::i8, element.scale(), 0))
                                                  : weights;
}

Value bias_for(Value x, Value weights, const Call& op, size_t i) {
  if (!op.has(i) || op[i].elements() == 0) return {};
  const Value bias = ops::reshape(op[i], {op[i].elements()});
  if (is_float(bias.dtype())) return is_float(x.dtype()) ? ops::convert(bias, x.element()) : bias;
  const Quantization* of_weights = weights.element().quantization();
  if (!x.element().quantized() || !of_weights) return bias;

  // TFLite adds the integers to the sums, whatever scale the file gives them.
  constexpr float kRoundingOfScales = 1e-5F;
  const float scale = x.element().scale() * weights.element().scale();
  if (bias.element().varies() == weights.element().varies() && bias.element().quantized() &&
      std::abs(bias.element().scale() - scale) <= kRoundingOfScales * scale) {
    return bias;
  }
  Quantization of_sums{.zero_points = {0}};
  for (const float each : of_weights->scales) {
    of_sums.scales.push_back(std::max(x.element().scale() * each, std::numeric_limits<float>::min()));
  }
  return ops::bitcast(bias, Element(bias.dtype(), std::move(of_sums)));
}

Rows linear_operators() {
  return {
      {Code::ATTENTION, attention},
      {Code::BATCH_MATMUL, batch_matmul},
      {Code::FULLY_CONNECTED, fully_connected},
      {Code::RFFT2D, real_fft_2d},
      {Code::ROPE, rotate},
      {"BatchMatMulV2", custom_batch_matmul},
  };
}

}  // namespace dunnock::import::tflite
