"""Operators and backends that Dunnock does not have. Both serve the sessions that are loaded afterwards."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dunnock import _core
from dunnock.errors import InputError, ModelError, RunError

_Types = list[tuple[str, list[int]]]


def register_operator(
    name: str,
    function: Callable[..., Any] | None,
    *,
    shapes: Callable[..., Sequence[Sequence[int]]] | None = None,
    dtypes: Sequence[DTypeLike] = (),
) -> None:
    """Makes a Python function an operator that models may use.

    Args:
        name: A TFLite or Circle custom code, or an ONNX type with its domain in front, as in "com.example.Swish".
            It takes the place of any operator with that name.
        function: Takes the inputs as arrays and the attributes by keyword, and returns an array or a tuple of them.
            Quantized and 16-bit floats come and go as float32. Its results must follow from its arguments alone.
            None takes a registration back.
        shapes: Takes the inputs' shapes and the attributes in the same way, and returns a list with the shape of each
            output. By default, they all have the shape of the first input.
        dtypes: For ONNX, the types of the outputs. By default, they have the type of the first input.
    """
    if function is None:
        _core.register_operator(name, None, [])
        return
    if not callable(function):
        raise InputError(f"the operator {name!r} must be a function, not {function!r}")

    def prepare(attributes: dict[str, Any], inputs: _Types, outputs: _Types) -> tuple[object, object]:
        expected = [tuple(shape) for _, shape in outputs]
        if shapes is not None:
            try:
                given = shapes(*(tuple(shape) for _, shape in inputs), **attributes)
                expected = [tuple(map(int, shape)) for shape in given]
            except Exception as error:
                raise ModelError(f"the shapes of the custom operator {name!r} failed: {error!r}") from error

        def kernel(*arrays: NDArray[Any]) -> list[NDArray[Any]]:
            try:
                returned = function(*arrays, **attributes)
                results = [np.asarray(x) for x in (returned if isinstance(returned, tuple | list) else [returned])]
                if (found := [x.shape for x in results]) != expected:
                    raise ValueError(f"it gave the shapes {found} where {expected} are expected; see `shapes=`")
                return [x.astype(y[0], casting="same_kind", copy=False) for x, y in zip(results, outputs, strict=True)]
            except Exception as error:
                raise RunError(f"the custom operator {name!r} failed: {error!r}") from error

        return expected, kernel

    _core.register_operator(name, prepare, list(dtypes))


def load_plugin(path: str | os.PathLike[str]) -> str:
    """Loads a backend from a shared library, and returns its name for `Session(..., backends=...)`.

    No folder is ever searched, so the path must have one in it.
    """
    return _core.load_plugin(path)
