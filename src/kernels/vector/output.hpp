// Takes a tile of sums through an OutputStage, and stores it.
#pragma once

#include "kernels/vector/tile.hpp"
#include "kernels/vector/transcendental.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

/// Where a tile goes. The pointers are at its first pixel and channel.
struct Target {
  const OutputStage& stage;
  const std::byte* head;
  int64_t array_bytes;
  std::byte* result;
  const std::byte* residual;
  int64_t channels;           ///< More than fill all but the last vector.
  int64_t residual_channels;  ///< Any number, or none.
  int64_t pixel, channel;     ///< Its place in the call, and among all the channels.

  /// The multipliers or slopes of a vector.
  DUNNOCK_INLINE F factors(int64_t vector) const { return load<float>(head + array_bytes + vector * kVectorBytes); }
  DUNNOCK_INLINE void advance(int64_t pixels) {
    pixel += pixels;
    result += pixels * stage.stride;
    if (residual_channels > 0) residual += pixels * stage.residual_stride;
  }
  /// To the next channels, which are `bytes` further on. It leaves the head.
  DUNNOCK_INLINE void advance_channels(int64_t count, int64_t bytes) {
    channel += count;
    channels -= count;
    result += bytes;
    residual_channels -= count;
    if (residual_channels > 0) residual += bytes;
  }
};

DUNNOCK_INLINE int64_t size_of_result(const OutputStage& stage) {
  return stage.dtype == DType::f32 || stage.dtype == DType::i32 ? 4 : stage.dtype == DType::i16 ? 2 : 1;
}

/// The target at one pixel and channel from where `call` points.
template <class Call>
DUNNOCK_INLINE Target target_of(const OutputStage& stage, const Call& call, const std::byte* head, int64_t array_bytes,
                                int64_t pixel, int64_t channel, int64_t channels) {
  const int64_t offset = channel * size_of_result(stage);
  const int64_t residual_channels = stage.residual_channels - channel;
  return {stage,
          head,
          array_bytes,
          call.result + pixel * stage.stride + offset,
          residual_channels > 0 ? call.residual + pixel * stage.residual_stride + offset : nullptr,
          channels,
          residual_channels,
          pixel,
          channel};
}

DUNNOCK_INLINE F sloped(F x, F slope) { return hn::IfThenElse(x < hn::Zero(kFloats), x * slope, x); }

// The work that is too rare or too long to repeat in every kernel takes the tile from memory.

/// Integer sums, with any bias that was kept apart, times their multipliers.
struct Scaler {
  F multiplier, apart;
  bool split;

  DUNNOCK_INLINE Scaler(const Target& to, int64_t vector)
      : multiplier(to.factors(vector)),
        apart(load<float>(to.head + 2 * to.array_bytes + vector * kVectorBytes)),
        split(to.stage.split_bias) {}

  DUNNOCK_INLINE F operator()(I sums) const { return split ? with_bias(sums) : as_floats(sums) * multiplier; }
  DUNNOCK_INLINE F with_bias(I sums) const {
    const I coarse = sums & splat(-kBiasQuantum);
    return (as_floats(coarse) + apart + as_floats(sums - coarse)) * multiplier;  // only the last addition rounds
  }
};

/// From sums that have been scaled to steps, and from those to the steps of their sum with the residual.
struct Requantizer {
  Rounder first, second;
  F own_scale, residual_scale;
  I residual_zero;

  explicit DUNNOCK_INLINE Requantizer(const OutputStage& stage)
      : first(stage.rounding),
        second(stage.sum_rounding),
        own_scale(splat(stage.own.scale)),
        residual_scale(splat(stage.residual.scale)),
        residual_zero(splat(stage.residual.zero_point)) {}

  DUNNOCK_INLINE I steps(F scaled) const { return round_to_int(bound(scaled, first.lo, first.hi)); }
  DUNNOCK_INLINE I plus(I own, I stored) const {
    return second.steps((as_floats(own) * own_scale + as_floats(stored - residual_zero) * residual_scale) *
                        second.factor);
  }
};

/// From a vector of channels' integer sums to floats, as the stage's `affine` says.
struct Dequantizer {
  Scaler scaled;
  I offset;
  F shift;
  const float* pixel_scales;

  template <class Count>
  DUNNOCK_INLINE Dequantizer(const Target& to, int64_t channel, Count count) : scaled(to, channel / kLanes) {
    const Affine& affine = to.stage.affine;
    const int64_t index = to.channel + channel;
    offset = affine.offsets ? load<int32_t>(affine.offsets + index, count) : splat(0);
    if (affine.scales)
      scaled.multiplier *= affine.one_scale ? splat(*affine.scales) : load<float>(affine.scales + index, count);
    shift = affine.shifts ? load<float>(affine.shifts + index, count) : splat(0.0F);
    pixel_scales = affine.pixel_scales ? affine.pixel_scales + to.pixel : nullptr;
  }

  DUNNOCK_INLINE F operator()(I sums, int64_t row) const {
    const F y = scaled(sums - offset);
    return pixel_scales ? hn::MulAdd(y, splat(pixel_scales[row]), shift) : y + shift;
  }
};

/// Stores a tile as T; or, for bytes, replaces it with its steps for `store_bytes`.
template <class T>
[[gnu::noinline]] void requantize(I* tile, int rows, int vectors, const Target& target) {
  const Target to = target;
  const Requantizer requantizer(to.stage);
  const int64_t stride = to.stage.stride;
  const int64_t residual_stride = to.stage.residual_stride;
  for_each_vector(least(to.channels, vectors * kLanes), [&](int64_t channel, auto count) DUNNOCK_LAMBDA {
    const Scaler scaled(to, channel / kLanes);
    const auto each_row = [&](I zero_point, auto finish) DUNNOCK_LAMBDA {
      I* sums = tile + channel / kLanes;
      for (int64_t row = 0; row < rows; ++row, sums += vectors) {
        const I steps = finish(row, requantizer.steps(scaled(*sums)));
        if constexpr (sizeof(T) == 1) {
          *sums = steps;
        } else {
          store<T>(steps + zero_point, to.result + row * stride + channel * sizeof(T), count);
        }
      }
    };
    if (to.residual_channels <= 0)
      return each_row(requantizer.first.zero_point, [](int64_t, I steps) DUNNOCK_LAMBDA { return steps; });
    each_row(requantizer.second.zero_point, [&](int64_t row, I steps) DUNNOCK_LAMBDA {
      return requantizer.plus(steps, load<T>(to.residual + row * residual_stride + channel * sizeof(T), count));
    });
  });
}

[[maybe_unused, gnu::noinline]] void store_activated(const F* tile, int rows, int vectors, const Target& to) {
  const int64_t stride = to.stage.stride;
  const auto store_as = [&](auto activation) DUNNOCK_LAMBDA {
    for_each_vector(least(to.channels, vectors * kLanes), [&](int64_t channel, auto count) DUNNOCK_LAMBDA {
      const F* sums = tile + channel / kLanes;
      std::byte* result = to.result + channel * kLaneBytes;
      for (int64_t row = 0; row < rows; ++row)
        store<float>(activation(sums[row * vectors]), result + row * stride, count);
    });
  };
  const Fn fn = to.stage.activation;
  if (fn == Fn::silu) return store_as([](F x) DUNNOCK_LAMBDA { return silu(x); });
  if (fn == Fn::hard_swish) return store_as([](F x) DUNNOCK_LAMBDA { return hard_swish(x); });
  if (fn == Fn::sigmoid) return store_as([](F x) DUNNOCK_LAMBDA { return sigmoid(x); });
  if (fn == Fn::tanh) return store_as([](F x) DUNNOCK_LAMBDA { return tanh(x); });
  if (fn == Fn::gelu) return store_as([](F x) DUNNOCK_LAMBDA { return gelu(x); });
  store_as([](F x) DUNNOCK_LAMBDA { return gelu_tanh(x); });
}

/// Stores integer sums as int32 or float32.
[[maybe_unused, gnu::noinline]] void store_wide(I* tile, int rows, int vectors, const Target& target) {
  const Target to = target;
  const OutputStage& stage = to.stage;
  const bool raw = stage.dtype == DType::i32;
  const bool activated = stage.activation != Fn::convert;
  const bool clamped = stage.lo > -__builtin_inff() || stage.hi < __builtin_inff();
  const F lo = splat(stage.lo);
  const F hi = splat(stage.hi);
  const int64_t stride = stage.stride;
  const int64_t residual_stride = stage.residual_stride;
  for_each_vector(least(to.channels, vectors * kLanes), [&](int64_t channel, auto count) DUNNOCK_LAMBDA {
    const Dequantizer real(to, channel, count);
    I* const sums = tile + channel / kLanes;
    std::byte* const result = to.result + channel * kLaneBytes;
    if (raw) {
      for (int64_t row = 0; row < rows; ++row)
        store<int32_t>(sums[row * vectors] - real.offset, result + row * stride, count);
      return;
    }
    for (int64_t row = 0; row < rows; ++row) {
      F y = real(sums[row * vectors], row);
      if (to.residual_channels > 0) y += load<float>(to.residual + row * residual_stride + channel * kLaneBytes, count);
      if (clamped) y = bound(y, lo, hi);
      activated ? void(sums[row * vectors] = hn::BitCast(kInts, y)) : store<float>(y, result + row * stride, count);
    }
  });
  if (activated) store_activated(reinterpret_cast<const F*>(tile), rows, vectors, to);
}

template <int kRows, int kVectors>
DUNNOCK_INLINE void store_tile(F (&sums)[kRows][kVectors], const Target& to) {
  const OutputStage& stage = to.stage;
  const auto each = [](auto f) DUNNOCK_LAMBDA { for_tile<kRows, kVectors>(f); };
  if (kRows > 4 && __builtin_expect(stage.only_clamps && to.channels >= kVectors * kLanes, 1)) {
    const F lo = splat(stage.lo);
    const F hi = splat(stage.hi);
    Spaced<std::byte*> rows{to.result, stage.stride};
    std::byte* row = nullptr;
    return each([&](int r, int v) DUNNOCK_LAMBDA {
      if (v == 0) row = rows.next(r);
      store<float>(bound(sums[r][v], lo, hi), row + v * kVectorBytes);
    });
  }
  if (const int64_t step = stage.residual_stride; to.residual_channels >= kVectors * kLanes) {
    each([&](int r, int v) DUNNOCK_LAMBDA { sums[r][v] += load<float>(to.residual + r * step + v * kVectorBytes); });
  } else if (to.residual_channels > 0) {
    DUNNOCK_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int64_t count = least(to.residual_channels - v * kLanes, kLanes);
      if (count <= 0) break;
      DUNNOCK_UNROLL
      for (int r = 0; r < kRows; ++r) sums[r][v] += load<float>(to.residual + r * step + v * kVectorBytes, count);
    }
  }
  if (stage.has_slopes) {
    each([&](int r, int v) DUNNOCK_LAMBDA { sums[r][v] = sloped(sums[r][v], to.factors(v)); });
  } else if (stage.lo > -__builtin_inff() || stage.hi < __builtin_inff()) {
    const F lo = splat(stage.lo);
    const F hi = splat(stage.hi);
    each([&](int r, int v) DUNNOCK_LAMBDA { sums[r][v] = bound(sums[r][v], lo, hi); });
  }
  const int64_t step = stage.stride;
  std::byte* const result = to.result;
  const int64_t last = to.channels - (kVectors - 1) * kLanes;
  if (stage.activation != Fn::convert) {
    F tile[kRows * kVectors];
    each([&](int r, int v) DUNNOCK_LAMBDA { tile[r * kVectors + v] = sums[r][v]; });
    store_activated(tile, kRows, kVectors, Target(to));
  } else if (last >= kLanes) {
    each([&](int r, int v) DUNNOCK_LAMBDA { store<float>(sums[r][v], result + r * step + v * kVectorBytes); });
  } else {
    each([&](int r, int v) DUNNOCK_LAMBDA {
      std::byte* at = result + r * step + v * kVectorBytes;
      v + 1 < kVectors ? store<float>(sums[r][v], at) : store<float>(sums[r][v], at, last);
    });
  }
}

/// Clamps a vector that holds Bytes.
DUNNOCK_INLINE I bound_bytes(I packed, Byte lo, Byte hi) {
#if HWY_TARGET == HWY_SCALAR
  Byte bytes[kLaneBytes];
  std::memcpy(bytes, &packed.raw, sizeof bytes);
  for (Byte& byte : bytes) byte = byte < lo ? lo : byte > hi ? hi : byte;
  return load_few(bytes, sizeof bytes);
#else
  const hn::ScalableTag<Byte> tag;
  return hn::BitCast(kInts, hn::Min(hn::Max(hn::BitCast(tag, packed), hn::Set(tag, lo)), hn::Set(tag, hi)));
#endif
}

template <int kHalf>
DUNNOCK_INLINE void store_half(I packed, std::byte* to) {
#if HWY_TARGET == HWY_SCALAR
  store_quarter<2 * kHalf>(packed, to, kLanes);
  store_quarter<2 * kHalf + 1>(packed, to + kLanes, kLanes);
#else
  const hn::Half<decltype(kInts)> tag;
  hn::StoreU(kHalf == 0 ? hn::LowerHalf(tag, packed) : hn::UpperHalf(tag, packed), tag, reinterpret_cast<int32_t*>(to));
#endif
}

/// Stores the tile's vectors four at a time, as one vector of bytes.
template <int kRows, int kVectors>
DUNNOCK_INLINE void store_bytes(I (&steps)[kRows][kVectors], const Rounding& rounding, const Target& to) {
  // Three vectors of channels are padded to four, so that each pixel is one store.
  constexpr int kSlots = kVectors == 3 ? 4 : kVectors;
  constexpr int kTotal = kRows * kSlots;
  constexpr int kPacks = (kTotal + 3) / 4;
  const int32_t zero = rounding.zero_point;
  const auto at = [&](int i) DUNNOCK_LAMBDA {
    return i < kTotal ? steps[i / kSlots][least(i % kSlots, kVectors - 1)] : steps[0][0];
  };
  I packs[kPacks];
  DUNNOCK_UNROLL
  for (int i = 0; i < kPacks; ++i) packs[i] = narrow(at(4 * i), at(4 * i + 1), at(4 * i + 2), at(4 * i + 3), zero);
  if (rounding.hi - rounding.lo < 255) {
    const auto lo = static_cast<Byte>(static_cast<int32_t>(rounding.lo) + zero);
    const auto hi = static_cast<Byte>(static_cast<int32_t>(rounding.hi) + zero);
    DUNNOCK_UNROLL
    for (I& pack : packs) pack = bound_bytes(pack, lo, hi);
  }
  const int64_t step = to.stage.stride;
  std::byte* const result = to.result;
  const auto store_quarters = [&](auto last) DUNNOCK_LAMBDA {
    Spaced<std::byte*> rows{result, step};
    std::byte* place = nullptr;
    for_tile<kRows, kVectors>([&](int r, int v) DUNNOCK_LAMBDA {
      const int i = r * kVectors + v;
      place = v == 0 ? rows.next(r) : place + kLanes;
      const int64_t count = v + 1 < kVectors ? kLanes : int64_t{last};
      if (i % 4 == 0) store_quarter<0>(packs[i / 4], place, count);
      if (i % 4 == 1) store_quarter<1>(packs[i / 4], place, count);
      if (i % 4 == 2) store_quarter<2>(packs[i / 4], place, count);
      if (i % 4 == 3) store_quarter<3>(packs[i / 4], place, count);
    });
  };
  const int64_t last = to.channels - (kVectors - 1) * kLanes;
  if (last >= kLanes && (kVectors == 4 || (kVectors < 3 && step == kVectors * kLanes))) {
    DUNNOCK_UNROLL
    for (int i = 0; i < kTotal / 4; ++i) store<int32_t>(packs[i], result + i * (kVectors == 4 ? step : kVectorBytes));
    if (kTotal % 4 != 0) store_few(packs[kPacks - 1], result + kTotal / 4 * kVectorBytes, kTotal % 4 * kLanes);
  } else if constexpr (kSlots == 4) {
    const int64_t bytes = least(to.channels, kVectors * kLanes);
    DUNNOCK_UNROLL
    for (int r = 0; r < kRows; ++r) store_few(packs[r], result + r * step, bytes);
  } else if (last < kLanes) {
    store_quarters(last);
  } else if constexpr (kVectors == 2) {
    DUNNOCK_UNROLL
    for (int r = 0; r < kRows; ++r) {
      r % 2 == 0 ? store_half<0>(packs[r / 2], result + r * step) : store_half<1>(packs[r / 2], result + r * step);
    }
  } else {
    store_quarters(Whole{});
  }
}

template <int kRows, int kVectors>
DUNNOCK_INLINE void store_tile(I (&sums)[kRows][kVectors], const Target& to) {
  const OutputStage& stage = to.stage;
  if (stage.plain_bytes && stage.split_bias) {
    for_tile<kRows, kVectors>([&](int r, int v)
                                  DUNNOCK_LAMBDA { sums[r][v] = round_to_int(Scaler(to, v).with_bias(sums[r][v])); });
  } else if (stage.plain_bytes) {
    for_tile<kRows, kVectors>([&](int r, int v)
                                  DUNNOCK_LAMBDA { sums[r][v] = round_to_int(as_floats(sums[r][v]) * to.factors(v)); });
  } else if (stage.dtype == DType::i32 && stage.affine.offsets == nullptr && to.channels >= kVectors * kLanes) {
    std::byte* result = to.result;
    const int64_t step = stage.stride;
    return for_tile<kRows, kVectors>(
        [&](int r, int v) DUNNOCK_LAMBDA { store<int32_t>(sums[r][v], result + r * step + v * kVectorBytes); });
  } else {
    I tile[kRows * kVectors];
    for_tile<kRows, kVectors>([&](int r, int v) DUNNOCK_LAMBDA { tile[r * kVectors + v] = sums[r][v]; });
    const int64_t size = size_of_result(stage);
    (size == 4 ? store_wide : size == 2 ? requantize<int16_t> : requantize<Byte>)(tile, kRows, kVectors, Target(to));
    if (size > 1) return;
    for_tile<kRows, kVectors>([&](int r, int v) DUNNOCK_LAMBDA { sums[r][v] = tile[r * kVectors + v]; });
  }
  store_bytes(sums, to.residual_channels > 0 ? stage.sum_rounding : stage.rounding, to);
}

/// The same, with code of its own for two more stages. It is for the tiles that do most of the work.
template <class V, int kRows, int kVectors>
DUNNOCK_INLINE void store_tile_quickly(V (&sums)[kRows][kVectors], const Target& to) {
  if constexpr (std::is_same_v<V, I>) {
    const OutputStage& stage = to.stage;
    if (__builtin_expect(stage.plain_bytes, 1)) return store_tile(sums, to);
    const bool whole = to.channels >= kVectors * kLanes;
    if (whole && stage.dtype == DType::f32 && !stage.split_bias) {
      F reals[kRows][kVectors];
      for_tile<1, kVectors>([&](int, int v) DUNNOCK_LAMBDA {
        Dequantizer real(to, v * kLanes, Whole{});
        real.scaled.split = false;
        unswitched(real.pixel_scales != nullptr, [&] DUNNOCK_LAMBDA {
          for_tile<kRows, 1>([&](int r, int) DUNNOCK_LAMBDA { reals[r][v] = real(sums[r][v], r); });
        });
      });
      return store_tile(reals, to);
    }
    if (whole && size_of_result(stage) == 1 && to.residual_channels > 0) {
      // Each pass is short enough for the processor to overlap several vectors.
      const auto pass = [&](auto f) DUNNOCK_LAMBDA {
        for_tile<kRows, kVectors>([&](int r, int v) DUNNOCK_LAMBDA { sums[r][v] = in_register(f(r, v)); });
      };
      const Requantizer requantizer(stage);
      unswitched(stage.split_bias, [&] DUNNOCK_LAMBDA {
        pass([&](int r, int v) DUNNOCK_LAMBDA { return requantizer.steps(Scaler(to, v)(sums[r][v])); });
      });
      pass([&](int r, int v) DUNNOCK_LAMBDA {
        return requantizer.plus(sums[r][v], load<Byte>(to.residual + r * stage.residual_stride + v * kLanes));
      });
      return store_bytes(sums, stage.sum_rounding, to);
    }
  }
  store_tile(sums, to);
}

/// Stores `count` pixels of sums that are in memory, each in the room of a full panel.
template <class V, int kVectors = kPanelVectors>
[[gnu::noinline]] void store_pixels(const V* sums, int64_t count, const Target& target) {
  if constexpr (kVectors > 1) {
    if (target.channels <= (kVectors - 1) * kLanes) return store_pixels<V, kVectors - 1>(sums, count, target);
  }
  Target to = target;
  const auto store_in = [&]<int kRows>() DUNNOCK_LAMBDA {
    for (; count >= kRows; count -= kRows, sums += kRows * kPanelVectors, to.advance(kRows)) {
      V tile[kRows][kVectors];
      for_tile<kRows, kVectors>([&](int r, int v) DUNNOCK_LAMBDA { tile[r][v] = sums[r * kPanelVectors + v]; });
      store_tile(tile, to);
    }
  };
  store_in.template operator()<4>();
  store_in.template operator()<1>();
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
