#include "backends/cpu/overflow.hpp"

#include <algorithm>
#include <cmath>

#include "ir/evaluate.hpp"
#include "kernels/table.hpp"

namespace dunnock::cpu {
namespace {

using ir::Element;
using ir::Graph;
using ir::Node;
using ir::ValueId;

constexpr double kLimit = 2147483647;

Fit prove(const Graph& graph, const Node& node) {
  const ir::Type& weights = graph.type(node.inputs[1]);
  const auto data_reach = static_cast<double>(reach_of(graph.type(node.inputs[0]).element));
  const std::vector<int32_t>& zero_points = weights.element.quantization()->zero_points;
  // The kernels hold weights, less their zero point, in 16 bits.
  if (!is_byte(weights.dtype()) && std::ranges::any_of(zero_points, [](int32_t zero) { return zero != 0; }))
    return Fit::never;
  const auto* matmul = std::get_if<ir::MatMul>(&node.op);
  const int64_t channels = graph.type(node.output).shape.back();
  const int64_t depth = depth_of(graph, node);
  double bias = 0;
  if (node.inputs.size() == 3 && graph.constant(node.inputs[2])) {
    const Tensor stored = graph.load(node.inputs[2]);
    const Tensor numbers = ir::convert(stored, stored.dtype(), DType::f64);
    for (const double number : numbers.values<double>()) bias = std::max(bias, std::abs(number));
  }
  const auto judge = [&](double sums) {
    const bool splits =
        sums + kernels::kBiasQuantum <= kLimit && bias <= kLimit + 1 && graph.type(node.output).element.real();
    return sums + bias <= kLimit ? Fit::whole : splits ? Fit::without_bias : Fit::never;
  };
  const Fit worst = judge(most_sum(graph, node));
  if (worst != Fit::never || !graph.constant(node.inputs[1])) return worst;

  Quantization unit = *weights.element.quantization();
  std::fill(unit.scales.begin(), unit.scales.end(), 1.0F);
  const Tensor steps = ir::convert(graph.load(node.inputs[1]), Element(weights.dtype(), unit), DType::f32);
  const std::span<const float> values = steps.values<const float>();
  const bool k_major = matmul && !matmul->transpose_b;
  std::vector<double> totals(values.size() / depth);
  for (int64_t i = 0; i < std::ssize(values); ++i)
    totals[k_major ? i / (depth * channels) * channels + i % channels : i / depth] += std::abs(values[i]);
  return judge(std::ranges::max(totals) * data_reach);
}

}  // namespace

int64_t reach_of(const Element& element) {
  const auto [lo, hi] = range_of(element.dtype());
  const auto [least, most] = std::ranges::minmax(element.quantization()->zero_points);
  return std::max(hi - least, most - lo);
}

int64_t depth_of(const Graph& graph, const Node& node) {
  return std::holds_alternative<ir::MatMul>(node.op) ? graph.type(node.inputs[0]).shape.back()
                                                     : graph.type(node.inputs[1]).shape.sub(1).elements();
}

double most_sum(const Graph& graph, const Node& node) {
  const auto reach = [&](size_t i) { return static_cast<double>(reach_of(graph.type(node.inputs[i]).element)); };
  return static_cast<double>(depth_of(graph, node)) * reach(0) * reach(1);
}

Fit OverflowCheck::check(const Graph& graph, const Node& node) {
  if (!graph.constant(node.inputs[1])) return prove(graph, node);
  Digester digester;
  digester.add(graph.type(node.inputs[0]).element)
      .add(graph.type(node.output).shape.back())
      .add(graph.type(node.output).element.real())
      .add(ir::digest_of(node.op));
  for (const ValueId value : std::span(node.inputs).subspan(1)) {
    digester.add(graph.type(value)).add(graph.constant(value) ? graph.constant(value)->digest() : Digest{});
  }
  std::unique_lock lock(mutex_);
  if (const auto found = answers_.find(digester.finish()); found != answers_.end()) return found->second;
  lock.unlock();
  const Fit fit = prove(graph, node);
  lock.lock();
  // Weights that are computed from a shape are new for every shape.
  constexpr size_t kMostAnswers = 4096;
  if (answers_.size() == kMostAnswers) answers_.clear();
  return answers_[digester.finish()] = fit;
}

}  // namespace dunnock::cpu
