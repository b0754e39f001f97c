"""The sweep's operators that are not products."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bench.sweep.models import ALL, BOTH, BYTES, FLOAT, Const, In, Operator, conversion, onnx_nodes, onnx_op, tflite
from onnx_import.graphs import node
from tflite.writer import SAME, VALID

Dims = tuple[int, ...]
IMAGE = (1, 56, 56, 64)
TWICE = np.array([1, 1, 2, 2], np.float32)


def _dims(dims: Sequence[int]) -> str:
    return "x".join(map(str, dims))


def pool(
    kind: str, image: Dims, size: int, stride: int, forms: Sequence[str] = BOTH, padding: int = SAME
) -> list[Operator]:
    window = {"filterHeight": size, "filterWidth": size, "strideH": stride, "strideW": stride, "padding": padding}
    label = f"{kind}_pool_{size}x{size}_s{stride}"
    return tflite(label, f"{kind.upper()}_POOL_2D", [In(1, *image)], forms, shared=True, **window)


def resize(kind: str, image: Dims, size: Dims, forms: Sequence[str] = BOTH) -> list[Operator]:
    op = {"bilinear": "RESIZE_BILINEAR", "nearest": "RESIZE_NEAREST_NEIGHBOR"}[kind]
    return tflite(f"{kind}_to{_dims(size)}", op, [In(1, *image), size], forms, shared=True, halfPixelCenters=True)


def reduce(op: str, shape: Dims, axes: Dims, forms: Sequence[str] = FLOAT) -> list[Operator]:
    label = f"{op.lower().removeprefix('reduce_')}_over{_dims(axes)}"
    return tflite(label, op, [In(*shape), axes], forms, shared=op in ("REDUCE_MAX", "REDUCE_MIN"), keepDims=True)


def binary(op: str, a: Dims, b: Dims, forms: Sequence[str] = FLOAT) -> list[Operator]:
    label = op.lower() if a == b else f"{op.lower()}_by{_dims(b)}"
    return tflite(label, op, [In(*a), In(*b, low=0.5 if op == "DIV" else -4)], forms, shared=op == "MAXIMUM")


def unary(op: str, forms: Sequence[str] = FLOAT, low: float = -4) -> list[Operator]:
    return tflite(op.lower(), op, [In(*IMAGE, low=low)], forms)


def move(
    label: str, op: str, operands: Sequence[object], forms: Sequence[str] = BOTH, **options: Any
) -> list[Operator]:
    return tflite(label, op, operands, forms, out=np.float32, shared=True, **options)


def transpose(shape: Dims, order: Dims, forms: Sequence[str] = BOTH) -> list[Operator]:
    return move(f"transpose_{''.join(map(str, order))}", "TRANSPOSE", [In(*shape), order], forms)


def indices(*shape: int, below: int) -> In:
    return In(*shape, low=0, high=below, dtype=np.int32)


def pixel_shuffle(shape: Dims, size: int) -> list[Operator]:
    return onnx_op(f"pixel_shuffle_{size}", "DepthToSpace", [In(*shape)], blocksize=size, mode="CRD")


def group_norm(shape: Dims, groups: int) -> list[Operator]:
    """As PyTorch exports it."""
    operands = {"x": In(*shape), "grouped": [1, groups, -1], "back": shape}
    units = {"ones": np.ones(groups, np.float32), "zeros": np.zeros(groups, np.float32)}
    nodes = [
        node("Reshape", ["x", "grouped"], ["groups"]),
        node("InstanceNormalization", ["groups", "ones", "zeros"], ["normal"]),
        node("Reshape", ["normal", "back"], ["y"]),
    ]
    return onnx_nodes(f"group_norm_{groups}", operands | units, nodes)


FAMILIES = {
    "norm": [
        *onnx_op("layer_norm", "LayerNormalization", [In(197, 768), Const(768), Const(768)]),
        *onnx_op("layer_norm", "LayerNormalization", [In(4096, 24), Const(24), Const(24)]),
        *onnx_op("instance_norm", "InstanceNormalization", [In(1, 32, 64, 64), Const(32), Const(32)]),
        *onnx_op("batch_norm", "BatchNormalization", [In(1, 64, 56, 56), *[Const(64, low=1)] * 4]),
        *onnx_op("response_norm", "LRN", [In(1, 64, 27, 27)], size=5),
        *group_norm((1, 128, 32, 32), 32),
        *tflite("l2_norm", "L2_NORMALIZATION", [In(256, 128)], BOTH),
    ],
    "softmax": [
        *tflite("softmax", "SOFTMAX", [In(1, 1000)], BYTES, beta=1),
        *tflite("softmax", "SOFTMAX", [In(12, 128, 128)], (*BOTH, "int16"), beta=1),
        *tflite("softmax", "SOFTMAX", [In(16384, 2)], BOTH, beta=1),
        *tflite("softmax", "SOFTMAX", [In(1917, 21)], beta=1),
        *tflite("log_softmax", "LOG_SOFTMAX", [In(16, 5000)]),
        *onnx_op("softmax_over1", "Softmax", [In(1, 21, 64, 64)], axis=1),
    ],
    "pool": [
        *pool("max", (112, 112, 64), 3, 2, ALL),
        *pool("max", (64, 64, 24), 2, 2),
        *pool("max", (13, 13, 128), 13, 1),
        *pool("max", (96, 96, 1), 3, 1),
        *pool("average", (35, 35, 192), 3, 1, BYTES),
        *pool("average", (128, 128, 3), 2, 2),
        *pool("average", (7, 7, 1280), 7, 1, padding=VALID),
        *onnx_op("max_pool_2x2_s2", "MaxPool", [In(1, 32, 64, 64)], kernel_shape=[2, 2], strides=[2, 2]),
    ],
    "resize": [
        *resize("bilinear", (32, 32, 64), (64, 64), (*BOTH, "int16")),
        *resize("bilinear", (33, 33, 21), (257, 257)),
        *resize("bilinear", (480, 640, 3), (224, 224), ("float32", "uint8")),
        *resize("bilinear", (64, 64, 1), (256, 256), FLOAT),
        *resize("nearest", (26, 26, 128), (52, 52)),
        *resize("nearest", (100, 100, 3), (300, 300)),
        *onnx_op("nearest_by2", "Resize", [In(1, 64, 40, 40), None, TWICE], mode="nearest"),
        *onnx_op("bilinear_by2", "Resize", [In(1, 64, 40, 40), None, TWICE], mode="linear"),
    ],
    "reduce": [
        *reduce("MEAN", (1, 56, 56, 96), (1, 2), ALL),
        *reduce("MEAN", (197, 768), (1,), BOTH),
        *reduce("SUM", (16384, 3), (1,)),
        *reduce("SUM", (16384, 3), (0,)),
        *reduce("SUM", (16, 64, 100), (0, 2)),
        *reduce("REDUCE_MAX", (1917, 91), (1,), BOTH),
        *reduce("REDUCE_MIN", (512, 512), (0, 1)),
        *onnx_op("mean_over2x3", "GlobalAveragePool", [In(1, 1280, 7, 7)]),
        *onnx_op("sum_over1", "ReduceSum", [In(128, 512, dtype=np.int32), [1]], "int32"),
    ],
    "elementwise": [
        *binary("ADD", IMAGE, IMAGE, ALL),
        *binary("ADD", (1, 10), (1, 10)),
        *binary("MUL", IMAGE, (1, 1, 1, 64), (*BOTH, "int16")),
        *binary("MUL", IMAGE, (1, 56, 56, 1), BOTH),
        *binary("SUB", (1, 224, 224, 3), (3,), BOTH),
        *binary("DIV", (8400, 4), (8400, 1)),
        *binary("ADD", (300, 1), (1, 300)),
        *binary("MAXIMUM", IMAGE, IMAGE, ("int8",)),
        *binary("SQUARED_DIFFERENCE", IMAGE, (1, 1, 1, 64)),
        *tflite("prelu", "PRELU", [In(*IMAGE), Const(1, 1, 64, low=0, high=1)], BOTH),
        *tflite("greater", "GREATER", [In(*IMAGE), In(*IMAGE)], out=np.bool_),
        *tflite("select", "SELECT_V2", [In(*IMAGE, dtype=np.bool_), In(*IMAGE), In(*IMAGE)]),
        *onnx_op("add", "Add", [In(*IMAGE, dtype=np.int32), In(*IMAGE, dtype=np.int32)], "int32"),
        *onnx_op("mul", "Mul", [In(128, 512, dtype=np.int64), In(512, dtype=np.int64)], "int64"),
        *unary("RELU6", BOTH),
        *unary("HARD_SWISH", BOTH),
    ],
    "transcendental": [
        *unary("LOGISTIC", (*BOTH, "int16")),
        *unary("TANH", ("float32", "int16")),
        *(case for op in ("EXP", "GELU", "ELU", "SIN") for case in unary(op)),
        *(case for op in ("LOG", "SQRT", "RSQRT") for case in unary(op, low=0.01)),
        *tflite("pow", "POW", [In(*IMAGE, low=0.01), np.float32(0.3)]),
        *(case for op in ("Erf", "Softplus", "Mish", "Atan") for case in onnx_op(op.lower(), op, [In(*IMAGE)])),
    ],
    "convert": [
        *conversion("QUANTIZE", IMAGE, "float32", "int8"),
        *conversion("QUANTIZE", IMAGE, "float32", "int16"),
        *conversion("QUANTIZE", IMAGE, "uint8", "int8"),
        *conversion("QUANTIZE", IMAGE, "int16", "int8"),
        *conversion("DEQUANTIZE", IMAGE, "int8", "float32"),
        *conversion("CAST", IMAGE, "uint8", "float32"),
        *conversion("CAST", IMAGE, "float32", "int32"),
        *conversion("CAST", IMAGE, "int64", "float32"),
        *conversion("CAST", IMAGE, "float16", "float32"),
    ],
    "transpose": [
        *transpose((512, 512), (1, 0), (*BOTH, "int16")),
        *transpose((1, 3, 224, 224), (0, 2, 3, 1)),
        *transpose((1, 224, 224, 3), (0, 3, 1, 2)),
        *transpose((1, 85, 2100), (0, 2, 1), FLOAT),
        *transpose((1, 128, 12, 32), (0, 2, 1, 3), FLOAT),
        *transpose((784, 2, 58), (0, 2, 1)),
        *transpose((784, 4, 34), (0, 2, 1), ("int8",)),
        *move("depth_to_space", "DEPTH_TO_SPACE", [In(1, 128, 128, 12)], blockSize=2),
        *move("space_to_depth", "SPACE_TO_DEPTH", [In(1, 256, 256, 3)], FLOAT, blockSize=2),
        *pixel_shuffle((1, 64, 48, 48), 2),
        *pixel_shuffle((1, 9, 112, 112), 3),
    ],
    "copy": [
        *move("concat", "CONCATENATION", [In(1, 52, 52, 32), In(1, 52, 52, 48)], axis=3),
        *move("concat", "CONCATENATION", [In(1, 172, 264, 1)] * 8, FLOAT, axis=3),
        *move("concat", "CONCATENATION", [In(8400, 4), In(8400, 1), In(8400, 2)], FLOAT, axis=1),
        *move("slice", "SLICE", [In(8400, 85), [0, 0], [8400, 4]], FLOAT),
        *move("slice_s2", "STRIDED_SLICE", [In(1, 208, 208, 3), [0, 1, 1, 0], [1, 208, 208, 3], [1, 2, 2, 1]]),
        *move("reverse", "REVERSE_V2", [In(1, 224, 224, 3), [3]], FLOAT),
        *move("pad", "PAD", [In(1, 112, 112, 32), [[0, 0], [1, 1], [1, 1], [0, 0]]]),
        *move("pad_channels", "PAD", [In(1, 64, 64, 24), [[0, 0], [0, 0], [0, 0], [0, 4]]], FLOAT),
        *move("mirror_pad", "MIRROR_PAD", [In(1, 128, 128, 3), [[0, 0], [4, 4], [4, 4], [0, 0]]]),
        *move("tile", "TILE", [In(1, 32, 32, 8), [1, 2, 2, 4]], FLOAT),
        *move("gather", "GATHER", [Const(5000, 384), indices(128, below=5000)]),
        *move("gather_over1", "GATHER", [In(512, 256), indices(100, below=256)], FLOAT, axis=1),
        *move("gather_nd", "GATHER_ND", [In(64, 64, 17), indices(1000, 2, below=64)], FLOAT),
        *onnx_op("gather_elements", "GatherElements", [In(300, 256), indices(300, 64, below=256)], axis=1),
        *onnx_op("scatter_nd", "ScatterND", [In(1024, 64), np.arange(0, 1024, 8)[:, None], In(128, 64)]),
    ],
    "order": [
        *tflite("argmax_over1", "ARG_MAX", [In(1, 32000), 1], out=np.int32, outputType=2),
        *tflite("argmax_over3", "ARG_MAX", [In(1, 129, 129, 21), 3], BOTH, out=np.int32, outputType=2),
        *onnx_op("argmax_over1", "ArgMax", [In(1, 21, 129, 129)], axis=1),
        *onnx_op("top_5", "TopK", [In(1, 1000), [5]], outputs=2),
        *onnx_op("top_300", "TopK", [In(1, 25200), [300]], outputs=2),
        *onnx_op("top_4", "TopK", [In(1024, 64), [4]], outputs=2),
        *onnx_op("top_1000", "TopK", [In(8, 1000), [1000]], outputs=2),
        *tflite("cumsum_over1", "CUMSUM", [In(64, 1024), 1]),
        *tflite("cumsum_over0", "CUMSUM", [In(256, 256), 0]),
    ],
}
