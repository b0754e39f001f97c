#include "kernels/ordering.hpp"

#include "base/numbers.hpp"
#include "kernels/routines.hpp"

namespace dunnock::kernels {
namespace {

class TopK final : public Operator {
 public:
  TopK(const Kernels& kernels, const TopKSpec& spec) : kernel_(kernels.routines->top_k), spec_(spec) {
    name = "top_k";
    parts = spec.lines;
    access.resize(3);
    scratch_bytes = 4 * (spec.length + kOverread) * sizeof(int32_t);
    nanoseconds = static_cast<double>(spec.lines) *
                  (static_cast<double>(spec.length) * 12 / kernels.float_rate + 20 * static_cast<double>(spec.k));
  }

  void run(const Call& call) const override {
    with_storage(spec_.dtype, [&]<class T>(T) {
      for (int64_t line = call.parts.first; line < call.parts.end; ++line) {
        const T* data = reinterpret_cast<const T*>(call.operands[2].data) + line * spec_.length;
        int64_t* positions = reinterpret_cast<int64_t*>(call.operands[1].data) + line * spec_.k;
        kernel_({spec_.dtype, reinterpret_cast<const std::byte*>(data), spec_.length, spec_.k, spec_.largest,
                 reinterpret_cast<int32_t*>(call.scratch), positions});
        std::transform(positions, positions + spec_.k, reinterpret_cast<T*>(call.operands[0].data) + line * spec_.k,
                       [&](int64_t position) { return data[position]; });
      }
    });
  }

 private:
  void (*kernel_)(const TopKCall&);
  TopKSpec spec_;
};

/// T is unsigned for integers, so that they wrap.
template <class T>
class RunningSum final : public Operator {
 public:
  explicit RunningSum(const ScanSpec& spec) : spec_(spec), size_(spec.length * spec.inner) {
    name = "running sum";
    rows = spec.outer;
    const auto bytes = static_cast<int64_t>(size_ * sizeof(T));
    access.assign(2, {rows, bytes, bytes});
    efficient_rows = kLines;
    nanoseconds = static_cast<double>(rows * size_) * 0.25;
  }

  void run(const Call& call) const override {
    const int64_t start = spec_.reverse ? size_ - spec_.inner : 0;
    const T* in = reinterpret_cast<const T*>(call.operands[1].row(call.rows.first, access[1].stride)) + start;
    T* out = reinterpret_cast<T*>(call.operands[0].row(call.rows.first, access[0].stride)) + start;
    int64_t row = 0;
    if (spec_.inner > 1) {
      for (; row < call.rows.size(); ++row) sum_columns(in + row * size_, out + row * size_);
    }
    for (; row + kLines <= call.rows.size(); row += kLines) sum_lines<kLines>(in + row * size_, out + row * size_);
    for (; row < call.rows.size(); ++row) sum_lines<1>(in + row * size_, out + row * size_);
  }

 private:
  /// Each sum waits for the one before it, so a few lines take turns.
  static constexpr int kLines = 4;

  template <int kCount>
  void sum_lines(const T* in, T* out) const {
    const int64_t step = spec_.reverse ? -1 : 1;
    const int64_t size = size_;
    std::array<T, kCount> totals{};
    for (int line = 0; line < kCount && spec_.exclusive; ++line) out[line * size] = 0;
    if (spec_.exclusive) out += step;
    for (int64_t left = size - (spec_.exclusive ? 1 : 0); left > 0; --left, in += step, out += step) {
      for (int line = 0; line < kCount; ++line) totals[line] += in[line * size];
      for (int line = 0; line < kCount; ++line) out[line * size] = totals[line];
    }
  }

  void sum_columns(const T* in, T* out) const {
    const int64_t inner = spec_.inner;
    const int64_t step = spec_.reverse ? -inner : inner;
    spec_.exclusive ? std::fill_n(out, inner, T{}) : std::copy_n(in, inner, out);
    for (int64_t i = 1; i < spec_.length; ++i) {
      const T* before = out + (i - 1) * step;
      std::transform(before, before + inner, in + (spec_.exclusive ? i - 1 : i) * step, out + i * step, std::plus<>());
    }
  }

  ScanSpec spec_;
  int64_t size_;
};

}  // namespace

std::unique_ptr<Operator> make_top_k(const Kernels& kernels, const TopKSpec& spec) {
  return std::make_unique<TopK>(kernels, spec);
}

std::unique_ptr<Operator> make_running_sum(const ScanSpec& spec) {
  if (spec.dtype == DType::f32) return std::make_unique<RunningSum<float>>(spec);
  if (spec.dtype == DType::i32) return std::make_unique<RunningSum<uint32_t>>(spec);
  return std::make_unique<RunningSum<uint64_t>>(spec);
}

}  // namespace dunnock::kernels
