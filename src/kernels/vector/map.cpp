// The interpreter of elementwise programs. MapCall has its contract.
//
// The accumulator is many vectors, so that choosing the next step costs less than the step does, and nothing goes
// through memory between steps.
#include <utility>

#include "base/numbers.hpp"
#include "kernels/vector/elements.hpp"
#include "kernels/vector/others.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

/// Half of the registers.
constexpr int kLongRun = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SCALAR ? 8 : 16;
constexpr int kShortRun = 4;
static_assert(kLongRun * kLanes <= kMapRun);
/// The columns of rows are done in up to three passes, and this many elements stay in the cache between them.
constexpr int64_t kCachedElements = 2048;

/// kVectors whole vectors; or one, with `some` lanes.
template <int kVectors, class Count>
struct Accumulator {
  F v[kVectors];
  Count some;

  template <class Function>
  DUNNOCK_INLINE void each(Function f) {
    DUNNOCK_UNROLL
    for (int i = 0; i < kVectors; ++i) v[i] = f(v[i], i * kLanes);
  }

  /// Each vector becomes `f(itself, the one that is stored as T)`.
  template <class T, class Function>
  DUNNOCK_INLINE void combine(const std::byte* from, const Scaling& scaling, Function f) {
    const F scale = splat(scaling.scale);
    const I zero_point = splat(scaling.zero_point);
    each([&](F x, int64_t i) DUNNOCK_LAMBDA {
      const std::byte* at = from + i * sizeof(T);
      if constexpr (std::is_integral_v<T>) {
        return f(x, as_floats(load<T>(at, some) - zero_point) * scale);
      } else {
        return f(x, load<float>(at, some));
      }
    });
  }

  DUNNOCK_INLINE void store_lanes(std::byte* to) const {
    DUNNOCK_UNROLL
    for (int i = 0; i < kVectors; ++i) store<float>(v[i], to + i * kVectorBytes, some);
  }

  template <class T, bool kTame = false>
  DUNNOCK_INLINE void quantize(std::byte* to, const MapStep& step) const {
    const Rounder rounder(step.rounding);
    if constexpr (sizeof(T) == 1 && kVectors % 4 == 0) {
      if constexpr (!kTame) {
        if (step.tame) return quantize<T, true>(to, step);
      }
      const int32_t zero = step.rounding.zero_point;
      DUNNOCK_UNROLL
      for (int i = 0; i < kVectors; i += 4)
        store<int32_t>(to_bytes<T, kTame>(rounder, v[i], v[i + 1], v[i + 2], v[i + 3], zero), to + i * kLanes);
    } else {
      DUNNOCK_UNROLL
      for (int i = 0; i < kVectors; ++i) store<T>(rounder.stored(v[i]), to + i * kLanes * sizeof(T), some);
    }
  }

  DUNNOCK_INLINE void round_trip(const Rounding& rounding, float scale) {
    const Rounder rounder(rounding);
    const F unit = splat(scale);
    each([&](F x, int64_t) DUNNOCK_LAMBDA { return as_floats(rounder.steps(x * rounder.factor)) * unit; });
  }

  template <class Function>
  DUNNOCK_INLINE void combine_one(const std::byte* from, Function f) {
    const F y = bits_as_floats(splat(*reinterpret_cast<const int32_t*>(from)));
    each([&](F x, int64_t) DUNNOCK_LAMBDA { return f(x, y); });
  }
};

DUNNOCK_INLINE F without_nan(F x) { return hn::IfThenZeroElse(hn::IsNaN(x), x); }

DUNNOCK_INLINE F to_int(F x) {
#if HWY_TARGET == HWY_SCALAR
  return bits_as_floats(splat(saturate<int32_t>(x.raw)));
#else
  return bits_as_floats(hn::ConvertTo(kInts, without_nan(x)));
#endif
}

/// One step. `address(i)` is where the run is in the step's slot i.
template <int kVectors, class Count, class Address>
DUNNOCK_INLINE void execute(MapOp op, const MapStep& step, Accumulator<kVectors, Count>& acc, Address address) {
  constexpr auto kTake = [](F, F y) DUNNOCK_LAMBDA { return y; };
  std::byte* const place = address(0);
#define DUNNOCK_UNARY(name, ...) \
  case MapOp::name: return acc.each([&](F x, int64_t) DUNNOCK_LAMBDA { return __VA_ARGS__; })
#define DUNNOCK_FORM(name, form, T, ...)    \
  case in_form(MapOp::name, MapForm::form): \
    return acc.template combine<T>(place, step.scaling, [](F x, F y) DUNNOCK_LAMBDA { return __VA_ARGS__; })
#define DUNNOCK_BINARY(name, ...)                \
  DUNNOCK_FORM(name, lanes, float, __VA_ARGS__); \
  case in_form(MapOp::name, MapForm::one):       \
    return acc.combine_one(place, [](F x, F y) DUNNOCK_LAMBDA { return __VA_ARGS__; })
#define DUNNOCK_WITH_BYTES(name, ...)           \
  DUNNOCK_BINARY(name, __VA_ARGS__);            \
  DUNNOCK_FORM(name, u8, uint8_t, __VA_ARGS__); \
  DUNNOCK_FORM(name, i8, int8_t, __VA_ARGS__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wswitch"  // the other forms have no names
  switch (op) {
    DUNNOCK_UNARY(clamp, bound(x, splat(step.rounding.lo), splat(step.rounding.hi)));
    DUNNOCK_UNARY(square, x * x);
    DUNNOCK_UNARY(round, rounded(x));
    DUNNOCK_UNARY(truncate, hn::Trunc(without_nan(x)));
    DUNNOCK_UNARY(to_float, as_floats(bits_of(x)));
    DUNNOCK_UNARY(to_int, to_int(x));
    DUNNOCK_UNARY(nonzero, truth(hn::Not(x == hn::Zero(kFloats))));
    DUNNOCK_WITH_BYTES(add, x + y);
    DUNNOCK_WITH_BYTES(sub, x - y);
    DUNNOCK_WITH_BYTES(mul, x * y);
    DUNNOCK_BINARY(div, x / y);
    DUNNOCK_BINARY(min, lesser_of(x, y));
    DUNNOCK_BINARY(max, greater_of(x, y));
    DUNNOCK_BINARY(prelu, hn::IfThenElse(x < hn::Zero(kFloats), x * y, x));
    DUNNOCK_BINARY(less, truth(x < y));
    DUNNOCK_BINARY(add_ints, bits_as_floats(bits_of(x) + bits_of(y)));
    DUNNOCK_BINARY(sub_ints, bits_as_floats(bits_of(x) - bits_of(y)));
    DUNNOCK_BINARY(mul_ints, bits_as_floats(bits_of(x) * bits_of(y)));
    DUNNOCK_BINARY(equal_ints, truth(bits_of(x) == bits_of(y)));
    case MapOp::load: return acc.template combine<float>(place, step.scaling, kTake);
    case MapOp::load_one: return acc.combine_one(place, kTake);
    case MapOp::load_u8: return acc.template combine<uint8_t>(place, step.scaling, kTake);
    case MapOp::load_i8: return acc.template combine<int8_t>(place, step.scaling, kTake);
    case MapOp::load_i16: return acc.template combine<int16_t>(place, step.scaling, kTake);
    case MapOp::store: return acc.store_lanes(place);
    case MapOp::store_u8: return acc.template quantize<uint8_t>(place, step);
    case MapOp::store_i8: return acc.template quantize<int8_t>(place, step);
    case MapOp::store_i16: return acc.template quantize<int16_t>(place, step);
    case MapOp::round_trip: return acc.round_trip(step.rounding, step.scaling.scale);
    case MapOp::call:
    case MapOp::call_ints: {
      std::byte* const result = address(3);
      apply_step(step, place, address(1), address(2), kVectors * acc.some, result);
      return acc.each([&](F, int64_t i) DUNNOCK_LAMBDA { return load<float>(result + i * kLaneBytes, acc.some); });
    }
    default: std::unreachable();
  }
#pragma GCC diagnostic pop
#undef DUNNOCK_WITH_BYTES
#undef DUNNOCK_BINARY
#undef DUNNOCK_FORM
#undef DUNNOCK_UNARY
}

struct Span {
  int64_t first, end;
};

/// Calls `program(accumulator, address)` for each run that starts within `columns`. `address(slot)` is where it is.
template <int kVectors, class Count, class Program>
DUNNOCK_INLINE void for_each_run(Span rows, Span columns, int64_t period, Count some, Program program) {
  constexpr int64_t kRun = kVectors * kLanes;
  const int64_t advance = period == 0 ? 0 : kRun % period;
  Accumulator<kVectors, Count> acc{{}, some};
  for (int64_t row = rows.first; row < rows.end; ++row) {
    int64_t phase = period == 0 ? 0 : columns.first % period;
    for (int64_t next = columns.first; next < columns.end; next += kRun) {
      const int64_t at = kVectors == kShortRun ? least(next, columns.end - kRun) : next;
      program(acc, [&](const MapSlot& slot) DUNNOCK_LAMBDA {
        return slot.data + row * slot.row_stride + (period != 0 && slot.periodic ? phase : at) * slot.step;
      });
      phase += advance;
      phase -= phase >= period ? period : 0;
    }
  }
}

template <int kVectors, class Count>
[[gnu::noinline]] void interpret(const MapCall& call, Span rows, Span columns, Count some) {
  for_each_run<kVectors>(rows, columns, call.period, some, [&](auto& acc, auto address) DUNNOCK_LAMBDA {
    for (const MapStep* step = call.first; step != call.end; ++step)
      execute(step->op, *step, acc, [&](int i) DUNNOCK_LAMBDA { return address(call.slots[step->slots[i]]); });
  });
}

/// The same in short runs, for a program whose steps are known.
template <MapOp... kOps>
void run_compiled(const MapCall& call, Span rows, Span columns) {
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) DUNNOCK_LAMBDA {
    const MapStep steps[] = {call.first[kIndex]...};  // copies, which the stores cannot change
    const MapSlot slots[] = {call.slots[steps[kIndex].slots[0]]...};
    const auto run = [&](int64_t period) DUNNOCK_LAMBDA {
      for_each_run<kShortRun>(rows, columns, period, Whole{}, [&](auto& acc, auto address) DUNNOCK_LAMBDA {
        (execute(kOps, steps[kIndex], acc, [&](int) DUNNOCK_LAMBDA { return address(slots[kIndex]); }), ...);
      });
    };
    call.period == 0 ? run(0) : run(call.period);  // the first has much simpler addresses
  }(std::make_index_sequence<sizeof...(kOps)>());
}

using Runner = void (*)(const MapCall&, Span rows, Span columns);

struct Compiled {
  uint32_t key;  ///< A byte for each step, from the first down.
  Runner run;
};

constexpr uint32_t with_step(uint32_t key, MapOp op) { return key << 8U | (static_cast<uint32_t>(op) + 1); }

template <MapOp... kOps>
constexpr Compiled compiled() {
  uint32_t key = 0;
  ((key = with_step(key, kOps)), ...);
  return {key, run_compiled<kOps...>};
}

/// The commonest programs do so little that even their few choices of the next step would show.
Runner find_compiled(const MapStep* first, const MapStep* end) {
  using enum MapOp;
  constexpr auto kLoadBytes = std::is_signed_v<Byte> ? load_i8 : load_u8;
  constexpr auto kStoreBytes = std::is_signed_v<Byte> ? store_i8 : store_u8;
  static constexpr Compiled kPrograms[] = {
      compiled<load, add, store>(),
      compiled<load, mul, store>(),
      compiled<load, in_form(add, MapForm::one), store>(),
      compiled<load, in_form(mul, MapForm::one), store>(),
      compiled<load, sub, store>(),
      compiled<load, in_form(sub, MapForm::one), store>(),
      compiled<load, mul, add, store>(),
      compiled<load, in_form(mul, MapForm::one), in_form(add, MapForm::one), store>(),
      compiled<load, sub, square, store>(),
      compiled<load, prelu, store>(),
      compiled<load, clamp, store>(),
      compiled<load, to_int, store>(),
      compiled<load, store_u8>(),
      compiled<load, store_i8>(),
      compiled<load, store_i16>(),
      compiled<load, add_ints, store>(),
      compiled<load, less, store_u8>(),
      compiled<load_u8, store>(),
      compiled<load_i8, store>(),
      compiled<kLoadBytes, mul, kStoreBytes>(),
      compiled<load_u8, in_form(add, MapForm::u8), store_u8>(),
      compiled<load_i8, in_form(add, MapForm::i8), store_i8>(),
  };
  if (end - first > static_cast<int>(sizeof(Compiled::key))) return nullptr;
  uint32_t key = 0;
  for (const MapStep* step = first; step != end; ++step) key = with_step(key, step->op);
  for (const Compiled& program : kPrograms) {
    if (program.key == key) return program.run;
  }
  return nullptr;
}

/// Long runs, then short ones. The last of those reaches back over what is done: in the same pass along each row,
/// unless that would lose the place in a pattern.
void map(const MapCall& call) {
  constexpr int64_t kLong = kLongRun * kLanes;
  constexpr int64_t kShort = kShortRun * kLanes;
  const int64_t count = call.columns;
  const Runner known = count < kShort ? nullptr : find_compiled(call.first, call.end);
  const Runner short_runs = known ? known : [](const MapCall& same, Span rows, Span columns) {
    interpret<kShortRun>(same, rows, columns, Whole{});
  };
  const int64_t long_end = known ? 0 : count / kLong * kLong;
  const int64_t short_end = call.period == 0 && count >= kShort ? count : count / kShort * kShort;
  const int64_t height = call.rows == 1 ? 1 : most(kCachedElements / count, 1);
  for (int64_t row = 0; row < call.rows; row += height) {
    const Span rows{row, least(row + height, call.rows)};
    if (long_end > 0) interpret<kLongRun>(call, rows, {0, long_end}, Whole{});
    if (short_end > long_end) short_runs(call, rows, {long_end, short_end});
    if (short_end > 0 && short_end < count) short_runs(call, rows, {count - kShort, count});
    for (int64_t at = 0; at < count && short_end == 0; at += kLanes)
      interpret<1>(call, rows, {at, at + 1}, least(kLanes, count - at));
  }
}

}  // namespace

void add_map(Routines& routines) { routines.map = map; }

}  // namespace dunnock::kernels::DUNNOCK_LEVEL
