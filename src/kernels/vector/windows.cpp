// Pooling and bilinear resizing.
#include "kernels/vector/elements.hpp"
#include "kernels/vector/others.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

/// Goes through the boxes of a call in vectors of `Pool::kChannels`, several at a time. `Pool` has `start()`,
/// `add(total, address, channels)` and `finish(total, address, channels)`.
template <class Pool>
class Boxes {
 public:
  DUNNOCK_INLINE Boxes(const PoolCall& call, const Pool& pool, int64_t in_size, int64_t out_size)
      : call_(call), pool_(pool), in_size_(in_size), out_size_(out_size) {
    // Neighbouring boxes that are one pixel apart are like more channels of one box.
    if (call_.output_step == call_.channels * in_size && call_.result_step == call_.channels * out_size) {
      call_.channels *= call_.outputs;
      call_.outputs = 1;
    }
  }

  DUNNOCK_INLINE void run() const {
    constexpr std::integral_constant<int64_t, kChannels> kFull;
    const int64_t whole = call_.channels / kChannels * kChannels;
    const int64_t rest = call_.channels - whole;
    int64_t x = 0;
    for (; x + kAtOnce <= call_.outputs; x += kAtOnce) {
      for (int64_t c = 0; c < whole; c += kChannels) fold<kAtOnce>(x, c, call_.output_step, call_.result_step, kFull);
      // The last channels reach back over others, if there are enough.
      if (rest > 0 && whole > 0) {
        fold<kAtOnce>(x, call_.channels - kChannels, call_.output_step, call_.result_step, kFull);
      } else if (rest > 0) {
        fold<kAtOnce>(x, 0, call_.output_step, call_.result_step, rest);
      }
    }
    for (; x < call_.outputs; ++x) {
      int64_t c = 0;
      for (; c + kAtOnce * kChannels <= whole; c += kAtOnce * kChannels)
        fold<kAtOnce>(x, c, kChannels * in_size_, kChannels * out_size_, kFull);
      for (; c < whole; c += kChannels) fold<1>(x, c, 0, 0, kFull);
      if (rest > 0) fold<1>(x, whole, 0, 0, rest);
    }
  }

 private:
  static constexpr int64_t kChannels = Pool::kChannels;
  static constexpr int kAtOnce = 4;

  template <int kCount, class Count>
  DUNNOCK_INLINE void fold(int64_t x, int64_t channel, int64_t in_step, int64_t out_step, Count some) const {
    decltype(pool_.start()) totals[kCount];
    DUNNOCK_UNROLL
    for (auto& total : totals) total = pool_.start();
    for (int64_t line = 0; line < call_.line_count; ++line) {
      const std::byte* at = call_.lines[line] + x * call_.output_step + channel * in_size_;
      for (int64_t tap = 0; tap < call_.taps; ++tap, at += call_.tap_step) {
        DUNNOCK_UNROLL
        for (int i = 0; i < kCount; ++i) totals[i] = pool_.add(totals[i], at + i * in_step, some);
      }
    }
    DUNNOCK_UNROLL
    for (int i = 0; i < kCount; ++i)
      pool_.finish(totals[i], call_.result + x * call_.result_step + channel * out_size_ + i * out_step, some);
  }

  PoolCall call_;  // a copy, which the stores cannot change
  Pool pool_;
  int64_t in_size_, out_size_;
};

/// Integers need no widening for this, so a vector takes two or four times the channels.
template <class T>
struct Maximum {
  static constexpr hn::ScalableTag<T> kTag{};
  using V = hn::Vec<hn::ScalableTag<T>>;
  static constexpr int64_t kChannels = hn::MaxLanes(kTag);

  DUNNOCK_INLINE V start() const { return hn::Set(kTag, lowest<T>()); }
  template <class Count>
  DUNNOCK_INLINE V add(V total, const std::byte* from, Count some) const {
    return greater_of(total, load_packed<T>(from, some));
  }
  template <class Count>
  DUNNOCK_INLINE void finish(V total, std::byte* to, Count some) const {
    store_packed<T>(total, to, some);
  }
};

template <class T, class Result>
struct Sum {
  static constexpr int64_t kChannels = kLanes;
  Rounder rounder;
  LaneOf<T> first;

  DUNNOCK_INLINE auto start() const { return splat(first); }
  template <class V, class Count>
  DUNNOCK_INLINE V add(V total, const std::byte* from, Count some) const {
    return total + load<T>(from, some);
  }
  template <class V, class Count>
  DUNNOCK_INLINE void finish(V total, std::byte* to, Count some) const {
    if constexpr (std::is_floating_point_v<Result>) {
      store<float>(as_floats(total) * rounder.factor, to, some);
    } else {
      store<Result>(rounder.stored(as_floats(total)), to, some);
    }
  }
};

template <class T, class Result>
[[gnu::noinline]] void sum_boxes(const PoolCall& call) {
  const Sum<T, Result> sum{Rounder(call.rounding), static_cast<LaneOf<T>>(-call.offset)};
  Boxes(call, sum, sizeof(T), sizeof(Result)).run();
}

void max_pool(const PoolCall& call) {
  const auto run = [&]<class T>(T) { Boxes(call, Maximum<T>{}, sizeof(T), sizeof(T)).run(); };
  call.dtype == DType::f32 ? run(float{}) : with_narrow_integer(call.dtype, run);
}

void sum_pool(const PoolCall& call) {
  if (call.dtype == DType::f32) return sum_boxes<float, float>(call);
  with_narrow_integer(call.dtype, [&]<class T>(T) {
    call.result_dtype == DType::f32 ? sum_boxes<T, float>(call) : sum_boxes<T, T>(call);
  });
}

// With no fused multiply-add, so that a quantized resize gives the same bits on every level.
DUNNOCK_INLINE F blend(F from, F to, F weight) { return from * (splat(1.0F) - weight) + to * weight; }

void blend_lines(const float* top, const float* bottom, float weight, int64_t count, float* out) {
  for_each_vector(count, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
    store<float>(blend(load<float>(top + i, some), load<float>(bottom + i, some), splat(weight)), out + i, some);
  });
}

void blend_columns(const float* line, const ColumnTap* taps, int64_t count, int64_t channels, float* out,
                   int64_t step) {
  // Dense pixels are stored in whole vectors, as long as later ones cover what that spoils.
  const int64_t whole = (channels + kLanes - 1) / kLanes * kLanes;
  const int64_t covered = step == channels ? count - (whole - 1) / step : 0;
  for (int64_t x = 0; x < count; ++x) {
    const ColumnTap tap = taps[x];
    const F weight = splat(tap.weight);
    for_each_vector(x < covered ? whole : channels, [&](int64_t c, auto some) DUNNOCK_LAMBDA {
      const F left = load<float>(line + tap.left + c);
      store<float>(tap.weight == 0 ? left : blend(left, load<float>(line + tap.right + c), weight), out + x * step + c,
                   some);
    });
  }
}

void blend_elements(const float* line, const ElementTaps& shared, float* out) {
  const ElementTaps taps = shared;
  for_each_vector(taps.count, [&](int64_t i, auto some) DUNNOCK_LAMBDA {
    const float* from = line + taps.starts[i / kLanes];
    const auto lanes = hn::IndicesFromVec(kFloats, load<int32_t>(taps.lanes + i, some));
    const F weight = load<float>(taps.weights + i, some);
    const F left = hn::TableLookupLanes(load<float>(from), lanes);
    const F right = hn::TableLookupLanes(load<float>(from + taps.channels), lanes);
    store<float>(hn::IfThenElse(weight == hn::Zero(kFloats), left, blend(left, right, weight)), out + i, some);
  });
}

}  // namespace

void add_windows(Routines& routines) {
  routines.max_pool = max_pool;
  routines.sum_pool = sum_pool;
  routines.blend_lines = blend_lines;
  routines.blend_columns = blend_columns;
  routines.blend_elements = blend_elements;
}

}  // namespace dunnock::kernels::DUNNOCK_LEVEL
