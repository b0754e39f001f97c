// Selecting and sorting. It takes time in proportion to the length, whatever the data.
#include "kernels/vector/elements.hpp"
#include "kernels/vector/others.hpp"

namespace dunnock::kernels::DUNNOCK_LEVEL {
namespace {

/// Integers in the order of the numbers, with NaN as the greatest and one zero.
DUNNOCK_INLINE I key_of(F x) {
  const I bits = bits_of(x);
  const I sign = hn::BroadcastSignBit(bits);
  return hn::IfThenElse(hn::RebindMask(kInts, hn::IsNaN(x)), splat(INT32_MAX),
                        ((bits & splat(INT32_MAX)) ^ sign) - sign);
}
DUNNOCK_INLINE I key_of(I x) { return x; }

struct Entries {
  int32_t *keys, *positions;
};

/// Each entry goes to the place that counting those ahead of it gives. There is no branch to mispredict.
void sort_by_counting(Entries from, int64_t count, Entries to) {
  for (int64_t first = 0; first < count; first += kLanes) {
    const I keys = load<int32_t>(from.keys + first);
    const I own = hn::Iota(kInts, static_cast<int32_t>(first));
    I ahead = hn::Zero(kInts);
    for (int32_t i = 0; i < count; ++i) {
      const I other = splat(from.keys[i]);
      ahead -= hn::VecFromMask(kInts, hn::Or(other > keys, hn::And(other == keys, splat(i) < own)));
    }
    alignas(kVectorBytes) int32_t places[kLanes];
    store<int32_t>(ahead, places);
    for (int64_t i = 0; i < least(kLanes, count - first); ++i) {
      to.keys[places[i]] = from.keys[first + i];
      to.positions[places[i]] = from.positions[first + i];
    }
  }
}

/// A byte at a time, from the lowest. The entries go back and forth, and end where they began.
void sort_by_digits(Entries from, int64_t count, Entries spare) {
  constexpr int kDigits = 256;
  const auto digit = [](int32_t key, int pass) {
    return (static_cast<uint32_t>(key ^ INT32_MAX) >> (8 * pass)) % kDigits;
  };
  uint32_t starts[4][kDigits] = {};
  for (int64_t i = 0; i < count; ++i) {
    DUNNOCK_UNROLL
    for (int pass = 0; pass < 4; ++pass) ++starts[pass][digit(from.keys[i], pass)];
  }
  uint32_t totals[4] = {};
  for (int value = 0; value < kDigits; ++value) {
    DUNNOCK_UNROLL
    for (int pass = 0; pass < 4; ++pass) {
      totals[pass] += starts[pass][value];
      starts[pass][value] = totals[pass] - starts[pass][value];
    }
  }
  for (int pass = 0; pass < 4; ++pass) {
    const Entries in = pass % 2 == 0 ? from : spare;
    const Entries out = pass % 2 == 0 ? spare : from;
    for (int64_t i = 0; i < count; ++i) {
      const int32_t key = in.keys[i];
      const uint32_t place = starts[pass][digit(key, pass)]++;
      out.keys[place] = key;
      out.positions[place] = in.positions[i];
    }
  }
}

/// From the greatest key down, keeping equal ones in order. Returns whichever of the two has the result.
Entries sort(Entries entries, int64_t count, Entries spare) {
  constexpr int64_t kMostCounted = 24 + 6 * kLanes;
  count <= kMostCounted ? sort_by_counting(entries, count, spare) : sort_by_digits(entries, count, spare);
  return count <= kMostCounted ? spare : entries;
}

template <class T>
void top_k_of(const TopKCall call) {
  const int64_t room = call.length + kOverread;
  const Entries entries{call.scratch, call.scratch + room};
  const Entries spare{call.scratch + 2 * room, call.scratch + 3 * room};
  const I order = splat(call.largest ? 0 : -1);
  const auto keys_at = [&](int64_t i, auto some)
                           DUNNOCK_LAMBDA { return key_of(load<T>(call.data + i * sizeof(T), some)) ^ order; };

  // The line is dealt into groups. The k-th greatest of their maxima is a bound that few of the others reach.
  int32_t bound = INT32_MIN;
  if (const int64_t groups = (2 * call.k + kLanes - 1) / kLanes * kLanes; 2 * groups <= call.length) {
    for (int64_t i = 0; i < groups; i += kLanes) store<int32_t>(keys_at(i, Whole{}), entries.keys + i);
    for (int64_t i = groups, group = 0; i + kLanes <= call.length; i += kLanes) {
      store<int32_t>(hn::Max(load<int32_t>(entries.keys + group), keys_at(i, Whole{})), entries.keys + group);
      group = group + kLanes == groups ? 0 : group + kLanes;
    }
    bound = sort(entries, groups, spare).keys[call.k - 1];
  }
  // A bit for each that reaches it. Highway's Compress would copy its whole table for each vector.
  int64_t count = 0;
  for (int64_t first = 0; first < call.length; first += 64) {
    uint64_t kept = 0;
    for_each_vector(least(call.length - first, 64), [&](int64_t i, auto some) DUNNOCK_LAMBDA {
      const I keys = keys_at(first + i, some);
      store<int32_t>(keys, spare.keys + i);
      uint64_t bits = 0;
      hn::StoreMaskBits(kInts, hn::AndNot(keys < splat(bound), hn::FirstN(kInts, some)),
                        reinterpret_cast<uint8_t*>(&bits));
      kept |= bits << i;
    });
    for (; kept != 0; kept &= kept - 1, ++count) {
      const int i = __builtin_ctzll(kept);
      entries.keys[count] = spare.keys[i];
      entries.positions[count] = static_cast<int32_t>(first + i);
    }
  }
  const int32_t* sorted = sort(entries, count, spare).positions;
  for (int64_t i = 0; i < call.k; ++i) call.positions[i] = sorted[i];
}

void top_k(const TopKCall& call) {
  with_element(call.dtype, [&]<class T>(T) { top_k_of<T>(call); });
}

}  // namespace

void add_orders(Routines& routines) { routines.top_k = top_k; }

}  // namespace dunnock::kernels::DUNNOCK_LEVEL
