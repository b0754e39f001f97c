#include "kernels/attention.hpp"

#include <algorithm>
#include <cmath>

#include "base/numbers.hpp"
#include "kernels/conv.hpp"
#include "kernels/routines.hpp"
#include "kernels/unpacked.hpp"

namespace dunnock::kernels {
namespace {

/// Queries at a time: a multiple of every height of tile.
constexpr int64_t kBlockQueries = 24;

/// A block of queries, or of scores, times one head's keys or values. Those are packed first, if that pays.
class HeadProduct {
 public:
  HeadProduct(const Kernels& kernels, int64_t rows, int64_t depth, int64_t columns, int64_t data_stride,
              const HeadMatrices& layout, int64_t result_stride)
      : packing_(kernels, Arithmetic::floats, columns, 1, depth, false),
        strides_{nullptr, DType::f32, layout.column_stride, layout.row_stride, nullptr} {
    UnpackedSpec unpacked{
        rows, depth, columns, {result_stride, data_stride, layout.row_stride}, layout.column_stride, {0, 0, 0}};
    packs_ = rows > kMostUnpacked || !is_quicker_unpacked(kernels, unpacked);
    product_ = packs_ ? make_conv(kernels, packing_,
                                  {{DType::f32, 1, kBlockQueries, 1, depth, data_stride, data_stride},
                                   {DType::f32, 1, kBlockQueries, 1, columns, result_stride, result_stride}})
                      : make_unpacked(kernels, std::move(unpacked));
  }

  bool packs() const { return packs_; }
  int64_t matrix_bytes() const { return packing_.bytes(); }
  int64_t scratch_bytes() const { return packs_ ? packing_.bytes() : 0; }

  /// The matrix as `multiply` takes it.
  std::byte* prepare(std::byte* matrix, std::byte* scratch) const {
    if (!packs_) return matrix;
    Weights weights = strides_;
    weights.data = matrix;
    for (int64_t panel = 0; panel < packing_.panels(); ++panel)
      packing_.pack(weights, {}, 0, panel, scratch + packing_.offset_of(panel), nullptr);
    return scratch;
  }

  /// The operands are (result, data, matrix). Unless it packs, `count` is all the rows.
  void multiply(int64_t count, const std::array<Operand, 3>& operands) const {
    product_->run({{0, count}, {0, product_->parts}, operands.data(), nullptr});
  }

 private:
  static constexpr int64_t kMostUnpacked = 2;

  GemmPacking packing_;
  Weights strides_;
  bool packs_;
  std::unique_ptr<Operator> product_;
};

class Attention final : public Operator {
 public:
  Attention(const Kernels& kernels, AttentionSpec spec)
      : kernels_(kernels),
        spec_(std::move(spec)),
        score_bytes_(round_up(spec_.keys, kernels.lanes) * kLaneBytes),
        score_(kernels, spec_.queries, spec_.depth, spec_.keys, spec_.operands[kQueries].row_stride,
               spec_.operands[kKeys], score_bytes_),
        mix_(kernels, spec_.queries, spec_.keys, spec_.value_depth, score_bytes_, spec_.operands[kValues],
             spec_.operands[kResult].row_stride) {
    name = "attention f32";
    rows = score_.packs() && mix_.packs() ? spec_.queries : 1;
    parts = std::ssize(spec_.operands[0].offsets);
    access.resize(spec_.operands.size());
    scratch_bytes = score_.scratch_bytes() + mix_.scratch_bytes() + kBlockQueries * score_bytes_;
    weight_bytes = parts * (score_.matrix_bytes() + mix_.matrix_bytes());
    efficient_rows = rows;
    // Fetching or packing a matrix takes as long as a few queries do.
    constexpr int64_t kFetching = 4;
    nanoseconds =
        static_cast<double>(parts * (spec_.queries + kFetching) * spec_.keys * (spec_.depth + spec_.value_depth + 24)) /
        kernels.float_rate;
  }

  void run(const Call& call) const override {
    std::byte* const scores = call.scratch + score_.scratch_bytes() + mix_.scratch_bytes();
    const Range queries = rows == 1 ? Range{0, spec_.queries} : call.rows;
    for (int64_t head = call.parts.first; head < call.parts.end; ++head) {
      const auto at = [&](size_t operand, int64_t row) {
        return call.operands[operand].data + spec_.operands[operand].offsets[head] +
               row * spec_.operands[operand].row_stride;
      };
      std::byte* const keys = score_.prepare(at(kKeys, 0), call.scratch);
      std::byte* const values = mix_.prepare(at(kValues, 0), call.scratch + score_.scratch_bytes());
      for (int64_t first = queries.first; first < queries.end; first += kBlockQueries) {
        const int64_t count = std::min(kBlockQueries, queries.end - first);
        score_.multiply(count, {{{scores}, {at(kQueries, first)}, {keys}}});
        weigh(reinterpret_cast<float*>(scores), count,
              access.size() > kMask ? reinterpret_cast<float*>(at(kMask, first)) : nullptr);
        mix_.multiply(count, {{{at(kResult, first)}, {scores}, {values}}});
      }
    }
  }

 private:
  static constexpr size_t kResult = 0, kQueries = 1, kKeys = 2, kValues = 3, kMask = 4;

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
  int64_t score_bytes_;
  HeadProduct score_, mix_;
};

}  // namespace

std::unique_ptr<Operator> make_attention(const Kernels& kernels, AttentionSpec spec) {
  return std::make_unique<Attention>(kernels, std::move(spec));
}

}  // namespace dunnock::kernels
