// NumPy arrays as tensors and back, through NumPy's C API, which costs a tenth of the buffer protocol or DLPack.
#pragma once

#include <nanobind/nanobind.h>

#include <string>

#include "dunnock/gemm.hpp"

namespace dunnock::python {

namespace nb = nanobind;

/// Call once, before anything else here.
void import_numpy();

/// What an array is for. It is only spelled out in an error.
struct Role {
  const char* kind;
  const std::string& name;

  [[noreturn]] void refuse(const std::string& cause) const;
};

/// A tensor, and the array that holds its memory.
struct Borrowed {
  Tensor tensor;
  nb::object array;
};

/// Views `value`, or a copy if it is strided, byte-swapped or not an array. Arrays keep their type. Python numbers and
/// lists have none, and take `wanted` unless that would turn a float into an integer.
Borrowed borrow_input(nb::handle value, DType wanted, const Role& role);

/// Views `buffer` for writing. If it is strided or byte-swapped, the result is a stand-in for `write_back`.
Borrowed borrow_output(nb::handle buffer, const Role& role);
void write_back(nb::handle buffer, nb::handle stand_in);

/// The same two for the compute library, which takes any strides that are whole elements and not negative.
struct BorrowedView {
  TensorView view;
  nb::object array;
};
BorrowedView view_input(nb::handle value, DType wanted, const Role& role);
BorrowedView view_output(nb::handle buffer, const Role& role);

/// An array that shares ownership of the tensor's memory.
nb::object to_array(const Tensor& tensor);

bool is_array(nb::handle value);

/// The element type that anything which `numpy.dtype` accepts stands for.
DType to_dtype(nb::handle dtype, const Role& role);

/// Bytes that are not UTF-8 become U+FFFD.
nb::str to_str(std::string_view bytes);

}  // namespace dunnock::python
