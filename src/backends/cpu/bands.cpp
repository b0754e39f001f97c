// Works out, ahead of time, every call that one strip of a group takes.
#include <algorithm>

#include "backends/cpu/schedule.hpp"

namespace dunnock::cpu {
namespace {

using kernels::Range;

/// Demand drives it: to make a band of its rows, a step first has its operands made as far as that needs.
class Walker {
 public:
  Walker(const Steps& steps, const Group& group, Range strip)
      : steps_(steps), group_(group), left_(group.last - group.first + 1) {
    left(group.last) = strip;
    for (size_t step = group.last; step-- > group.first;) {
      const int32_t storage = result_of(step);
      Range& rows = left(step) = {op(step).rows, 0};
      for_each_read(storage, [&](size_t reader, size_t operand) {
        const Range needed = rows_needed(steps.list[reader], operand, left(reader));
        rows = {std::min(rows.first, needed.first), std::max(rows.end, needed.end)};
      });
      if (ring_of(storage) == nullptr) bands_.rings.push_back({storage, rows.first, 1});
    }
  }

  Bands run() {
    make(group_.last, left(group_.last).end);
    split_at_wraps();
    return std::move(bands_);
  }

 private:
  const kernels::Operator& op(size_t step) const { return *steps_.list[step].op; }
  int32_t result_of(size_t step) const { return steps_.list[step].operands[0].storage; }
  /// The rows that a step has yet to make.
  Range& left(size_t step) { return left_[step - group_.first]; }

  Bands::Ring* ring_of(int32_t storage) {
    const auto found = std::ranges::find(bands_.rings, storage, &Bands::Ring::storage);
    return found == bands_.rings.end() ? nullptr : &*found;
  }

  template <class F>
  void for_each_read(int32_t storage, F f) {
    for (size_t step = group_.first; step <= group_.last; ++step) {
      const std::vector<Binding>& operands = steps_.list[step].operands;
      for (size_t i = 1; i < operands.size(); ++i) {
        if (operands[i].storage == storage) f(step, i);
      }
    }
  }

  void make(size_t step, int64_t end) {
    const int64_t band = group_.whole_strips ? op(step).rows : band_rows(op(step));
    for (Range& rest = left(step); rest.first < end;) {
      // What is asked for comes in one call, unless it is several bands. A short last band joins the one before.
      const int64_t asked = round_up(end - rest.first, op(step).efficient_rows);
      const int64_t count = asked > 2 * band ? band : std::max(asked, band);
      const Range rows{rest.first, 2 * (rest.size() - count) < band ? rest.end : rest.first + count};
      const Step& current = steps_.list[step];
      for (size_t i = 1; i < current.operands.size(); ++i) {
        for (size_t writer = group_.first; writer < step; ++writer) {
          if (result_of(writer) == current.operands[i].storage) make(writer, rows_needed(current, i, rows).end);
        }
      }
      if (step < group_.last) make_room(result_of(step), rows);
      bands_.calls.push_back({step, rows});
      rest.first = rows.end;
    }
  }

  /// The ring must hold these rows, and all that a reader has still to see.
  void make_room(int32_t storage, Range rows) {
    int64_t oldest = rows.first;
    for_each_read(storage, [&](size_t reader, size_t operand) {
      if (left(reader).size() > 0)
        oldest = std::min(oldest, rows_needed(steps_.list[reader], operand, left(reader)).first);
    });
    for (size_t writer = group_.first; writer < group_.last; ++writer) {
      if (result_of(writer) == storage) oldest = std::min(oldest, left(writer).first);
    }
    Bands::Ring& ring = *ring_of(storage);
    ring.rows = std::max(ring.rows, rows.end - oldest);
  }

  void split_at_wraps() {
    std::vector<Bands::Call> calls;
    for (auto [step, rows] : bands_.calls) {
      const Step& current = steps_.list[step];
      while (rows.size() > 0) {
        int64_t end = rows.end;
        for (size_t i = 0; i < current.operands.size(); ++i) {
          const Bands::Ring* ring = current.op->access[i].windowed ? nullptr : ring_of(current.operands[i].storage);
          if (ring != nullptr) end = std::min(end, rows.first + ring->rows - (rows.first - ring->origin) % ring->rows);
        }
        calls.push_back({step, {std::exchange(rows.first, end), end}});
      }
    }
    bands_.calls = std::move(calls);
  }

  const Steps& steps_;
  const Group& group_;
  std::vector<Range> left_;
  Bands bands_;
};

}  // namespace

Bands walk_bands(const Steps& steps, const Group& group, kernels::Range strip) {
  if (group.first == group.last) return {{{group.last, strip}}, {}};
  return Walker(steps, group, strip).run();
}

}  // namespace dunnock::cpu
