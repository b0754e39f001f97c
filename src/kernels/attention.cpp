#include "kernels/attention.hpp"

#include <algorithm>
#include <cmath>

#include "base/numbers.hpp"
#include "kernels/conv.hpp"
#include "kernels/routines.hpp"

namespace dunnock::kernels {
namespace {

/// Queries at a time: a multiple of every height of tile.
constexpr int64_t kBlockQueries = 24;

class Attention final : public Operator {
 public:
  Attention(const Kernels& kernels, AttentionSpec spec)
      : kernels_(kernels),
        spec_(std::move(spec)),
        keys_(kernels, Arithmetic::floats, spec_.keys, 1, spec_.depth, false),
        values_(kernels, Arithmetic::floats, spec_.value_depth, 1, spec_.keys, false),
        score_bytes_(round_up(spec_.keys, kernels.lanes) * kLaneBytes) {
    name = "attention f32";
    rows = spec_.queries;
    parts = std::ssize(spec_.operands[0].offsets);
    access.resize(spec_.operands.size());
    scratch_bytes = keys_.bytes() + values_.bytes() + kBlockQueries * score_bytes_;
    weight_bytes = parts * (keys_.bytes() + values_.bytes());
    efficient_rows = rows;
    nanoseconds =
        static_cast<double>(parts * rows * spec_.keys * (spec_.depth + spec_.value_depth + 24)) / kernels.float_rate;
    const auto product = [&](const GemmPacking& packing, int64_t depth, int64_t stride, int64_t channels,
                             int64_t result_stride) {
      return make_conv(kernels, packing,
                       {{DType::f32, 1, kBlockQueries, 1, depth, stride, stride},
                        {DType::f32, 1, kBlockQueries, 1, channels, result_stride, result_stride}});
    };
    score_ = product(keys_, spec_.depth, spec_.operands[kQueries].row_stride, spec_.keys, score_bytes_);
    mix_ = product(values_, spec_.keys, score_bytes_, spec_.value_depth, spec_.operands[kResult].row_stride);
  }

  void run(const Call& call) const override {
    std::byte* const packed_keys = call.scratch;
    std::byte* const packed_values = packed_keys + keys_.bytes();
    std::byte* const scores = packed_values + values_.bytes();
    for (int64_t head = call.parts.first; head < call.parts.end; ++head) {
      const auto at = [&](size_t operand, int64_t row) {
        return call.operands[operand].data + spec_.operands[operand].offsets[head] +
               row * spec_.operands[operand].row_stride;
      };
      pack(keys_, at(kKeys, 0), spec_.operands[kKeys], packed_keys);
      pack(values_, at(kValues, 0), spec_.operands[kValues], packed_values);
      for (int64_t first = call.rows.first; first < call.rows.end; first += kBlockQueries) {
        const int64_t count = std::min(kBlockQueries, call.rows.end - first);
        multiply(*score_, count, {{{scores}, {at(kQueries, first)}, {packed_keys}}});
        weigh(reinterpret_cast<float*>(scores), count,
              access.size() > kMask ? reinterpret_cast<float*>(at(kMask, first)) : nullptr);
        multiply(*mix_, count, {{{at(kResult, first)}, {scores}, {packed_values}}});
      }
    }
  }

 private:
  static constexpr size_t kResult = 0, kQueries = 1, kKeys = 2, kValues = 3, kMask = 4;

  static void pack(const GemmPacking& packing, const std::byte* data, const HeadMatrices& layout, std::byte* to) {
    for (int64_t panel = 0; panel < packing.panels(); ++panel) {
      packing.pack({data, DType::f32, layout.column_stride, layout.row_stride, nullptr}, {}, 0, panel,
                   to + packing.offset_of(panel), nullptr);
    }
  }

  static void multiply(const Operator& product, int64_t count, const std::array<Operand, 3>& operands) {
    product.run({{0, count}, {0, product.parts}, operands.data(), nullptr});
  }

  void weigh(float* scores, int64_t count, const float* mask) const {
    const int64_t step = score_bytes_ / kLaneBytes;
    const int64_t mask_step = mask == nullptr ? 0 : spec_.operands[kMask].row_stride / kLaneBytes;
    kernels_.routines->softmax({scores, mask, count, spec_.keys, step, mask_step, spec_.scale, false, scores});
    // A softmax is NaN throughout, or nowhere.
    for (float* line = scores; spec_.zero_nans && line < scores + count * step; line += step) {
      if (std::isnan(line[0])) std::fill_n(line, spec_.keys, 0.0F);
    }
  }

  const Kernels& kernels_;
  AttentionSpec spec_;
  GemmPacking keys_, values_;
  int64_t score_bytes_;
  std::unique_ptr<Operator> score_, mix_;
};

}  // namespace

std::unique_ptr<Operator> make_attention(const Kernels& kernels, AttentionSpec spec) {
  return std::make_unique<Attention>(kernels, std::move(spec));
}

}  // namespace dunnock::kernels
