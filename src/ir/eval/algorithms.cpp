// The primitives that are algorithms in their own right.
#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>

#include "base/portable_math.hpp"
#include "ir/eval/rules.hpp"

namespace dunnock::ir::eval {
namespace {

using Complex = std::complex<double>;

/// A transform of no more points than this is over too soon to be worth stopping.
constexpr int64_t kLongestQuick = 1024;

/// Writes the transform of `n` elements that are `step` apart. It splits by the smallest factor of n, so that the cost
/// is n times the sum of its factors. `roots` are the powers of the root of unity for the whole transform, and `parts`
/// is room for n.
void transform(const Complex* in, int64_t step, int64_t n, std::span<const Complex> roots, Complex* parts,
               Complex* out) {
  if (n == 1) {
    *out = *in;
    return;
  }
  int64_t factor = 2;
  while (n % factor != 0) factor = factor * factor > n ? n : factor + 1;
  const int64_t part = n / factor;
  for (int64_t r = 0; r < factor; ++r) transform(in + r * step, step * factor, part, roots, parts, out + r * part);
  std::copy_n(out, n, parts);
  for (int64_t k = 0; k < n; ++k) {
    if (n > kLongestQuick && k % 16 == 0) poll(16 * factor);
    out[k] = parts[k % part];
    for (int64_t r = 1; r < factor; ++r) out[k] += parts[r * part + k % part] * roots[r * k % n * step];
  }
}

struct Box {
  float top, left, bottom, right;

  explicit Box(const float* corners)
      : top(std::min(corners[0], corners[2])),
        left(std::min(corners[1], corners[3])),
        bottom(std::max(corners[0], corners[2])),
        right(std::max(corners[1], corners[3])) {}

  float area() const { return (bottom - top) * (right - left); }

  /// Intersection over union.
  float overlap(const Box& other) const {
    if (area() <= 0 || other.area() <= 0) return 0;
    const float shared = std::max(std::min(bottom, other.bottom) - std::max(top, other.top), 0.0F) *
                         std::max(std::min(right, other.right) - std::max(left, other.left), 0.0F);
    return shared / (area() + other.area() - shared);
  }
};

struct Candidate {
  float score;
  int32_t index;
  int32_t compared;  ///< How many of the kept boxes its score has been lowered for.

  bool operator<(const Candidate& other) const {
    return score != other.score ? score < other.score : index > other.index;
  }
};

/// Returns how many it kept.
int32_t suppress(const Suppress& op, const float* boxes, std::span<const float> scores, const float* thresholds,
                 Vector<Candidate>& queue, int32_t* kept, float* kept_scores) {
  const float most_overlap = thresholds[0];
  const float sigma = thresholds[2];
  const auto passes = [&](float score) { return op.score_inclusive ? score >= thresholds[1] : score > thresholds[1]; };
  const auto box = [&](int64_t index) { return Box(boxes + 4 * index); };
  queue.clear();
  for (size_t i = 0; i < scores.size(); ++i) {
    if (passes(scores[i])) queue.push_back({scores[i], static_cast<int32_t>(i), 0});
  }
  std::make_heap(queue.begin(), queue.end());
  int32_t count = 0;
  while (count < op.limit && !queue.empty()) {
    poll(count + 1);
    std::pop_heap(queue.begin(), queue.end());
    const Candidate best = queue.back();
    queue.pop_back();
    float score = best.score;
    bool alive = true;
    for (int32_t j = count; alive && j-- > best.compared;) {
      const float overlap = box(best.index).overlap(box(kept[j]));
      if (sigma > 0) score *= static_cast<float>(portable::exp(-0.5F / sigma * overlap * overlap));
      alive = passes(score) && !(op.iou_inclusive ? overlap >= most_overlap : overlap > most_overlap);
    }
    if (alive && score != best.score) {
      queue.push_back({score, best.index, count});
      std::push_heap(queue.begin(), queue.end());
    } else if (alive) {
      kept[count] = best.index;
      kept_scores[count++] = score;
    }
  }
  return count;
}

}  // namespace

void run(const Fft& op, Arrays in, Arrays out) {
  const int64_t n = in[0].shape()[in[0].shape().size() - 2];
  Vector<Complex> roots(n, out[0].memory);
  Vector<Complex> parts(n, out[0].memory);
  for (int64_t k = 0; k < n; ++k) {
    roots[k] =
        std::polar(1.0, (op.inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n));
  }
  const Numbers<double> x(in[0]);
  Vector<Complex> results(out[0].size() / 2, out[0].memory);
  Vector<Complex> signal(n, out[0].memory);
  const bool real = in[0].shape().back() == 1;
  for (int64_t first = 0; first < std::ssize(results); first += n) {
    for (int64_t i = first; i < first + n; ++i)
      signal[i - first] = real ? Complex(x[i]) : Complex(x[2 * i], x[2 * i + 1]);
    poll(n * std::min(n, kLongestQuick));
    transform(signal.data(), 1, n, roots, parts.data(), &results[first]);
  }
  if (op.inverse) {
    for (Complex& result : results) result /= static_cast<double>(n);
  }
  store(reinterpret_cast<const double*>(results.data()), out[0]);
}

void run(const Suppress& op, Arrays in, Arrays out) {
  const Shape& shape = in[1].shape();
  const auto floats = [](const Array& array) { return static_cast<float*>(array.data); };
  for (const Array& result : out) std::fill_n(static_cast<char*>(result.data), result.type.bytes(), 0);
  Vector<Candidate> queue(out[0].memory);
  queue.reserve(shape[2]);
  for (int64_t line = 0; line < shape[0] * shape[1]; ++line) {
    static_cast<int32_t*>(out[2].data)[line] =
        suppress(op, floats(in[0]) + line / shape[1] * shape[2] * 4,
                 {floats(in[1]) + line * shape[2], static_cast<size_t>(shape[2])}, floats(in[2]), queue,
                 static_cast<int32_t*>(out[0].data) + line * op.limit, floats(out[1]) + line * op.limit);
  }
}

}  // namespace dunnock::ir::eval
