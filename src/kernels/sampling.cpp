#include "kernels/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/numbers.hpp"
#include "kernels/routines.hpp"

namespace dunnock::kernels {
namespace {

void describe(Operator& op, const Image& result, const Image& input) {
  op.rows = result.rows();
  op.access = {result.access(), input.access()};
  op.access[1].windowed = true;
}

class Pool final : public Operator {
 public:
  Pool(const Kernels& kernels, PoolSpec spec)
      : kernel_(spec.factors.empty() ? kernels.routines->max_pool : kernels.routines->sum_pool),
        spec_(std::move(spec)) {
    describe(*this, spec_.result, spec_.input);
    name = spec_.factors.empty() ? "max pool" : "mean pool";
    scratch_bytes = std::min(spec_.window[0].size, spec_.input.height) * sizeof(void*);
    for (int64_t x = 0; x < spec_.result.width; ++x) {
      const Reach reach = reach_of(1, x, spec_.input.width);
      if (runs_.empty() || runs_.back().reach != reach) runs_.push_back({x, 0, reach});
      ++runs_.back().outputs;
    }
    nanoseconds = static_cast<double>(rows * spec_.result.width * round_up(spec_.input.channels, kernels.lanes)) *
                  (4 + 2 * static_cast<double>(spec_.window[0].size) * static_cast<double>(spec_.window[1].size)) /
                  kernels.float_rate;
  }

  Range input_rows(Range range) const override {
    return window_rows(spec_.window[0], PadMode::constant, spec_.input.height, spec_.result.height, range);
  }

  void run(const Call& call) const override {
    const auto& [down, across] = spec_.window;
    const Image& input = spec_.input;
    auto* lines = reinterpret_cast<const std::byte**>(call.scratch);
    PoolCall pool{.lines = lines,
                  .tap_step = across.dilation * input.pixel_stride,
                  .output_step = across.stride * input.pixel_stride,
                  .channels = input.channels,
                  .dtype = input.dtype,
                  .result_step = spec_.result.pixel_stride,
                  .result_dtype = spec_.result.dtype,
                  .rounding = spec_.rounding};
    for (int64_t row = call.rows.first; row < call.rows.end; ++row) {
      const int64_t y = row % spec_.result.height;
      const int64_t image_start = row / spec_.result.height * input.height;
      const Reach rows_reached = reach_of(0, y, input.height);
      for (const Run& run : runs_) {
        pool.taps = run.reach.taps;
        pool.line_count = pool.taps > 0 ? rows_reached.taps : 0;
        for (int64_t i = 0; i < pool.line_count; ++i) {
          lines[i] = call.operands[1].row(image_start + down.position(y, rows_reached.first + i), input.row_stride) +
                     across.position(run.x, run.reach.first) * input.pixel_stride;
        }
        pool.outputs = run.outputs;
        pool.result = call.operands[0].row(row, spec_.result.row_stride) + run.x * pool.result_step;
        pool.offset = static_cast<int32_t>(pool.line_count * pool.taps * spec_.input_zero_point);
        if (!spec_.factors.empty()) pool.rounding.factor = spec_.factors[rows_reached.counted * run.reach.counted];
        kernel_(pool);
      }
    }
  }

 private:
  /// Which of an output's taps meet the image, along one axis, and how many count.
  struct Reach {
    int64_t first, taps, counted;
    bool operator==(const Reach&) const = default;
  };
  /// Neighbouring outputs with one reach.
  struct Run {
    int64_t x, outputs;
    Reach reach;
  };

  Reach reach_of(size_t axis, int64_t output, int64_t size) const {
    const Window& w = spec_.window[axis];
    const int64_t first = w.taps_before(output, 0);
    return {
        first, w.taps_before(output, size) - first,
        w.taps_before(output, size + spec_.counted[2 * axis + 1]) - w.taps_before(output, -spec_.counted[2 * axis])};
  }

  void (*kernel_)(const PoolCall&);
  PoolSpec spec_;
  std::vector<Run> runs_;
};

class Resize final : public Operator {
 public:
  Resize(const Kernels& kernels, ResizeSpec spec) : routines_(*kernels.routines), spec_(std::move(spec)) {
    describe(*this, spec_.result, spec_.input);
    name = spec_.nearest ? "nearest" : "bilinear";
    if (!std::is_sorted(spec_.rows.begin(), spec_.rows.end())) access[1].rows = 0;
    const int64_t channels = spec_.input.channels;
    for (const float position : spec_.columns) {
      const auto left = static_cast<int32_t>(position);
      const auto step = static_cast<int32_t>(spec_.nearest ? 1 : channels);
      taps_.push_back({left * step, (left + 1) * step, position - static_cast<float>(left)});
    }
    const int64_t copies = std::max<int64_t>(spec_.result.width / spec_.input.width, 1);
    bool repeats = spec_.result.width == copies * spec_.input.width;
    for (int64_t x = 0; x < spec_.result.width && repeats; ++x) repeats = taps_[x].left == x / copies;
    copies_ = repeats ? copies : 0;
    if (!spec_.nearest && 2 * channels <= kernels.lanes) list_elements(kernels.lanes);
    line_floats_ = round_up(spec_.input.width * channels, kOverread) + kOverread;
    scratch_bytes = spec_.nearest ? 0 : (2 * line_floats_ + spec_.result.width * channels) * sizeof(float);
    nanoseconds = static_cast<double>(rows * spec_.result.width * round_up(channels, kernels.lanes)) *
                  (spec_.nearest ? 4 : 10) / kernels.float_rate;
  }

  Range input_rows(Range range) const override {
    const auto position = [&](int64_t row) { return spec_.rows[row % spec_.result.height]; };
    const auto start = [&](int64_t row) { return row / spec_.result.height * spec_.input.height; };
    return {start(range.first) + static_cast<int64_t>(position(range.first)),
            start(range.end - 1) + static_cast<int64_t>(std::ceil(position(range.end - 1))) + 1};
  }

  void run(const Call& call) const override {
    for (int64_t row = call.rows.first; row < call.rows.end; ++row) {
      const float position = spec_.rows[row % spec_.result.height];
      const int64_t top = row / spec_.result.height * spec_.input.height + static_cast<int64_t>(position);
      std::byte* to = call.operands[0].row(row, spec_.result.row_stride);
      if (spec_.nearest) {
        pick_columns(call.operands[1].row(top, spec_.input.row_stride), to);
      } else {
        interpolate(call, top, position - std::floor(position), to);
      }
    }
  }

 private:
  /// Pixels of a few channels go many to a vector, if the sources of each vector lie close together.
  void list_elements(int64_t lanes) {
    for (const ColumnTap& tap : taps_) {
      for (int32_t channel = 0; channel < spec_.input.channels; ++channel) lanes_.push_back(tap.left + channel);
      weights_.resize(lanes_.size(), tap.weight);
    }
    for (int64_t first = 0; first < std::ssize(lanes_); first += lanes) {
      const std::span sources = std::span(lanes_).subspan(first, std::min(lanes, std::ssize(lanes_) - first));
      const auto [least, greatest] = std::ranges::minmax(sources);
      if (greatest - least >= lanes) return starts_.clear();
      starts_.push_back(least);
      for (int32_t& source : sources) source -= least;
    }
  }

  void pick_columns(std::byte* from, std::byte* to) const {
    const int64_t step = spec_.result.pixel_stride;
    const int64_t bytes = spec_.input.pixel_bytes();
    if (copies_ > 0)
      return copy_plane({to, step, copies_ * step}, {from, 0, spec_.input.pixel_stride}, copies_, spec_.input.width,
                        bytes);
    for (const ColumnTap& tap : taps_)
      std::memcpy(std::exchange(to, to + step), from + tap.left * spec_.input.pixel_stride, bytes);
  }

  /// Calls `f(offset in the row, offset in floats, count)` for each dense run of an image's row.
  template <class F>
  static void for_each_run(const Image& image, F f) {
    const int64_t pixels = image.pixel_stride == image.pixel_bytes() ? image.width : 1;
    for (int64_t x = 0; x < image.width; x += pixels)
      f(x * image.pixel_stride, x * image.channels, pixels * image.channels);
  }

  void interpolate(const Call& call, int64_t top, float weight, std::byte* to) const {
    const Image& input = spec_.input;
    const Image& result = spec_.result;
    auto* line = reinterpret_cast<float*>(call.scratch);
    for_each_run(input, [&](int64_t offset, int64_t at, int64_t count) {
      const auto floats = [&](int64_t row, float* spare) {
        const std::byte* data = call.operands[1].row(row, input.row_stride) + offset;
        if (input.dtype == DType::f32) return reinterpret_cast<const float*>(data);
        routines_.to_floats(data, input.dtype, spec_.scaling, count, spare);
        return static_cast<const float*>(spare);
      };
      const float* upper = floats(top, line + at);
      if (weight > 0)
        return routines_.blend_lines(upper, floats(top + 1, line + line_floats_), weight, count, line + at);
      if (upper != line + at) std::copy_n(upper, count, line + at);
    });
    const bool direct = result.dtype == DType::f32;
    float* blended = direct ? reinterpret_cast<float*>(to) : line + 2 * line_floats_;
    const int64_t step = direct ? result.pixel_stride / kLaneBytes : result.channels;
    if (!starts_.empty() && step == result.channels) {
      routines_.blend_elements(line, {starts_.data(), lanes_.data(), weights_.data(), std::ssize(lanes_), step},
                               blended);
    } else {
      routines_.blend_columns(line, taps_.data(), result.width, result.channels, blended, step);
    }
    if (direct) return;
    for_each_run(result, [&](int64_t offset, int64_t at, int64_t count) {
      routines_.from_floats(blended + at, count, result.dtype, spec_.rounding, to + offset);
    });
  }

  const Routines& routines_;
  ResizeSpec spec_;
  std::vector<ColumnTap> taps_;
  std::vector<int32_t> starts_, lanes_;  ///< With `weights_`, the ElementTaps; if there are any starts.
  std::vector<float> weights_;
  int64_t copies_;  ///< If each column is simply repeated, how often.
  int64_t line_floats_;
};

}  // namespace

std::unique_ptr<Operator> make_pool(const Kernels& kernels, PoolSpec spec) {
  return std::make_unique<Pool>(kernels, std::move(spec));
}

std::unique_ptr<Operator> make_resize(const Kernels& kernels, ResizeSpec spec) {
  return std::make_unique<Resize>(kernels, std::move(spec));
}

}  // namespace dunnock::kernels
