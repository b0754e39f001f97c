// Operators that take positions from data, or find them in it.
#include <array>

#include "import/onnx/operators.hpp"
#include "import/onnx/operators/functions.hpp"
#include "ops/ordering.hpp"

namespace dunnock::import::onnx {
namespace {

using ops::binary;

Values gather(const Call& c) { return {ops::gather(c.in(0), c.in(1), c.integer("axis", 0))}; }
Values gather_elements(const Call& c) { return {ops::gather_elements(c.in(0), c.in(1), c.integer("axis", 0))}; }
Values gather_nd(const Call& c) { return {ops::gather_nd(c.in(0), c.in(1), c.integer("batch_dims", 0))}; }

/// `place` is (data, updates, how to combine them).
Values scatter(const Call& c, const std::function<Value(Value, Value, Fn)>& place) {
  const Value data = ops::dequantize(c.in(0));
  const Value updates = c.in(2);
  constexpr std::array kCombine{Fn::convert, Fn::add, Fn::mul, Fn::max, Fn::min};
  const size_t reduction = c.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (reduction < kCombine.size()) return {place(data, updates, kCombine.at(reduction))};

  const bool is_real = data.element().real();
  const DType wide = is_real ? DType::f64 : (is_unsigned(data.dtype()) ? DType::u64 : DType::i64);
  const auto ones = [&](Value x) { return ops::full(c.graph(), x.shape(), 1, wide); };
  const Value sums = place(ops::convert(data, wide), updates, Fn::add);
  return {binary(is_real ? Fn::div : Fn::floor_div, sums, place(ones(data), ones(updates), Fn::add))};
}

Values scatter_elements(const Call& c) {
  return scatter(c, [&](Value data, Value updates, Fn combine) {
    return ops::scatter_elements(data, c.in(1), updates, c.integer("axis", 0), combine);
  });
}

Values scatter_nd(const Call& c) {
  return scatter(c, [&](Value data, Value updates, Fn fn) { return ops::scatter_nd(data, c.in(1), updates, fn); });
}

Values tensor_scatter(const Call& c) {
  const Value cache = ops::dequantize(c.in(0));
  const auto axis = static_cast<int64_t>(ops::wrap_axis(c.integer("axis", -2), cache.rank()));
  require(axis > 0, "the sequence cannot be on the batch axis");
  const Value update = ops::move_axis(c.in(1), axis, 1);
  const Shape grid{cache.dim(0), update.dim(1)};
  Value steps = ops::iota(c.graph(), grid[1]);
  if (c.maybe(2)) steps = steps + ops::reshape(c.in(2), {grid[0], 1});
  if (c.choice("mode", {"linear", "circular"}) == 1) {
    steps = binary(Fn::floor_mod, steps, static_cast<double>(cache.dim(axis)));
  }
  const Value rows = ops::unsqueeze(ops::iota(c.graph(), grid[0]), {1});
  const Value places = ops::stack(std::array{ops::broadcast_to(rows, grid), ops::broadcast_to(steps, grid)}, -1);
  return {ops::move_axis(ops::scatter_nd(ops::move_axis(cache, axis, 1), places, update), 1, axis)};
}

Values one_hot(const Call& c) {
  const int64_t depth = checked_size("the depth", c.scalar_in(1), 0);
  const Value wrapped = ops::from_front(ops::convert(c.in(0), DType::i64), depth);
  const Value values = ops::reshape(c.in(2), {2});
  return {ops::one_hot(wrapped, depth, ops::index(values, 0, 1), ops::index(values, 0, 0), c.integer("axis", -1))};
}

Values nonzero(const Call& c) { return {ops::swap_axes(ops::nonzero(ops::with_rank(c.in(0), 1)), 0, 1)}; }

Value flat_unless_axis(const Call& c) { return c.has("axis") ? c.in(0) : ops::reshape(c.in(0), {c.in(0).elements()}); }

Values compress(const Call& c) {
  const Value positions = ops::squeeze(ops::nonzero(ranked(c.in(1), 1, 1)), {1});
  return {ops::gather(flat_unless_axis(c), positions, c.integer("axis", 0))};
}

Values unique(const Call& c) {
  const ops::Unique found = ops::unique(flat_unless_axis(c), c.integer("axis", 0), c.flag("sorted", true));
  return {found.values, found.first, found.inverse, found.counts};
}

Values reverse_sequence(const Call& c) {
  return {ops::reverse_sequence(c.in(0), c.in(1), c.integer("time_axis", 0), c.integer("batch_axis", 1))};
}

Values non_max_suppression(const Call& c) {
  Graph& graph = c.graph();
  Value boxes = ops::convert(ranked(c.in(0), 3, 3), DType::f32);
  if (c.flag("center_point_box")) {
    const Values halves = ops::split_evenly(boxes, 2, 2);
    boxes = ops::concat(std::array{halves[0] - halves[1] * 0.5, halves[0] + halves[1] * 0.5}, 2);
  }
  const auto threshold = [&](size_t i, double otherwise) {
    return c.maybe(i) ? ops::convert(ops::reshape(c.in(i), {}), DType::f32) : ops::scalar(graph, otherwise);
  };
  const Value thresholds =
      ops::stack(std::array{threshold(3, 0), threshold(4, -ops::kInfinity), ops::scalar(graph, 0)}, 0);
  const int64_t limit = std::clamp<int64_t>(c.maybe(2) ? c.scalar_in(2) : 0, 0, boxes.dim(1));
  const Value kept = graph.add(ir::Suppress{.limit = limit, .score_inclusive = !c.maybe(4)},
                               {boxes, ops::convert(c.in(1), DType::f32), thresholds});
  // Each row is (batch, class, rank), and then (batch, class, box).
  const Value places =
      ops::nonzero(binary(Fn::less, ops::iota(graph, limit, DType::i32), ops::unsqueeze(kept.result(2), {2})));
  const Value chosen = ops::unsqueeze(ops::convert(ops::gather_nd(kept, places), DType::i64), {1});
  return {ops::concat(std::array{ops::slice(places, 1, {0, 2}), chosen}, 1)};
}

/// How often each of `grams` [count, n] occurs in each row of x, with `step` between its items.
Value count_grams(Value x, Value grams, int64_t step) {
  const int64_t n = grams.dim(1);
  const Value starts = ops::unsqueeze(ops::iota(x.graph(), x.dim(1) - (n - 1) * step), {1});
  const Value runs = ops::gather(x, starts + ops::iota(x.graph(), n) * static_cast<double>(step), 1);
  const Value hits = ops::reduce(Reduction::min, binary(Fn::equal, ops::unsqueeze(runs, {2}), grams), {3}, false);
  return ops::reduce(Reduction::sum, ops::convert(hits, DType::f32), {1}, false);
}

Values tf_idf_vectorizer(const Call& c) {
  Graph& graph = c.graph();
  const Value x = ops::convert(ops::with_rank(ranked(c.in(0), 1, 2), 2), DType::i64);
  const Value pool = ops::constant(graph, c.list("pool_int64s").ints);
  const Ints& offsets = c.list("ngram_counts").ints;
  const Ints& columns = c.list("ngram_indexes").ints;
  require(!columns.empty(), "it has no n-grams");

  Values counts;
  for (size_t i = 0; i < offsets.size(); ++i) {
    const auto n = static_cast<int64_t>(i) + 1;
    const Value items = ops::slice(pool, 0, {offsets[i], i + 1 < offsets.size() ? offsets[i + 1] : pool.dim(0)});
    const Value grams = ops::reshape(items, {-1, n});
    Value count = ops::full(graph, {x.dim(0), grams.dim(0)}, 0);
    const bool counted = n >= c.integer("min_gram_length") && n <= c.integer("max_gram_length");
    const int64_t skips = n == 1 ? 0 : c.integer("max_skip_count");
    for (int64_t skip = 0; counted && skip <= skips && (n - 1) * (skip + 1) < x.dim(1); ++skip) {
      count = count + count_grams(x, grams, skip + 1);
    }
    counts.push_back(count);
  }
  Value scores = ops::concat(counts, 1);
  const size_t mode = c.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == 1) scores = ops::clamp(scores, 0, 1);
  if (mode != 0 && c.has("weights")) scores = scores * ops::constant(graph, c.list("weights").floats);
  const Value zeros = ops::full(graph, {x.dim(0), checked_size("an index", std::ranges::max(columns), 0) + 1}, 0);
  const Value y = ops::scatter_elements(zeros, ops::broadcast_to(ops::constant(graph, columns), scores.shape()), scores,
                                        1, Fn::add);
  return {c.in(0).rank() == 1 ? ops::squeeze(y, {0}) : y};
}

}  // namespace

Operators indexing_operators() {
  return {
      {"Compress", compress},
      {"Gather", gather},
      {"GatherElements", gather_elements},
      {"GatherND", gather_nd},
      {"NonMaxSuppression", non_max_suppression, {always(DType::i64)}},
      {"NonZero", nonzero, {always(DType::i64)}},
      {"OneHot", one_hot, {like(2)}},
      {"ReverseSequence", reverse_sequence},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_nd},
      {"TensorScatter", tensor_scatter},
      {"TfIdfVectorizer", tf_idf_vectorizer, {always(DType::f32)}},
      {"Unique", unique, {like(0), always(DType::i64)}},
  };
}

}  // namespace dunnock::import::onnx
