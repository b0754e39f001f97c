"""ONNX Runtime's tensors and bindings, in the host's memory."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from dunnock.onnxruntime import errors

_TYPE_NAMES = {"float32": "float", "float64": "double"}


def type_name(dtype: np.dtype[Any]) -> str:
    """As "tensor(float)"."""
    return f"tensor({_TYPE_NAMES.get(dtype.name, dtype.name)})"


def _require_host(device_type: str) -> None:
    if device_type != "cpu":
        raise errors.NotImplemented(f"a tensor must be on the device 'cpu', not {device_type!r}")


class OrtValue:
    """A tensor. It shares the memory of the array that it is made from."""

    def __init__(self, array: ArrayLike) -> None:
        self._array = np.asarray(array)

    @classmethod
    def ortvalue_from_numpy(cls, numpy_obj: ArrayLike, device_type: str = "cpu", device_id: int = 0) -> "OrtValue":
        """A view of the array."""
        _require_host(device_type)
        return cls(numpy_obj)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: DTypeLike, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """A new tensor of zeros."""
        return cls.ortvalue_from_numpy(np.zeros(shape, element_type), device_type)

    def numpy(self) -> NDArray[Any]:
        return self._array

    def update_inplace(self, values: ArrayLike) -> None:
        np.copyto(self._array, values, casting="no")

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_name(self._array.dtype)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True

    def has_value(self) -> bool:
        return True

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __repr__(self) -> str:
        return f"OrtValue({self._array!r})"


def _array_at(address: int, element_type: DTypeLike, shape: Sequence[int]) -> NDArray[Any]:
    size = int(np.prod(shape)) * np.dtype(element_type).itemsize
    if size and not address:
        raise errors.InvalidArgument("a tensor cannot be bound to a null pointer")
    return np.ndarray(shape, element_type, memoryview((ctypes.c_char * size).from_address(address)))


class IOBinding:
    """The inputs of `InferenceSession.run_with_iobinding`, and the places for its outputs."""

    def __init__(self, session: object = None) -> None:
        self._inputs: dict[str, NDArray[Any]] = {}
        self._buffers: dict[str, NDArray[Any] | None] = {}
        self._results: list[NDArray[Any]] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: ArrayLike | OrtValue) -> None:
        """Each run reads the array as it is then."""
        self._inputs[name] = np.asarray(arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Each run reads the tensor as it is then."""
        self.bind_cpu_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Binds the memory at an address, which the caller keeps alive."""
        _require_host(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Asks for an output, in new memory or at an address that the caller keeps alive."""
        _require_host(device_type)
        if buffer_ptr is None:
            self._buffers[name] = None
        elif element_type is None or shape is None:
            raise ValueError("`buffer_ptr` needs `element_type` and `shape`")
        else:
            self._buffers[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Each run writes the output into this tensor."""
        self._buffers[name] = ortvalue.numpy()

    def get_outputs(self) -> list[OrtValue]:
        """The latest run's outputs, in the order that they were bound."""
        return [OrtValue(result) for result in self._results]

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        """Copies of the latest run's outputs, in the order that they were bound."""
        return [result.copy() for result in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs = {}

    def clear_binding_outputs(self) -> None:
        self._buffers, self._results = {}, []

    def synchronize_inputs(self) -> None:
        """The host's memory needs no waiting for."""

    synchronize_outputs = synchronize_inputs
