// The compute library. Its options are read here, because a Python frame would cost more than a small product does.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "arrays.hpp"
#include "bindings.hpp"
#include "dunnock/report.hpp"

namespace dunnock::python {
namespace {

using namespace nb::literals;

/// In the order of their enumerations.
constexpr std::array kActivations{"none", "relu", "relu6", "sigmoid", "tanh", "silu", "hard_swish", "gelu"};
constexpr std::array kPrecisions{"fp32", "fp16"};

/// One keyword argument.
struct Option {
  std::string name;
  nb::handle value;

  [[noreturn]] void refuse(const std::string& form) const {
    throw InputError("gemm: " + name + " must be " + form + ", not " + nb::repr(value).c_str());
  }

  template <class T>
  void read(T& field) const {
    if (nb::try_cast(value, field)) return;
    refuse(std::is_same_v<T, bool> ? "True or False"
           : std::is_integral_v<T> ? "an integer"
           : std::is_scalar_v<T>   ? "a number"
                                   : "a name");
  }

  template <class T>
  void read(std::vector<T>& list) const {
    if (nb::try_cast(value, list)) return;
    if (list.assign(1, T{}); !nb::try_cast(value, list[0]))
      refuse(std::string(std::is_integral_v<T> ? "an integer" : "a number") + ", or one for each channel");
  }

  template <class Enum>
  void read(Enum& field, std::span<const char* const> names) const {
    std::string_view given;
    const auto found = nb::try_cast(value, given) ? std::ranges::find(names, given) : names.end();
    field = static_cast<Enum>(found - names.begin());
    if (found != names.end()) return;
    std::string form;
    for (const char* each : names) form += (form.empty() ? "one of '" : ", '") + std::string(each) + "'";
    refuse(form);
  }
};

using Reader = void (*)(const Option&, GemmOptions&);
#define DUNNOCK_OPTION(field, ...) \
  {#field, [](const Option& option, GemmOptions& to) { option.read(to.field __VA_OPT__(, ) __VA_ARGS__); }}
constexpr std::pair<std::string_view, Reader> kOptions[]{
    DUNNOCK_OPTION(alpha),
    DUNNOCK_OPTION(beta),
    DUNNOCK_OPTION(transpose_a),
    DUNNOCK_OPTION(transpose_b),
    DUNNOCK_OPTION(activation, kActivations),
    DUNNOCK_OPTION(input_3d),
    DUNNOCK_OPTION(output_planes),
    DUNNOCK_OPTION(a_scale),
    DUNNOCK_OPTION(a_zero_point),
    DUNNOCK_OPTION(b_scale),
    DUNNOCK_OPTION(b_zero_point),
    {"dtype",
     [](const Option& option, GemmOptions& to) { to.dtype = to_dtype(option.value, {"option", option.name}); }},
    DUNNOCK_OPTION(out_scale),
    DUNNOCK_OPTION(out_zero_point),
    DUNNOCK_OPTION(backend),
    DUNNOCK_OPTION(threads),
    DUNNOCK_OPTION(precision, kPrecisions),
};
#undef DUNNOCK_OPTION

/// Those that are None keep their defaults.
GemmOptions read_options(const nb::kwargs& given) {
  GemmOptions options;
  for (const auto [key, value] : given) {
    const Option option{nb::cast<std::string>(key), value};
    const auto* found = std::ranges::find(kOptions, option.name, &std::pair<std::string_view, Reader>::first);
    if (found == std::end(kOptions)) throw nb::type_error(("gemm has no option '" + option.name + "'").c_str());
    if (!value.is_none()) found->second(option, options);
  }
  return options;
}

/// The arrays of one call. Lists have no type of their own, and are read as float32.
class Arrays {
 public:
  Arrays(nb::handle a, nb::handle b, nb::handle bias, nb::handle c, nb::handle out)
      : out_(out), operands{view(0, a), view(1, b), view(2, bias), view(3, c), view(kOut, out)} {}

  template <class Run>
  nb::object result_of(Run run) const {
    const Tensor result = without_gil([&] { return run(operands); });
    if (out_.is_none()) return to_array(result);
    write_back(out_, held_[kOut]);
    return nb::borrow(out_);
  }

 private:
  static constexpr size_t kOut = 4;

  TensorView view(size_t index, nb::handle value) {
    static const std::array<std::string, kOut + 1> kNames{"a", "b", "bias", "c", "out"};
    if (value.is_none()) return {};
    const Role role{"gemm: operand", kNames[index]};
    BorrowedView borrowed = index == kOut ? view_output(value, role) : view_input(value, DType::f32, role);
    held_[index] = std::move(borrowed.array);
    return borrowed.view;
  }

  nb::handle out_;
  std::array<nb::object, kOut + 1> held_;

 public:
  const GemmOperands operands;
};

constexpr const char* kGemmDoc = R"(activation(alpha * a @ b + bias + beta * c), float or quantized.

`a` is [batch..., M, K] and `b` is [batch..., K, N]. Strided arrays are used in place, and `out`, if given, is returned.
The options are alpha, beta, transpose_a, transpose_b, activation, input_3d, output_planes, a_scale, a_zero_point,
b_scale, b_zero_point, dtype, out_scale, out_zero_point, backend, threads and precision.)";

constexpr const char* kClassDoc = R"(A product that is ready to be run many times, from any number of threads.

It takes the options of `gemm`. If it is given `b` and `bias`, it copies them and packs them once.)";

}  // namespace

void bind_gemm(nb::module_& module) {
  const auto optional = [](const char* name) { return nb::arg(name) = nb::none(); };
  module.def(
      "gemm",
      [](nb::handle a, nb::handle b, nb::handle bias, nb::handle c, nb::handle out, const nb::kwargs& given) {
        const GemmOptions options = read_options(given);
        return Arrays(a, b, bias, c, out).result_of([&](const auto& operands) { return gemm(operands, options); });
      },
      "a"_a.none(), "b"_a.none(), optional("bias"), optional("c"), optional("out"), "options"_a, kGemmDoc);

  nb::class_<Gemm>(module, "Gemm", kClassDoc)
      .def(
          "__init__",
          [](Gemm* self, nb::handle b, nb::handle bias, const nb::kwargs& given) {
            const GemmOptions options = read_options(given);
            const Arrays arrays(nb::none(), b, bias, nb::none(), nb::none());
            const GemmOperands& kept = arrays.operands;
            new (self) Gemm(
                without_gil([&] { return kept.b || kept.bias ? Gemm(kept.b, kept.bias, options) : Gemm(options); }));
          },
          optional("b"), optional("bias"), "options"_a)
      .def(
          "run",
          [](const Gemm& self, nb::handle a, nb::handle b, nb::handle bias, nb::handle c, nb::handle out) {
            return Arrays(a, b, bias, c, out).result_of([&](const auto& operands) { return self.run(operands); });
          },
          "a"_a.none(), optional("b"), optional("bias"), optional("c"), optional("out"),
          "As `gemm`, without the operands that the product already has.")
      .def(
          "plan", [](const Gemm& self) { return nb::module_::import_("json").attr("loads")(to_json(self.plan())); },
          "The steps that the latest run took, as `Session.plan` gives them.");
}

}  // namespace dunnock::python
