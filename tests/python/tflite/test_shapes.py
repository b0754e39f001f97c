"""Models that are run at other shapes than they were saved at, and corner cases of shapes, types and fp16."""

import numpy as np
import pytest
from numpy import bool_, float32, int8, int32, uint8

import dunnock

from .oracle import bias_of, computes, covering, gives, matches, quantized, values, x
from .products import agree_in
from .writer import SAME, Model, constant, given, result, single


@pytest.mark.parametrize("dtype", [float32, int32, uint8])
def test_greater_broadcasts_a_scalar(dtype):
    data, threshold = x((1, 4, 6, 3), dtype), np.array(1, dtype)
    computes(single("GREATER", [data, threshold], bool_), data.data > 1)
    computes(single("GREATER", [given(threshold), data], bool_), data.data < 1)


def test_a_scalar_index_takes_the_axis_away():
    data = x((3, 2))
    computes(single("GATHER", [data, given(1)]), data.data[1])
    computes(single("GATHER", [data, given([1, 0, 1])], axis=1, batchDims=1), data.data[[0, 1, 2], [1, 0, 1]])


def test_fully_connected_keeps_a_leading_one():
    data, weights = x((1, 20, 8)), values((2, 8))
    computes(single("FULLY_CONNECTED", [data, weights, None], keepNumDims=True), data.data @ weights.T)


def test_a_float_convolution_takes_int8_weights():
    agree_in("dynamic range", "CONV_2D", x((1, 5, 5, 3)), (4, 1, 1, 3), strideH=1, strideW=1)


def test_zero_points_are_subtracted():
    operands = [role(np.full((1, 1), 128, uint8), 1.0, 128) for role in (given, constant)]
    computes(single("FULLY_CONNECTED", [*operands, None], result(uint8, 1.0, 0)), np.zeros((1, 1), uint8), steps=0)


def test_a_graph_with_no_operators_returns_its_input_at_any_shape():
    model = Model()
    model.main.returns(model.main.add(given(values((1, 2)), shapeSignature=[-1, -1])))
    runs = [[values(shape)] for shape in ((1, 2), (3, 5), (0, 4))]
    gives(model, runs, runs)


def uint8_convolution(**fields):
    data, weights = quantized(x((1, 8, 8, 3)), uint8), quantized(constant(values((4, 3, 3, 3))), uint8)
    data.fields = fields
    operands = [data, weights, bias_of(constant(values(4)), data, weights)]
    return single("CONV_2D", operands, covering([-80, 80], uint8), padding=SAME, strideH=2, strideW=2)


def test_a_loaded_convolution_runs_at_one_size_after_another():
    shapes = [(1, 8, 8, 3), (1, 10, 10, 3), (2, 7, 9, 3), (1, 8, 8, 3)]
    matches(uint8_convolution(shapeSignature=[-1, -1, -1, 3]), [[values(shape, uint8, 0, 256)] for shape in shapes])


def test_a_fixed_dimension_changes_only_on_request():
    model, larger = uint8_convolution(), values((1, 10, 10, 3), uint8, 0, 256)
    with pytest.raises(dunnock.InputError, match="t0"):
        dunnock.Session(bytes(model)).run([larger])
    matches(model, [[larger]], shapes={"t0": larger.shape})


def test_shape_arithmetic_follows_the_input():
    model = Model()
    main = model.main
    data = main.add(given(values((1, 2, 6), int8), shapeSignature=[-1, -1, 6]))
    batch = main.op(
        "STRIDED_SLICE", [main.op("SHAPE", [data], int32, outType=2), [0], [1], [1]], int32, shrinkAxisMask=1
    )
    main.returns(main.op("RESHAPE", [data, main.op("PACK", [batch, -1, 3], int32, valuesCount=3)], int8))
    matches(model, [[values(shape, int8)] for shape in ((1, 2, 6), (4, 3, 6), (2, 1, 6))])


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_fp16_mode_keeps_long_sums_finite(backend):
    sixes = given(np.full((1, 112, 112, 1), 6, float32))
    session = dunnock.Session(bytes(single("SUM", [sixes, [1, 2]])), backends=[backend], precision="fp16")
    np.testing.assert_allclose(*session.run([sixes.data]).values(), [[6 * 112 * 112]], rtol=1e-2)


def test_fp16_mode_normalises_large_values():
    model, data = Model(), x((2, 64), low=280, high=320)
    main = model.main
    rows = main.add(data)
    mean = main.op("MEAN", [rows, [1]], keepDims=True)
    variance = main.op("MEAN", [main.op("SQUARED_DIFFERENCE", [rows, mean]), [1]], keepDims=True)
    main.returns(main.op("MUL", [main.op("SUB", [rows, mean]), main.op("RSQRT", [variance])]))
    matches(model, precision="fp16", bound=1e-2)


def test_fp16_mode_runs_a_model_that_is_already_fp16():
    model = Model()
    weights = model.main.op("DEQUANTIZE", [values((4, 8), np.float16)])
    model.main.returns(model.main.op("FULLY_CONNECTED", [x((2, 8)), weights, None]))
    matches(model, precision="fp16", bound=1e-2)
    a, b = x(8, np.float16), x(8, np.float16)
    computes(single("ADD", [a, b], np.float16), a.data + b.data, precision="fp16")
