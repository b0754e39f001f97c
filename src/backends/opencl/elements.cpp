#include "backends/opencl/elements.hpp"

#include <numeric>

namespace dunnock::opencl {

int64_t Operand::piece(int64_t most, int64_t run) const {
  if (strides.empty() || strides.back() != 1) return 1;
  int64_t common = std::gcd(std::gcd(most, run), place.offset / static_cast<int64_t>(size_of(dtype)));
  for (const int64_t stride : strides.sub(0, strides.size() - 1)) common = std::gcd(common, stride);
  return common;
}

DType bits_of(DType dtype) {
  const size_t size = size_of(dtype);
  return size == 1 ? DType::u8 : size == 2 ? DType::u16 : size == 4 ? DType::u32 : DType::u64;
}

std::string memory_type(DType dtype) {
  if (dtype == DType::f32) return "float";
  const size_t size = size_of(dtype);
  const char* name = size == 1 ? "char" : size == 2 ? "short" : size == 4 ? "int" : "long";
  return text("{}{}", is_integer(dtype) && !is_unsigned(dtype) ? "" : "u", name);
}

std::string register_type(DType dtype) { return is_half(dtype) ? "float" : memory_type(dtype); }

std::string vector_of(std::string_view type, int lanes) {
  return lanes == 1 ? std::string(type) : text("{}{}", type, lanes);
}

std::string from_memory(DType dtype, const std::string& loaded, int lanes) {
  if (dtype == DType::boolean) return text("min({}, ({})1)", loaded, vector_of("uchar", lanes));
  if (!is_half(dtype)) return loaded;
  return text("from_{}{}({})", dtype == DType::f16 ? "f16" : "bf16", lanes == 1 ? "" : "x4", loaded);
}

std::string to_memory(DType dtype, const std::string& value) {
  return is_half(dtype) ? text("to_{}({})", dtype == DType::f16 ? "f16" : "bf16", value) : value;
}

Columns Columns::of(Kernel& kernel, const Operand& operand, int lanes, int64_t run) {
  const int64_t step = operand.strides.empty() ? 0 : operand.strides.back();
  return {lanes, step == 0 || step == 1 ? text("{}", step) : kernel.size(step), run % lanes == 0,
          operand.piece(lanes, run) == lanes};
}

std::string Columns::load(const std::string& pointer, DType dtype, const std::string& at,
                          const std::string& count) const {
  const std::string type = vector_of(memory_type(dtype), lanes);
  if (aligned) return text("(*(global const {}*)({} + ({})))", type, pointer, at);
  std::string elements = text("{}[{}]", pointer, at);
  for (int lane = 1; lane < lanes; ++lane) {
    elements +=
        text(", {}[{} + {} * {}]", pointer, at, whole ? text("{}", lane) : text("min({}, {} - 1)", lane, count), step);
  }
  return text("(({})({}))", type, elements);
}

void define_reader(Kernel& kernel, std::string_view macro, const Operand& operand, const ir::Element& element,
                   Meaning meaning, std::string_view type, int lanes, int64_t run) {
  const Columns columns = Columns::of(kernel, operand, lanes, run);
  const std::string pointer = kernel.pointer(operand.place, memory_type(operand.dtype));
  const std::string at = text("(int)(at) + (int)(column) * {}", columns.step);
  std::string value = from_memory(operand.dtype, columns.load(pointer, operand.dtype, at, "(int)(count)"), lanes);
  if (element.quantized() && meaning != Meaning::stored) {
    const std::string wide = size_of(element.dtype()) <= 2 ? "int" : "long";
    value = text("convert_{}({}) - ({}){}", vector_of(wide, lanes), value, wide, kernel.fixed(element.zero_point()));
    if (meaning == Meaning::real)
      value = text("convert_{}({}) * {}", vector_of("float", lanes), value, kernel.real(element.scale()));
  }
  kernel.define(text("{}(at, column, count)", macro), text("convert_{}({})", vector_of(type, lanes), value));
}

std::string to_real(const ir::Element& element, const Scaling& scaling, const std::string& value) {
  if (!element.quantized()) return text("(float){}", value);
  return text("times((float)(({}){} - {}), {})", size_of(element.dtype()) <= 2 ? "int" : "long", value,
              scaling.zero_point, scaling.scale);
}

std::string from_scaled(const ir::Element& element, const std::string& zero_point, const std::string& scaled) {
  const DType dtype = element.dtype();
  if (element.quantized()) {
    const auto [lo, hi] = range_of(dtype);
    return text("{}({}, {}, {}, {})", size_of(dtype) <= 2 ? "to_steps" : "to_wide_steps", scaled, zero_point, lo, hi);
  }
  if (dtype == DType::boolean) return text("({} != 0)", scaled);
  if (is_float(dtype)) return from_memory(dtype, to_memory(dtype, scaled));
  return text("(isnan({0}) ? 0 : convert_{1}_sat({0}))", scaled, memory_type(dtype));
}

std::string from_integer(DType dtype, const std::string& integer) {
  if (is_integer(dtype)) return text("({})({})", memory_type(dtype), integer);
  return from_scaled(dtype, "", text("(float)({})", integer));
}

}  // namespace dunnock::opencl
