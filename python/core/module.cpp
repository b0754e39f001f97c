// dunnock._core: the compiled half of the Python package. The classes that users see are in python/dunnock.
#include <nanobind/stl/string.h>

#include "arrays.hpp"
#include "bindings.hpp"
#include "dunnock/limits.hpp"
#include "dunnock/report.hpp"

namespace dunnock::python {
namespace {

const char* class_of(const Error& error) {
  if (dynamic_cast<const ModelError*>(&error) != nullptr) return "ModelError";
  if (dynamic_cast<const UnsupportedError*>(&error) != nullptr) return "UnsupportedError";
  if (dynamic_cast<const InputError*>(&error) != nullptr) return "InputError";
  if (dynamic_cast<const LimitError*>(&error) != nullptr) return "LimitError";
  if (dynamic_cast<const CancelledError*>(&error) != nullptr) return "CancelledError";
  if (dynamic_cast<const RunError*>(&error) != nullptr) return "RunError";
  return "Error";
}

void translate(const std::exception_ptr& thrown, void* errors) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    if (PyErr_Occurred() != nullptr)
      return;  // a signal's handler or `cancelled` raised, and that is what stopped the work
    const nb::object type = nb::handle(static_cast<PyObject*>(errors)).attr(class_of(error));
    PyErr_SetObject(type.ptr(), to_str(error.what()).ptr());
  }
}

}  // namespace
}  // namespace dunnock::python

NB_MODULE(_core, module) {
  using namespace dunnock::python;
  nb::set_leak_warnings(false);  // a program may well exit with a session alive
  import_numpy();
  nb::register_exception_translator(translate, nb::module_::import_("dunnock.errors").release().ptr());
  module.def("version", dunnock::version);
  module.def("devices_json", [] { return to_json(dunnock::devices()); });
  bind_builder(module);
  bind_extend(module);
  bind_file(module);
  bind_session(module);
  bind_gemm(module);
}
