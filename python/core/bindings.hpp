// The parts of the extension module, and how a Shape crosses into Python.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/vector.h>

#include <vector>

#include "dunnock/tensor.hpp"

namespace dunnock::python {

void bind_builder(nanobind::module_& module);
void bind_extend(nanobind::module_& module);
void bind_file(nanobind::module_& module);
void bind_gemm(nanobind::module_& module);
void bind_session(nanobind::module_& module);

template <class Work>
auto without_gil(const Work& work) {
  const nanobind::gil_scoped_release release;
  return work();
}

}  // namespace dunnock::python

template <>
struct nanobind::detail::type_caster<dunnock::Shape> {
  NB_TYPE_CASTER(dunnock::Shape, const_name("collections.abc.Sequence[int]"))
  using List = make_caster<std::vector<int64_t>>;

  bool from_python(handle source, uint32_t flags, cleanup_list* cleanup) noexcept {
    List list;
    if (!list.from_python(source, flags, cleanup) || list.value.size() > dunnock::Shape::kMaxRank) return false;
    value = dunnock::Shape(list.value.begin(), list.value.end());
    return true;
  }
  static handle from_cpp(const dunnock::Shape& shape, rv_policy policy, cleanup_list* cleanup) noexcept {
    return List::from_cpp(std::vector(shape.begin(), shape.end()), policy, cleanup);
  }
};
