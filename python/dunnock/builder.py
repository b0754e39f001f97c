"""Making a model without a file."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from types import EllipsisType
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dunnock import _core
from dunnock.errors import ModelError
from dunnock.info import Quantization, TensorInfo, read_tensor

Operand: TypeAlias = "Expr | ArrayLike"
Ints = int | Sequence[int]
Layout = Literal["channels_last", "channels_first"]
Padding = Literal["valid", "same"] | int | Sequence[int | tuple[int, int]]
Subscript = int | slice | EllipsisType | None

_LAYOUT_SPELLINGS = {"NHWC": "channels_last", "NCHW": "channels_first"}
_PARAMETERS = {"clamp": (-np.inf, np.inf), "elu": (1.0, 0.0), "hard_sigmoid": (1 / 6, 0.5)}


def _ints(value: Any) -> list[int]:
    return np.atleast_1d(value).tolist()  # type: ignore[no-any-return]


def _sides(amounts: object) -> tuple[list[int], list[int]]:
    """What goes before each axis, and what goes after."""
    pairs = [_ints(amount) for amount in (amounts if isinstance(amounts, Iterable) else [amounts])]
    if any(len(pair) not in (1, 2) for pair in pairs):
        raise ModelError(f"the padding {amounts!r} needs a number or a (before, after) pair for each axis")
    return [pair[0] for pair in pairs], [pair[-1] for pair in pairs]


def _layout(name: str) -> _core.Layout:
    try:
        return _core.Layout[_LAYOUT_SPELLINGS.get(name, name)]
    except KeyError:
        raise ModelError(f"the layout must be 'channels_last' or 'channels_first', not {name!r}") from None


def _make(kind: Callable[..., Any], what: str, *arguments: object) -> Any:
    """Calls into the library, which takes a wrong type of argument for a mistake in the calling program."""
    try:
        return kind(*arguments)
    except TypeError:
        shown = ", ".join(repr(argument)[:60] for argument in arguments if not isinstance(argument, _core.Expr))
        raise ModelError(f"{what}: one of these has the wrong type or is too large: {shown}") from None


def _window(stride: Ints | None, dilation: Ints, padding: Padding, layout: str) -> Any:
    sides, same = _sides([]), False
    if not isinstance(padding, str):
        sides = _sides(padding)
    elif padding in ("valid", "same"):
        same = padding == "same"
    else:
        raise ModelError(f"the padding must be 'valid', 'same' or numbers, not {padding!r}")
    strides = [] if stride is None else _ints(stride)
    return _make(_core.Window, "window", strides, _ints(dilation), *sides, same, _layout(layout))


def _quantization(given: Quantization | None) -> Any:
    if given is None:
        return None
    if not isinstance(given, Quantization):
        raise ModelError(f"quantization must be a dunnock.Quantization, not {given!r}")
    return _make(_core.Quantization, "quantization", given.scales, given.zero_points, given.axis, given.block)


def _binary(function: str, *, swapped: bool = False) -> Callable[[Expr, Operand], Expr]:
    return lambda x, y: x._builder.apply(function, *((y, x) if swapped else (x, y)))


class Expr:
    """A tensor that a Builder's model will compute.

    It has `+ - * / // % ** @ == != < <= > >= & | ^`, `abs` and NumPy's basic indexing.
    """

    __array_ufunc__ = None  # so that `array + expr` comes here

    def __init__(self, builder: Builder, handle: _core.Expr) -> None:
        self._builder, self._handle = builder, handle

    @cached_property
    def info(self) -> TensorInfo:
        """Its name, shape, dtype and quantization."""
        return read_tensor(json.loads(self._handle.info_json()))

    @property
    def shape(self) -> tuple[int | str | None, ...]:
        """A dimension that follows an open one of an input is None."""
        return self.info.shape or ()

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.info.dtype

    __add__, __radd__ = _binary("add"), _binary("add", swapped=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", swapped=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", swapped=True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", swapped=True)
    __floordiv__, __rfloordiv__ = _binary("floor_div"), _binary("floor_div", swapped=True)
    __mod__, __rmod__ = _binary("floor_mod"), _binary("floor_mod", swapped=True)
    __pow__, __rpow__ = _binary("pow"), _binary("pow", swapped=True)
    __and__, __rand__ = _binary("bit_and"), _binary("bit_and", swapped=True)
    __or__, __ror__ = _binary("bit_or"), _binary("bit_or", swapped=True)
    __xor__, __rxor__ = _binary("bit_xor"), _binary("bit_xor", swapped=True)
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__
    __lt__, __gt__ = _binary("less"), _binary("less", swapped=True)
    __le__, __ge__ = _binary("less_equal"), _binary("less_equal", swapped=True)

    def __neg__(self) -> Expr:
        return self._builder.apply("neg", self)

    def __abs__(self) -> Expr:
        return self._builder.apply("abs", self)

    def __matmul__(self, other: Operand) -> Expr:
        return self._builder.matmul(self, other)

    def __rmatmul__(self, other: Operand) -> Expr:
        return self._builder.matmul(other, self)

    def __bool__(self) -> bool:
        raise ModelError("a tensor has no value while its model is being built: use `select`")

    def __getitem__(self, subscripts: Subscript | tuple[Subscript, ...]) -> Expr:
        items = subscripts if isinstance(subscripts, tuple) else (subscripts,)
        skipped = len(self.shape) - sum(item is not None and item is not ... for item in items)
        if skipped < 0 or sum(item is ... for item in items) > 1:
            raise ModelError(f"{subscripts!r} does not index a tensor of shape {self.shape}")
        x, axis, record = self, 0, self._builder._record
        for item in items:
            if item is ...:
                axis += skipped
            elif item is None:
                x, axis = self._builder.unsqueeze(x, axis), axis + 1
            elif isinstance(item, slice):
                if item != slice(None):
                    x = record("slice", [x], axis, item.start, item.stop, 1 if item.step is None else item.step)
                axis += 1
            else:
                x = record("index", [x], axis, item)
        return x

    __iter__ = None  # indexing alone would make it iterable, and end in an error

    def __repr__(self) -> str:
        return repr(self.info).replace("TensorInfo", "Expr", 1)


class Builder:
    """Makes a model without a file. Give it to `Session` once it has its outputs.

        b = dunnock.Builder()
        x = b.input("x", "float32", ("batch", 4))
        b.output("y", b.sigmoid(x @ weights + 1))
        session = dunnock.Session(b)

    Each operation is checked at once, and a wrong one raises a ModelError. An operand may be an array, which becomes a
    constant, or a Python number, which takes the type of the others. Each of `Builder.functions` is a method too.

    Arithmetic takes a quantized tensor as the real numbers that it stands for, and gives float32. `quantize` that
    result to get an integer operator. Moving data keeps its quantization.

    Spatial operations take [batch, spatial..., channels], or with `layout="channels_first"` [batch, channels,
    spatial...]. A stride, dilation or size is one number, or one for each spatial axis. Padding is "valid", "same", one
    number, or for each spatial axis a number or a (before, after) pair.
    """

    functions: tuple[str, ...] = tuple(_core.Builder.functions())
    """The elementwise functions."""

    def __init__(self) -> None:
        self._core = _core.Builder()

    def _handles(self, operands: Sequence[Operand | None]) -> list[_core.Expr]:
        typed = [x.info for x in operands if isinstance(x, Expr)]
        like = next((info for info in typed if info.dtype != bool), typed[0] if typed else None)
        dtype = like.dtype if like and like.quantization is None else np.dtype(np.float32)

        def handle(x: Operand | None) -> _core.Expr:
            if x is None or isinstance(x, Expr):
                return _core.Expr() if x is None else x._handle
            if isinstance(x, np.ndarray | np.generic):
                return self.constant(x)._handle
            untyped = np.asarray(x)
            if untyped.dtype.kind == "b":
                return self.constant(untyped)._handle
            values = untyped.astype(np.float32 if dtype.kind == "b" else dtype)
            if dtype.kind in "iu" and not np.array_equal(values, untyped):
                raise ModelError(f"{x!r} is not of type {dtype}, which the other operand has")
            return self.constant(values)._handle

        return [handle(x) for x in operands]

    def _call(self, name: str, *arguments: object) -> Any:
        return _make(getattr(self._core, name), name, *arguments)

    def _record(self, name: str, operands: Sequence[Operand | None], *arguments: object) -> Expr:
        return Expr(self, self._call(name, *self._handles(operands), *arguments))

    def _record_many(self, name: str, x: Operand, *arguments: object) -> list[Expr]:
        return [Expr(self, handle) for handle in self._call(name, *self._handles([x]), *arguments)]

    # Edges.

    def input(
        self,
        name: str,
        dtype: DTypeLike,
        shape: Sequence[int | str | None],
        quantization: Quantization | None = None,
        *,
        example: Sequence[int] | None = None,
    ) -> Expr:
        """A dimension that is a name, None or -1 takes any size.

        Operations on it are checked at the shape `example`, or else at a size that has many divisors.
        """
        sizes = [-1 if size is None or isinstance(size, str) else size for size in shape]
        names = [size if isinstance(size, str) else "" for size in shape]
        return Expr(self, self._call("input", name, dtype, sizes, names, example, _quantization(quantization)))

    def constant(self, data: ArrayLike, quantization: Quantization | None = None) -> Expr:
        """The data is copied. Python numbers and lists become float32."""
        return Expr(self, self._call("constant", data, _quantization(quantization)))

    def output(self, name: str, x: Operand) -> None:
        self._call("output", name, *self._handles([x]))

    # Types.

    def cast(self, x: Operand, dtype: DTypeLike) -> Expr:
        """The same numbers as another type. A float goes to an integer towards zero."""
        return self._record("cast", [x], dtype)

    def quantize(self, x: Operand, dtype: DTypeLike, quantization: Quantization) -> Expr:
        """Rounds halves to even, and saturates."""
        return self._record("quantize", [x], dtype, _quantization(quantization))

    def dequantize(self, x: Operand) -> Expr:
        return self.cast(x, np.float32)

    # Arithmetic.

    def apply(self, function: str, *operands: Operand, a: float | None = None, b: float | None = None) -> Expr:
        """One of `functions`. `a` and `b` are clamp's bounds, elu's factor, and hard_sigmoid's slope and offset."""
        usual_a, usual_b = _PARAMETERS.get(function, (0.0, 0.0))
        parameters = usual_a if a is None else a, usual_b if b is None else b
        return Expr(self, self._call("apply", function, self._handles(operands), *parameters))

    def __getattr__(self, name: str) -> Callable[..., Expr]:
        if name not in self.functions:
            raise AttributeError(f"Builder has no operation {name!r}")
        return lambda *operands, **parameters: self.apply(name, *operands, **parameters)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.functions]

    def relu(self, x: Operand) -> Expr:
        return self._record("relu", [x])

    def clamp(self, x: Operand, low: float | None = None, high: float | None = None) -> Expr:
        return self.apply("clamp", x, a=low, b=high)

    def reduce(
        self,
        kind: Literal["sum", "mean", "product", "max", "min", "argmax", "argmin"],
        x: Operand,
        axes: Ints,
        *,
        keep_dims: bool = False,
    ) -> Expr:
        """The arg kinds take one axis, and give int64."""
        return Expr(self, self._call("reduce", kind, *self._handles([x]), _ints(axes), keep_dims))

    def cumsum(self, x: Operand, axis: int) -> Expr:
        return self._record("cumsum", [x], axis)

    def matmul(self, a: Operand, b: Operand) -> Expr:
        return self._record("matmul", [a, b])

    def linear(self, x: Operand, weights: Operand, bias: Operand | None = None) -> Expr:
        """x [..., inputs] by weights [outputs, inputs]."""
        return self._record("linear", [x, weights, bias])

    def softmax(self, x: Operand, axis: int = -1, *, log: bool = False) -> Expr:
        return self._record("softmax", [x], axis, log)

    def normalize(
        self, x: Operand, first: int = -1, last: int = -1, *, epsilon: float = 1e-5, center: bool = True
    ) -> Expr:
        """(x - mean) / sqrt(variance + epsilon) over the axes from `first` to `last`. Without `center`, RMS norm."""
        return self._record("normalize", [x], first, last, epsilon, center)

    # Images and signals.

    def conv(
        self,
        x: Operand,
        weights: Operand,
        bias: Operand | None = None,
        *,
        stride: Ints = 1,
        dilation: Ints = 1,
        padding: Padding = "valid",
        groups: int = 1,
        layout: Layout = "channels_last",
        transposed: bool = False,
    ) -> Expr:
        """Weights are [outputs, spatial..., inputs / groups], or channels first [outputs, inputs / groups, spatial...].

        If it is `transposed`, padding removes outputs, and "same" leaves size * stride of them.
        """
        window = _window(stride, dilation, padding, layout)
        return self._record("conv_transpose" if transposed else "conv", [x, weights, bias], window, groups)

    def max_pool(
        self,
        x: Operand,
        size: Ints,
        *,
        stride: Ints | None = None,
        dilation: Ints = 1,
        padding: Padding = "valid",
        layout: Layout = "channels_last",
    ) -> Expr:
        """The stride is the size, unless it is given."""
        return self._record("max_pool", [x], _ints(size), _window(stride, dilation, padding, layout))

    def average_pool(
        self,
        x: Operand,
        size: Ints,
        *,
        stride: Ints | None = None,
        padding: Padding = "valid",
        count_padding: bool = False,
        layout: Layout = "channels_last",
    ) -> Expr:
        """The stride is the size, unless it is given. Padding is left out of the divisor, unless `count_padding`."""
        return self._record("average_pool", [x], _ints(size), _window(stride, 1, padding, layout), count_padding)

    def resize(
        self,
        x: Operand,
        height: int,
        width: int,
        *,
        nearest: bool = False,
        align_corners: bool = False,
        layout: Layout = "channels_last",
    ) -> Expr:
        """Bilinear or nearest. Pixel centres line up, or with `align_corners` the outermost pixels."""
        return self._record("resize", [x], height, width, _layout(layout), nearest, align_corners)

    def depth_to_space(self, x: Operand, block: int, *, layout: Layout = "channels_last") -> Expr:
        """Channels are read as (row, column, channel) if they are last, and as (channel, row, column) if first."""
        return self._record("depth_to_space", [x], block, _layout(layout))

    def space_to_depth(self, x: Operand, block: int, *, layout: Layout = "channels_last") -> Expr:
        """The inverse of `depth_to_space`."""
        return self._record("space_to_depth", [x], block, _layout(layout))

    # Movement.

    def reshape(self, x: Operand, shape: Ints) -> Expr:
        """One dimension may be -1, and is then inferred. A 0 keeps the dimension that x has in that place."""
        return self._record("reshape", [x], _ints(shape))

    def squeeze(self, x: Operand, axes: Ints) -> Expr:
        return self._record("squeeze", [x], _ints(axes))

    def unsqueeze(self, x: Operand, axes: Ints) -> Expr:
        """With dimensions of 1 at `axes`, which are positions in the result."""
        return self._record("unsqueeze", [x], _ints(axes))

    def transpose(self, x: Operand, order: Sequence[int]) -> Expr:
        return self._record("transpose", [x], order)

    def split(self, x: Operand, parts: Ints, axis: int = 0) -> list[Expr]:
        """Into so many equal parts, or into parts of these sizes, one of which may be -1."""
        return self._record_many("split" if np.ndim(parts) else "split_evenly", x, axis, parts)

    def unstack(self, x: Operand, axis: int = 0) -> list[Expr]:
        return self._record_many("unstack", x, axis)

    def concat(self, parts: Sequence[Operand], axis: int = 0) -> Expr:
        return Expr(self, self._call("concat", self._handles(parts), axis))

    def stack(self, parts: Sequence[Operand], axis: int = 0) -> Expr:
        return Expr(self, self._call("stack", self._handles(parts), axis))

    def broadcast_to(self, x: Operand, shape: Sequence[int]) -> Expr:
        return self._record("broadcast_to", [x], shape)

    def tile(self, x: Operand, repeats: Sequence[int]) -> Expr:
        return self._record("tile", [x], repeats)

    def pad(
        self,
        x: Operand,
        amounts: Sequence[int | tuple[int, int]],
        mode: Literal["constant", "reflect", "symmetric", "edge", "wrap"] = "constant",
        value: float = 0,
    ) -> Expr:
        """Each axis has an amount, or a (before, after) pair. `value` is a real number, which is quantized as x is."""
        return self._record("pad", [x], *_sides(amounts), mode, value)

    def gather(self, x: Operand, indices: Operand, axis: int = 0) -> Expr:
        """As NumPy's `take`."""
        return self._record("gather", [x, indices if isinstance(indices, Expr) else np.asarray(indices)], axis)

    def top_k(self, x: Operand, k: int, axis: int = -1, *, largest: bool = True) -> list[Expr]:
        """The values and their int64 indices, best first."""
        return self._record_many("top_k", x, k, axis, largest)
