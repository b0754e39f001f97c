"""Arithmetic, activations, comparisons and conversions, against LiteRT's reference kernels."""

import math

import numpy as np
import pytest
from numpy import bool_, complex64, float16, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32

from .oracle import agree, agree_as, computes, covering, quantized, values, x
from .writer import RELU, RELU6, RELU_N1_TO_1, TANH, constant, given, result, single

REAL = [float32, int8, uint8, int16]
SHAPE = (2, 3, 5, 7)
BROADCASTS = [
    ((2, 3, 4), (2, 3, 4)),
    ((1, 4, 6, 3), ()),
    ((), (5,)),
    ((2, 1, 4, 1), (3, 1, 5)),
    ((2, 3, 1, 2, 3), (3,)),
]


def each(table):
    """(name, type) for each type that the table lists for a name."""
    return [(name, dtype) for name, dtypes in table.items() for dtype in dtypes]


@pytest.mark.parametrize(
    ("name", "dtype"),
    each(
        {name: [float32] for name in ("CEIL", "FLOOR", "ROUND", "SIN", "COS", "SQUARE", "NEG", "SIGN")}
        | dict.fromkeys(("RELU", "RELU6"), REAL)
        | {name: [float32, int8, uint8] for name in ("RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH", "GELU")}
        | {"ABS": [float32, int8, int16], "ELU": [float32, int8], "EXP": [float32, int8]}
    ),
)
def test_function(name, dtype):
    agree_as(dtype, name, [x(SHAPE, low=-7, high=7 if name != "EXP" else 2)])


@pytest.mark.parametrize("name", ["SQRT", "RSQRT", "LOG"])
@pytest.mark.parametrize("dtype", [float32, int8])
def test_function_of_positive_numbers(name, dtype):
    agree_as(dtype, name, [x(SHAPE, low=0.5, high=9)])


@pytest.mark.parametrize(
    ("name", "out"),
    [
        ("LOGISTIC", result(float32)),
        ("LOGISTIC", result(int8, 1 / 256, -128)),
        ("LOGISTIC", result(uint8, 1 / 256)),
        ("TANH", result(float32)),
        ("TANH", result(int8, 1 / 128)),
        ("TANH", result(uint8, 1 / 128, 128)),
    ],
)
def test_squashing_function(name, out):
    agree_as(out.dtype, name, [x(SHAPE, low=-9, high=9)], out)


@pytest.mark.parametrize(
    ("name", "least", "out"),
    [
        ("LOGISTIC", -32768, 2**-15),
        ("TANH", -32768, 2**-15),
        ("EXP", -32768, 2**-9),
        ("RSQRT", 0, 2**-12),
        ("LOG", 0, 2**-12),
    ],
)
@pytest.mark.parametrize("scale", [2**-12, 2**-11, 3e-5, 1.7e-4, 1e-3])
def test_function_of_every_int16(name, least, out, scale):
    agree(name, [given(np.arange(least, 32768).astype(int16), scale)], result(int16, out))


@pytest.mark.parametrize(("name", "dtype"), each({"NEG": [int32, int64], "ABS": [int32], "SIGN": [int32, float64]}))
def test_function_of_other_types(name, dtype):
    agree(name, [x(SHAPE, dtype)])


def test_round_takes_halves_to_even():
    agree("ROUND", [given([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 3.49])])


@pytest.mark.parametrize("dtype", [float32, int8])
def test_approximate_gelu(dtype):
    agree_as(dtype, "GELU", [x(SHAPE)], approximate=True)


@pytest.mark.parametrize("dtype", REAL)
@pytest.mark.parametrize("alpha", [0.2, 1.5])
def test_leaky_relu(dtype, alpha):
    agree_as(dtype, "LEAKY_RELU", [x(SHAPE)], alpha=alpha)


@pytest.mark.parametrize("dtype", [float32, int8, uint8])
@pytest.mark.parametrize("slopes", [(7,), (1, 1, 7), (3, 5, 1)])
def test_prelu(dtype, slopes):
    agree_as(dtype, "PRELU", [x(SHAPE), constant(values(slopes, low=-1, high=1))])


@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL"])
@pytest.mark.parametrize("dtype", REAL)
@pytest.mark.parametrize(("left", "right"), BROADCASTS)
def test_arithmetic_broadcasts(name, dtype, left, right):
    agree_as(dtype, name, [x(left), x(right)], **({} if name == "MUL" else {"potScaleInt16": False}))


@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL", "DIV"])
@pytest.mark.parametrize("dtype", [float32, uint8, int8])
@pytest.mark.parametrize("activation", [0, RELU, RELU_N1_TO_1, RELU6])
def test_arithmetic_with_an_activation(name, dtype, activation):
    """The result's range is wider than the activation's, so that the clamp is not just saturation."""
    operands = [x(SHAPE, low=-9, high=9), constant(values(7, low=1, high=3))]
    out = None if dtype == float32 else covering([-10, 10], dtype)
    agree_as(dtype, name, operands, out, fusedActivationFunction=activation)


@pytest.mark.parametrize(("activation", "function"), [(TANH, np.tanh), (5, np.signbit)])
def test_activations_that_are_not_clamps(activation, function):
    a, b = x(9), x(9)
    computes(single("ADD", [a, b], fusedActivationFunction=activation), function(a.data + b.data).astype(float32))


@pytest.mark.parametrize(
    ("name", "dtype"),
    each(
        {name: [int32, int64] for name in ("ADD", "SUB", "MUL")}
        | {"MAXIMUM": [int32, int64, int16, int8, uint8], "MINIMUM": [int32, int64, int16, int8, uint8]}
        | {"FLOOR_DIV": [float32, int32, int16, int8], "FLOOR_MOD": [float32, int32, int64, int16, int8]}
        | {"DIV": [int32], "SQUARED_DIFFERENCE": [int32]}
    ),
)
def test_arithmetic_on_plain_numbers(name, dtype):
    agree(name, [x((5, 6), dtype, -100, 100), given(np.array([-7, -3, -1, 1, 2, 9]).astype(dtype))])


def test_integer_arithmetic_with_an_activation():
    agree("ADD", [x(20, int32, -9, 9), x(20, int32)], fusedActivationFunction=RELU6)


def test_unsigned_and_complex_products():
    agree("MUL", [x((3, 4), uint32, 0, 60000), x(4, uint32, 0, 60000)])
    agree("MUL", [x((3, 4), complex64), x(4, complex64)])


@pytest.mark.parametrize("name", ["MAXIMUM", "MINIMUM"])
@pytest.mark.parametrize("dtype", REAL)
def test_extremes(name, dtype):
    agree_as(dtype, name, [x((2, 1, 4, 1)), x((3, 1, 5))], shared=True)


@pytest.mark.parametrize("dtype", [float32, int8])
def test_squared_difference(dtype):
    agree_as(dtype, "SQUARED_DIFFERENCE", [x(SHAPE), x((2, 1, 1, 7))])


def test_powers():
    agree("POW", [x(SHAPE, low=0.1), x(7)])
    agree("POW", [x(SHAPE), 3.0])
    agree("POW", [x(SHAPE, int32), x(7, int32, 0, 9)])


@pytest.mark.parametrize("dtype", [float32, float64])
def test_atan2(dtype):
    agree("ATAN2", [x(SHAPE, dtype), x(SHAPE, dtype)])


@pytest.mark.parametrize("dtype", [float32, int32])
def test_add_n(dtype):
    agree("ADD_N", [x(SHAPE, dtype) for _ in range(4)])


@pytest.mark.parametrize("dtype", [int8, uint8, int16, uint16, int32, uint32])
def test_bitwise(dtype):
    limits = np.iinfo(dtype)
    agree("BITWISE_XOR", [x((3, 40), dtype, limits.min, limits.max), x(40, dtype, limits.min, limits.max)])
    agree("RIGHT_SHIFT", [x((3, 40), dtype, limits.min, limits.max), x(40, dtype, -3, limits.bits + 3)])


COMPARISONS = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]


@pytest.mark.parametrize("name", COMPARISONS)
@pytest.mark.parametrize("dtype", [float32, int32, int64])
def test_comparison(name, dtype):
    agree(name, [given(values((4, 1, 6), int32).astype(dtype)), given(values((5, 1), int32).astype(dtype))], bool_)


@pytest.mark.parametrize("name", COMPARISONS)
@pytest.mark.parametrize("dtype", [int8, uint8])
def test_comparison_is_of_real_numbers(name, dtype):
    agree(name, [given(values((9, 6), dtype, 0, 12), 0.25, 5), given(values(6, dtype, 0, 6), 0.5, 2)], bool_)


def test_logic():
    for name in ("LOGICAL_AND", "LOGICAL_OR", "EQUAL", "NOT_EQUAL"):
        agree(name, [x((4, 1, 6), bool_), x((5, 1), bool_)])
    agree("LOGICAL_NOT", [x(SHAPE, bool_)])


@pytest.mark.parametrize("dtype", [float32, int8, int16, int32, int64, bool_])
def test_select(dtype):
    for condition in [(3, 3), (3,), ()]:
        agree("SELECT", [x(condition, bool_), x((3, 3), dtype), x((3, 3), dtype)], dtype)
    agree("SELECT_V2", [x(3, bool_), x((2, 3, 1), dtype), x((), dtype)], dtype)


def test_quantized_select():
    agree_as(int8, "SELECT_V2", [x(3, bool_), x((2, 3, 1)), x(3)], shared=True)


CAST_TYPES = [float32, float64, float16, int64, int32, uint32, int16, uint16, int8, uint8, bool_, complex64]


@pytest.mark.parametrize("source", CAST_TYPES)
def test_cast(source):
    for target in CAST_TYPES:
        agree("CAST", [x(23, source, 0 if np.dtype(target).kind == "u" else -100, 100)], target)


def test_cast_ignores_quantization():
    agree("CAST", [quantized(x(9), uint8)], float32)


@pytest.mark.parametrize("dtype", [int8, uint8, int16])
def test_quantize_and_dequantize(dtype):
    agree("QUANTIZE", [x(SHAPE)], covering([-3, 2], dtype))
    agree("DEQUANTIZE", [quantized(x(SHAPE), dtype)], float32)


@pytest.mark.parametrize(
    ("source", "target"),
    [(int8, int8), (int8, uint8), (uint8, int8), (uint8, uint8), (int16, int8), (int16, int16), (int16, int32)],
)
def test_requantize(source, target):
    out = result(int32, 1e-4) if target == int32 else covering([-3, 2], target)
    agree("QUANTIZE", [quantized(x(SHAPE), source)], out)


def test_quantize_and_dequantize_per_channel():
    scales, zero_points = [0.02, 0.05, 0.01], [3, -7, 0]
    out = given(values(SHAPE, int8, -128, 128), scales, zero_points, axis=1)
    agree("DEQUANTIZE", [out], float32)
    agree("QUANTIZE", [x(SHAPE)], type(out)(int8, None, "result", scales, zero_points, 1, {"shape": SHAPE}))


def test_dequantize_float16():
    agree("DEQUANTIZE", [x(SHAPE, float16)], float32)


@pytest.mark.parametrize(("low", "high", "bits"), [(-1, 1, 8), (0.3, 3, 4), (-2.7, -0.1, 16), (-0.9, 2.2, 2)])
def test_fake_quant(low, high, bits):
    agree("FAKE_QUANT", [x(SHAPE)], min=low, max=high, numBits=bits)


@pytest.mark.parametrize("dtype", [float32, float64, int32, int64])
def test_bucketize(dtype):
    agree("BUCKETIZE", [x(SHAPE, dtype)], int32, boundaries=[-2, 0, 0, 1.5, 3])


@pytest.mark.parametrize("name", ["REAL", "IMAG", "COMPLEX_ABS"])
def test_parts_of_complex_numbers(name):
    agree(name, [x(SHAPE, complex64)], float32)


def test_custom_add_and_erf():
    a, b = x((2, 3)), x(3)
    computes(single("AddV2", [a, b], custom=b""), a.data + b.data)
    computes(single("Erf", [a], custom=b""), np.vectorize(math.erf)(a.data).astype(float32))
