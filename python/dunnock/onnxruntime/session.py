"""ONNX Runtime's session."""

import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike, NDArray

from dunnock._dropin import configured
from dunnock.errors import CancelledError, Error
from dunnock.info import TensorInfo
from dunnock.onnxruntime import errors
from dunnock.onnxruntime.options import RunOptions, SessionOptions
from dunnock.onnxruntime.values import IOBinding, OrtValue, type_name
from dunnock.session import Session, open_model

PROVIDER = "CPUExecutionProvider"
TERMINATED = "The run was stopped, since its options have `terminate` set"
Providers = Sequence[str | tuple[str, Mapping[str, Any]]]
Feed = Mapping[str, ArrayLike]


@dataclass
class NodeArg:
    """An input or output. A dimension that takes any size is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass
class ModelMetadata:
    """What the file says about itself."""

    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 2**63 - 1
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


class InferenceSession:
    """Runs a model as ONNX Runtime's class does.

    Providers have no say in where it runs: DUNNOCK_BACKENDS chooses that. A provider other than the CPU's gets a
    warning, as one does that is not installed.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: object,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise TypeError(f"A model must be a path or bytes, not {type(path_or_bytes).__name__}")
        # This is private in ONNX Runtime, but programs that wrap a session read it.
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._sess_options = options = sess_options or SessionOptions()
        self.set_providers(providers, provider_options)
        if options.enable_profiling:
            warnings.warn("enable_profiling has no effect: use `dunnock profile --trace`", stacklevel=2)
        if options.optimized_model_filepath:
            warnings.warn("optimized_model_filepath has no effect: Dunnock optimizes as it loads", stacklevel=2)

        failure: type[Error] = errors.NoSuchFile
        try:
            file = open_model(path_or_bytes)
            failure = errors.InvalidProtobuf
            listing = file.describe()
            failure = errors.InvalidGraph
            self._session = Session(file, **configured({"threads": max(options.intra_op_num_threads, 0)}))
        except Error as error:
            raise errors.translated(error, failure) from None
        self._metadata = ModelMetadata(custom_metadata_map=listing.metadata)
        for key in vars(self._metadata).keys() & listing.header.keys():
            setattr(self._metadata, key, int(listing.header[key]) if key == "version" else listing.header[key])
        self._inputs_meta = [self._argument(tensor) for tensor in self._session.inputs]
        self._outputs_meta = [self._argument(tensor) for tensor in self._session.outputs]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Feed, run_options: RunOptions | None = None
    ) -> list[NDArray[Any]]:
        """Returns the outputs with these names, or all of them. Other Python threads go on meanwhile."""
        return self._run(output_names, input_feed, None, run_options)

    def run_with_ort_values(
        self, output_names: Sequence[str] | None, input_dict_ort_values: Feed, run_options: RunOptions | None = None
    ) -> list[OrtValue]:
        """As `run`, with an OrtValue for each array."""
        return [OrtValue(result) for result in self.run(output_names, input_dict_ort_values, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        callback: Callable[[list[NDArray[Any]], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a new thread, which calls `callback(outputs, user_data, error)`. The error is empty on success."""
        feed = dict(input_feed)
        self._require_inputs(feed)

        def work() -> None:
            try:
                results, message = self.run(output_names, feed, run_options), ""
            except Error as error:
                results, message = [], str(error)
            callback(results, user_data, message)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        """A new binding, for `run_with_iobinding`."""
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        """Runs on the binding's inputs, and writes its outputs in place."""
        if not iobinding._buffers:
            raise RuntimeError("The binding has no output")
        buffers = {name: buffer for name, buffer in iobinding._buffers.items() if buffer is not None}
        iobinding._results = self._run([*iobinding._buffers], iobinding._inputs, buffers, run_options)

    def get_inputs(self) -> list[NodeArg]:
        """The name, type and shape of each input."""
        return self._inputs_meta

    def get_outputs(self) -> list[NodeArg]:
        """The name, type and shape of each output."""
        return self._outputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        """There are none: an initializer is always a constant."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        """What the file says about itself."""
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        """Those that it was made with."""
        return self._sess_options

    def get_providers(self) -> list[str]:
        """The CPU's alone, since inputs and outputs are always in the host's memory."""
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The CPU's provider has none."""
        return {PROVIDER: {}}

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        """Only warns of those that are not available."""
        if providers is not None and provider_options is not None and len(providers) != len(provider_options):
            raise ValueError("`providers` and `provider_options` must have the same length")
        for provider in providers or ():
            if (name := provider if isinstance(provider, str) else provider[0]) != PROVIDER:
                warnings.warn(
                    f"The provider {name!r} is not available. DUNNOCK_BACKENDS chooses a device", stacklevel=3
                )

    def disable_fallback(self) -> None:
        """With one provider, there is nothing to fall back to."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """The empty name that ONNX Runtime gives when it is not profiling."""
        return ""

    def _run(
        self,
        names: Sequence[str] | None,
        feed: Feed,
        buffers: Mapping[str, NDArray[Any]] | None,
        options: RunOptions | None,
    ) -> list[NDArray[Any]]:
        if options is not None and options.terminate:
            raise errors.Fail(TERMINATED)
        try:
            results = self._session.run(feed, buffers, None, None if options is None else lambda: options.terminate)
            return list(map(results.__getitem__, names) if names else results.values())
        except KeyError as error:
            raise errors.InvalidArgument(f"there is no output {error}: the model has {[*results]}") from None
        except CancelledError:
            raise errors.Fail(TERMINATED) from None
        except Error as error:
            self._require_inputs(feed)
            raise errors.translated(error) from error.__cause__

    def _require_inputs(self, feed: Feed) -> None:
        if missing := [tensor.name for tensor in self._inputs_meta if tensor.name not in feed]:
            raise ValueError(f"Required inputs ({missing}) are missing from the feed ({[*feed]})") from None

    def _argument(self, tensor: TensorInfo) -> NodeArg:
        sizes = self._sess_options._dimensions
        shape = [sizes.get(size, size) if isinstance(size, str) else size for size in tensor.shape or ()]
        return NodeArg(tensor.name, type_name(tensor.dtype), shape)

    def __repr__(self) -> str:
        return f"<dunnock.onnxruntime.InferenceSession of {self._session!r}>"
