"""Convolution, pooling and resizing, against LiteRT's reference kernels."""

import struct

import numpy as np
import pytest
from flatbuffers import flexbuffers
from numpy import float32, int8, int16, uint8

from .oracle import XNNPACK, agree, agree_as, computes, matches, values, x
from .products import FORMATS, agree_in
from .writer import RELU, RELU6, RELU_N1_TO_1, SAME, VALID, Model, given, result, single

REAL = [float32, int8, uint8, int16]


def window(padding, strides=(1, 1), dilations=(1, 1), activation=0):
    return {
        "padding": padding,
        "strideH": strides[0],
        "strideW": strides[1],
        "dilationHFactor": dilations[0],
        "dilationWFactor": dilations[1],
        "fusedActivationFunction": activation,
    }


WINDOWS = [
    ((1, 1), window(VALID)),
    ((3, 3), window(SAME, activation=RELU6)),
    ((3, 3), window(SAME, (2, 2), activation=RELU)),
    ((2, 4), window(SAME, (3, 2))),
    ((3, 2), window(VALID, (1, 2), activation=RELU_N1_TO_1)),
    ((3, 2), window(SAME, dilations=(2, 3))),
]


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(("taps", "options"), WINDOWS)
def test_conv(form, taps, options):
    agree_in(form, "CONV_2D", x((2, 8, 9, 5)), (7, *taps, 5), **options)


@pytest.mark.parametrize("form", ["float", "uint8", "int8 per channel", "int16"])
def test_grouped_conv(form):
    agree_in(form, "CONV_2D", x((1, 6, 5, 6)), (9, 3, 3, 2), **window(SAME))


@pytest.mark.parametrize("form", [form for form in FORMATS if form != "dynamic range"])
@pytest.mark.parametrize(("taps", "options"), WINDOWS[1:])
@pytest.mark.parametrize("multiplier", [1, 3])
def test_depthwise_conv(form, taps, options, multiplier):
    weights = (1, *taps, 5 * multiplier)
    agree_in(form, "DEPTHWISE_CONV_2D", x((2, 8, 9, 5)), weights, axis=3, depthMultiplier=multiplier, **options)


def test_conv_with_weights_from_the_run():
    agree("CONV_2D", [x((1, 5, 5, 3)), x((4, 3, 3, 3)), x(4)], **window(SAME))
    agree("DEPTHWISE_CONV_2D", [x((1, 5, 5, 3)), x((1, 3, 3, 3))], depthMultiplier=1, **window(SAME))


@pytest.mark.parametrize("form", ["float", "uint8", "int8 per channel", "int16", "dynamic range per channel"])
@pytest.mark.parametrize(
    ("taps", "strides", "padding", "size", "bias"),
    [
        ((3, 3), (1, 1), SAME, (4, 5), True),
        ((3, 3), (2, 2), SAME, (8, 9), True),
        ((2, 2), (2, 2), VALID, (8, 10), False),
        ((4, 3), (2, 3), VALID, (11, 17), True),
        ((1, 5), (3, 2), SAME, (12, 10), True),
    ],
)
def test_transpose_conv(form, taps, strides, padding, size, bias):
    def arrange(data, weights, added):
        return [[2, *size, 6], weights, data, *([added] if bias else [])]

    options = {"padding": padding, "strideH": strides[0], "strideW": strides[1], "fusedActivationFunction": RELU * bias}
    agree_in(form, "TRANSPOSE_CONV", x((2, 4, 5, 3)), (6, *taps, 3), arrange=arrange, **options)


@pytest.mark.parametrize(
    ("options", "back"),
    [
        (window(VALID) | {"strideD": 1}, (6, 7, 7)),
        (window(SAME, (2, 1), activation=RELU) | {"strideD": 2}, (10, 10, 6)),
        (window(SAME, dilations=(1, 2)) | {"strideD": 1, "dilationDFactor": 2}, (5, 5, 6)),
    ],
)
def test_conv_3d_and_its_transpose(options, back):
    agree("CONV_3D", [x((2, 5, 5, 6, 3)), values((2, 3, 2, 3, 4)), values(4)], **options)
    operands = [[2, *back, 4], values((2, 3, 2, 4, 3)), x((2, 5, 5, 6, 3)), values(4)]
    agree("CONV_3D_TRANSPOSE", operands, float32, **options)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, dtype) for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D") for dtype in REAL), ("L2_POOL_2D", float32)],
)
@pytest.mark.parametrize(("taps", "options"), [*WINDOWS[1:5], ((8, 9), window(VALID)), ((11, 11), window(SAME))])
def test_pool(name, dtype, taps, options):
    undilated = {key: value for key, value in options.items() if "dilation" not in key}
    agree_as(
        dtype, name, [x((2, 8, 9, 5), high=8)], shared=True, filterHeight=taps[0], filterWidth=taps[1], **undilated
    )


@pytest.mark.parametrize(("name", "combine"), [("AveragePool3D", np.nanmean), ("MaxPool3D", np.nanmax)])
@pytest.mark.parametrize(("padding", "margins"), [("VALID", [(0, 0)] * 3), ("SAME", [(0, 1), (1, 1), (0, 1)])])
def test_pool_3d(name, combine, padding, margins):
    data = x((2, 4, 5, 7, 3))
    options = {"data_format": "NDHWC", "padding": padding, "ksize": [1, 2, 3, 2, 1], "strides": [1, 1, 2, 3, 1]}
    padded = np.pad(data.data, [(0, 0), *margins, (0, 0)], constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2, 3, 2), (1, 2, 3))[:, :, ::2, ::3]
    computes(single(name, [data], custom=flexbuffers.Dumps(options)), combine(windows, (-3, -2, -1)))


@pytest.mark.parametrize("name", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
@pytest.mark.parametrize("dtype", [float32, int8, uint8])
@pytest.mark.parametrize("options", [{}, {"alignCorners": True}, {"halfPixelCenters": True}], ids=str)
def test_resize(name, dtype, options):
    for size in ([8, 12], [3, 4], [1, 1], [4, 6], given([16, 3])):
        agree_as(dtype, name, [x((2, 4, 6, 3)), size], shared=True, **options)


@pytest.mark.parametrize("name", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
def test_resize_int16(name):
    agree_as(int16, name, [x((2, 4, 6, 3)), [8, 12]], shared=True, halfPixelCenters=True)


def test_resize_by_awkward_factors():
    for options in ({}, {"alignCorners": True}, {"halfPixelCenters": True}):
        for name in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
            agree(name, [x((1, 7, 10, 2)), [23, 7]], **options)


@pytest.mark.parametrize(("padding", "taps", "size"), [(1, 2, (8, 12)), (2, 2, (8, 12)), (2, 3, (9, 13))])
def test_mediapipe_transposed_convolution(padding, taps, size):
    """Of LiteRT's kernel sets, only XNNPACK has MediaPipe's operators."""
    operands = [x((1, 4, 6, 3)), values((5, taps, taps, 3)), values(5)]
    out = result(float32, shape=[1, *size, 5])
    matches(
        single("Convolution2DTransposeBias", operands, out, custom=struct.pack("3i", padding, 2, 2)), kernels=XNNPACK
    )


def pool_struct(padding, size, stride):
    return struct.pack("10i", padding, stride[1], stride[0], size[1], size[0], 0, 0, 0, 0, 0)


def test_mediapipe_pooling_passes_positions_within_windows():
    data = given(values((2, 5, 7, 3), np.int32).astype(float32))
    padded = np.pad(data.data, [(0, 0), (0, 1), (1, 1), (0, 0)], constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2, 3), (1, 2))[:, ::2, ::2].reshape(2, 3, 4, 3, 6)
    model = single("MaxPoolingWithArgmax2D", [data], [float32, float32], custom=pool_struct(1, (2, 3), (2, 2)))
    computes(model, windows.max(-1), (windows.argmax(-1) + 0.1).astype(float32))


def test_mediapipe_unpooling_puts_each_maximum_back():
    model, data, options = Model(), x((2, 4, 6, 3)), pool_struct(2, (2, 3), (2, 3))
    pooled = model.main.op("MaxPoolingWithArgmax2D", [data], [float32, float32], custom=options)
    model.main.returns(model.main.op("MaxUnpooling2D", pooled, custom=options))
    windows = data.data.reshape(2, 2, 2, 2, 3, 3)
    computes(model, np.where(windows == windows.max((2, 4), keepdims=True), windows, 0).reshape(2, 4, 6, 3))
