// What every CPU operator looks like to whoever schedules it.
//
// An operator is made for fixed shapes and strides. It computes any range of its result's rows, for any range of its
// parts, and says which input rows that needs. Threads share out those ranges, and chains of operators run a band of
// rows at a time through ring buffers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/window.hpp"
#include "kernels/table.hpp"

namespace dunnock::kernels {

struct Range {
  int64_t first = 0, end = 0;

  int64_t size() const { return end - first; }
};

/// Where a tensor is. In a ring, row `origin` is at the start, and the rows wrap round after `ring` of them.
struct Operand {
  std::byte* data = nullptr;
  uint32_t origin = 0, ring = 0;

  std::byte* row(int64_t index, int64_t stride) const {
    return data + (ring == 0 ? index : (static_cast<uint32_t>(index) - origin) % ring) * stride;
  }
  /// How many rows lie evenly spaced from this one on.
  int64_t rows_from(int64_t index) const {
    return ring == 0 ? INT64_MAX : ring - (static_cast<uint32_t>(index) - origin) % ring;
  }
};

/// How an operator goes through one operand.
struct Access {
  int64_t rows = 0;    ///< 0 if not by rows: it may need any of it at any time.
  int64_t stride = 0;  ///< From row to row.
  int64_t bytes = 0;   ///< From the start of a row to the end of what it touches there.
  /// It finds each row for itself, as `input_rows` says. Otherwise it takes row for row, and a call never spans the
  /// place where a ring wraps.
  bool windowed = false;
  bool overreads = false;  ///< It may read kOverread bytes past the end.
};

/// Operand 0 is the result.
struct Call {
  Range rows, parts;
  const Operand* operands;
  std::byte* scratch;
};

constexpr size_t kMostOperands = 10;

/// [batch, height, width, channels], with dense channels and evenly spaced rows throughout the batch.
struct Image {
  DType dtype = DType::f32;
  int64_t batch = 1, height = 1, width = 1, channels = 1;
  int64_t row_stride = 0, pixel_stride = 0;
  /// Not 0 if the channels are not dense after all, but this far apart. Few operators take that.
  int64_t plane_stride = 0;

  int64_t rows() const { return batch * height; }
  int64_t element_size() const { return static_cast<int64_t>(size_of(dtype)); }
  int64_t pixel_bytes() const { return channels * element_size(); }
  /// Whether the pixels are evenly spaced across the ends of rows too.
  bool is_uniform() const { return row_stride == width * pixel_stride; }
  Access access() const {
    return {plane_stride == 0 ? rows() : 0, row_stride, (width - 1) * pixel_stride + pixel_bytes()};
  }
};

class Operator {
 public:
  virtual ~Operator() = default;

  virtual void run(const Call& call) const = 0;
  /// The rows of a windowed operand that a range of the result needs. Both ends rise with the range's.
  virtual Range input_rows(Range range) const { return range; }

  std::string name;
  int64_t rows = 1;
  int64_t parts = 1;  ///< Such as blocks of channels. Each has about the same work.
  std::vector<Access> access;
  size_t scratch_bytes = 0;

  // Estimates, which only steer the schedule.
  double nanoseconds = 0;      ///< For all of it, on one thread, with everything in cache.
  int64_t weight_bytes = 0;    ///< What every call reads again, whatever its rows; each part reads its own share.
  int64_t efficient_rows = 1;  ///< Fewer rows in a call than this waste some of the work.
  int64_t tile_rows = 1;       ///< A call takes as long as for a multiple of this.
};

/// How many times as long a thread waits for what is beyond its own caches, when this many threads want that at once.
double crowding(int64_t threads);

/// The input rows under the windows of a range of output rows, over a whole batch.
Range window_rows(const Window& window, PadMode padding, int64_t input_height, int64_t output_height, Range range);

}  // namespace dunnock::kernels
