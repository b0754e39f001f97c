#include "kernels/unpacked.hpp"

#include <algorithm>

#include "base/numbers.hpp"

namespace dunnock::kernels {
namespace {

/// A part is this many columns of one product: a page of each row, which the processor's prefetching follows.
constexpr int64_t kPartColumns = 1024;

class Unpacked final : public Operator {
 public:
  Unpacked(const Kernels& kernels, UnpackedSpec spec)
      : kernels_(kernels), spec_(std::move(spec)), pieces_(ceil_div(spec_.columns, kPartColumns)) {
    constexpr double kWithLoads = 3;  // each multiplication has one of its own
    const int64_t products = std::ssize(spec_.offsets) / 3;
    name = "unpacked gemm f32";
    parts = products * pieces_;
    access.resize(3);
    nanoseconds = kWithLoads / kernels.float_rate *
                  static_cast<double>(products * spec_.rows * spec_.depth * round_up(spec_.columns, kernels.lanes));
  }

  void run(const Call& call) const override {
    const bool turned = spec_.column_stride != kLaneBytes;
    const int64_t at_once = pieces_ == 1 ? call.parts.size() : 1;
    for (int64_t part = call.parts.first; part < call.parts.end; part += at_once) {
      const int64_t first = part % pieces_ * kPartColumns;
      kernels_.unpacked_product({{call.operands[0].data + first * kLaneBytes, call.operands[1].data,
                                  call.operands[2].data + first * spec_.column_stride},
                                 {spec_.steps[0], spec_.steps[1], turned ? spec_.column_stride : spec_.steps[2]},
                                 &spec_.offsets[part / pieces_ * 3],
                                 at_once,
                                 spec_.rows,
                                 spec_.depth,
                                 std::min(kPartColumns, spec_.columns - first),
                                 turned});
    }
  }

 private:
  const Kernels& kernels_;
  UnpackedSpec spec_;
  int64_t pieces_;
};

}  // namespace

bool is_quicker_unpacked(const Kernels& kernels, const UnpackedSpec& spec) {
  // Packing and calling take as long as this many multiplications of a vector.
  constexpr int64_t kFixedCost = 256;
  constexpr int64_t kMostRows = 2;
  if (spec.column_stride != kLaneBytes)
    return spec.steps[2] == kLaneBytes && spec.rows <= kMostRows && spec.depth >= kernels.lanes;
  const int64_t vectors = ceil_div(spec.columns, kernels.lanes);
  return spec.rows * spec.depth * vectors <= kFixedCost || (spec.rows <= kMostRows && vectors >= 4);
}

std::unique_ptr<Operator> make_unpacked(const Kernels& kernels, UnpackedSpec spec) {
  return std::make_unique<Unpacked>(kernels, std::move(spec));
}

}  // namespace dunnock::kernels
