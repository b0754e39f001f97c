#include "kernels/packing.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/numbers.hpp"
#include "kernels/routines.hpp"

namespace dunnock::kernels {
namespace {

constexpr int32_t kUnsignedOffset = 128;

// What the parts of a product cost, in multiplications of a vector.
constexpr double kFloatStore = 4, kIntegerStore = 6, kUnfolding = 3;
constexpr double kSingleVector = 1.35;  // such a tile has a load for each multiplication
constexpr double kInPairs = 0.5;
constexpr double kOnTiles = 0.25;

template <class T>
T entry(const std::vector<T>& list, int64_t channel) {
  return list.empty() ? T{} : list[list.size() == 1 ? 0 : channel];
}

bool all_equal(std::span<const int32_t> list) {
  return std::ranges::adjacent_find(list, std::not_equal_to<>()) == list.end();
}

template <class T>
T read(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void write(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

template <class F>
void with_integer(DType dtype, F f) {
  dtype == DType::i8 ? f(int8_t{}) : dtype == DType::u8 ? f(uint8_t{}) : f(int16_t{});
}

/// Puts the first halves of each vector's lanes before the second.
template <class Word = int16_t>
void part_words(std::span<std::byte> vectors, int64_t lanes) {
  std::array<Word, kOverread / 2> words{};
  const size_t bytes = 2 * lanes * sizeof(Word);
  for (std::byte* at = vectors.data(); at < vectors.data() + vectors.size(); at += bytes) {
    for (int64_t i = 0; i < 2 * lanes; ++i) words[i % 2 * lanes + i / 2] = read<Word>(at + i * sizeof(Word));
    std::memcpy(at, words.data(), bytes);
  }
}

/// Copies a run of weights, less `offset`, and returns their sum.
template <class From, class To>
int32_t convert_run(const std::byte* from, int64_t count, int32_t offset, To* to) {
  // Bytes are summed in 16 bits for as long as that is safe, which fits twice as many in a vector.
  using Sum = std::conditional_t<sizeof(To) == 1, int16_t, int32_t>;
  constexpr int64_t kPiece = 256;
  uint32_t sum = 0;
  for (int64_t first = 0; first < count; first += kPiece) {
    Sum part = 0;
    for (int64_t i = first, end = std::min(first + kPiece, count); i < end; ++i)
      part = static_cast<Sum>(part + (to[i] = static_cast<To>(read<From>(from + i * sizeof(From)) - offset)));
    sum += part;
  }
  return static_cast<int32_t>(sum);
}

}  // namespace

void write_head(std::byte* lane, int64_t array_bytes, const Weights& weights, const ChannelData& data, int64_t channel,
                int32_t sum) {
  const int32_t bias = weights.bias ? read<int32_t>(weights.bias + channel * kLaneBytes) : 0;
  const int32_t apart = data.split_bias ? bias & -kBiasQuantum : 0;
  write(lane + 2 * array_bytes, static_cast<float>(apart));
  write(lane, static_cast<uint32_t>(bias - apart) -
                  static_cast<uint32_t>(sum) * static_cast<uint32_t>(data.input_zero_point));
  write(lane + array_bytes, entry(data.factors, channel));
}

int32_t byte_zero_point(DType weights, std::span<const int32_t> zero_points) {
  return zero_points[0] - (weights == DType::u8 ? kUnsignedOffset : 0);
}

Arithmetic choose_arithmetic(const Kernels& kernels, DType input, DType weights,
                             std::span<const int32_t> weight_zero_points) {
  if (input == DType::f32) return Arithmetic::floats;
  // At a zero point of -128 a weight can be 255, which is not the sum of two int8s.
  const bool fits = is_byte(input) && is_byte(weights) && all_equal(weight_zero_points) &&
                    byte_zero_point(weights, weight_zero_points) > -kUnsignedOffset;
  return fits && kernels.has(Arithmetic::bytes) ? Arithmetic::bytes : Arithmetic::words;
}

GemmPacking::GemmPacking(const Kernels& kernels, Arithmetic arithmetic, int64_t channels, int64_t segments,
                         int64_t length, bool may_fold, int64_t sharers)
    : arithmetic_(arithmetic),
      lanes_(kernels.lanes),
      channels_(channels),
      segments_(segments),
      length_(length),
      segment_bytes_(arithmetic == Arithmetic::halves ? 2 * length
                                                      : ceil_div(length, group_of(arithmetic)) * kLaneBytes),
      channel_unit_(arithmetic == Arithmetic::halves ? 2 * lanes_ : lanes_),
      words_apart_(arithmetic == Arithmetic::words && kernels.words_apart),
      kernels_(&kernels),
      multiply_(kernels.products_for(arithmetic).gemm) {
  const bool paired = arithmetic == Arithmetic::bytes && kernels.paired_vectors > 0;
  // As few panels as can be, of even widths, so that the last is not left too narrow to keep the multipliers busy.
  const int64_t fewest = ceil_div(channels, (paired ? kernels.paired_vectors : kernels.panel_vectors) * lanes_);
  const int64_t panels = std::max(fewest, std::min(sharers, channels / (2 * lanes_)));
  panel_channels_ = round_up(ceil_div(channels, panels), channel_unit_);
  panels_ = ceil_div(channels, panel_channels_);
  choose_form(kernels,
              may_fold && !words_apart_ && arithmetic != Arithmetic::halves && arithmetic != Arithmetic::pairs);
  first_panel_bytes_ = panel_bytes(0);
}

void GemmPacking::choose_form(const Kernels& kernels, bool may_fold) {
  const int64_t steps = ceil_div(segment_bytes_, kLaneBytes);
  const auto cost_of = [&](int64_t fold, double step) {
    const int64_t wide = ceil_div(round_up(channels_, fold == 1 ? channel_unit_ : 1) * fold, lanes_);
    const double store = (sums_integers(arithmetic_) ? kIntegerStore : kFloatStore) + (fold > 1 ? kUnfolding : 0);
    const auto products = static_cast<double>(segments_ * ceil_div(steps, fold) * wide);
    return static_cast<double>(lanes_) * (products * step * (wide == 1 ? kSingleVector : 1) +
                                          static_cast<double>(ceil_div(channels_, lanes_)) * store);
  };
  const double step = arithmetic_ == Arithmetic::words ? kernels.word_cost : 1;
  cost_ = untiled_cost_ = cost_of(1, step);
  if (arithmetic_ == Arithmetic::bytes && kernels.paired_vectors > 0) {
    fold_ = 2;
    cost_ = cost_of(fold_, kInPairs);
  } else if (const int64_t tiled = round_up(segment_bytes_, kernels.byte_tile.bytes);
             arithmetic_ == Arithmetic::bytes && kernels.byte_tile.pixels > 0 &&
             tiled < (segments_ > 1 ? 3 : 2) * segment_bytes_) {
    // Tiles are several times as quick, which pays for some zeros, and for more where the sums are longer.
    segment_bytes_ = tiled;
    least_tiled_ = kernels.byte_tile.pixels;
    cost_ = cost_of(1, kOnTiles);
  } else {
    for (int64_t fold = 2; may_fold && fold <= std::min<int64_t>(4, lanes_); fold *= 2) {
      const int64_t wide = ceil_div(channels_ * fold, lanes_);
      // What lies past a segment may be any bits, and zero times some floats is not zero.
      const bool fits = wide <= std::min<int64_t>(kMostFoldedVectors, kernels.panel_vectors) &&
                        (fold == 2 || wide != 2) && (sums_integers(arithmetic_) || steps % fold == 0);
      if (!fits || cost_of(fold, step) >= cost_) continue;
      cost_ = cost_of(fold, step);
      fold_ = fold;
    }
    channel_unit_ /= fold_;
  }
  if (fold_ > 1) segment_bytes_ = round_up(segment_bytes_, fold_ * kLaneBytes);
}

// The converted weights of a panel, and then a copy of the given ones.
size_t GemmPacking::scratch_bytes() const {
  if (arithmetic_ == Arithmetic::floats && fold_ == 1) return 0;
  return first_panel_bytes_ * (arithmetic_ == Arithmetic::halves ? 3 : 2);
}

GemmPacking GemmPacking::with_segments(int64_t segments) const {
  GemmPacking other = *this;
  other.segments_ = segments;
  other.first_panel_bytes_ = other.panel_bytes(0);
  return other;
}

GemmPacking GemmPacking::compacted(const Kernels& kernels) const {
  if (arithmetic_ != Arithmetic::words || fold_ > 1 || kernels.compact_product == nullptr) return *this;
  GemmPacking other = *this;
  other.compact_ = true;
  other.multiply_ = kernels.compact_product;
  return other.with_segments(segments_);
}

void GemmPacking::put_in_runs(int64_t panel, int32_t zero_point, std::byte* head, std::byte* scratch) const {
  if (arithmetic_ != Arithmetic::pairs) return;
  kernels_->order_runs(
      {head + kHeadArrays * array_bytes(panel), channels_of(panel).size(), steps(), zero_point, scratch});
}

// For int8 weights whose channels are dense, each four rows only need interleaving.
void GemmPacking::interleave_rows(const Weights& weights, const ChannelData& data, int64_t first_channel, int64_t panel,
                                  std::byte* head, std::byte* scratch) const {
  const Range channels = channels_of(panel);
  const int64_t step = array_bytes(panel);
  std::byte* const from = const_cast<std::byte*>(weights.data) + channels.first;
  std::byte* const body = head + kHeadArrays * step;
  const int64_t whole = length_ / kLaneBytes;
  const auto copy = kernels_->routines->copy;
  std::fill(body + whole * step, head + panel_bytes(panel), std::byte{0});
  copy({{body, kLaneBytes, 1},
        {from, 1, weights.k_stride},
        channels.size(),
        kLaneBytes,
        1,
        whole,
        step,
        kLaneBytes * weights.k_stride});
  if (length_ % kLaneBytes != 0) {
    copy_plane({body + whole * step, kLaneBytes, 1},
               {from + whole * kLaneBytes * weights.k_stride, 1, weights.k_stride}, channels.size(),
               length_ % kLaneBytes, 1);
  }

  put_in_runs(panel, 0, head, scratch);

  // The weights' sums are their product with a pixel of ones.
  std::memset(head, 0, step);
  std::memset(scratch, 1, segment_bytes_);
  std::byte* const sums = scratch + first_panel_bytes_;
  const OutputStage raw{.dtype = DType::i32};
  const int64_t segment = 0;
  multiply_({.data = scratch,
             .pixels = 1,
             .width = 1,
             .segments = &segment,
             .segment_count = 1,
             .segment_bytes = segment_bytes_,
             .panel = head,
             .fold = 1,
             .channels = channels.size(),
             .result = sums,
             .stage = &raw});
  for (int64_t i = 0; i < channels.size(); ++i) {
    const int64_t channel = first_channel + channels.first + i;
    write_head(
        head + i * kLaneBytes, step, weights, data, channel,
        static_cast<int32_t>(read<int32_t>(sums + i * kLaneBytes) - entry(data.weight_zero_points, channel) * length_));
  }
}

void GemmPacking::pack(const Weights& weights, const ChannelData& data, int64_t first_channel, int64_t panel,
                       std::byte* head, std::byte* scratch) const {
  const int64_t segment_bytes = packed_segment_bytes();
  const int64_t row_bytes = segments_ * segment_bytes;
  const Range channels = channels_of(panel);
  const int64_t array_bytes = this->array_bytes(panel);

  // Pairs take the zero point from the weights, and so from their padding. Other byte products take it from the sums.
  const int32_t padding =
      arithmetic_ == Arithmetic::pairs ? byte_zero_point(weights.dtype, data.weight_zero_points) : 0;

  if (channels.size() % std::max(lanes_, channel_unit_) != 0) std::memset(head, padding, panel_bytes(panel));
  if (takes_bytes(arithmetic_) && weights.dtype == DType::i8 && weights.channel_stride == 1 && fold_ == 1 &&
      segments_ == 1 && padding == 0)
    return interleave_rows(weights, data, first_channel, panel, head, scratch);
  const auto size = static_cast<int64_t>(size_of(weights.dtype));
  // K runs down its rows. Only plain floats can be moved into place from any layout; others need each channel in a run.
  Plane source{const_cast<std::byte*>(weights.data) + channels.first * weights.channel_stride, weights.k_stride,
               weights.channel_stride};
  if (weights.k_stride != size && scratch_bytes() > 0) {
    const int64_t depth = segments_ * length_;
    std::byte* const runs = scratch + first_panel_bytes_;
    copy_plane({runs, depth * size, size}, {source.data, source.column_stride, source.row_stride}, channels.size(),
               depth, size);
    source = {runs, size, depth * size};
  }
  for (int64_t i = 0; i < channels.size(); ++i) {
    const int64_t channel = first_channel + channels.first + i;
    int64_t sum = 0;
    const auto convert = [&]<class From, class To>(From, To) {
      const int32_t zero_point = entry(data.weight_zero_points, channel);
      const int32_t offset = arithmetic_ == Arithmetic::words ? zero_point
                             : std::is_unsigned_v<From>       ? kUnsignedOffset
                                                              : 0;
      for (int64_t segment = 0; segment < segments_; ++segment) {
        std::byte* to = scratch + i * row_bytes + segment * segment_bytes;
        std::memset(to + length_ * sizeof(To), padding, segment_bytes - length_ * sizeof(To));
        sum += convert_run<From>(source.data + i * source.column_stride + segment * length_ * size, length_, offset,
                                 reinterpret_cast<To*>(to));
      }
      sum -= (zero_point - offset) * segments_ * length_;
    };
    if (takes_bytes(arithmetic_) || compact_) {
      with_integer(weights.dtype, [&](auto from) { convert(from, int8_t{}); });
    } else if (arithmetic_ == Arithmetic::words) {
      with_integer(weights.dtype, [&](auto from) { convert(from, int16_t{}); });
    }
    if (arithmetic_ == Arithmetic::halves)
      kernels_->to_halves(source.data + i * source.column_stride, segments_ * length_,
                          reinterpret_cast<int16_t*>(scratch + i * row_bytes));
    write_head(head + i * kLaneBytes, array_bytes, weights, data, channel, static_cast<int32_t>(sum));
  }
  const int64_t unit = arithmetic_ == Arithmetic::halves || compact_ ? 2 : fold_ * kLaneBytes;
  source = arithmetic_ != Arithmetic::floats ? Plane{scratch, unit, row_bytes}
                                             : Plane{source.data, source.row_stride * fold_, source.column_stride};
  std::byte* const body = head + kHeadArrays * array_bytes;
  copy_plane({body, round_up(channels.size(), channel_unit_) * unit, unit}, source, row_bytes / unit, channels.size(),
             unit);
  if (words_apart_) (compact_ ? part_words<int8_t> : part_words<int16_t>)({body, head + panel_bytes(panel)}, lanes_);
  put_in_runs(panel, padding, head, scratch);
}

bool may_take_runs(const Kernels& kernels, const GemmPacking& words, std::span<const int32_t> weight_zero_points) {
  constexpr int64_t kLeastDepth = 16;
  return kernels.has(Arithmetic::pairs) && words.arithmetic() == Arithmetic::words && words.fold() == 1 &&
         words.segments() == 1 && all_equal(weight_zero_points) && words.length() >= kLeastDepth &&
         words.length() <= RunOrder::kMostSteps * kLaneBytes;
}

double share_of_time_in_runs(const Kernels& kernels, const Tensor& sample, int32_t zero_point) {
  // For each step, and for each run of several.
  constexpr double kWide = 1.4, kReordered = 0.88, kAlone = 0.8, kInRun = 0.52, kRun = 0.3;
  const int64_t length = sample.shape().elements() / kSampledChannels;
  const GemmPacking packing(kernels, Arithmetic::pairs, kSampledChannels, 1, length);
  Tensor memory(DType::u8, {packing.bytes() + static_cast<int64_t>(packing.scratch_bytes())});
  auto* const head = static_cast<std::byte*>(memory.data());
  packing.pack({static_cast<const std::byte*>(sample.data()), sample.dtype(), length, 1, nullptr},
               {.weight_zero_points = {zero_point}}, 0, 0, head, head + packing.bytes());
  const auto order = read<RunOrder>(head + kHeadArrays * packing.array_bytes(0) + packing.segment_weight_bytes(0));
  double time = order.wide * kWide + (order.reordered[0] + order.reordered[1]) * kReordered + order.alone * kAlone;
  for (const auto& group : std::span(order.groups, order.group_count))
    time += group.steps * (kInRun + kRun / group.length);
  return time * kLaneBytes / static_cast<double>(packing.segment_bytes());
}

DepthwisePacking::DepthwisePacking(const Kernels& kernels, Arithmetic arithmetic, int64_t channels,
                                   const std::array<Window, 2>& window, bool halved)
    : arithmetic_(arithmetic),
      lanes_(kernels.lanes),
      block_channels_(kernels.block_vectors * lanes_),
      channels_(channels),
      rows_(window[0].size),
      columns_(window[1].size),
      stride_(window[0].stride),
      groups_(ceil_div(rows_, group_of(arithmetic))),
      sets_(window[0].dilation == 1 ? (groups_ * group_of(arithmetic) - rows_) / stride_ + 1 : 1),
      halves_(halved ? 2 : 1),
      words_apart_(arithmetic == Arithmetic::words && kernels.words_apart) {}

bool DepthwisePacking::uses(int64_t set, int64_t group) const {
  const int64_t size = group_of(arithmetic_);
  return set * stride_ < (group + 1) * size && set * stride_ + rows_ > group * size;
}

void DepthwisePacking::pack(const Weights& weights, const ChannelData& data, std::byte* packed) const {
  const int64_t group = group_of(arithmetic_);
  std::memset(packed, 0, bytes());
  std::vector<int32_t> values(block_channels_);  // of one tap: the bits of floats, or integers less their zero point
  std::vector<uint32_t> sums(block_channels_);
  for (int64_t first = 0; first < channels_; first += block_channels_) {
    const int64_t count = std::min(block_channels_, channels_ - first);
    const int64_t array_bytes = round_up(count, lanes_) * kLaneBytes;
    std::byte* const head = packed + first * channel_bytes();
    std::ranges::fill(sums, 0);
    int32_t remainders = 0;
    for (int64_t tap = 0; tap < rows_ * columns_; ++tap) {
      const auto fetch = [&]<class T>(T) {
        const std::byte* from = weights.data + first * weights.channel_stride + tap * weights.k_stride;
        for (int64_t i = 0; i < count; ++i)
          sums[i] += values[i] = read<T>(from + i * weights.channel_stride) - entry(data.weight_zero_points, first + i);
      };
      arithmetic_ == Arithmetic::floats ? fetch(int32_t{}) : with_integer(weights.dtype, fetch);
      for (int64_t set = 0; set < sets_; ++set) {
        const int64_t row = set * stride_ + tap / columns_;
        const auto put = [&](int64_t half, auto part_of) {
          std::byte* to = head + (kHeadArrays + first_tap(set, row / group, half) + tap % columns_) * array_bytes +
                          row % group * (kLaneBytes / group);
          for (int64_t i = 0; i < count; ++i) write(to + i * kLaneBytes, part_of(values[i]));
        };
        const auto nearest = [](int32_t value) { return static_cast<int8_t>(std::clamp(value, -128, 127)); };
        if (arithmetic_ == Arithmetic::floats) put(0, [](int32_t bits) { return bits; });
        if (arithmetic_ == Arithmetic::words) put(0, [](int32_t value) { return static_cast<int16_t>(value); });
        if (arithmetic_ == Arithmetic::bytes) put(0, nearest);
        if (halves_ == 1) continue;
        put(1, [&](int32_t value) {
          remainders |= value - nearest(value);
          return static_cast<int8_t>(value - nearest(value));
        });
      }
    }
    if (words_apart_)
      part_words({head + kHeadArrays * array_bytes, head + array_bytes / kLaneBytes * channel_bytes()}, lanes_);
    write(packed + flags_offset() + first / block_channels_, remainders != 0);
    for (int64_t i = 0; i < count; ++i)
      write_head(head + i * kLaneBytes, array_bytes, weights, data, first + i, static_cast<int32_t>(sums[i]));
  }
}

Packer::Packer(const GemmPacking& packing, const Weights& weights, ChannelData data, std::vector<Matrix> matrices,
               bool has_bias)
    : packing_(packing), weights_(weights), data_(std::move(data)), matrices_(std::move(matrices)) {
  name = "pack";
  parts = packing.panels() * std::ssize(matrices_);
  access.resize(has_bias ? 3 : 2);
  scratch_bytes = packing.scratch_bytes();
  nanoseconds = static_cast<double>(packing.bytes() * std::ssize(matrices_)) / 10;
}

void Packer::run(const Call& call) const {
  pack(call.operands[1].data, access.size() == 3 ? call.operands[2].data : nullptr, call.parts, call.operands[0].data,
       call.scratch);
}

void Packer::pack(const std::byte* weights, const std::byte* bias, Range share, std::byte* packed,
                  std::byte* scratch) const {
  for (int64_t part = share.first; part < share.end; ++part) {
    const int64_t index = part / packing_.panels();
    const Weights source{weights + matrices_[index].offset, weights_.dtype, weights_.channel_stride, weights_.k_stride,
                         bias};
    const int64_t panel = part % packing_.panels();
    packing_.pack(source, data_, matrices_[index].first_channel, panel,
                  packed + index * packing_.bytes() + packing_.offset_of(panel), scratch);
  }
}

}  // namespace dunnock::kernels
