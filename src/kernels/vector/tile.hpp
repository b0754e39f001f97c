// A tile of sums in registers, of kRows pixels by kVectors vectors of channels: how it starts, grows and is stored.
#pragma once

#include "kernels/vector/memory.hpp"
#include "kernels/vector/transcendental.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

constexpr int kPanelVectors = sizeof kTileRows / sizeof kTileRows[0];

template <Arithmetic kArithmetic>
struct Dot {
  using Lane = std::conditional_t<kArithmetic == Arithmetic::floats, float, int32_t>;
  using V = hn::Vec<hn::ScalableTag<Lane>>;

  static DUNNOCK_INLINE V broadcast(const std::byte* from) {
    Lane lane;
    std::memcpy(&lane, from, sizeof lane);
    return splat(lane);
  }

  static DUNNOCK_INLINE V add(V sums, V data, V weights) {
    if constexpr (kArithmetic == Arithmetic::floats) {
      return hn::MulAdd(data, weights, sums);
    } else if constexpr (kArithmetic == Arithmetic::words) {
      return dot_words(sums, data, weights);
    } else {
#ifdef DUNNOCK_DOT_BYTES
      return dot_bytes(sums, data, weights);
#endif
    }
  }
};

/// Where a tile goes. The pointers are at its first pixel and channel.
struct Target {
  const OutputStage& stage;
  const std::byte* factors;  ///< The second of the head arrays.
  std::byte* result;
  const std::byte* residual;
  int64_t channels;           ///< More than fill all but the last vector.
  int64_t residual_channels;  ///< Any number, or none.
};

DUNNOCK_INLINE int64_t size_of_result(const OutputStage& stage) {
  return stage.dtype == DType::f32 || stage.dtype == DType::i32 ? 4 : stage.dtype == DType::i16 ? 2 : 1;
}

/// The target at one pixel and channel from where `call` points.
template <class Call>
DUNNOCK_INLINE Target target_of(const OutputStage& stage, const Call& call, const std::byte* factors, int64_t pixel,
                                int64_t channel, int64_t channels) {
  const int64_t offset = channel * size_of_result(stage);
  const int64_t residual_channels = stage.residual_channels - channel;
  return {stage,
          factors,
          call.result + pixel * stage.stride + offset,
          residual_channels > 0 ? call.residual + pixel * stage.residual_stride + offset : nullptr,
          channels,
          residual_channels};
}

/// Calls `f(row, vector)` for the whole tile.
template <int kRows, int kVectors, class Body>
DUNNOCK_INLINE void for_tile(Body f) {
  DUNNOCK_UNROLL
  for (int row = 0; row < kRows; ++row) {
    DUNNOCK_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) f(row, vector);
  }
}

DUNNOCK_INLINE F sloped(F x, F slope) { return hn::IfThenElse(x < hn::Zero(kFloats), x * slope, x); }

// The work that is too rare or too long to repeat in every kernel takes the tile from memory.

/// Integer sums, with any bias that was kept apart, times their multipliers.
struct Scaler {
  F multiplier, apart;
  bool split;

  DUNNOCK_INLINE Scaler(const Target& to, int vectors, int64_t channel)
      : multiplier(load<float>(to.factors + channel * kLaneBytes)),
        apart(load<float>(to.factors + vectors * kVectorBytes + channel * kLaneBytes)),
        split(to.stage.split_bias) {}

  DUNNOCK_INLINE F operator()(I sums) const { return split ? with_bias(sums) : as_floats(sums) * multiplier; }
  DUNNOCK_INLINE F with_bias(I sums) const {
    const I coarse = sums & splat(-kBiasQuantum);
    return (as_floats(coarse) + apart + as_floats(sums - coarse)) * multiplier;  // only the last addition rounds
  }
};

/// Stores a tile as T; or, for bytes, replaces it with its steps for `store_bytes`.
template <class T>
[[gnu::noinline]] void requantize(I* tile, int rows, int vectors, const Target& target) {
  const Target to = target;
  const OutputStage& stage = to.stage;
  const Rounder first(stage.rounding);
  const Rounder second(stage.sum_rounding);
  const F own_scale = splat(stage.own.scale);
  const F residual_scale = splat(stage.residual.scale);
  const I residual_zero = splat(stage.residual.zero_point);
  const int64_t stride = stage.stride;
  const int64_t residual_stride = stage.residual_stride;
  for_each_vector(least(to.channels, vectors * kLanes), [&](int64_t channel, auto count) DUNNOCK_LAMBDA {
    const Scaler scaled(to, vectors, channel);
    const auto each_row = [&](I zero_point, auto finish) DUNNOCK_LAMBDA {
      I* sums = tile + channel / kLanes;
      for (int64_t row = 0; row < rows; ++row, sums += vectors) {
        const I steps = finish(row, round_to_int(bound(scaled(*sums), first.lo, first.hi)));
        if constexpr (sizeof(T) == 1) {
          *sums = steps;
        } else {
          store<T>(steps + zero_point, to.result + row * stride + channel * sizeof(T), count);
        }
      }
    };
    if (to.residual_channels <= 0)
      return each_row(first.zero_point, [](int64_t, I steps) DUNNOCK_LAMBDA { return steps; });
    each_row(second.zero_point, [&](int64_t row, I steps) DUNNOCK_LAMBDA {
      const I other = load<T>(to.residual + row * residual_stride + channel * sizeof(T), count) - residual_zero;
      return second.steps((as_floats(steps) * own_scale + as_floats(other) * residual_scale) * second.factor);
    });
  });
}

[[maybe_unused, gnu::noinline]] void store_wide(I* tile, int rows, int vectors, const Target& target) {
  const Target to = target;
  const OutputStage stage = to.stage;
  for_each_vector(least(to.channels, vectors * kLanes), [&](int64_t channel, auto count) DUNNOCK_LAMBDA {
    const Scaler scaled(to, vectors, channel);
    for (int64_t row = 0; row < rows; ++row) {
      const I sums = tile[row * vectors + channel / kLanes];
      const I bits =
          stage.dtype == DType::i32 ? sums : hn::BitCast(kInts, bound(scaled(sums), splat(stage.lo), splat(stage.hi)));
      store<int32_t>(bits, to.result + row * stage.stride + channel * kLaneBytes, count);
    }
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
  if (to.stage.activation == Fn::silu) return store_as([](F x) DUNNOCK_LAMBDA { return silu(x); });
  store_as([](F x) DUNNOCK_LAMBDA { return hard_swish(x); });
}

template <int kRows, int kVectors>
DUNNOCK_INLINE void store_tile(F (&sums)[kRows][kVectors], const Target& to) {
  const OutputStage& stage = to.stage;
  const auto each = [](auto f) DUNNOCK_LAMBDA { for_tile<kRows, kVectors>(f); };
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
    each([&](int r, int v)
             DUNNOCK_LAMBDA { sums[r][v] = sloped(sums[r][v], load<float>(to.factors + v * kVectorBytes)); });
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
    for_tile<kRows, kVectors>([&](int r, int v) DUNNOCK_LAMBDA {
      const int i = r * kVectors + v;
      std::byte* place = result + r * step + v * kLanes;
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
    for_tile<kRows, kVectors>([&](int r, int v) DUNNOCK_LAMBDA {
      sums[r][v] = round_to_int(Scaler(to, kVectors, v * kLanes).with_bias(sums[r][v]));
    });
  } else if (stage.plain_bytes) {
    for_tile<kRows, kVectors>([&](int r, int v) DUNNOCK_LAMBDA {
      sums[r][v] = round_to_int(as_floats(sums[r][v]) * load<float>(to.factors + v * kVectorBytes));
    });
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

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
