// The C++ Builder, as it is. python/dunnock/builder.py gives it Python's manners.
#include "dunnock/builder.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "arrays.hpp"
#include "bindings.hpp"
#include "dunnock/report.hpp"

namespace dunnock::python {
namespace {

Expr input(Builder& self, const std::string& name, nb::handle dtype, const Shape& shape,
           const std::vector<std::string>& dim_names, const std::optional<Shape>& example,
           const std::optional<Quantization>& quantization) {
  return self.input({.name = name,
                     .dtype = to_dtype(dtype, {"input", name}),
                     .shape = shape,
                     .dim_names = dim_names,
                     .default_shape = example,
                     .quantization = quantization});
}

const std::string kOperand = "operand";

Expr constant(Builder& self, nb::handle data, const std::optional<Quantization>& quantization) {
  return self.constant(borrow_input(data, DType::f32, {"constant", kOperand}).tensor, quantization);
}

Expr cast(Builder& self, const Expr& x, nb::handle dtype) { return self.cast(x, to_dtype(dtype, {"cast", kOperand})); }

Expr quantize(Builder& self, const Expr& x, nb::handle dtype, const Quantization& quantization) {
  return self.quantize(x, to_dtype(dtype, {"quantize", kOperand}), quantization);
}

}  // namespace

void bind_builder(nb::module_& module) {
  using namespace nb::literals;
  nb::enum_<Layout>(module, "Layout")
      .value("channels_last", Layout::channels_last)
      .value("channels_first", Layout::channels_first);
  nb::class_<Quantization>(module, "Quantization")
      .def(nb::init<std::vector<float>, std::vector<int32_t>, int, int64_t>());
  nb::class_<WindowOptions>(module, "Window").def(nb::init<Shape, Shape, Shape, Shape, bool, Layout>());
  nb::class_<Expr>(module, "Expr").def(nb::init<>()).def("info_json", [](const Expr& self) {
    return to_json(self.info());
  });

  nb::class_<Builder>(module, "Builder")
      .def(nb::init<>())
      .def_static("functions", &Builder::functions)
      .def("input", input, "name"_a, "dtype"_a, "shape"_a, "dim_names"_a, "example"_a.none(), "quantization"_a.none())
      .def("constant", constant, "data"_a, "quantization"_a.none())
      .def("cast", cast)
      .def("quantize", quantize)
      .def("apply", &Builder::apply)
      .def("average_pool", &Builder::average_pool)
      .def("broadcast_to", &Builder::broadcast_to)
      .def("concat", &Builder::concat)
      .def("conv", &Builder::conv)
      .def("conv_transpose", &Builder::conv_transpose)
      .def("cumsum", &Builder::cumsum)
      .def("depth_to_space", &Builder::depth_to_space)
      .def("gather", &Builder::gather)
      .def("index", &Builder::index)
      .def("linear", &Builder::linear)
      .def("matmul", &Builder::matmul)
      .def("max_pool", &Builder::max_pool)
      .def("normalize", &Builder::normalize)
      .def("output", &Builder::output)
      .def("pad", &Builder::pad)
      .def("reduce", &Builder::reduce)
      .def("relu", &Builder::relu)
      .def("reshape", &Builder::reshape)
      .def("resize", &Builder::resize)
      .def("slice", &Builder::slice, "x"_a, "axis"_a, "start"_a.none(), "stop"_a.none(), "step"_a)
      .def("softmax", &Builder::softmax)
      .def("space_to_depth", &Builder::space_to_depth)
      .def("split", &Builder::split)
      .def("split_evenly", &Builder::split_evenly)
      .def("squeeze", &Builder::squeeze)
      .def("stack", &Builder::stack)
      .def("tile", &Builder::tile)
      .def("top_k", &Builder::top_k)
      .def("transpose", &Builder::transpose)
      .def("unsqueeze", &Builder::unsqueeze)
      .def("unstack", &Builder::unstack);
}

}  // namespace dunnock::python
