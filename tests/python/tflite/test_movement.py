"""Operators that rearrange data or make it from shapes, against LiteRT's reference kernels."""

import numpy as np
import pytest
from numpy import bool_, float32, int8, int16, int32, int64, uint8, uint32

from .oracle import agree, agree_as, computes, quantized, values, x
from .writer import RELU, constant, given, result, single

REAL = [float32, int8, uint8, int16]
PLAIN = [float32, int8, uint8, int16, int32, int64, bool_]


@pytest.mark.parametrize("dtype", PLAIN)
def test_moves_of_any_type(dtype):
    data = x((2, 1, 3, 4), dtype)
    agree("RESHAPE", [data, [4, -1]])
    agree("SQUEEZE", [data])
    agree("EXPAND_DIMS", [data, 2])
    agree("TRANSPOSE", [data, [3, 0, 2, 1]])
    agree("REVERSE_V2", [data, [2]])
    agree("BROADCAST_TO", [data, [3, 2, 5, 3, 4]])
    agree("CONCATENATION", [data, x((2, 3, 3, 4), dtype)], axis=1)
    agree("SHAPE", [data], int32, outType=2)
    agree("RANK", [data], int32)


def test_reshape_takes_its_shape_from_anywhere():
    data = x((2, 3, 4))
    agree("RESHAPE", [data], newShape=[6, -1])
    agree("RESHAPE", [data, given([2, 12])])
    agree("RESHAPE", [x((1, 1)), []])
    agree("RESHAPE", [x(1)], newShape=[0])
    computes(single("RESHAPE", [data], result(float32, shape=[8, 3])), data.data.reshape(8, 3))


def test_moves_keep_bytes_whatever_the_scales():
    agree("RESHAPE", [quantized(x((2, 3)), int8), [6]], result(int8, 0.5, 7), steps=0)


@pytest.mark.parametrize("axes", [[0], [-2], [0, 2], [2, 2]])
def test_squeeze(axes):
    agree("SQUEEZE", [x((1, 3, 1, 2))], squeezeDims=axes)


@pytest.mark.parametrize("axis", [0, 3, -1, -4, [1]])
def test_expand_dims(axis):
    agree("EXPAND_DIMS", [x((2, 3, 4)), axis])


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [4, 3, 2, 1, 0], [0, -1, 1, 2, 3], [1, 0, 2, 4, 3]])
def test_transpose(order):
    agree("TRANSPOSE", [x((2, 3, 4, 5, 6)), order])


def test_reverse_of_several_axes():
    agree("REVERSE_V2", [x((2, 3, 4, 5)), [1, -2]])


@pytest.mark.parametrize("dtype", REAL)
@pytest.mark.parametrize("axis", [0, 1, -1, -3])
def test_concatenation_and_pack(dtype, axis):
    agree_as(dtype, "CONCATENATION", [x((2, 3, 4)) for _ in range(3)], shared=True, axis=axis)
    agree_as(dtype, "PACK", [x((2, 1, 4)) for _ in range(3)], shared=True, axis=axis, valuesCount=3)


def test_concatenation_rescales():
    agree_as(uint8, "CONCATENATION", [x((2, 9)), x((2, 5), low=0, high=9)], axis=1)


def test_concatenation_with_an_activation_or_an_empty_part():
    a, b = x((2, 3)), x((2, 4))
    joined = np.concatenate([a.data, b.data], 1)
    computes(single("CONCATENATION", [a, b], axis=1, fusedActivationFunction=RELU), joined.clip(0))
    computes(single("CONCATENATION", [a, np.zeros((2, 0), float32), b], axis=1), joined)


@pytest.mark.parametrize("dtype", [float32, int8, int32, bool_])
@pytest.mark.parametrize("axis", [0, 1, 2, -1, -2])
def test_unpack(dtype, axis):
    data = x((1, 3, 2, 4), dtype)
    count = data.data.shape[axis]
    agree("UNPACK", [data], [dtype] * count, axis=axis, num=count)


@pytest.mark.parametrize("dtype", [float32, uint8, int16, int32])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_split(dtype, axis):
    agree("SPLIT", [axis, x((6, 6, 6), dtype)], [dtype] * 3, numSplits=3)
    agree("SPLIT_V", [x((6, 6, 6), dtype), [1, -1, 0, 2], axis], [dtype] * 4, numSplits=4)


@pytest.mark.parametrize("dtype", REAL)
@pytest.mark.parametrize("index", [int32, int64])
def test_pads(dtype, index):
    data, margins = x((2, 3, 4, 3), low=-1), np.array([[0, 1], [2, 1], [1, 3], [0, 2]], index)
    agree_as(dtype, "PAD", [data, margins], shared=True, steps=0)
    agree_as(dtype, "PADV2", [data, margins, constant([2.5])], shared=True, steps=0)
    for mode in (0, 1):
        agree_as(dtype, "MIRROR_PAD", [data, margins], shared=True, steps=0, mode=mode)


@pytest.mark.parametrize("rank", [1, 2, 5])
def test_pad_of_other_ranks_with_a_value_from_the_run(rank):
    agree("PADV2", [x((2,) * rank, int32), given(values((rank, 2), int32, 0, 3)), given(-7)])


@pytest.mark.parametrize("dtype", [float32, int8, int64, bool_])
def test_tile(dtype):
    agree("TILE", [x((2, 1, 3), dtype), [2, 3, 1]])
    agree("TILE", [x((2, 3), dtype), given(np.array([1, 4], int64))])


@pytest.mark.parametrize("dtype", [float32, int8, uint8, int32])
def test_depth_and_space(dtype):
    agree("DEPTH_TO_SPACE", [x((2, 2, 3, 18), dtype)], blockSize=3)
    agree("SPACE_TO_DEPTH", [x((2, 4, 6, 3), dtype)], blockSize=2)


@pytest.mark.parametrize("dtype", REAL)
def test_batch_and_space(dtype):
    agree_as(dtype, "SPACE_TO_BATCH_ND", [x((2, 5, 4, 3), low=-1), [2, 3], [[1, 0], [2, 3]]], shared=True, steps=0)
    agree_as(dtype, "SPACE_TO_BATCH_ND", [x((2, 5, 3)), [4], [[1, 2]]], shared=True, steps=0)
    agree_as(dtype, "BATCH_TO_SPACE_ND", [x((12, 3, 3, 2)), [2, 3], [[1, 0], [2, 3]]], shared=True, steps=0)
    agree_as(dtype, "BATCH_TO_SPACE_ND", [x((8, 2, 3)), [4], [[1, 2]]], shared=True, steps=0)


@pytest.mark.parametrize("dtype", [float32, int32])
def test_dilate(dtype):
    agree("DILATE", [x((2, 3, 4), dtype), [1, 3, 2], np.array(9, dtype)])


@pytest.mark.parametrize(("time", "batch"), [(1, 0), (0, 2), (2, 1)])
@pytest.mark.parametrize("dtype", [float32, int32])
def test_reverse_sequence(time, batch, dtype):
    agree("REVERSE_SEQUENCE", [x((4, 4, 4, 2), dtype), given([4, 0, 3, 1])], seqDim=time, batchDim=batch)


@pytest.mark.parametrize(
    ("shape", "source", "target"), [(5, int32, uint32), (5, float32, uint8), ((3, 2), int16, int32)]
)
def test_bitcast(shape, source, target):
    agree("BITCAST", [x(shape, source, -999, 999)], target)


@pytest.mark.parametrize("dtype", [float32, int32, int64, bool_])
def test_fill(dtype):
    agree("FILL", [[2, 3], x((), dtype, 1)], dtype)
    agree("FILL", [given(np.array([2, 0, 3], int64)), values((), dtype)], dtype)


@pytest.mark.parametrize("dtype", [float32, int32, int64])
def test_zeros_like_and_range(dtype):
    agree("ZEROS_LIKE", [x((2, 3), dtype)])
    for bounds in [(0, 5, 1), (2, 11, 3), (10, -1, -4), (3, 3, 1)]:
        agree("RANGE", [given(np.array(bound, dtype)) for bound in bounds])


def test_range_of_fractions():
    agree("RANGE", [constant(0.5), given(2.1), 0.25])


@pytest.mark.parametrize("dtype", [int32, int64])
def test_shapes_as_data(dtype):
    agree("BROADCAST_ARGS", [given(np.array([3, 1, 5], dtype)), np.array([4, 1], dtype)])
    agree("SHAPE", [x(())], dtype, outType=2 if dtype == int32 else 4)


def test_custom_broadcast():
    data = x((3, 1))
    computes(single("BroadcastTo", [data, [2, 3, 4]], custom=b""), np.broadcast_to(data.data, (2, 3, 4)))
