#include "backends/opencl/kernel.hpp"

#include <bit>

#include "base/strided.hpp"

namespace dunnock::opencl {
namespace {

/// Takes back every macro that the source defines.
std::string undefinitions(std::string_view source) {
  constexpr std::string_view kDefine = "#define ";
  std::string lines;
  for (size_t at = source.find(kDefine); at != std::string_view::npos; at = source.find(kDefine, at)) {
    at += kDefine.size();
    lines.append("#undef ").append(source.substr(at, source.find_first_of(" (\n", at) - at)) += '\n';
  }
  return lines;
}

}  // namespace

std::string literal(float value) { return text("as_float({:#x}u)", std::bit_cast<uint32_t>(value)); }

std::string name_for(std::string_view prefix, std::string_view source) {
  return text("{}_{}", prefix, hex_of(Digest::lasting(source)));
}

void Kernel::define(std::string_view macro, std::string_view value) {
  macros_ += text("#define {} {}\n", macro, value);
}

std::string Kernel::number(int64_t value, Baking needs) {
  const auto narrow = static_cast<int32_t>(value);
  if (baking_ >= needs) return narrow == INT32_MIN ? "INT_MIN" : text("({})", narrow);
  numbers_.push_back(narrow);
  return text("numbers[{}]", numbers_.size() - 1);
}

std::string Kernel::real(float value, Baking needs) {
  return text("as_float({})", number(std::bit_cast<int32_t>(value), needs));
}

std::string Kernel::pointer(Place place, std::string_view type, Access access) {
  pointers_.push_back({place, access});
  return text("((global {}{}*)p{})", access == Access::read ? "const " : "", type, pointers_.size() - 1);
}

std::string Kernel::offset_of(std::string_view position, Shape shape, Shape strides) {
  simplify(shape, {&strides, 1});
  std::string sum = "0";
  std::string rest = text("(uint)({})", position);
  for (size_t axis = shape.size(); axis-- > 0;) {
    const std::string dim = axis == 0 ? "" : size(shape[axis]);
    if (strides[axis] != 0 && shape[axis] > 1)
      sum += text(" + (int)({}{}{}) * {}", rest, axis == 0 ? "" : " % ", dim, size(strides[axis]));
    rest += " / " + dim;
  }
  return "(" + sum + ")";
}

Digest Kernel::digest() const { return Digest::lasting(templates_, macros_, code_, numbers_); }

std::string Kernel::parameters() const {
  std::string list = "global const int* restrict numbers";
  for (size_t i = 0; i < pointers_.size(); ++i) list += text(", global uchar* p{}", i);
  return list;
}

std::string Kernel::arguments() const {
  std::string list = "numbers";
  for (size_t i = 0; i < pointers_.size(); ++i) list += text(", p{}", i);
  return list;
}

Definition Kernel::instantiate(const Choice& choice) const {
  std::string source =
      text("#define ARGUMENTS {}\n#define PASS {}\n#define ITEMS {}\n#define AWAIT() {}\n", parameters(), arguments(),
           choice.items, choice.chained != 0 ? "pass_gate(gate, item)" : "(void)0");
  for (size_t i = 0; i < knobs.size(); ++i) source += text("#define {} {}\n", knobs[i], choice.knobs[i]);
  source.append(macros_).append(code_);
  for (const std::string_view part : templates_) source += part;
  std::string step = name_for("step", source);
  source = text("#define STEP(name) {}_##name\n{}", step, source);
  source += undefinitions(source);
  return {std::move(step), std::move(source)};
}

}  // namespace dunnock::opencl
