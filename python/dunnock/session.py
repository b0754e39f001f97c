"""Loading and running a model."""

import json
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, cast
from warnings import warn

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
    "any_shapes": "True or False",
    "outputs": "a list of names or indices",
    "signature": "a name",
    "max_rewrites": "an integer",
    "device": "an index or a part of a name",
    "opencl_library": "a path",
    "cache_dir": "a path",
}
_LIMITS = ("rank", "operators", "nesting", "memory", "seconds")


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


def open_model(model: object) -> _core.ModelFile:
    """Opens a path, or copies a file's bytes."""
    if isinstance(model, _core.ModelFile):
        return model
    if isinstance(model, bytes | bytearray | memoryview):
        return _core.ModelFile(bytes(model))
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"model must be a path, bytes or a Builder, not {type(model).__name__}")
    if b"\0" in os.fsencode(model):
        raise InputError("the model's path has a null character: give a file's contents as bytes")
    return _core.ModelFile(model)


def _set_limits(limits: _core.Limits, given: Mapping[str, float]) -> None:
    if not isinstance(given, Mapping):
        raise InputError(f"limits must be a dict from names to numbers, not {given!r}")
    for name, value in given.items():
        if name not in _LIMITS:
            raise InputError(f"there is no limit {name!r}; the limits are {', '.join(_LIMITS)}")
        try:
            setattr(limits, name, value)
        except TypeError:
            kind = "a number" if name == "seconds" else "an integer"
            raise InputError(f"the {name} limit must be {kind}, not {value!r}") from None


class Stream(_core.Runner):
    """Runs a model, and holds the state that a streaming model carries from one run to the next.

    A model without state may be run from many threads at once. With state, give each thread its own
    `session.stream()`.
    """

    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session = session

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self._session,), self.state()

    def __setstate__(self, state: Mapping[str, ArrayLike]) -> None:
        self.set_state(state)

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

    It can be pickled, with its options, its state and the bytes of its file. An ONNX model with external data goes by
    its absolute path instead.

    Args:
        model: The path of a .tflite, .circle or .onnx file or of an nnpackage, the file's bytes, or a Builder.
        backends: Each operator runs on the first of these that supports it, and failing those on "reference".
        threads: The most threads to use. By default, as many as pay off among the cores that the process may use.
        precision: The lowest precision that float arithmetic may use.
        shapes: Shapes for inputs, by name. They are planned at load, and may differ from the model's fixed dimensions.
        any_shapes: Lets every input take any shape, whatever the model declares. Nothing is then planned at load.
        outputs: Any of the model's tensors, by name or index, to return in place of its outputs.
        signature: The entry point, for a model that has several.
        max_rewrites: Stops optimizing after this many rewrites, to bisect a wrong result.
        limits: Any of "rank", "operators", "nesting", "memory" (in bytes) and "seconds", to change from its default.
        device: The OpenCL device, by its index or a part of its name. By default, the first GPU.
        opencl_library: The OpenCL library to load, in place of the system's loader and Mali's libraries.
        cache_dir: Where OpenCL programs and the results of tuning are kept. By default, in the user's cache folder.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | bytes | bytearray | memoryview | Builder | _core.ModelFile,
        *,
        backends: Sequence[str] | str = ("cpu",),
        threads: int | None = None,
        precision: Literal["fp32", "fp16"] = "fp32",
        shapes: Mapping[str, Sequence[int]] | None = None,
        any_shapes: bool = False,
        outputs: Sequence[str | int] | None = None,
        signature: str | None = None,
        max_rewrites: int | None = None,
        limits: Mapping[str, float] | None = None,
        device: str | int | None = None,
        opencl_library: str | os.PathLike[str] | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        options = _options(
            backends=[name.strip() for name in backends.split(",")] if isinstance(backends, str) else backends,
            threads=threads,
            precision=precision,
            shapes=shapes,
            any_shapes=any_shapes,
            outputs=outputs,
            signature=signature,
            max_rewrites=max_rewrites,
            device=str(device) if isinstance(device, int) else device,
            opencl_library=os.fspath(opencl_library) if isinstance(opencl_library, os.PathLike) else opencl_library,
            cache_dir=os.fspath(cache_dir) if isinstance(cache_dir, os.PathLike) else cache_dir,
        )
        _set_limits(options.limits, limits or {})
        self._load(model, options)

    def _load(self, model: object, options: _core.Options) -> None:
        self._model = model._core if isinstance(model, Builder) else open_model(model)
        self._options = options
        _core.Runner.__init__(self, self._model, options)
        for warning in self.warnings:
            warn(warning, RuntimeWarning, stacklevel=3)

    @property
    def warnings(self) -> list[str]:
        """What has not gone as the options asked, so far. Those from loading are also raised as RuntimeWarnings."""
        return self._warnings()

    def __reduce__(self) -> tuple[Any, ...]:
        if not isinstance(self._model, _core.ModelFile):
            raise InputError("a session that a Builder made has no file to pickle: pickle the function that builds it")
        model = bytes(self._model) if self._self_contained() else self._model.path()
        options = {name: getattr(self._options, name) for name in _OPTION_FORMS}
        limits = {name: getattr(self._options.limits, name) for name in _LIMITS}
        return _unpickle, (model, options, limits), self.state()

    def stream(self) -> Stream:
        """A stream with its own state and the same weights. It may outlive the session."""
        return Stream(self)

    def prepare(self, shapes: Sequence[Sequence[int]]) -> dict[str, tuple[int, ...]] | None:
        """Plans now for inputs of these shapes, in the model's order, and not in the first run that has them.

        Returns the shapes of the outputs by name, or None if the data decides them or a branch.
        """
        try:
            planned = self._prepare(shapes)
        except TypeError:
            raise InputError(
                f"shapes must be a list with a sequence of integers for each input, not {shapes!r}"
            ) from None
        return None if planned is None else {x.name: tuple(y) for x, y in zip(self.outputs, planned, strict=True)}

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


def _unpickle(model: object, values: Mapping[str, object], limits: Mapping[str, float]) -> Session:
    session, options = Session.__new__(Session), _core.Options()
    for name, value in values.items():
        setattr(options, name, value)
    _set_limits(options.limits, limits)
    session._load(model, options)
    return session


def _as_text(value: bytes) -> str | bytes:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value


def devices() -> list[DeviceInfo]:
    """What can run models on this machine, and why anything else cannot."""
    return [DeviceInfo(**device) for device in json.loads(_core.devices_json())]
