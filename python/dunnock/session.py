"""Loading and running a model."""

import json
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, cast

from numpy.typing import ArrayLike, NDArray

from dunnock import _core
from dunnock.builder import Builder
from dunnock.errors import InputError
from dunnock.info import DeviceInfo, OperatorInfo, TensorInfo, read_tensor

_OPTION_FORMS = {
    "backends": "a list of names",
    "threads": "an integer",
    "precision": "'fp32' or 'fp16'",
    "shapes": "a dict from input names to sequences of integers",
    "outputs": "a list of names or indices",
    "signature": "a name",
    "max_rewrites": "an integer",
}


def _options(**given: object) -> _core.Options:
    """The library's options. Those that are None keep their defaults."""
    options = _core.Options()
    for name, value in given.items():
        if value is None:
            continue
        try:
            setattr(options, name, _core.Precision[str(value)] if name == "precision" else value)
        except (TypeError, KeyError):
            raise InputError(f"{name} must be {_OPTION_FORMS[name]}, not {value!r}") from None
    return options


class Stream(_core.Runner):
    """Runs a model, and holds the state that a streaming model carries from one run to the next.

    A model without state may be run from many threads at once. With state, give each thread its own
    `session.stream()`.
    """

    @cached_property
    def _info(self) -> dict[str, Any]:
        return cast("dict[str, Any]", json.loads(self._info_json()))

    @cached_property
    def inputs(self) -> list[TensorInfo]:
        """The inputs, in the order that `run` takes them."""
        return [read_tensor(tensor) for tensor in self._info["inputs"]]

    @cached_property
    def outputs(self) -> list[TensorInfo]:
        """The outputs, in the order that `run` returns them."""
        return [read_tensor(tensor) for tensor in self._info["outputs"]]

    def profile(self, inputs: Mapping[str, ArrayLike] | Sequence[ArrayLike] | NDArray[Any]) -> dict[str, Any]:
        """Runs once, and returns what `Session.plan` does, with the `seconds` of each step."""
        profile: dict[str, Any] = json.loads(self._profile_json(inputs))
        for step in profile["steps"]:
            step.setdefault("seconds", 0.0)
        return profile

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{x['name']!r}: {x['dtype']}{'[...]' if x['shape'] is None else x['shape']}" for x in tensors)
            for tensors in (self._info["inputs"], self._info["outputs"])
        )
        return f"<dunnock.{type(self).__name__} {self._info['format']} ({inputs}) -> ({outputs})>"


class Session(Stream):
    """A loaded model. It is also its own first stream.

    Args:
        model: The path of a .tflite, .circle or .onnx file or of an nnpackage, the file's bytes, or a Builder.
        backends: Each operator runs on the first of these that supports it, and failing those on "reference".
        threads: The most threads to use. By default, as many as pay off among the cores that the process may use.
        precision: The lowest precision that float arithmetic may use.
        shapes: Shapes for inputs, by name. They are planned at load, and may differ from the model's fixed dimensions.
        outputs: Any of the model's tensors, by name or index, to return in place of its outputs.
        signature: The entry point, for a model that has several.
        max_rewrites: Stops optimizing after this many rewrites, to bisect a wrong result.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | bytes | bytearray | memoryview | Builder,
        *,
        backends: Sequence[str] | str = ("cpu",),
        threads: int | None = None,
        precision: Literal["fp32", "fp16"] = "fp32",
        shapes: Mapping[str, Sequence[int]] | None = None,
        outputs: Sequence[str | int] | None = None,
        signature: str | None = None,
        max_rewrites: int | None = None,
    ) -> None:
        if isinstance(model, bytearray | memoryview):
            model = bytes(model)
        if not isinstance(model, str | os.PathLike | bytes | Builder):
            raise InputError(f"model must be a path, bytes or a Builder, not {type(model).__name__}")
        if not isinstance(model, bytes | Builder) and b"\0" in os.fsencode(model):
            raise InputError("the model's path has a null character: give a file's contents as bytes")
        options = _options(
            backends=backends.split(",") if isinstance(backends, str) else backends,
            threads=threads,
            precision=precision,
            shapes=shapes,
            outputs=outputs,
            signature=signature,
            max_rewrites=max_rewrites,
        )
        super().__init__(model._core if isinstance(model, Builder) else model, options)

    def stream(self) -> Stream:
        """A stream with its own state and the same weights. It may outlive the session."""
        return Stream(self)

    def plan(self) -> dict[str, Any]:
        """What the latest run did, or before any run, what a run at the declared shapes would do.

        It is what `dunnock inspect --plan --json` prints: `arena_bytes`, `threads` and `steps`. Each step has `kind`,
        `kernel`, `backend`, `sources` and, if it is not on the first backend asked for, `reason`.
        """
        return cast("dict[str, Any]", json.loads(self._plan_json()))

    def plan_dot(self) -> str:
        """The plan, for Graphviz."""
        return self._plan_dot()

    @property
    def format(self) -> str:
        """One of "tflite", "circle", "onnx" and "builder"."""
        return str(self._info["format"])

    @cached_property
    def operators(self) -> list[OperatorInfo]:
        """The model's own operators, in the order that they run."""
        return [OperatorInfo(**operator) for operator in self._info["operators"]]

    @property
    def signatures(self) -> list[str]:
        """The names of the model's entry points."""
        return list(self._info["signatures"])

    @cached_property
    def labels(self) -> list[str]:
        """The class names that the file carries, if any."""
        return list(self._info["labels"])

    @cached_property
    def metadata(self) -> dict[str, str | bytes]:
        """The file's metadata. A value that is not UTF-8 text is given as bytes."""
        return {key: _as_text(value) for key, value in self._metadata().items()}


def _as_text(value: bytes) -> str | bytes:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value


def devices() -> list[DeviceInfo]:
    """What can run models on this machine, and why anything else cannot."""
    return [DeviceInfo(**device) for device in json.loads(_core.devices_json())]
