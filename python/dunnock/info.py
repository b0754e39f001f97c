"""What a session can tell about its model."""

from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dunnock.errors import InputError, UnsupportedError


def numpy_dtype(name: str) -> np.dtype[Any]:
    """NumPy's type for one of Dunnock's, by name."""
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes  # noqa: PLC0415
    except ImportError:
        raise UnsupportedError("NumPy has no bfloat16 of its own: run `pip install ml_dtypes`") from None
    return cast("np.dtype[Any]", np.dtype(ml_dtypes.bfloat16))


@dataclass(frozen=True, repr=False)
class Quantization:
    """How stored integers stand for real numbers: real = (stored - zero_point) * scale.

    Per tensor, there is one scale. Per channel, there is one for each index of `axis`. Per block, `block` consecutive
    indices of `axis` share one, and the scales are those of the tensor's shape with that axis divided by `block`.
    """

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0
    block: int = 0

    def __init__(self, scales: ArrayLike, zero_points: ArrayLike = 0, axis: int = 0, block: int = 0) -> None:
        reals = np.asarray(scales, np.float32).ravel()
        points = np.asarray(zero_points).ravel()
        if points.dtype.kind not in "iu" or points.size not in (1, reals.size):
            raise InputError(f"{reals.size} scales need one integer zero point, or one each")
        points = np.broadcast_to(points, reals.shape)
        vars(self).update(scales=tuple(reals.tolist()), zero_points=tuple(points.tolist()), axis=axis, block=block)

    @property
    def scale(self) -> float:
        """The one scale of a tensor that has one."""
        return self._single()[0]

    @property
    def zero_point(self) -> int:
        """The one zero point of a tensor that has one."""
        return self._single()[1]

    def _single(self) -> tuple[float, int]:
        if len(self.scales) != 1:
            raise InputError(f"this tensor has {len(self.scales)} scales: use `scales` and `zero_points`")
        return self.scales[0], self.zero_points[0]

    def _spread(self, shape: tuple[int, ...]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The scales and zero points, laid out to broadcast against `shape`."""
        both = np.array([self.scales, self.zero_points])
        if len(self.scales) == 1:
            both = both[:, 0]
        elif self.block:
            both = both.reshape(2, *shape[: self.axis], -1, *shape[self.axis + 1 :])
            both = both.take(np.arange(shape[self.axis]) // self.block, self.axis + 1)
        else:
            both = both.reshape(2, -1, *[1] * (len(shape) - self.axis - 1))
        return both[0].astype(np.float32), both[1]

    def __repr__(self) -> str:
        if len(self.scales) == 1:
            return f"Quantization(scale={self.scale:.6g}, zero_point={self.zero_point})"
        blocks = f", block={self.block}" if self.block else ""
        return f"Quantization({len(self.scales)} scales, axis={self.axis}{blocks})"


@dataclass(frozen=True, repr=False)
class TensorInfo:
    """An input or output, as the model declares it."""

    name: str
    shape: tuple[int | str | None, ...] | None
    """A dimension that takes any size is its name, or None if it has none. None for a tensor of any rank."""
    dtype: np.dtype[Any]
    quantization: Quantization | None = None
    default_shape: tuple[int, ...] | None = None
    """The size that a model with dynamic dimensions was saved at, if known."""
    index: int | None = None
    """The tensor's number in the file, where the format has one."""
    mean: tuple[float, ...] = ()
    """With `std`, how to normalise an image, in 0-255 units, if the model's metadata says."""
    std: tuple[float, ...] = ()

    def dequantize(self, stored: ArrayLike) -> NDArray[np.float32]:
        """The real numbers that this tensor's stored values stand for."""
        values = np.asarray(stored)
        if self.quantization is None:
            return values.astype(np.float32)
        scales, zero_points = self.quantization._spread(values.shape)
        return np.asarray((values - zero_points).astype(np.float32) * scales)

    def quantize(self, reals: ArrayLike) -> NDArray[Any]:
        """Real numbers as this tensor stores them. Quantizing rounds halves to even, and saturates."""
        if self.quantization is None:
            return np.asarray(reals).astype(self.dtype)
        values = np.asarray(reals, np.float32)
        scales, zero_points = self.quantization._spread(values.shape)
        limits = np.iinfo(self.dtype)
        steps = np.rint(values / scales).astype(np.float64) + zero_points
        return np.asarray(np.clip(steps, limits.min, limits.max)).astype(self.dtype)

    def __repr__(self) -> str:
        quantization = f", {self.quantization}" if self.quantization else ""
        return f"TensorInfo({self.name!r}, {self.dtype}, shape={self.shape}{quantization})"


@dataclass(frozen=True)
class OperatorInfo:
    """One of the model's own operators."""

    type: str
    """In the format's spelling, such as "CONV_2D" or "Conv"."""
    name: str
    outputs: list[str]
    """Names that `Session(..., outputs=...)` accepts."""


@dataclass(frozen=True)
class DeviceInfo:
    """Something that can run models, or the reason that it cannot."""

    backend: str
    name: str
    available: bool
    reason: str = ""
    details: dict[str, str] = field(default_factory=dict)


def read_tensor(described: dict[str, Any]) -> TensorInfo:
    """A tensor from the library's JSON."""
    fields: dict[str, Any] = {key: tuple(x) if isinstance(x, list) else x for key, x in described.items()}
    fields["dtype"] = numpy_dtype(described["dtype"])
    if described["quantization"]:
        fields["quantization"] = Quantization(**described["quantization"])
    return TensorInfo(**fields)
