import enum
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict, overload

from numpy.typing import ArrayLike, DTypeLike, NDArray
from typing_extensions import Unpack

def version() -> str: ...
def devices_json() -> str: ...
def load_plugin(path: str | os.PathLike[str], /) -> str: ...
def register_operator(name: str, prepare: Callable[..., object] | None, dtypes: Sequence[DTypeLike]) -> None: ...

class Precision(enum.Enum):
    fp32 = 0
    fp16 = 1

class Limits:
    rank: int
    operators: int
    nesting: int
    memory: int
    seconds: float

class Options:
    limits: Limits
    backends: Sequence[str]
    threads: int
    precision: Precision
    shapes: Mapping[str, Sequence[int]]
    any_shapes: bool
    outputs: Sequence[str | int]
    signature: str
    max_rewrites: int
    device: str
    opencl_library: str
    cache_dir: str

class Layout(enum.Enum):
    channels_last = 0
    channels_first = 1

class Quantization:
    def __init__(self, scales: Sequence[float], zero_points: Sequence[int], axis: int, block: int, /) -> None: ...

class Window:
    def __init__(self, *stride_dilation_before_after_same_layout: object) -> None: ...

class Expr:
    def info_json(self) -> str: ...

class Builder:
    """Its operations are called by name."""

    @staticmethod
    def functions() -> list[str]: ...

class FileTensor:
    numeric: bool
    variable: bool
    def info_json(self) -> str: ...
    def contents(self) -> NDArray[Any] | None: ...

class FileOperator:
    type: str
    inputs: list[int]
    outputs: list[int]

class FileGraph:
    tensors: list[FileTensor]
    operators: list[FileOperator]
    inputs: list[int]
    outputs: list[int]

class FileSignature:
    name: str
    graph: int
    inputs: dict[str, int]
    outputs: dict[str, int]

class FileInfo:
    format: str
    graphs: list[FileGraph]
    signatures: list[FileSignature]
    header: dict[str, str]
    metadata: dict[str, str]

class ModelFile:
    def __init__(self, model: bytes | str | os.PathLike[str], /) -> None: ...
    def describe(self) -> FileInfo: ...
    def path(self) -> os.PathLike[str]: ...
    def __bytes__(self) -> bytes: ...

class Runner:
    @overload
    def __init__(self, model: Builder | ModelFile, options: Options, /) -> None: ...
    @overload
    def __init__(self, parent: Runner, /) -> None: ...
    def run(
        self,
        inputs: Mapping[str, ArrayLike] | Sequence[ArrayLike] | NDArray[Any],
        outputs: Mapping[str, NDArray[Any]] | Sequence[NDArray[Any] | None] | NDArray[Any] | None = None,
        timeout: float | None = None,
        cancelled: Callable[[], bool] | None = None,
    ) -> dict[str, NDArray[Any]]:
        """Runs the model, and returns its outputs by name. `outputs` gives arrays to write into."""
    def cancel(self) -> None:
        """From another thread: stops the runs that have begun, with a CancelledError."""
    def reset(self) -> None:
        """Returns the state of a streaming model to what it was at load."""
    def state(self) -> dict[str, NDArray[Any]]:
        """A copy of the state that runs have left so far, by name."""
    def set_state(self, state: Mapping[str, ArrayLike]) -> None:
        """Takes up what `state` gave, on any stream of the same file. Whatever it does not name is reset."""
    def _prepare(self, shapes: Sequence[Sequence[int]], /) -> list[list[int]] | None: ...
    def _self_contained(self) -> bool: ...
    def _profile_json(self, inputs: object) -> str: ...
    def _warnings(self) -> list[str]: ...
    def _info_json(self) -> str: ...
    def _plan_json(self) -> str: ...
    def _plan_dot(self) -> str: ...
    def _metadata(self) -> dict[str, bytes]: ...

class _GemmOptions(TypedDict, total=False):
    alpha: float
    beta: float
    transpose_a: bool
    transpose_b: bool
    activation: Literal["relu", "relu6", "sigmoid", "tanh", "silu", "hard_swish", "gelu"] | None
    input_3d: bool
    output_planes: int | None
    a_scale: float
    a_zero_point: int
    b_scale: ArrayLike | None
    b_zero_point: ArrayLike | None
    dtype: DTypeLike | None
    out_scale: float
    out_zero_point: int
    backend: str
    threads: int | None
    precision: Literal["fp32", "fp16"]

def gemm(
    a: ArrayLike,
    b: ArrayLike,
    bias: ArrayLike | None = None,
    c: ArrayLike | None = None,
    out: NDArray[Any] | None = None,
    **options: Unpack[_GemmOptions],
) -> NDArray[Any]:
    """activation(alpha * a @ b + bias + beta * c), float or quantized. docs/gemm.md has the options."""

class Gemm:
    """A product that is ready to be run many times. If it is given `b` and `bias`, it packs them once."""

    def __init__(
        self, b: ArrayLike | None = None, bias: ArrayLike | None = None, **options: Unpack[_GemmOptions]
    ) -> None: ...
    def run(
        self,
        a: ArrayLike,
        b: ArrayLike | None = None,
        bias: ArrayLike | None = None,
        c: ArrayLike | None = None,
        out: NDArray[Any] | None = None,
    ) -> NDArray[Any]: ...
    def plan(self) -> dict[str, Any]:
        """The steps that the latest run took, as `Session.plan` gives them."""
