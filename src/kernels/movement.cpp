#include "kernels/movement.hpp"

#include <cstdlib>
#include <cstring>

#include "base/numbers.hpp"
#include "kernels/routines.hpp"
#include "kernels/space.hpp"

namespace dunnock::kernels {
namespace {

constexpr double kBytesPerNanosecond = 40;
constexpr double kNanosecondsPerPiece = 0.3;
/// Stepping from plane to plane costs about as much as copying this many elements.
constexpr int64_t kSmallestPlane = 32;

class Copy final : public Operator {
 public:
  Copy(const Kernels& kernels, const Shape& shape, const Shape& to_strides, const Shape& from_strides, int64_t size)
      : kernel_(kernels.routines->copy), space_(shape, {to_strides, from_strides}, {size, size}), size_(size) {
    space_.describe(*this);
    const auto last = [&] { return space_.shape().size() - 1; };
    if (last() > 1 && space_.stride(0, last()) == size && space_.stride(1, last()) == size) {
      size_ *= space_.shape().back();
      space_.pop_axis();
    }
    // The plane has the axis that the result is densest along, and the one that the source is.
    column_axis_ = densest(0, space_.shape().size());
    row_axis_ = densest(1, column_axis_);
    const Shape& dims = space_.shape();
    for (size_t axis = 1; axis < dims.size() && dims[row_axis_] * dims[column_axis_] < kSmallestPlane; ++axis) {
      if (axis != column_axis_ && dims[axis] > dims[row_axis_]) row_axis_ = axis;
    }
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (axis != row_axis_ && axis != column_axis_) outer_axis_ = axis;
    }
    name = space_.stride(1, row_axis_) == size && space_.shape()[row_axis_] > 1 ? "transpose" : "copy";
    const bool runs = space_.stride(0, column_axis_) == size_ && space_.stride(1, column_axis_) == size_;
    const auto bytes = static_cast<double>(shape.elements() * size);
    nanoseconds = bytes / kBytesPerNanosecond + (runs ? 0 : bytes / static_cast<double>(size_) * kNanosecondsPerPiece);
  }

  void run(const Call& call) const override {
    space_.for_each_box(call, std::array{row_axis_, column_axis_, outer_axis_},
                        [&](const Space::Pointers& at, auto box) {
                          const auto plane = [&](size_t i) {
                            return Plane{at[i], space_.stride(i, row_axis_), space_.stride(i, column_axis_)};
                          };
                          kernel_({plane(0), plane(1), box[0], box[1], size_, box[2], space_.stride(0, outer_axis_),
                                   space_.stride(1, outer_axis_)});
                        });
  }

 private:
  /// The axis along which an operand's stride is least, other than `taken`. Ties go to the later one.
  size_t densest(size_t operand, size_t taken) const {
    const auto key = [&](size_t axis) {
      const int64_t stride = std::abs(space_.stride(operand, axis));
      return std::tuple(axis == taken, space_.shape()[axis] == 1, stride == 0, stride);
    };
    size_t best = 0;
    for (size_t axis = 1; axis < space_.shape().size(); ++axis) best = key(axis) <= key(best) ? axis : best;
    return best;
  }

  void (*kernel_)(const CopyCall&);
  Space space_;
  int64_t size_;
  size_t row_axis_ = 0, column_axis_ = 1;
  size_t outer_axis_ = 0;  ///< If there is no third axis, it is one of those, and counts once.
};

class Gather final : public Operator {
 public:
  explicit Gather(const GatherSpec& spec) : spec_(spec), block_bytes_(spec.dims.elements() * spec.item_bytes) {
    name = "gather";
    rows = spec.batches * spec.outer * spec.picks;
    access = {{rows, spec.item_bytes, spec.item_bytes}, {}, {}};
    nanoseconds = static_cast<double>(rows) * (1 + static_cast<double>(spec.item_bytes) / kBytesPerNanosecond);
    efficient_rows = 256;
  }

  void run(const Call& call) const override {
    const auto with_size = [&](auto index) {
      if (spec_.item_bytes == 4) return pick(call, index, std::integral_constant<int64_t, 4>());
      if (spec_.item_bytes == 2) return pick(call, index, std::integral_constant<int64_t, 2>());
      if (spec_.item_bytes == 1) return pick(call, index, std::integral_constant<int64_t, 1>());
      pick(call, index, spec_.item_bytes);
    };
    spec_.index_type == DType::i32 ? with_size(int32_t{}) : with_size(int64_t{});
  }

 private:
  static constexpr int64_t kRun = 64;

  /// `checked_index` for a run of indices, in a form that the compiler does in vectors. False if any is out of range.
  static bool resolve(const int32_t* indices, int64_t dim, std::array<int32_t, kRun>& places) {
    if (!std::in_range<int32_t>(dim)) return false;
    const auto size = static_cast<int32_t>(dim);
    int32_t outside = 0;
    for (int64_t i = 0; i < kRun; ++i) {
      places[i] = indices[i] + (size & (indices[i] >> 31));
      outside |= places[i] | (places[i] >= size ? -1 : 0);
    }
    return outside >= 0;
  }

  template <class Index, class Size>
  void pick(const Call& call, Index /*type*/, Size size) const {
    const auto depth = static_cast<int64_t>(spec_.dims.size());
    std::byte* to = call.operands[0].row(call.rows.first, size);
    for (int64_t row = call.rows.first; row < call.rows.end;) {
      const int64_t block = row / spec_.picks;
      const std::byte* from = call.operands[1].data + block * block_bytes_;
      const auto* index = reinterpret_cast<const Index*>(call.operands[2].data) +
                          (block / spec_.outer * spec_.picks + row % spec_.picks) * depth;
      const int64_t end = std::min(call.rows.end, (block + 1) * spec_.picks);
      if (depth == 1) {
        const int64_t dim = spec_.dims[0];
        if constexpr (sizeof(Index) == sizeof(int32_t)) {
          std::array<int32_t, kRun> places;
          for (; row + kRun <= end && resolve(index, dim, places); row += kRun, index += kRun, to += kRun * size) {
#pragma GCC unroll 8
            for (int64_t i = 0; i < kRun; ++i) std::memcpy(to + i * size, from + int64_t{places[i]} * size, size);
          }
        }
#pragma GCC unroll 4
        for (; row < end; ++row, ++index, to += size) std::memcpy(to, from + checked_index(*index, dim) * size, size);
      }
      for (; row < end; ++row, to += size) {
        int64_t position = 0;
        for (const int64_t dim : spec_.dims) position = position * dim + checked_index(*index++, dim);
        std::memcpy(to, from + position * size, size);
      }
    }
  }

  GatherSpec spec_;
  int64_t block_bytes_;
};

}  // namespace

std::unique_ptr<Operator> make_copy(const Kernels& kernels, const Shape& shape, const Shape& to_strides,
                                    const Shape& from_strides, size_t element_size) {
  return std::make_unique<Copy>(kernels, shape, to_strides, from_strides, static_cast<int64_t>(element_size));
}

std::unique_ptr<Operator> make_gather(const GatherSpec& spec) { return std::make_unique<Gather>(spec); }

}  // namespace dunnock::kernels
