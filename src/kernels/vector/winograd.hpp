// The transforms of data in Winograd's minimal filtering. table.hpp has the points.
//
// Input point p is the data times the coefficients of the product of (x - q) over the other finite points q. Output i
// is the sum over the points of p^i times the point's sum, where infinity counts for the last output alone.
#pragma once

#include "kernels/vector/output.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

template <Arithmetic kArithmetic, int kPoints>
struct Transform {
  static constexpr int kPairs = kPoints / 2 - 1;
  /// Every coefficient is a whole number of these.
  static constexpr int kUnit = 1 << 16;

  static constexpr double point(int pair) { return winograd_point(kArithmetic, kPoints, pair); }
  static constexpr double power(int pair, int exponent) {
    return exponent == 0 ? 1 : point(pair) * power(pair, exponent - 1);
  }
  /// The coefficient of y^degree in the product of (y - point^2) over the first `pairs` pairs, without pair `left_out`.
  static constexpr double coefficient(int degree, int left_out, int pairs = kPairs) {
    if (pairs == 0 || degree < 0) return degree == 0 ? 1 : 0;
    const double rest = coefficient(degree, left_out, pairs - 1);
    return pairs - 1 == left_out ? rest : coefficient(degree - 1, left_out, pairs - 1) - power(pairs - 1, 2) * rest;
  }
  static constexpr int units(double factor) { return static_cast<int>(factor * kUnit); }

  /// sum + x * kUnits / kUnit. Integers wrap.
  template <int kUnits, class V>
  static DUNNOCK_INLINE V add(V sum, V x) {
    constexpr int kSize = (kUnits < 0 ? -kUnits : kUnits) / kUnit;
    if constexpr (kArithmetic == Arithmetic::floats && kUnits != kUnit && kUnits != -kUnit) {
      return hn::MulAdd(splat(static_cast<float>(kUnits) / kUnit), x, sum);
    } else if constexpr (kSize == 1) {
      return kUnits < 0 ? sum - x : sum + x;
    } else if constexpr ((kSize & (kSize - 1)) == 0) {
      return add<kUnits / kSize>(sum, hn::ShiftLeft<__builtin_ctz(kSize)>(x));
    } else {
      return sum + x * hn::Set(hn::DFromV<V>(), kUnits / kUnit);
    }
  }

  /// Every other element from `first` on, times the coefficients of that product.
  template <int kLeftOut, class V>
  static DUNNOCK_INLINE V filter(const V* first) {
    constexpr int kDegree = kLeftOut < 0 ? kPairs : kPairs - 1;
    V sum = first[2 * kDegree];
    for_constants<kDegree>([&]<int kI>()
                               DUNNOCK_LAMBDA { sum = add<units(coefficient(kI, kLeftOut))>(sum, first[2 * kI]); });
    return sum;
  }

  template <class V>
  static DUNNOCK_INLINE void to_points(V (&d)[kPoints]) {
    V points[kPoints];
    points[0] = filter<-1>(d);
    points[kPoints - 1] = filter<-1>(d + 1);
    for_constants<kPairs>([&]<int kPair>() DUNNOCK_LAMBDA {
      const V even = filter<kPair>(d + 2);
      const V odd = filter<kPair>(d + 1);
      points[2 * kPair + 1] = add<units(point(kPair))>(even, odd);
      points[2 * kPair + 2] = add<units(-point(kPair))>(even, odd);
    });
    for_tile<1, kPoints>([&](int, int i) DUNNOCK_LAMBDA { d[i] = points[i]; });
  }

  /// Leaves the outputs in the first places.
  template <int kOutputs, class V>
  static DUNNOCK_INLINE void from_points(V (&m)[kPoints]) {
    V parts[2][kPairs];  // for even outputs and for odd ones
    for_constants<kPairs>([&]<int kPair>() DUNNOCK_LAMBDA {
      parts[0][kPair] = m[2 * kPair + 1] + m[2 * kPair + 2];
      parts[1][kPair] = m[2 * kPair + 1] - m[2 * kPair + 2];
    });
    for_constants<kOutputs>([&]<int kI>() DUNNOCK_LAMBDA {
      constexpr float kFirst = power(0, kI);
      V sum = parts[kI % 2][0];
      if constexpr (kArithmetic == Arithmetic::floats) {
        if constexpr (kFirst != 1) sum = sum * splat(kFirst);
      } else {
        static_assert(kFirst == 1);
      }
      for_constants<kPairs - 1>(
          [&]<int kPair>() DUNNOCK_LAMBDA { sum = add<units(power(kPair + 1, kI))>(sum, parts[kI % 2][kPair + 1]); });
      constexpr int kLast = kArithmetic == Arithmetic::floats ? 1 : winograd_shortfall(kPoints);
      m[kI] = kI == 0 ? sum + m[0] : kI == kOutputs - 1 ? add<units(kLast)>(sum, m[kPoints - 1]) : sum;
    });
  }
};

/// Loads a square with `item(row, column)`, transforms its columns, and keeps the first kRows of each.
template <class V, int kSide, int kRows, class Item, class Change>
DUNNOCK_INLINE void transform_columns(V (&square)[kRows][kSide], Item item, Change transform) {
  DUNNOCK_UNROLL
  for (int column = 0; column < kSide; ++column) {
    V line[kSide];
    DUNNOCK_UNROLL
    for (int row = 0; row < kSide; ++row) line[row] = in_register(item(row, column));
    transform(line);
    DUNNOCK_UNROLL
    for (int row = 0; row < kRows; ++row) square[row][column] = line[row];
  }
}

template <Arithmetic kArithmetic, int kSide>
void winograd_input(const std::byte* const* pixels, int64_t shift, int64_t channels, std::byte* points, int64_t step) {
  using T = Transform<kArithmetic, kSide>;
  constexpr bool kFloat = kArithmetic == Arithmetic::floats;
  using Lane = std::conditional_t<kFloat, float, int16_t>;
  constexpr hn::ScalableTag<Lane> kTag;
  for (int64_t at = 0; at < channels; at += hn::MaxLanes(kTag)) {
    const auto item = [&](int row, int column) DUNNOCK_LAMBDA {
      const std::byte* pixel = pixels[row * kSide + column] + shift;
      if constexpr (kFloat) {
        return load<float>(pixel + at * kLaneBytes);
      } else {
        return hn::PromoteTo(kTag, load_lanes(hn::Rebind<Byte, decltype(kTag)>(), pixel + at, Whole{}));
      }
    };
    hn::Vec<decltype(kTag)> square[kSide][kSide];
    transform_columns(square, item, [](auto& line) DUNNOCK_LAMBDA { T::to_points(line); });
    std::byte* to = points + at * sizeof(Lane);
    for_tile<kSide, kSide>([&](int row, int column) DUNNOCK_LAMBDA {
      if (column == 0) T::to_points(square[row]);
      // A constant shows only at the point (1, 1).
      constexpr Lane kMiddle = kFloat || std::is_signed_v<Byte> ? 0 : kSide == 4 ? 128 * 4 : 128 * 36;
      if (kMiddle != 0 && row == 1 && column == 1) square[1][1] -= hn::Set(kTag, kMiddle);
      store_lanes(square[row][column], kTag, to, Whole{});
      to = running(to + step);
    });
  }
}

/// Integer outputs come times the square of `winograd_scale`, modulo 2^32. Its odd part has an inverse, and its even
/// part costs as many of the top bits.
template <int kSide, class V>
DUNNOCK_INLINE V unscaled(V x) {
  constexpr auto kInverseOfNine = static_cast<int32_t>(0x38E38E39);
  if constexpr (std::is_same_v<V, F>) {
    return x;
  } else {
    return kSide == 4 ? hn::ShiftRight<2>(x) : hn::ShiftRight<6>(x * splat(kInverseOfNine));
  }
}

/// Stores rows of kColumns pixels, of which the first `columns` are wanted, from column `first` of the call on.
template <class V, int kRows, int kColumns>
DUNNOCK_INLINE void store_outputs(const V (&outputs)[kRows][kColumns][kPanelVectors], const WinogradOutput& call,
                                  int64_t first, int64_t columns) {
  const int64_t array_bytes = (call.channels + kLanes - 1) / kLanes * kVectorBytes;
  Target target = target_of(*call.stage, call, call.head, array_bytes, first, call.first_channel, call.channels);
  for (int64_t row = 0; row < call.rows; ++row) {
    store_pixels(outputs[row][0], columns, target);
    target.result += call.result_step;
    if (target.residual_channels > 0) target.residual += call.residual_step;
  }
}

template <Arithmetic kArithmetic, int kTile>
void winograd_output(const WinogradOutput& call) {
  constexpr int kSide = kTile + 2;
  using T = Transform<kArithmetic, kSide>;
  using D = Dot<kArithmetic>;
  const int64_t step = call.point_step;
  typename D::V outputs[kTile][kTile][kPanelVectors];
  for (int64_t v = 0; v * kLanes < call.channels; ++v) {
    typename D::V square[kTile][kSide];
    const std::byte* from = nullptr;
    const auto next = [&](int row, int column) DUNNOCK_LAMBDA {
      from = running(row == 0 ? call.sums + v * kVectorBytes + column * step : from + kSide * step);
      return load<typename D::Lane>(from);
    };
    transform_columns(square, next, [](auto& line) DUNNOCK_LAMBDA { T::template from_points<kTile>(line); });
    const auto bias = load<typename D::Lane>(call.head + v * kVectorBytes);
    for_tile<kTile, kTile>([&](int row, int x) DUNNOCK_LAMBDA {
      if (x == 0) T::template from_points<kTile>(square[row]);
      outputs[row][x][v] = unscaled<kSide>(square[row][x]) + bias;
    });
  }
  store_outputs(outputs, call, 0, call.columns);
}

using RowTransform = Transform<Arithmetic::floats, kMostWinogradPoints>;

inline void winograd_rows_input(const std::byte* const* rows, int64_t count, std::byte* points, int64_t step) {
  const std::byte* from[kMostWinogradPoints];
  std::memcpy(from, rows, sizeof from);
  for (int64_t at = 0; at < count * kLaneBytes; at += kVectorBytes) {
    F line[kMostWinogradPoints];
    for_tile<1, kMostWinogradPoints>([&](int, int i)
                                         DUNNOCK_LAMBDA { line[i] = in_register(load<float>(from[i] + at)); });
    RowTransform::to_points(line);
    std::byte* to = points + at;
    for_tile<1, kMostWinogradPoints>([&](int, int i) DUNNOCK_LAMBDA {
      store<float>(line[i], to);
      to = running(to + step);
    });
  }
}

template <int kTile = kMostWinogradPoints - 1>
void winograd_rows_output(const WinogradOutput& call) {
  if constexpr (kTile > 2) {
    if (call.tile < kTile) return winograd_rows_output<kTile - 1>(call);
  }
  constexpr int kColumns = 8;
  const int64_t vectors = (call.channels + kLanes - 1) / kLanes;
  const int64_t step = call.point_step;
  const std::byte* const head = call.head;
  const std::byte* sums = call.sums;
  for (int64_t first = 0; first < call.columns; first += kColumns) {
    const int64_t columns = least(call.columns - first, kColumns);
    F outputs[kTile][kColumns][kPanelVectors];
    for (int64_t x = 0; x < columns; ++x) {
      for (int64_t v = 0; v < vectors; ++v, sums += kVectorBytes) {
        F line[kMostWinogradPoints];
        for_tile<1, kMostWinogradPoints>([&](int, int i)
                                             DUNNOCK_LAMBDA { line[i] = in_register(load<float>(sums + i * step)); });
        line[1] += load<float>(head + v * kVectorBytes);  // the point 1 counts once in every output
        RowTransform::from_points<kTile>(line);
        for_tile<1, kTile>([&](int, int i) DUNNOCK_LAMBDA { outputs[i][x][v] = line[i]; });
      }
    }
    store_outputs(outputs, call, first, columns);
  }
}

template <Arithmetic kArithmetic>
constexpr WinogradKernels kWinograd{
    [](int64_t tile, const std::byte* const* pixels, int64_t shift, int64_t channels, std::byte* points, int64_t step) {
      (tile == 2 ? winograd_input<kArithmetic, 4> : winograd_input<kArithmetic, 6>)(pixels, shift, channels, points,
                                                                                    step);
    },
    [](const WinogradOutput& call) {
      (call.tile == 2 ? winograd_output<kArithmetic, 2> : winograd_output<kArithmetic, 4>)(call);
    }};

inline void add_winograd(Kernels& table) {
  table.winograd[static_cast<int>(Arithmetic::floats)] = kWinograd<Arithmetic::floats>;
  table.winograd[static_cast<int>(Arithmetic::words)] = kWinograd<Arithmetic::words>;
  table.winograd_rows_input = winograd_rows_input;
  table.winograd_rows_output = winograd_rows_output;
}

}  // namespace
}  // namespace dunnock::kernels::DUNNOCK_LEVEL
