"""Reductions and normalisations, against LiteRT's reference kernels."""

import numpy as np
import pytest
from flatbuffers import flexbuffers
from numpy import bool_, float32, int8, int16, int32, int64, uint8

from .oracle import OPTIMIZED, agree, agree_as, computes, matches, quantized, x
from .writer import given, result, single

SHAPE = (2, 3, 5, 4)
AXES = [[1, 2], [-1], [0, 2, 2], [0, 1, 2, 3], 1]


@pytest.mark.parametrize("name", ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"])
@pytest.mark.parametrize("dtype", [float32, int8, uint8, int16])
@pytest.mark.parametrize("axes", AXES, ids=str)
def test_reduction(name, dtype, axes):
    for keep in (False, True):
        agree_as(dtype, name, [x(SHAPE, low=-3), axes], shared=name.startswith("REDUCE"), keepDims=keep)


@pytest.mark.parametrize("dtype", [float32, int8])
def test_product(dtype):
    agree_as(dtype, "REDUCE_PROD", [x(SHAPE, low=-2, high=2), [1]])


@pytest.mark.parametrize("name", ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"])
@pytest.mark.parametrize("dtype", [int32, int64])
def test_reduction_of_integers(name, dtype):
    agree(name, [x(SHAPE, dtype, -20, 20), given([2])])


@pytest.mark.parametrize("name", ["SUM", "REDUCE_MAX", "REDUCE_PROD"])
def test_reduction_over_nothing(name):
    agree(name, [x(SHAPE), []])
    agree(name, [x(()), [0]])


@pytest.mark.parametrize("name", ["REDUCE_ANY", "REDUCE_ALL"])
@pytest.mark.parametrize("axes", AXES, ids=str)
def test_reduction_of_booleans(name, axes):
    agree(name, [x(SHAPE, bool_), axes], keepDims=True)


@pytest.mark.parametrize("keep", [False, True])
def test_custom_all(keep):
    data = x((9, 2), bool_)
    model = single("All", [data, [1]], bool_, custom=flexbuffers.Dumps({"keep_dims": keep}))
    computes(model, data.data.all(1, keepdims=keep))


@pytest.mark.parametrize("name", ["ARG_MAX", "ARG_MIN"])
@pytest.mark.parametrize("dtype", [float32, int8, uint8, int32, bool_])
@pytest.mark.parametrize("axis", [0, 2, [-1]])
def test_arg_reduction_gives_the_first(name, dtype, axis):
    agree(name, [x(SHAPE, dtype), axis], int32, outputType=2)
    agree(name, [x(SHAPE, dtype), np.array(axis, int64)], int64, outputType=4)


@pytest.mark.parametrize("dtype", [float32, int32, int64])
@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_cumsum(dtype, exclusive, reverse):
    for axis in (1, -1):
        agree("CUMSUM", [x(SHAPE, dtype), axis], exclusive=exclusive, reverse=reverse)


@pytest.mark.parametrize(
    ("function", "dtype"), [(1, float32), (1, int32), (2, float32), (3, int8), (4, float32), (5, bool_), (6, bool_)]
)
def test_reduce_window(function, dtype):
    window = [np.array(numbers, int64) for numbers in ([1, 2, 3], [1, 2, 1], [1, 1, 2])]
    agree("REDUCE_WINDOW", [x((2, 5, 8), dtype), np.array(function != 6, dtype), *window], reduceFunction=function)


@pytest.mark.parametrize(
    ("dtype", "out"),
    [(float32, None), (int8, result(int8, 1 / 256, -128)), (uint8, result(uint8, 1 / 256))],
)
@pytest.mark.parametrize("beta", [1.0, 0.3])
@pytest.mark.parametrize("shape", [(5,), (3, 37), (2, 1, 3, 4)])
def test_softmax(dtype, out, beta, shape):
    agree_as(dtype, "SOFTMAX", [x(shape)], out, beta=beta)


@pytest.mark.parametrize("shape", [(500, 12), (2, 30, 1), (4, 3000)])
@pytest.mark.parametrize(("reach", "beta"), [(0.5, 1.0), (4, 1.0), (60, 1.0), (4, 0.3)])
def test_int16_softmax_gives_the_same_bits(shape, reach, beta):
    agree("SOFTMAX", [quantized(x(shape, low=-reach, high=reach), int16)], result(int16, 2**-15), steps=0, beta=beta)


def test_softmax_from_int8_to_int16_is_the_rounded_true_value():
    data, out = quantized(x((3, 11)), int8), result(int16, 2**-16, -32768)
    powers = np.exp(data.real().astype(np.float64))
    expected = np.rint(powers / powers.sum(-1, keepdims=True) / out.scale) + out.zero_point
    computes(single("SOFTMAX", [data], out, beta=1.0), expected.astype(int16))


@pytest.mark.parametrize(
    ("dtype", "out"), [(float32, None), (int8, result(int8, 1 / 16, 127)), (uint8, result(uint8, 1 / 16, 255))]
)
def test_log_softmax(dtype, out):
    agree_as(dtype, "LOG_SOFTMAX", [x((3, 2, 11))], out)


@pytest.mark.parametrize(
    ("dtype", "out"), [(float32, None), (int8, result(int8, 1 / 128)), (uint8, result(uint8, 1 / 128, 128))]
)
def test_l2_normalization(dtype, out):
    data = x(SHAPE)
    data.data[0, 0, 0] = 0
    agree_as(dtype, "L2_NORMALIZATION", [data], out)


@pytest.mark.parametrize(("radius", "beta"), [(0, 0.5), (2, 0.75), (20, 1.0)])
def test_local_response_normalization(radius, beta):
    """LiteRT's reference kernel leaves out the window's last channel. Its optimized one does as TensorFlow does."""
    model = single("LOCAL_RESPONSE_NORMALIZATION", [x((2, 3, 4, 9))], radius=radius, bias=1.5, alpha=0.3, beta=beta)
    matches(model, kernels=OPTIMIZED)
