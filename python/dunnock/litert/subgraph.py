"""One subgraph of a file as LiteRT presents it: numbered tensors that are resized, allocated, set and read."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dunnock import _core
from dunnock.errors import Error
from dunnock.info import TensorInfo, read_tensor
from dunnock.session import Session

Details = dict[str, Any]


@dataclass
class Shared:
    """What the subgraphs of one interpreter have in common."""

    file: _core.ModelFile
    options: dict[str, Any]
    preserves: bool
    latest: Session | None = None
    """The session that has the variables' current values."""


class Subgraph:
    """It has one session for all shapes, which is made when its tensors are first allocated."""

    def __init__(self, shared: Shared, listing: _core.FileGraph, signature: str | None, outputs: Iterable[int]) -> None:
        self.shared, self.listing, self._signature = shared, listing, signature
        self._outputs = [*listing.outputs, *(index for index in outputs if index not in listing.outputs)]
        self._infos: dict[int, TensorInfo] = {}
        self._session: Session | None = None
        self._resized: dict[int, tuple[int, ...]] = {}
        self._planned: dict[int, tuple[int, ...]] = {}
        self.inputs: dict[int, NDArray[Any]] = {}
        self.feeds: list[NDArray[Any]] | None = None
        """The inputs in the session's order. None until they are allocated."""
        self.names: dict[int, str] = {}
        self.results: dict[str, NDArray[Any]] = {}

    @cached_property
    def tensors(self) -> list[_core.FileTensor]:
        return self.listing.tensors

    def info(self, index: int) -> TensorInfo:
        if not 0 <= index < len(self.tensors):
            raise ValueError(f"Invalid tensor index {index}: the subgraph has {len(self.tensors)} tensors")
        if index not in self._infos:
            self._infos[index] = read_tensor(json.loads(self.tensors[index].info_json()))
        return self._infos[index]

    def shape(self, index: int) -> tuple[int, ...]:
        if (name := self.names.get(index)) in self.results:
            return self.results[name].shape
        return self._resized.get(index, self._planned.get(index, self.info(index).default_shape or ()))

    def details(self, index: int) -> Details:
        info, shape = self.info(index), self.shape(index)
        signature = [-1 if size is None else size for size in info.shape or ()]
        scaling = info.quantization
        single = scaling is not None and len(scaling.scales) == 1
        return {
            "name": info.name,
            "index": int(index),
            "shape": np.array(shape, np.int32),
            "shape_signature": np.array(signature if -1 in signature else shape, np.int32),
            "dtype": info.dtype.type if self.tensors[index].numeric else np.object_,
            "quantization": (scaling.scale, scaling.zero_point) if scaling and single else (0.0, 0),
            "quantization_parameters": {
                "scales": np.array(scaling.scales if scaling else (), np.float32),
                "zero_points": np.array(scaling.zero_points if scaling else (), np.int32),
                "quantized_dimension": scaling.axis if scaling else 0,
                "block_size": scaling.block if scaling else 0,
            },
            "sparsity_parameters": {},
        }

    def all_details(self) -> list[Details]:
        if self._resized and self.feeds is not None and not self.shared.preserves:
            self._planned |= self._plan(self._load(self._changing))
        return [self.details(index) for index in range(len(self.tensors))]

    def resize(self, index: int, shape: Sequence[int], strict: bool) -> None:
        if index not in self.listing.inputs:
            raise RuntimeError(f"Tensor {index} cannot be resized: the inputs are {self.listing.inputs}")
        if min(shape, default=0) < 0:
            raise RuntimeError(f"Tensor {index} cannot be resized to {list(shape)}, which has a negative dimension")
        declared = self.info(index).shape or ()
        fits = len(declared) == len(shape) and all(old in (None, new) for old, new in zip(declared, shape, strict=True))
        if strict and not fits:
            raise RuntimeError(f"Tensor {index} cannot be resized to {list(shape)} strictly: it is {list(declared)}")
        if tuple(shape) != self.shape(index):
            self._resized[index] = tuple(shape)
            self.feeds, self.inputs, self.results = None, {}, {}

    def allocate(self) -> None:
        if self.feeds is not None:
            return
        if self._session is None:
            self._session = self._load(self._changing if self.shared.preserves else self._outputs)
            self.names = {x.index: x.name for x in self._session.outputs if x.index is not None}
            for index in self.listing.inputs:
                self.names.pop(index, None)
        elif self._is_recurrent:
            self._take_variables(self._session)
            self._session.reset()
        self._planned = self._plan(self._session)
        self.inputs = {index: self._zeros(index) for index in self.listing.inputs}
        self.results = {self.names[index]: self._zeros(index) for index in self._outputs if index in self.names}
        self.feeds = [self.inputs[x.index] for x in self._session.inputs if x.index is not None]

    def set(self, index: int, value: ArrayLike) -> None:
        target = self.inputs.get(index)
        if target is None:
            name = self.info(index).name
            cause = "call allocate_tensors() first" if index in self.listing.inputs else "it is not an input"
            raise ValueError(f"Cannot set tensor {index} ({name}): {cause}")
        array = value if type(value) is np.ndarray else np.asarray(value)
        if array.shape != target.shape or (array.dtype != target.dtype and array.dtype.name != target.dtype.name):
            raise ValueError(
                f"Cannot set tensor {index} ({self.info(index).name}): "
                f"it is {target.dtype} {list(target.shape)}, and the value is {array.dtype} {list(array.shape)}"
            )
        target[...] = array

    def invoke(self) -> None:
        session, feeds = self._session, self.feeds
        if session is None or feeds is None:
            raise RuntimeError("Invoke called on a model that is not ready: call allocate_tensors() first")
        if self.shared.latest is not session:
            self._take_variables(session)
        self.results = {}  # If the run fails, the last one's results are not to be taken for its own.
        try:
            self.results = session.run(feeds)
        except Error as error:
            raise RuntimeError(str(error)) from error

    def get(self, index: int) -> NDArray[Any]:
        """The tensor itself, and no copy, unless it is a constant."""
        try:
            return self.results[self.names[index]]
        except KeyError:
            pass
        if index in self.inputs:
            return self.inputs[index]
        name = self.info(index).name
        try:
            contents = self.tensors[index].contents()
        except Error as error:
            raise ValueError(str(error)) from error
        if contents is not None:
            return contents
        if self.feeds is None:
            cause = "call allocate_tensors() first"
        elif index in self.names:
            cause = "there has been no invoke() that succeeded"
        elif self.shared.preserves:
            cause = "no operator gives it a numeric value"
        else:
            cause = "an inner tensor is only kept with experimental_preserve_all_tensors=True"
        raise ValueError(f"Tensor {index} ({name}) has no data: {cause}")

    @cached_property
    def _changing(self) -> list[int]:
        """The outputs, and every other tensor that a run gives a value."""
        results = {index for operator in self.listing.operators for index in operator.outputs}
        inner = (i for i, tensor in enumerate(self.tensors) if tensor.numeric and (tensor.variable or i in results))
        return list(dict.fromkeys([*self._outputs, *inner]))

    @cached_property
    def _is_recurrent(self) -> bool:
        """Whether it has the kind of state that LiteRT clears whenever it allocates."""
        return any(tensor.variable for tensor in self.tensors)

    def _zeros(self, index: int) -> NDArray[Any]:
        return np.zeros(self.shape(index), self.info(index).dtype)

    def _load(self, outputs: list[int]) -> Session:
        chosen = None if outputs == self.listing.outputs and not self._signature else outputs
        try:
            options = self.shared.options
            return Session(self.shared.file, signature=self._signature, outputs=chosen, any_shapes=True, **options)
        except Error as error:
            raise RuntimeError(str(error)) from error

    def _plan(self, session: Session) -> dict[int, tuple[int, ...]]:
        """The shapes of the session's outputs, unless they depend on the data."""
        try:
            shapes = session.prepare([self.shape(x.index) for x in session.inputs if x.index is not None])
        except Error as error:
            raise RuntimeError(str(error)) from error
        return {x.index: shapes[x.name] for x in session.outputs if shapes and x.index is not None}

    def _take_variables(self, session: Session) -> None:
        if self.shared.latest is not None:
            session.set_state(self.shared.latest.state())
        self.shared.latest = session
