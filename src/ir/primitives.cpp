#include "ir/primitives.hpp"

namespace dunnock::ir {
namespace {

std::string show(const Window& w) { return text("{}/{}/{}+{}+{}", w.size, w.stride, w.dilation, w.before, w.after); }
std::string show(const std::vector<float>& positions) { return text("{} positions", positions.size()); }
std::string show(PadMode mode) { return ir::to_string(mode); }
template <class T>
std::string show(const T& field) {
  return text("{}", field);
}
template <class T, size_t N>
std::string show(const std::array<T, N>& fields) {
  return "(" + join(fields, ", ", [](const T& field) { return show(field); }) + ")";
}

template <class... Primitives>
bool is_one_of(const Op& op) {
  return (std::holds_alternative<Primitives>(op) || ...);
}

}  // namespace

std::string to_string(PadMode mode) {
  return std::array{"constant", "reflect", "symmetric", "edge", "wrap"}[static_cast<size_t>(mode)];
}

std::string name_of(const Op& op) {
  if (const auto* custom = std::get_if<Custom>(&op)) return custom->name;
  if (const auto* elementwise = std::get_if<Elementwise>(&op)) return to_string(elementwise->fn);
  return std::visit([](const auto& primitive) { return primitive.kName; }, op);
}

std::string to_string(const Op& op) {
  return std::visit(
      [](const auto& primitive) {
        const auto shown =
            std::apply([](const auto&... field) { return std::array{show(field)...}; }, primitive.fields());
        return text("{}<{}>", primitive.kName, join(shown));
      },
      op);
}

Digest digest_of(const Op& op) {
  return std::visit([&](const auto& primitive) { return Digest::of(op.index(), primitive); }, op);
}

bool is_composite(const Op& op) { return is_one_of<Softmax, Normalize, Attention>(op); }

bool is_arithmetic(const Op& op) {
  const auto computes = [](Reduction kind) { return kind <= Reduction::product; };
  if (const auto* reduce = std::get_if<Reduce>(&op)) return computes(reduce->kind);
  if (const auto* pool = std::get_if<Pool>(&op)) return computes(pool->kind);
  if (const auto* resize = std::get_if<Resize>(&op)) return !resize->nearest;
  return is_one_of<Elementwise, Scan, MatMul, Conv>(op) || is_composite(op);
}

}  // namespace dunnock::ir
