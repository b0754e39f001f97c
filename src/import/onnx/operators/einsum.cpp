// Einsum, as a chain of matrix products.
#include <functional>

#include "import/onnx/operators.hpp"

namespace dunnock::import::onnx {
namespace {

/// A value with a label for each axis. The axes of an ellipsis are labelled 1, 2, ... from the right.
struct Term {
  Value value;
  std::string labels;

  bool has(char label) const { return labels.contains(label); }
  int64_t axis(char label) const { return static_cast<int64_t>(labels.find(label)); }
  Shape sizes(const std::string& wanted) const {
    Shape shape;
    for (const char label : wanted) shape.push_back(value.dim(axis(label)));
    return shape;
  }
  Value ordered(const std::string& wanted) const {
    Shape order;
    for (const char label : wanted) order.push_back(axis(label));
    return ops::transpose(value, order);
  }
};

template <class Predicate>
std::string only(std::string labels, Predicate keep) {
  std::erase_if(labels, std::not_fn(keep));
  return labels;
}

bool is_letter(char label) { return (label >= 'a' && label <= 'z') || (label >= 'A' && label <= 'Z'); }

/// `written`, with any ellipsis as the labels of `extra` axes.
std::string expand(std::string written, int64_t extra) {
  constexpr std::string_view kEllipsis = "...";
  const size_t at = written.find(kEllipsis);
  if (at != std::string::npos) written.erase(at, kEllipsis.size());
  require(std::ranges::all_of(written, is_letter), "'{}' is not a list of letters", written);
  for (int64_t i = 1; i <= extra && at != std::string::npos; ++i) written.insert(at, 1, static_cast<char>(i));
  return written;
}

/// With the diagonal of each pair of axes that have one label.
Term without_repeats(Term term) {
  for (size_t second = term.labels.size(); second-- > 0;) {
    const char label = term.labels[second];
    const int64_t first = term.axis(label);
    if (first == static_cast<int64_t>(second)) continue;
    const Value square = ops::move_axis(ops::move_axis(term.value, static_cast<int64_t>(second), -1), first, -2);
    const int64_t n = square.dim(-1);
    require(square.dim(-2) == n, "the axes labelled {} differ in size", label);
    const Value flat = ops::reshape(square, square.shape().sub(0, term.labels.size() - 2) + Shape{n * n});
    term.value = ops::move_axis(ops::slice(flat, -1, {.step = n + 1}), -1, first);
    term.labels.erase(second, 1);
  }
  return term;
}

/// Summed over the axes that are not `needed`.
Term sum_others(const Term& term, const std::string& needed) {
  const auto is_needed = [&](char label) { return needed.contains(label); };
  Shape axes;
  for (const char label : only(term.labels, std::not_fn(is_needed))) axes.push_back(term.axis(label));
  return {ops::reduce(Reduction::sum, term.value, axes, false), only(term.labels, is_needed)};
}

/// The product of two terms, summed over the axes that are not `needed` later.
Term contract(Term a, Term b, const std::string& needed) {
  a = sum_others(a, needed + b.labels);
  b = sum_others(b, needed + a.labels);
  const auto is_needed = [&](char label) { return needed.contains(label); };
  const std::string shared = only(a.labels, [&](char label) { return b.has(label); });
  const std::string batch = only(shared, is_needed);
  const std::string summed = only(shared, std::not_fn(is_needed));
  const std::string rows = only(a.labels, [&](char label) { return !b.has(label); });
  const std::string columns = only(b.labels, [&](char label) { return !a.has(label); });

  const Shape depth = ops::broadcast_shapes(a.sizes(summed), b.sizes(summed));
  const auto matrices = [&](const Term& term, const std::string& own) {
    const Value whole = ops::broadcast_to(term.ordered(batch + own + summed), term.sizes(batch + own) + depth);
    return ops::reshape(whole, term.sizes(batch) + Shape{term.sizes(own).elements(), depth.elements()});
  };
  const Value product = ops::matmul(matrices(a, rows), matrices(b, columns), {.transpose_b = true});
  return {ops::reshape(product, product.shape().sub(0, batch.size()) + a.sizes(rows) + b.sizes(columns)),
          batch + rows + columns};
}

/// The axes of the ellipsis, and then the letters that occur once, in order.
std::string implicit_output(const std::string& all, int64_t extra) {
  std::string letters;
  for (char label = 'A'; label <= 'z'; ++label) {
    if (is_letter(label) && std::ranges::count(all, label) == 1) letters += label;
  }
  return expand("..." + letters, extra);
}

Values einsum(const Call& c) {
  const std::string equation = only(std::string(c.word("equation")), [](char letter) { return letter != ' '; });
  const size_t arrow = equation.find("->");
  std::string left = equation.substr(0, arrow) + ",";
  require(std::ranges::count(left, ',') == static_cast<int64_t>(c.input_count()), "'{}' is not for {} inputs", equation,
          c.input_count());
  std::vector<Term> terms;
  std::string all;
  int64_t widest = 0;
  for (const Value x : c.inputs()) {
    const std::string written = left.substr(0, left.find(','));
    poll(std::ssize(left));
    left.erase(0, written.size() + 1);
    const int64_t extra = x.rank() - std::ranges::count_if(written, is_letter);
    const std::string labels = expand(written, extra);
    require(std::ssize(labels) == x.rank(), "'{}' does not fit the shape {}", written, x.shape());
    widest = std::max(widest, extra);
    all += labels;
    terms.push_back(without_repeats({x, labels}));
  }
  const std::string output =
      arrow == std::string::npos ? implicit_output(all, widest) : expand(equation.substr(arrow + 2), widest);

  Term result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    poll(std::ssize(all) + std::ssize(terms));
    std::string needed = output;
    for (size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    result = contract(result, terms[i], needed);
  }
  result = sum_others(result, output);
  require(std::ranges::is_permutation(result.labels, output), "the output of '{}' repeats a label or has a new one",
          equation);
  return {result.ordered(output)};
}

}  // namespace

Operators einsum_operators() { return {{"Einsum", widened<einsum>}}; }

}  // namespace dunnock::import::onnx
