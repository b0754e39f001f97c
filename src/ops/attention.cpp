#include "ops/attention.hpp"

#include <array>

namespace dunnock::ops {
namespace {

/// The first or second members of the pairs along the last axis.
Value members(Value x, int64_t which, bool interleaved) {
  const int64_t half = x.dim(-1) / 2;
  return slice(x, -1, interleaved ? Range{.start = which, .step = 2} : Range{which * half, (which + 1) * half});
}

/// The product of each head of `a` with the head of `b` that its group shares.
Value grouped_product(Value a, Value b, bool transpose_b) {
  require(a.rank() == 4 && b.rank() == 4 && b.dim(1) > 0 && a.dim(1) % b.dim(1) == 0,
          "the heads of {} cannot share those of {}", a.shape(), b.shape());
  const Value grouped = reshape(a, {a.dim(0), b.dim(1), a.dim(1) / b.dim(1) * a.dim(2), a.dim(3)});
  const Value product = matmul(grouped, b, {.transpose_b = transpose_b});
  return reshape(product, {product.dim(0), a.dim(1), a.dim(2), product.dim(3)});
}

}  // namespace

Value rotate_pairs(Value x, Value cos, Value sin, bool interleaved) {
  require(x.dim(-1) % 2 == 0, "the last axis of {} cannot be split into pairs", x.shape());
  const auto entries = [&](Value table, int64_t which) {
    return table.dim(-1) == x.dim(-1) ? members(table, which, interleaved) : table;
  };
  const Value a = members(x, 0, interleaved);
  const Value b = members(x, 1, interleaved);
  const std::array turned{a * entries(cos, 0) - b * entries(sin, 0), b * entries(cos, 1) + a * entries(sin, 1)};
  return interleaved ? reshape(stack(turned, -1), x.shape()) : concat(turned, -1);
}

Value attention_scores(Value queries, Value keys, double scale) { return grouped_product(queries, keys, true) * scale; }

Value attend(Value weights, Value values) { return grouped_product(weights, values, false); }

}  // namespace dunnock::ops
