// Slices. Where only a run knows a start, the slice is a gather, so that one plan serves every start.
#include <algorithm>
#include <bit>

#include "import/tflite/operators/table.hpp"
#include "ops/indexing.hpp"
#include "ops/ordering.hpp"

namespace dunnock::import::tflite {
namespace {

/// `count` elements of an axis, `step` apart, from a scalar position.
Value take_from(Value x, int64_t axis, Value start, int64_t count, int64_t step = 1) {
  const Value offsets = ops::iota(x.graph(), count) * static_cast<double>(step);
  return ops::gather(x, offsets + start, axis);
}

Value positions(const Call& op, size_t i) { return ops::convert(ops::reshape(op.raw(i), {-1}), DType::i64); }

/// A size of -1 means all the rest.
Results slice(const Call& op) {
  Value x = op[0];
  const Shape shape = x.shape();
  const Shape sizes = op.dims(2, x.rank());
  if (op[1].constant() || std::ranges::contains(sizes, -1)) {
    const Shape starts = op.dims(1, x.rank());
    std::vector<ops::Range> ranges;
    for (size_t i = 0; i < shape.size(); ++i) {
      require(starts[i] >= 0 && starts[i] <= shape[i] && sizes[i] >= -1 && sizes[i] <= shape[i] - starts[i],
              "a slice of {} from {} does not fit {}", sizes, starts, shape);
      ranges.push_back({starts[i], sizes[i] < 0 ? shape[i] : starts[i] + sizes[i]});
    }
    return ops::slice(x, ranges);
  }
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t size = sizes[static_cast<size_t>(axis)];
    require(size >= 0 && size <= x.dim(axis), "a slice of {} does not fit {}", sizes, shape);
    if (size < x.dim(axis)) x = take_from(x, axis, ops::index(positions(op, 1), 0, axis), size);
  }
  return x;
}

/// Python's `x[begin:end:step]`, where a bit of each mask belongs to each entry of the three lists.
class StridedSlice {
 public:
  explicit StridedSlice(const Call& op)
      : op_(op),
        options_(op.options<fb::StridedSlice>()),
        steps_(op.dims(3)),
        fixed_(op[1].constant() && op[2].constant()) {
    require(op[1].elements() == op[3].elements() && op[2].elements() == op[3].elements(),
            "its begins, ends and strides differ in length");
    if (fixed_) begins_ = op.dims(1);
    if (fixed_) ends_ = op.dims(2);
  }

  Value apply(Value x) const {
    int64_t axes_named = 0;
    for (size_t i = 0; i < steps_.size(); ++i) {
      axes_named += in(options_.ellipsis_mask | options_.new_axis_mask, i) ? 0 : 1;
    }
    require(axes_named <= x.rank() && std::popcount(static_cast<uint32_t>(options_.ellipsis_mask)) <= 1,
            "it has more indices or ellipses than fit {}", x.shape());

    const int64_t skipped = x.rank() - axes_named;
    std::vector<ops::Range> ranges;
    Shape dropped;
    Shape added;
    for (size_t i = 0; i < steps_.size(); ++i) {
      const int64_t axis = std::ssize(ranges);
      if (in(options_.ellipsis_mask, i)) {
        ranges.resize(static_cast<size_t>(axis + skipped));
      } else if (in(options_.new_axis_mask, i)) {
        added.push_back(axis - std::ssize(dropped) + std::ssize(added));
      } else {
        require(steps_[i] != 0, "a stride is zero");
        if (in(options_.shrink_mask, i)) dropped.push_back(axis);
        const bool known = fixed_ || (in(options_.begin_mask, i) && in(options_.end_mask, i));
        ranges.push_back(known ? fixed_range(i, x.dim(axis)) : ops::Range());
        if (!known) x = take(i, x, axis);
      }
    }
    return ops::unsqueeze(ops::squeeze(ops::slice(x, ranges), dropped), added);
  }

 private:
  static bool in(int32_t mask, size_t entry) { return (static_cast<uint32_t>(mask) >> entry & 1U) != 0; }

  ops::Range fixed_range(size_t i, int64_t size) const {
    ops::Range range{.step = steps_[i]};
    if (!in(options_.begin_mask, i)) range.start = begins_[i];
    if (in(options_.shrink_mask, i)) {
      const auto position = static_cast<int64_t>(ops::wrap_axis(range.start.value_or(0), size));
      return {position, position + 1};
    }
    if (in(options_.end_mask, i)) return range;
    range.stop = ends_[i];
    if (options_.end_is_offset) {
      const int64_t start = std::clamp(range.start.value_or(steps_[i] > 0 ? 0 : -1), -size, size);
      const int64_t stop = (start < 0 ? start + size : start) + std::clamp(ends_[i], -size - 1, size);
      range.stop = stop < 0 ? -size - 1 : stop;
    }
    return range;
  }

  /// Entry i, where the bounds are only known at run time. The length is all that the plan depends on.
  Value take(size_t i, Value x, int64_t axis) const {
    const auto size = static_cast<double>(x.dim(axis));
    const auto entry = [&](size_t input) { return ops::index(positions(op_, input), 0, static_cast<int64_t>(i)); };
    const auto from_front = [&](Value at) { return ops::from_front(at, x.dim(axis)); };
    const bool forward = steps_[i] > 0 || in(options_.shrink_mask, i);
    const double first = forward ? 0 : size - 1;
    const double past = forward ? size : -1;
    const auto clipped = [&](Value at) { return ops::clamp(at, std::min(first, past), std::max(first, past)); };

    const Value begin = in(options_.begin_mask, i) ? ops::scalar(x.graph(), first, DType::i64) : entry(1);
    if (in(options_.shrink_mask, i)) return take_from(x, axis, begin, 1);
    const Value start = clipped(from_front(begin));
    Value stop = ops::scalar(x.graph(), past, DType::i64);
    if (!in(options_.end_mask, i)) stop = clipped(options_.end_is_offset ? start + entry(2) : from_front(entry(2)));
    const int64_t distance = ops::relu(forward ? stop - start : start - stop).ints()[0];
    const int64_t count = distance == 0 ? 0 : std::abs((distance - 1) / steps_[i]) + 1;
    return take_from(x, axis, start, count, steps_[i]);
  }

  const Call& op_;
  const fb::StridedSliceT& options_;
  Shape steps_;
  bool fixed_;
  Shape begins_, ends_;
};

}  // namespace

Rows slicing_operators() {
  return {
      {Code::DYNAMIC_UPDATE_SLICE,
       [](const Call& op) -> Results { return ops::update_slice(op[0], op[1], op.raw(2)); }},
      {Code::SLICE, slice},
      {Code::STRIDED_SLICE, [](const Call& op) -> Results { return StridedSlice(op).apply(op[0]); }},
  };
}

}  // namespace dunnock::import::tflite
