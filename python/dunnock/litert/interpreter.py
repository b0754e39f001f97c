"""The names of `ai_edge_litert.interpreter` and `tflite_runtime.interpreter`."""

import enum
import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dunnock import _core
from dunnock._dropin import configured
from dunnock.errors import Error
from dunnock.litert.delegates import Delegate, load_delegate
from dunnock.litert.subgraph import Details, Shared, Subgraph
from dunnock.session import open_model

__all__ = ["Delegate", "Interpreter", "OpResolverType", "SignatureRunner", "load_delegate"]

_HELD = (
    "There is at least 1 reference to internal data in the interpreter: an array from tensor(), or a slice of one. "
    "Keep only the function that tensor() returns."
)


class OpResolverType(enum.Enum):
    """BUILTIN_REF runs on Dunnock's `reference` backend. The others are all alike."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class Interpreter:
    """Runs a TFLite or Circle model as LiteRT's class does, and raises ValueError and RuntimeError where that does.

    Args:
        model_path: The model's file.
        model_content: Its bytes instead.
        experimental_delegates: What `load_delegate` returned.
        num_threads: The most threads to use. By default, as many as pay off.
        experimental_op_resolver_type: See `OpResolverType`.
        experimental_preserve_all_tensors: Keeps inner tensors for `get_tensor`, which stops operators from fusing.

    LiteRT's other `experimental_` options steer its own delegates. They are accepted, and have no effect.
    """

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | bytearray | memoryview | None = None,
        experimental_delegates: Sequence[Delegate] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        **experimental: object,
    ) -> None:
        for name in experimental:
            if not name.startswith("experimental_"):
                raise TypeError(f"Interpreter() got an unexpected keyword argument {name!r}")
        model = model_path or model_content
        if not model or (model_path and model_content):
            raise ValueError("Give one of `model_path` and `model_content`")
        options = _session_options(experimental_delegates or (), num_threads, experimental_op_resolver_type)
        try:
            file = open_model(model)
            self._listing = file.describe()
        except Error as error:
            raise ValueError(str(error)) from error
        if not self._listing.graphs:
            raise ValueError(f"{model_path or 'The model'} is in the {self._listing.format} format, and not TFLite")

        self._signatures = {x.name: x for x in sorted(self._listing.signatures, key=lambda x: x.name)}
        self._shared = Shared(file, options, experimental_preserve_all_tensors)
        self._subgraphs = []
        for index, graph in enumerate(self._listing.graphs):
            entries = [x for x in self._signatures.values() if x.graph == index]
            outputs = [tensor for x in entries for tensor in x.outputs.values()]
            self._subgraphs.append(
                Subgraph(self._shared, graph, entries[0].name if index and entries else None, outputs)
            )
        self._main = self._subgraphs[0]
        self._views: dict[int, weakref.ref[NDArray[Any]]] = {}

    def allocate_tensors(self) -> None:
        """Plans the model for the inputs' shapes. Call it first, and again after resizing."""
        self._require_no_views()
        self._main.allocate()

    def resize_tensor_input(self, input_index: int, tensor_size: ArrayLike, strict: bool = False) -> None:
        """Changes the shape of an input. If `strict`, only the dimensions that the model leaves open may change."""
        self._require_no_views()
        sizes = np.asarray(tensor_size, np.int32)
        if sizes.ndim != 1:
            raise ValueError(f"A shape must be a list of integers, not {tensor_size!r}")
        self._main.resize(input_index, sizes.tolist(), strict)

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        """Copies the value into an input, whose type and shape it must have."""
        self._main.set(tensor_index, value)

    def invoke(self) -> None:
        """Runs the model. Other Python threads go on meanwhile."""
        if self._views:
            self._require_no_views()
        self._main.invoke()

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> NDArray[Any]:
        """A copy of an input, an output or a constant, or of an inner tensor if those are preserved."""
        return (self._subgraph(subgraph_index) if subgraph_index else self._main).get(tensor_index).copy()

    def tensor(self, tensor_index: int) -> Callable[[], NDArray[Any]]:
        """A function that gives a view of the tensor. Keep the function: no view may be held while the model runs."""

        def view() -> NDArray[Any]:
            # Through a memoryview, any slice of the view keeps the view itself alive.
            lent = np.asarray(self._main.get(tensor_index).data)
            views, key = self._views, id(lent)
            views[key] = weakref.ref(lent, lambda _: views.pop(key))
            return lent

        return view

    def reset_all_variables(self) -> None:
        """Returns the state of a streaming model to what it was at load."""
        if self._shared.latest is not None:
            self._shared.latest.reset()

    def get_input_details(self) -> list[Details]:
        """The name, index, shape, type and quantization of each input."""
        return [self._main.details(index) for index in self._main.listing.inputs]

    def get_output_details(self) -> list[Details]:
        """The name, index, shape, type and quantization of each output."""
        return [self._main.details(index) for index in self._main.listing.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        """The name, index, shape, type and quantization of each tensor in the file."""
        return self._subgraph(subgraph_index).all_details()

    def num_subgraphs(self) -> int:
        """How many subgraphs the file has."""
        return len(self._subgraphs)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        """The names of each signature's inputs and outputs."""
        return {key: {"inputs": [*x.inputs], "outputs": [*x.outputs]} for key, x in self._signatures.items()}

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        """A function that runs one signature. The key may be left out if the model has only one."""
        if signature_key is None and len(self._signatures) == 1:
            (signature_key,) = self._signatures
        return SignatureRunner(self, signature_key)

    # These three are private in LiteRT, but tools that look into models rely on them.

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        return {key: {"inputs": x.inputs, "outputs": x.outputs} for key, x in self._signatures.items()}

    def _get_tensor_details(self, tensor_index: int, subgraph_index: int = 0) -> Details:
        return self._subgraph(subgraph_index).details(tensor_index)

    def _get_ops_details(self) -> list[Details]:
        return [
            {
                "index": position,
                "op_name": operator.type,
                "inputs": np.array(operator.inputs, np.int32),
                "outputs": np.array(operator.outputs, np.int32),
                "operand_types": [self._main.details(index)["dtype"] for index in operator.inputs if index >= 0],
                "result_types": [self._main.details(index)["dtype"] for index in operator.outputs],
            }
            for position, operator in enumerate(self._main.listing.operators)
        ]

    def _subgraph(self, index: int) -> Subgraph:
        if not 0 <= index < len(self._subgraphs):
            raise ValueError(f"Invalid subgraph index {index}: the model has {len(self._subgraphs)} subgraphs")
        return self._subgraphs[index]

    def _require_no_views(self) -> None:
        if self._views:
            raise RuntimeError(_HELD)

    def __repr__(self) -> str:
        inputs, outputs = self._main.listing.inputs, self._main.listing.outputs
        return f"<dunnock.litert.Interpreter with inputs {inputs} and outputs {outputs}>"


class SignatureRunner:
    """Runs one signature: it takes arrays by keyword, at any shapes, and returns a dict of new arrays."""

    def __init__(self, interpreter: Interpreter, signature_key: str | None) -> None:
        signature: _core.FileSignature | None = interpreter._signatures.get(signature_key or "")
        if signature is None:
            raise ValueError(f"Invalid signature_key {signature_key!r}: the model has {[*interpreter._signatures]}")
        self._subgraph = interpreter._subgraphs[signature.graph]
        self._inputs, self._outputs = signature.inputs, signature.outputs
        self._output_items = [*self._outputs.items()]

    def __call__(self, /, **inputs: ArrayLike) -> dict[str, NDArray[Any]]:
        subgraph = self._subgraph
        if len(inputs) != len(self._inputs) or subgraph.feeds is None:
            self._fit(inputs)
        try:
            for name in inputs:  # noqa: PLC0206  # quicker than items()
                subgraph.set(self._inputs[name], inputs[name])
        except (KeyError, ValueError):  # The shapes are new, or else this fails again.
            self._fit(inputs)
            for name, index in self._inputs.items():
                subgraph.set(index, inputs[name])
        subgraph.invoke()
        results = {}
        for name, index in self._output_items:  # A comprehension would cost a call.
            results[name] = subgraph.get(index).copy()
        return results

    def _fit(self, inputs: dict[str, ArrayLike]) -> None:
        if inputs.keys() != self._inputs.keys():
            raise ValueError(f"The signature takes the inputs {[*self._inputs]}, not {[*inputs]}")
        for name, index in self._inputs.items():
            self._subgraph.resize(index, np.shape(inputs[name]), strict=False)
        self._subgraph.allocate()

    def get_input_details(self) -> dict[str, Details]:
        """As `Interpreter.get_input_details`, by the signature's names."""
        return {name: self._subgraph.details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        """As `Interpreter.get_output_details`, by the signature's names."""
        return {name: self._subgraph.details(index) for name, index in self._outputs.items()}


def _session_options(delegates: Sequence[Delegate], threads: int | None, resolver: OpResolverType) -> dict[str, Any]:
    if threads is not None and (not isinstance(threads, int) or threads < 1):
        raise ValueError(f"num_threads must be an integer of 1 or more, not {threads!r}")
    if not isinstance(resolver, OpResolverType):
        raise ValueError(f"Unrecognized op resolver type: {resolver!r}")
    options = {"threads": threads, "backends": "reference" if resolver is OpResolverType.BUILTIN_REF else "cpu"}
    for delegate in reversed(delegates):  # The first has the first pick.
        if not isinstance(delegate, Delegate):
            raise ValueError(f"A delegate must come from dunnock.litert.load_delegate, and {delegate!r} does not")
        options |= delegate.options
    return configured(options)
