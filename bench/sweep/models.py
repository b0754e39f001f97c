"""Writes a model of one operator in any number format, with its inputs. It uses the tests' writers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import onnx

from bench.engines import Array
from bench.suite import Case
from onnx_import import graphs
from tflite import oracle, writer

FLOAT = ("float32",)
BOTH = ("float32", "int8")
BYTES = ("float32", "int8", "uint8")
ALL = ("float32", "int8", "uint8", "int16")
WEIGHTS_ONLY = {"dynrange": 127, "dynrange4": 7}
"""Float activations beside int8 or int4 weights, and the greatest weight of each."""

Written = tuple[bytes, list[Array]]


@dataclass(frozen=True)
class Operator:
    """One case of the sweep."""

    name: str
    suffix: str
    write: Callable[[], Written]

    def case(self, family: str) -> Case:
        return Case(self.name, family, self.name + self.suffix)


class In:
    """A random input. Floats are quantized as the case's format says."""

    def __init__(self, *shape: int, low: float = -4, high: float = 4, dtype: Any = np.float32) -> None:
        self.shape, self._low, self._high, self._dtype = shape, low, high, dtype

    def values(self) -> Array:
        values: Array = oracle.values(self.shape, self._dtype, self._low, self._high)
        return values


class Const(In):
    """The same, stored in the model."""


class Weights(Const):
    """Those of a product, whose output channels run along `axis`."""

    def __init__(self, *shape: int, axis: int = 0) -> None:
        reach = (shape[axis] / np.prod(shape)) ** 0.5
        super().__init__(*shape, low=-reach, high=reach)
        self.axis = axis


class Bias(Const):
    pass


def _title(label: str, operands: Sequence[object]) -> str:
    return f"{label}_{'x'.join(map(str, next(x for x in operands if type(x) is In).shape))}"


def _quantize(form: str, specs: Sequence[object], reals: list[Any], element: Any) -> list[Any]:
    """The operands in this format. Those that are not weights take `element` if there is one."""
    stored = list(reals)
    data = weights = None
    for i, (spec, real) in enumerate(zip(specs, reals, strict=True)):
        if isinstance(spec, Weights):
            if form == "uint8":
                stored[i] = weights = oracle.quantized(real, form)
            else:
                stored[i] = weights = oracle.symmetric(real, spec.axis, greatest=WEIGHTS_ONLY.get(form))
            if form == "dynrange4":
                stored[i] = writer.packed(weights, writer.schema.TensorType.INT4)
        elif form in WEIGHTS_ONLY or not isinstance(spec, In) or real.dtype != np.float32:
            continue
        elif isinstance(spec, Bias):
            stored[i] = oracle.bias_of(real, data, weights)
        else:
            stored[i] = data = oracle.stored_as(real, element or oracle.covering(real.data, np.dtype(form)))
    return stored


def _write_tflite(op: str, specs: Sequence[object], form: str, out: Any, shared: bool, options: Any) -> Written:
    oracle.reseed()
    reals = [
        (writer.constant if isinstance(x, Const) else writer.given)(x.values()) if isinstance(x, In) else x
        for x in specs
    ]
    kinds = [writer.result(x) if isinstance(x, type) else x for x in (out if isinstance(out, list) else [out])]
    # A run in float32 gives the results' shapes and ranges.
    model = writer.single(op, reals, kinds, **options)
    results = oracle.LiteRT(model, oracle.XNNPACK).run(model.main.feeds)
    operands = reals
    if form in WEIGHTS_ONLY:
        operands = _quantize(form, specs, reals, None)
    elif form not in FLOAT:
        element = oracle.covering([-4, 4], np.dtype(form)) if shared else None
        operands = _quantize(form, specs, reals, element)
        kinds = [
            kind if y.dtype != np.float32 else element or _result_for(op, y, np.dtype(form))
            for kind, y in zip(kinds, results, strict=True)
        ]
    shaped = [replace(kind, fields={"shape": y.shape}) for kind, y in zip(kinds, results, strict=True)]
    model = writer.single(op, operands, shaped, **options)
    return bytes(model), model.main.feeds


def _result_for(op: str, reals: Array, dtype: np.dtype[Any]) -> Any:
    """The format fixes the ranges of some operators' results."""
    limits = np.iinfo(dtype)
    middle = (limits.min + limits.max + 1) // 2
    if op in ("TANH", "L2_NORMALIZATION") or (op in ("LOGISTIC", "SOFTMAX") and limits.bits == 16):
        return writer.result(dtype, 2.0 ** (1 - limits.bits), middle)
    if op in ("LOGISTIC", "SOFTMAX"):
        return writer.result(dtype, 1 / 256, limits.min)
    if op == "LOG_SOFTMAX":
        return writer.result(dtype, 1 / 16, limits.max)
    return oracle.covering(reals, dtype)


def tflite(
    label: str,
    op: str,
    operands: Sequence[object],
    forms: Sequence[str] = FLOAT,
    *,
    out: Any = np.float32,
    shared: bool = False,
    **options: Any,
) -> list[Operator]:
    """A case for each of `forms`. With `shared`, the operands and the results have one scale and zero point."""
    write = partial(_write_tflite, op, operands, out=out, shared=shared, options=options)
    return [Operator(f"{_title(label, operands)}_{form}", ".tflite", partial(write, form)) for form in forms]


def conversion(op: str, shape: tuple[int, ...], source: str, target: str) -> list[Operator]:
    """QUANTIZE, DEQUANTIZE or CAST."""

    def write() -> Written:
        oracle.reseed()
        data, out = oracle.x(shape, source, 0, 100), writer.result(np.dtype(target))
        if op != "CAST":
            data = oracle.x(shape) if source in FLOAT else oracle.quantized(oracle.x(shape), np.dtype(source))
            out = out if target in FLOAT else oracle.covering([-3, 5], np.dtype(target))
        model = writer.single(op, [data], replace(out, fields={"shape": shape}))
        return bytes(model), model.main.feeds

    return [Operator(f"{op.lower()}_{'x'.join(map(str, shape))}_{source}_to_{target}", ".tflite", write)]


def onnx_nodes(label: str, operands: dict[str, object], nodes: list[Any], form: str = "float32") -> list[Operator]:
    """The last node gives the outputs. An operand that is not random is a constant."""

    def write() -> Written:
        oracle.reseed()
        arrays = {name: x.values() if isinstance(x, In) else np.asarray(x) for name, x in operands.items()}
        feeds = {name: arrays.pop(name) for name, x in operands.items() if type(x) is In}
        model = graphs.make_model(nodes, feeds, [name for name in nodes[-1].output if name], arrays, opset=20)
        return onnx.shape_inference.infer_shapes(model).SerializeToString(), list(feeds.values())

    return [Operator(f"{_title(label, list(operands.values()))}_{form}_onnx", ".onnx", write)]


def onnx_op(
    label: str, op: str, operands: Sequence[object], form: str = "float32", *, outputs: int = 1, **attributes: Any
) -> list[Operator]:
    """An operand that is None is left out."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
    node = graphs.node(op, names, [f"y{i}" for i in range(outputs)], **attributes)
    return onnx_nodes(label, {name: x for name, x in zip(names, operands, strict=True) if name}, [node], form)
