"""Matrix products and the Fourier transform, against LiteRT's reference kernels."""

from dataclasses import replace

import numpy as np
import pytest
from flatbuffers import flexbuffers
from numpy import complex64, float16, float32, int8, int16, int32, uint8

import dunnock

from .oracle import agree, agree_as, bias_of, computes, covering, quantized, symmetric, values, x
from .products import FORMATS, agree_in, agree_in_dynamic_range
from .writer import RELU, RELU6, constant, given, result, single


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((1, 24), {}),
        ((5, 24), {"fusedActivationFunction": RELU6}),
        ((2, 3, 4, 4), {"bias": False, "asymmetricQuantizeInputs": True}),
        ((2, 3, 24), {"keepNumDims": True, "fusedActivationFunction": RELU}),
    ],
)
def test_fully_connected(form, shape, options):
    agree_in(form, "FULLY_CONNECTED", x(shape), (19, 24), **options)


@pytest.mark.parametrize("dtype", [float32, uint8])
def test_fully_connected_with_weights_from_the_run(dtype):
    agree_as(dtype, "FULLY_CONNECTED", [x((3, 8)), x((5, 8)), None])


def test_fully_connected_with_float16_weights():
    data, weights = x((3, 8)), values((5, 8), float16)
    computes(single("FULLY_CONNECTED", [data, weights]), data.data @ weights.astype(float32).T)


def test_the_scale_of_a_bias_is_that_of_the_sums_whatever_the_file_says():
    data, weights = quantized(x((3, 8)), int8), symmetric(constant(values((5, 8))), 0)
    bias = bias_of(constant(values(5, low=-20, high=20)), data, weights)
    expected = data.real() @ weights.real().T + bias.real()
    out = covering(expected, int8)
    for scale in (None, 1.0):
        model = single("FULLY_CONNECTED", [data, weights, replace(bias, scale=scale)], out)
        computes(model, (np.rint(expected / out.scale) + out.zero_point).clip(-128, 127).astype(int8))


def test_dynamic_range_weights_that_are_declared_as_uint8():
    data, weights = x((3, 16)), symmetric(constant(values((5, 16))))
    old = replace(weights, dtype=uint8, data=weights.data.view(uint8))
    agree_in_dynamic_range("FULLY_CONNECTED", [data, old, None], [data, weights.real(), None])


def test_shuffled_weights():
    data, weights = given(values((4, 32), uint8, 0, 256), 0.02, 128), values((8, 32), uint8, 1, 256)
    tiles = (weights ^ 0x80).reshape(2, 4, 2, 16).swapaxes(1, 2).reshape(8, 32)
    operands = [data, constant(tiles, 0.01, 128), constant(values(8, int32, -999, 999), 0.02 * 0.01)]
    model = single("FULLY_CONNECTED", operands, [result(int16, 2**-11), result(uint8, shape=[4, 32])], weightsFormat=1)
    model.main.table.outputs.pop()
    sums = (data.data.astype(int) - 128) @ (weights.astype(int) - 128).T + operands[2].data
    computes(model, np.rint(sums * 0.02 * 0.01 * 2**11).clip(-32768, 32767).astype(int16))


def test_shuffled_weights_must_be_bytes():
    operands = [
        given(values((4, 32), uint8, 0, 256), 0.02, 128),
        constant(values((8, 32), int32), 0.01, -(2**31)),
        None,
    ]
    with pytest.raises(dunnock.ModelError, match="must be bytes"):
        dunnock.Session(bytes(single("FULLY_CONNECTED", operands, result(int16, 2**-11), weightsFormat=1)))


@pytest.mark.parametrize("dtype", [float32, int8, int16])
@pytest.mark.parametrize(("left", "right"), [((), ()), ((2, 3), (2, 3)), ((2, 1), (3,)), ((4,), ()), ((), (2,))])
@pytest.mark.parametrize(("adj_x", "adj_y"), [(False, False), (True, False), (False, True), (True, True)])
def test_batch_matmul(dtype, left, right, adj_x, adj_y):
    a, b = x(left + ((7, 5) if adj_x else (5, 7))), x(right + ((6, 7) if adj_y else (7, 6)))
    agree_as(dtype, "BATCH_MATMUL", [a, b], adjX=adj_x, adjY=adj_y)


def test_batch_matmul_in_dynamic_range():
    data, weights = x((2, 5, 16)), symmetric(constant(values((16, 6))))
    agree_in_dynamic_range("BATCH_MATMUL", [data, weights], [data, weights.real()])


def test_batch_matmul_gives_raw_sums():
    a, b = given(values((2, 3, 8), int8, -128, 128), 0.5), given(values((2, 8, 4), int8, -128, 128), 0.25)
    computes(single("BATCH_MATMUL", [a, b], int32), a.data.astype(int32) @ b.data.astype(int32))


@pytest.mark.parametrize(("adj_x", "adj_y"), [(True, False), (False, True)])
def test_custom_batch_matmul(adj_x, adj_y):
    a, b = x((2, 4, 4)), x((4, 4))
    model = single("BatchMatMulV2", [a, b], custom=flexbuffers.Dumps({"adj_x": adj_x, "adj_y": adj_y, "T": 0}))
    computes(model, (a.data.mT if adj_x else a.data) @ (b.data.T if adj_y else b.data))


@pytest.mark.parametrize(
    ("shape", "lengths"), [((4, 8), [4, 8]), ((2, 3, 5), [4, 8]), ((2, 9, 20), [8, 16]), ((3, 1, 400), [1, 512])]
)
def test_rfft2d(shape, lengths):
    agree("RFFT2D", [x(shape), lengths], complex64)
