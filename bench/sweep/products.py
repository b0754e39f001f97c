"""The sweep's convolutions, matrix products, recurrent cells and attention."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bench.sweep.models import ALL, BOTH, BYTES, FLOAT, Bias, In, Operator, Weights, onnx_nodes, onnx_op, tflite
from onnx_import.graphs import node
from tflite.writer import SAME, TANH, variable

Dims = tuple[int, ...]


def _window(stride: int, dilation: int) -> dict[str, Any]:
    dilations = {"dilationHFactor": dilation, "dilationWFactor": dilation}
    return {"padding": SAME, "strideH": stride, "strideW": stride} | dilations


def _label(kind: str, taps: Dims, stride: int, **others: int) -> str:
    parts = [f"{letter}{number}" for letter, number in {"s": stride, **others}.items() if number != 1]
    return "_".join([kind, "x".join(map(str, taps)), *parts])


def conv(
    image: Dims,
    taps: Dims,
    to: int,
    forms: Sequence[str] = BOTH,
    *,
    stride: int = 1,
    dilation: int = 1,
    groups: int = 1,
) -> list[Operator]:
    operands = [In(1, *image), Weights(to, *taps, image[-1] // groups), Bias(to)]
    label = _label("conv", taps, stride, d=dilation, g=groups, to=to)
    return tflite(label, "CONV_2D", operands, forms, **_window(stride, dilation))


def depthwise(
    image: Dims, taps: Dims, forms: Sequence[str] = BOTH, *, stride: int = 1, dilation: int = 1, multiplier: int = 1
) -> list[Operator]:
    channels = image[-1] * multiplier
    operands = [In(1, *image), Weights(1, *taps, channels, axis=3), Bias(channels)]
    label = _label("depthwise", taps, stride, d=dilation, m=multiplier)
    return tflite(label, "DEPTHWISE_CONV_2D", operands, forms, depthMultiplier=multiplier, **_window(stride, dilation))


def transposed(image: Dims, taps: Dims, to: int, forms: Sequence[str] = BOTH) -> list[Operator]:
    operands = [[1, 2 * image[0], 2 * image[1], to], Weights(to, *taps, image[-1]), In(1, *image), Bias(to)]
    label = _label("transposed", taps, 2, to=to)
    return tflite(label, "TRANSPOSE_CONV", operands, forms, padding=SAME, strideH=2, strideW=2)


def dense(rows: int, depth: int, to: int, forms: Sequence[str] = BOTH) -> list[Operator]:
    return tflite(f"dense_to{to}", "FULLY_CONNECTED", [In(rows, depth), Weights(to, depth), Bias(to)], forms)


def matmul(a: Dims, b: Dims, forms: Sequence[str] = BOTH, *, turned: bool = False) -> list[Operator]:
    """Both operands come from the run."""
    label = f"matmul{'_turned' * turned}_by{'x'.join(map(str, b))}"
    return tflite(label, "BATCH_MATMUL", [In(*a), In(*b)], forms, adjY=turned)


def recurrent(op: str, gates: int, steps: int, batch: int, size: int, units: int) -> list[Operator]:
    matrices = [Weights(1, gates * units, depth, axis=1) for depth in (size, units)]
    operands = [In(steps, batch, size), *matrices, Bias(1, 2 * gates * units, low=-1, high=1)]
    return onnx_op(f"{op.lower()}_to{units}", op, operands, hidden_size=units)


def sequence_lstm(steps: int, size: int, units: int) -> list[Operator]:
    matrices = [Weights(units, depth) for depth in (size, units) for _ in range(4)]
    biases = [Bias(units, low=-1, high=1) for _ in range(4)]
    states = [variable(np.zeros((1, units), np.float32)) for _ in range(2)]
    operands = [In(1, steps, size), *matrices, *[None] * 3, *biases, None, None, *states, *[None] * 4]
    return tflite(f"lstm_to{units}", "UNIDIRECTIONAL_SEQUENCE_LSTM", operands, fusedActivationFunction=TANH)


def attention(heads: int, queries: int, keys: int, depth: int) -> list[Operator]:
    """As exporters spell it out."""
    sizes = {"q": (queries, depth), "k": (depth, keys), "v": (keys, depth)}
    operands: dict[str, object] = {name: In(1, heads, *size, low=-1, high=1) for name, size in sizes.items()}
    nodes = [
        node("MatMul", ["q", "k"], ["scores"]),
        node("Mul", ["scores", "scale"], ["scaled"]),
        node("Softmax", ["scaled"], ["weights"], axis=-1),
        node("MatMul", ["weights", "v"], ["y"]),
    ]
    return onnx_nodes(f"attention_over{keys}", operands | {"scale": np.float32(depth**-0.5)}, nodes)


FAMILIES = {
    "conv": [
        *conv((224, 224, 3), (3, 3), 32, BYTES, stride=2),
        *conv((224, 224, 3), (7, 7), 64, stride=2),
        *conv((224, 224, 3), (16, 16), 192, FLOAT, stride=16),
        *conv((49, 10, 1), (10, 4), 64, ALL, stride=2),
        *conv((56, 56, 64), (3, 3), 64, (*ALL, "dynrange")),
        *conv((7, 7, 512), (3, 3), 512),
        *conv((28, 28, 128), (3, 3), 256, stride=2),
        *conv((33, 31, 13), (3, 3), 19),
        *conv((128, 128, 32), (3, 3), 3),
        *conv((32, 32, 32), (5, 5), 32),
        *conv((64, 64, 8), (9, 9), 8),
        *conv((33, 33, 64), (3, 3), 64, dilation=4),
        *conv((28, 28, 128), (3, 3), 128, groups=32),
        *conv((28, 28, 96), (1, 1), 96, groups=3),
        *conv((112, 112, 16), (1, 1), 96, BYTES),
        *conv((14, 14, 576), (1, 1), 96, (*BOTH, "int16", "dynrange")),
        *conv((19, 19, 37), (1, 1), 21),
        *conv((1, 4000, 32), (1, 7), 32),
        *conv((1, 16000, 1), (1, 256), 64, FLOAT, stride=128),
        *onnx_op("conv_3x3_to64", "Conv", [In(1, 64, 56, 56), Weights(64, 64, 3, 3), Bias(64)], pads=[1] * 4),
        *onnx_op("conv_3_to256", "Conv", [In(1, 80, 300), Weights(256, 80, 3), Bias(256)], pads=[1] * 2),
        *onnx_op("conv_3x3x3_to16", "Conv", [In(1, 16, 8, 28, 28), Weights(16, 16, 3, 3, 3)], pads=[1] * 6),
    ],
    "depthwise": [
        *depthwise((112, 112, 32), (3, 3), ALL),
        *depthwise((56, 56, 144), (3, 3), stride=2),
        *depthwise((7, 7, 960), (3, 3)),
        *depthwise((28, 28, 240), (5, 5)),
        *depthwise((14, 14, 384), (7, 7)),
        *depthwise((65, 65, 5), (3, 3)),
        *depthwise((33, 33, 96), (3, 3), dilation=2),
        *depthwise((64, 64, 3), (3, 3), multiplier=8),
        *depthwise((28, 28, 64), (3, 3), multiplier=2),
        *depthwise((1, 500, 256), (1, 31)),
    ],
    "transposed": [
        *transposed((32, 32, 64), (2, 2), 32),
        *transposed((32, 32, 64), (3, 3), 32),
        *transposed((64, 64, 32), (4, 4), 3),
    ],
    "matmul": [
        *dense(1, 64, 10),
        *dense(1, 1280, 1000, (*ALL, "dynrange")),
        *dense(1, 2048, 2048, ("dynrange", "dynrange4")),
        *dense(4, 768, 768),
        *dense(128, 384, 1536, (*BOTH, "dynrange", "dynrange4")),
        *dense(197, 131, 67),
        *dense(4096, 64, 2),
        *matmul((256, 256), (256, 256), (*BOTH, "int16")),
        *matmul((12, 128, 32), (12, 128, 32), turned=True),
        *matmul((512, 4, 4), (512, 4, 4), FLOAT),
        *matmul((1, 1024), (1024, 1024), FLOAT),
        *matmul((1024, 1024), (1024, 1), FLOAT),
    ],
    "recurrent": [
        *recurrent("LSTM", 4, 1, 1, 128, 128),
        *recurrent("LSTM", 4, 50, 1, 80, 256),
        *recurrent("LSTM", 4, 200, 4, 32, 64),
        *recurrent("GRU", 3, 50, 1, 80, 256),
        *recurrent("RNN", 1, 50, 1, 64, 128),
        *sequence_lstm(28, 28, 20),
        *sequence_lstm(50, 80, 128),
    ],
    "attention": [
        *attention(12, 16, 16, 32),
        *attention(12, 197, 197, 64),
        *attention(8, 1, 1024, 64),
        *attention(2, 1024, 1024, 40),
    ],
}
