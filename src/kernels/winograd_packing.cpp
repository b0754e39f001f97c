// Chooses a form of Winograd's filtering, and transforms the weights for it.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/winograd.hpp"

namespace dunnock::kernels {
namespace {

// Costs are in float multiply-accumulates.

/// Weights that do not fit the caches come at about this many bytes in the time of one.
constexpr double kFarBytesPerMac = 0.35;

/// With fewer pixels than this, a product waits for its weights even if they are in cache.
constexpr int64_t kLeastPixels = 6;
/// For each element of each point, on the way in and on the way out.
constexpr double kSquareIn = 11, kSquareOut = 8, kTallIn = 7, kTallOut = 7;
constexpr double kTallCall = 64;  // in elements
/// Larger weights must earn their place.
constexpr double kLeastGain = 1.08;

/// The time of each thread, which fetches one panel at least.
double with_fetching(const Kernels& kernels, const ConvSpec& spec, double work, int64_t weight_bytes, int64_t panels) {
  const double arithmetic = work / static_cast<double>(spec.threads);
  const double own_bytes = static_cast<double>(weight_bytes) / static_cast<double>(std::min(spec.threads, panels));
  const double fetching =
      weight_bytes > kernels.caches.second / 2 ? own_bytes * crowding(spec.threads) / kFarBytesPerMac : 0;
  return std::max(arithmetic, fetching) + std::min(arithmetic, fetching) / 2;
}

/// What one tap is multiplied by, to make the weight at a point.
double tap_factor(Arithmetic arithmetic, int64_t points, int64_t taps, int64_t point, int64_t tap) {
  const bool whole = arithmetic != Arithmetic::floats;
  const double scale = whole ? winograd_scale(points) : 1;
  if (point == points - 1) return tap < taps - 1 ? 0 : whole ? scale / winograd_shortfall(points) : 1;
  const auto at = [&](int64_t i) {
    return i == 0 ? 0 : (i % 2 == 1 ? 1 : -1) * winograd_point(arithmetic, points, (i - 1) / 2);
  };
  double factor = scale;
  for (int64_t i = 0; i < tap; ++i) factor *= at(point);
  for (int64_t other = 0; other < points - 1; ++other) factor /= other == point ? 1 : at(point) - at(other);
  return whole ? std::round(factor) : factor;
}

/// Whether the transformed weights fit 16 bits, and the sums the bits that are left once they are scaled.
bool is_exact(int64_t tile, int64_t inputs, int64_t weight_reach) {
  constexpr int64_t kDataReach = 128;
  const int64_t growth = tile == 2 ? 3 : 12;  // the most that one axis multiplies a weight by
  const int64_t lost_bits = tile == 2 ? 2 : 6;
  return growth * growth * weight_reach <= INT16_MAX &&
         9 * inputs * weight_reach * kDataReach < (int64_t{1} << 31) >> lost_bits;
}

/// out = the sum of `factors[i]` times the array at `from[i]`.
template <class T>
void mix(std::span<const T> factors, const T* const* from, int64_t count, T* out) {
  const auto add_three = [&](size_t first, auto start) {
    const auto term = [&](size_t i) {
      return i < factors.size() ? std::pair(factors[i], from[i]) : std::pair(T{0}, from[0]);
    };
    const auto [a, x] = term(first);
    const auto [b, y] = term(first + 1);
    const auto [c, z] = term(first + 2);
    for (int64_t i = 0; i < count; ++i) out[i] = static_cast<T>(start(i) + a * x[i] + b * y[i] + c * z[i]);
  };
  add_three(0, [](int64_t) { return T{0}; });
  for (size_t first = 3; first < factors.size(); first += 3) add_three(first, [&](int64_t i) { return out[i]; });
}

}  // namespace

WinogradPacking::WinogradPacking(const Kernels& kernels, const ConvSpec& spec, bool square, int64_t tile)
    : square_(square),
      tile_(tile),
      stride_(spec.window[0].stride),
      rows_(spec.window[0].size),
      middle_(spec.input.dtype == DType::u8 ? 128 : 0),
      gemm_(kernels, spec.input.dtype == DType::f32 ? Arithmetic::floats : Arithmetic::words, spec.result.channels,
            stride_ * ceil_div(ceil_div(rows_, stride_), taps()),
            (square ? 1 : spec.window[1].size) * spec.input.channels, true, spec.sharers()),
      plain_(gemm_.with_segments(square ? 9 : rows_)) {
  const Image& result = spec.result;
  const int64_t bands = result.batch * ceil_div(result.height, tile);
  const int64_t tiles = bands * (square ? ceil_div(result.width, tile) : result.width);
  const auto in_lanes = [&](int64_t count) { return static_cast<double>(round_up(count, kernels.lanes)); };
  const double input = square ? kSquareIn * in_lanes(ceil_div(spec.input.channels, group_of(gemm_.arithmetic()))) *
                                    static_cast<double>(tiles)
                              : kTallIn * (in_lanes(spec.padded_width() * spec.input.channels) + kTallCall) *
                                    static_cast<double>(bands * pieces());
  const double output = (square ? kSquareOut : kTallOut) * in_lanes(result.channels) * static_cast<double>(tiles);
  cost_ = static_cast<double>(points()) * (input + output + gemm_.cost(std::max(tiles, kLeastPixels)));
}

std::optional<WinogradPacking> WinogradPacking::choose(const Kernels& kernels, const ConvSpec& spec, Arithmetic plain,
                                                       int64_t weight_reach) {
  const auto& [down, across] = spec.window;
  if (down.size <= down.stride || down.dilation != 1 || (across.dilation != 1 && across.size > 1)) return {};
  const int64_t pixels = std::max(spec.result.rows() * spec.result.width, kLeastPixels);
  const GemmPacking direct = packing_for(kernels, plain, spec);
  double least = with_fetching(kernels, spec, direct.cost(pixels), direct.bytes(), direct.panels()) / kLeastGain;
  std::optional<WinogradPacking> best;
  const auto weigh = [&](bool square, int64_t tile) {
    const WinogradPacking packing(kernels, spec, square, tile);
    const double cost = with_fetching(kernels, spec, packing.cost(), packing.bytes(), packing.panels());
    if (cost < std::exchange(least, std::min(cost, least))) best = packing;
  };
  const bool floats = !sums_integers(plain);
  if (down.size == 3 && across.size == 3 && down.stride == 1 && across.stride == 1 && spec.input.plane_stride == 0) {
    for (const int64_t tile : {2, 4}) {
      if (floats || (is_byte(spec.input.dtype) && is_exact(tile, spec.input.channels, weight_reach))) weigh(true, tile);
    }
  }
  for (int64_t taps = 2; floats && taps <= std::min(ceil_div(down.size, down.stride), kMostWinogradPoints - 1); ++taps)
    weigh(false, kMostWinogradPoints + 1 - taps);
  return best;
}

// A panel is packed as for the plain convolution, and its parts for the taps are then mixed whole.
void WinogradPacking::pack(const Weights& weights, const ChannelData& data, int64_t panel, std::byte* packed,
                           std::byte* scratch) const {
  std::byte* const spare = scratch + plain_.panel_bytes(0);
  ChannelData centred = data;
  centred.input_zero_point -= middle_;
  plain_.pack(weights, centred, 0, panel, scratch, spare);
  const int64_t head_bytes = kHeadArrays * gemm_.array_bytes(panel);
  std::memcpy(packed + head_offset(panel), scratch, head_bytes);
  const auto as = [&]<class T>(T) {
    transform(reinterpret_cast<const T*>(scratch + head_bytes), panel, packed, reinterpret_cast<T*>(spare));
  };
  gemm_.arithmetic() == Arithmetic::floats ? as(float{}) : as(int16_t{});
}

template <class T>
void WinogradPacking::transform(const T* from, int64_t panel, std::byte* packed, T* mixed) const {
  const int64_t head_bytes = kHeadArrays * gemm_.array_bytes(panel);
  const int64_t count = gemm_.segment_weight_bytes(panel) / int64_t{sizeof(T)};
  const auto start_of = [&](int64_t point) {
    return reinterpret_cast<T*>(packed + offset_of(panel, point) + head_bytes);
  };
  for (int64_t point = 0; point < points(); ++point) std::memset(packed + offset_of(panel, point), 0, head_bytes);
  std::array<std::array<T, kMostWinogradPoints>, kMostWinogradPoints> factors{};
  for (int64_t point = 0; point < side(); ++point) {
    for (int64_t tap = 0; tap < taps(); ++tap)
      factors[point][tap] = static_cast<T>(tap_factor(gemm_.arithmetic(), side(), taps(), point, tap));
  }
  const int64_t row_count = square_ ? 3 * count : count;
  for (int64_t point = 0; point < side(); ++point) {
    for (int64_t piece = 0; piece < pieces(); ++piece) {
      std::array<const T*, kMostWinogradPoints> sources{from};
      size_t used = 0;
      for (; std::cmp_less(used, taps()) && row_of(piece, static_cast<int64_t>(used)) < rows_; ++used)
        sources[used] = from + row_of(piece, static_cast<int64_t>(used)) * row_count;
      mix<T>({factors[point].data(), used}, sources.data(), row_count,
             square_ ? mixed : start_of(point) + piece * count);
    }
    const std::array<const T*, 3> columns{mixed, mixed + count, mixed + 2 * count};
    for (int64_t column = 0; column < side() && square_; ++column)
      mix<T>({factors[column].data(), 3}, columns.data(), count, start_of(point * side() + column));
  }
}

}  // namespace dunnock::kernels
