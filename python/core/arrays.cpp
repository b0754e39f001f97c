#include "arrays.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#include <numpy/arrayobject.h>

#include <array>

namespace dunnock::python {
namespace {

/// NumPy's kind and type number for each DType, in that order. It has no bfloat16 of its own.
struct NumpyType {
  char kind;
  int number;
};
constexpr std::array<NumpyType, 14> kTypes{{{'f', NPY_FLOAT32},
                                            {'f', NPY_FLOAT64},
                                            {'f', NPY_FLOAT16},
                                            {0, NPY_NOTYPE},
                                            {'i', NPY_INT8},
                                            {'u', NPY_UINT8},
                                            {'i', NPY_INT16},
                                            {'u', NPY_UINT16},
                                            {'i', NPY_INT32},
                                            {'u', NPY_UINT32},
                                            {'i', NPY_INT64},
                                            {'u', NPY_UINT64},
                                            {'b', NPY_BOOL},
                                            {'c', NPY_COMPLEX64}}};

PyArrayObject* raw(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

nb::object checked(void* result) {
  if (result == nullptr) nb::raise_python_error();
  return nb::steal(static_cast<PyObject*>(result));
}

/// A new reference, as NumPy's constructors take.
PyArray_Descr* new_descriptor(DType type) {
  if (type != DType::bf16) return PyArray_DescrFromType(kTypes.at(static_cast<size_t>(type)).number);
  nb::object dtype = nb::module_::import_("dunnock.info").attr("numpy_dtype")("bfloat16");
  return reinterpret_cast<PyArray_Descr*>(dtype.release().ptr());
}

DType element_type(PyArray_Descr* descriptor, const Role& role) {
  const auto size = static_cast<size_t>(PyDataType_ELSIZE(descriptor));
  if (descriptor->type_num < NPY_USERDEF) {
    for (size_t i = 0; i < kTypes.size(); ++i) {
      if (kTypes[i].kind == descriptor->kind && size_of(static_cast<DType>(i)) == size) return static_cast<DType>(i);
    }
  }
  const std::string name = nb::str(nb::handle(reinterpret_cast<PyObject*>(descriptor))).c_str();
  if (name != "bfloat16") role.refuse("has type " + name + ", which no model takes");
  return DType::bf16;
}

bool is_dense(PyArrayObject* array) { return PyArray_IS_C_CONTIGUOUS(array) && PyArray_ISNOTSWAPPED(array); }

bool has_plain_strides(PyArrayObject* array) {
  const auto is_plain = [size = PyArray_ITEMSIZE(array)](npy_intp stride) { return stride >= 0 && stride % size == 0; };
  return PyArray_ISALIGNED(array) && PyArray_ISNOTSWAPPED(array) &&
         (PyArray_IS_C_CONTIGUOUS(array) ||
          std::all_of(PyArray_STRIDES(array), PyArray_STRIDES(array) + PyArray_NDIM(array), is_plain));
}

/// Views the array if it is `usable`, and otherwise a dense copy. The tensor has the shape, but knows of no strides.
Borrowed borrow(nb::object array, const Role& role, bool (*usable)(PyArrayObject*) = is_dense) {
  const DType type = element_type(PyArray_DESCR(raw(array)), role);
  const int rank = PyArray_NDIM(raw(array));
  if (rank > static_cast<int>(Shape::kMaxRank)) {
    role.refuse("has " + std::to_string(rank) + " dimensions, and the limit is " + std::to_string(Shape::kMaxRank));
  }
  if (!usable(raw(array))) array = checked(PyArray_CastToType(raw(array), new_descriptor(type), 0));
  const npy_intp* dims = PyArray_DIMS(raw(array));
  return {Tensor(type, Shape(dims, dims + rank), PyArray_DATA(raw(array))), array};
}

BorrowedView borrow_view(nb::object given, const Role& role) {
  auto [tensor, array] = borrow(std::move(given), role, has_plain_strides);
  BorrowedView borrowed{tensor, std::move(array)};
  PyArrayObject* const held = raw(borrowed.array);
  for (int axis = 0; axis < PyArray_NDIM(held) && !PyArray_IS_C_CONTIGUOUS(held); ++axis)
    borrowed.view.strides.push_back(PyArray_STRIDE(held, axis) / PyArray_ITEMSIZE(held));
  return borrowed;
}

/// Whether numbers that NumPy reads as `kind` may be given as `type`.
bool converts(char kind, DType type) {
  const auto order = [](char k) { return std::string_view("bifc").find(k == 'u' ? 'i' : k == 0 ? 'f' : k); };
  return order(kind) <= order(kTypes.at(static_cast<size_t>(type)).kind);
}

/// NumPy's view of another library's array.
nb::object from_dlpack(nb::handle value) { return nb::module_::import_("numpy").attr("from_dlpack")(value); }

/// Runs `make`, and refuses the array if Python raises an ordinary exception.
template <class Make>
nb::object or_refuse(const Role& role, const Make& make) {
  try {
    return make();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    role.refuse(std::string("cannot be read as an array: ") + nb::str(error.value()).c_str());
  }
}

nb::object make_array(nb::handle value, DType wanted, const Role& role) {
  PyObject* object = value.ptr();
  const bool untyped =
      PyList_Check(object) || PyTuple_Check(object) || PyLong_Check(object) || PyFloat_CheckExact(object);
  return or_refuse(role, [&] {
    if (!untyped && !nb::hasattr(value, "__array__") && nb::hasattr(value, "__dlpack__")) return from_dlpack(value);
    nb::object array = checked(PyArray_FromAny(object, nullptr, 0, 0, 0, nullptr));
    if (!untyped || !converts(PyArray_DESCR(raw(array))->kind, wanted)) return array;
    return checked(PyArray_FromAny(object, new_descriptor(wanted), 0, 0, NPY_ARRAY_FORCECAST, nullptr));
  });
}

nb::object readable(nb::handle value, DType wanted, const Role& role) {
  if (value.is_none()) role.refuse("is None");
  return is_array(value) ? nb::borrow(value) : make_array(value, wanted, role);
}

nb::object writable(nb::handle buffer, const Role& role) {
  if (!is_array(buffer) && !nb::hasattr(buffer, "__dlpack__"))
    role.refuse(std::string("must be a NumPy array or have DLPack, not ") + nb::inst_name(buffer).c_str());
  nb::object array = is_array(buffer) ? nb::borrow(buffer) : or_refuse(role, [&] { return from_dlpack(buffer); });
  if (!PyArray_ISWRITEABLE(raw(array))) role.refuse("is read-only");
  return array;
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) nb::raise_python_error();
}

void Role::refuse(const std::string& cause) const { throw InputError(std::string(kind) + " '" + name + "' " + cause); }

bool is_array(nb::handle value) { return PyArray_Check(value.ptr()); }

Borrowed borrow_input(nb::handle value, DType wanted, const Role& role) {
  return borrow(readable(value, wanted, role), role);
}

Borrowed borrow_output(nb::handle buffer, const Role& role) { return borrow(writable(buffer, role), role); }

BorrowedView view_input(nb::handle value, DType wanted, const Role& role) {
  return borrow_view(readable(value, wanted, role), role);
}

BorrowedView view_output(nb::handle buffer, const Role& role) { return borrow_view(writable(buffer, role), role); }

void write_back(nb::handle buffer, nb::handle stand_in) {
  if (buffer.is(stand_in)) return;
  const nb::object target = is_array(buffer) ? nb::borrow(buffer) : from_dlpack(buffer);
  if (PyArray_DATA(raw(target)) == PyArray_DATA(raw(stand_in))) return;
  if (PyArray_CopyInto(raw(target), raw(stand_in)) < 0) nb::raise_python_error();
}

nb::object to_array(const Tensor& tensor) {
  using Owner = std::shared_ptr<const void>;
  std::array<npy_intp, Shape::kMaxRank> dims{};
  std::ranges::copy(tensor.shape(), dims.begin());
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, new_descriptor(tensor.dtype()), static_cast<int>(tensor.shape().size()), dims.data(), nullptr,
      tensor.data(), tensor.data() != nullptr ? NPY_ARRAY_CARRAY : 0, nullptr));
  nb::capsule owner(new Owner(tensor.owner()), [](void* held) noexcept { delete static_cast<Owner*>(held); });
  if (PyArray_SetBaseObject(raw(array), owner.release().ptr()) < 0) nb::raise_python_error();
  return array;
}

DType to_dtype(nb::handle dtype, const Role& role) {
  PyArray_Descr* descriptor = nullptr;
  if (PyArray_DescrConverter(dtype.ptr(), &descriptor) == 0) {
    PyErr_Clear();
    role.refuse(std::string("has the unknown type ") + nb::repr(dtype).c_str());
  }
  const nb::object held = checked(descriptor);
  return element_type(descriptor, role);
}

nb::str to_str(std::string_view bytes) {
  return nb::borrow<nb::str>(
      checked(PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "replace")));
}

}  // namespace dunnock::python
