"""Slices whose bounds are constant, and the same with bounds that only a run knows."""

import numpy as np
import pytest
from numpy import bool_, float32, int8, int16, int32, int64, s_

import dunnock

from .oracle import agree, computes, matches, quantized, rng, x
from .writer import constant, given, single

EITHER = pytest.mark.parametrize("role", [constant, given], ids=["constant", "given"])


@EITHER
@pytest.mark.parametrize("dtype", [float32, int8, int16, int64, bool_])
@pytest.mark.parametrize("index", [int32, int64])
def test_slice(role, dtype, index):
    for begin, size in [([0, 1, 2], [3, 2, 2]), ([1, 0, 3], [-1, -1, 1]), ([0, 4, 0], [2, 0, 5])]:
        agree("SLICE", [x((3, 4, 5), dtype), role(np.array(begin, index)), np.array(size, index)])


@EITHER
def test_slice_past_the_end_is_refused(role):
    model = single("SLICE", [x((3, 4)), role([2, 0]), [2, 4]])
    with pytest.raises(dunnock.Error, match=r"does not fit|out of range"):
        dunnock.Session(bytes(model)).run(model.main.feeds)


def strided_slice(data, key, role):
    """The operator that TensorFlow writes for `data[key]`."""
    masks = dict.fromkeys(["beginMask", "endMask", "ellipsisMask", "newAxisMask", "shrinkAxisMask"], 0)
    bounds = []
    for i, item in enumerate(key):
        if isinstance(item, slice):
            masks["beginMask"] |= (item.start is None) << i
            masks["endMask"] |= (item.stop is None) << i
            bounds.append((item.start or 0, item.stop or 0, item.step or 1))
        else:
            masks["newAxisMask" if item is None else "ellipsisMask" if item is ... else "shrinkAxisMask"] |= 1 << i
            bounds.append((item, item + 1, 1) if isinstance(item, int) else (0, 0, 1))
    begin, end, strides = (list(column) for column in zip(*bounds, strict=True))
    return single("STRIDED_SLICE", [data, role(begin), role(end), strides], data.like(), **masks)


KEYS = [
    s_[1:3, :, 0:5:2],
    s_[::-1, 3:0:-2, -1:-9:-1],
    s_[-1, 1:, -2],
    s_[1, 2, 3],
    s_[1:,],
    s_[..., 1::2],
    s_[0, ..., None],
    s_[None, 1:, None, ..., 2],
    s_[:, None, 1, ..., ::-3],
    s_[-99:99, 99:-99:-1],
    s_[2:1, :],
]


@EITHER
@pytest.mark.parametrize("key", KEYS, ids=str)
def test_strided_slice_is_as_numpy(role, key):
    data = x((3, 4, 5))
    computes(strided_slice(data, key, role), data.data[key])


@EITHER
def test_random_strided_slices_are_as_numpy(role):
    def bound():
        return None if rng.random() < 0.3 else int(rng.integers(-7, 8))

    data = x((3, 4, 5, 4))
    for _ in range(40):
        key = [
            int(rng.integers(-3, 3)) if rng.random() < 0.3 else slice(bound(), bound(), int(rng.choice([-3, -1, 1, 2])))
            for _ in range(rng.integers(1, 5))
        ]
        for extra in (None, None, ...):
            if rng.random() < 0.4:
                key.insert(rng.integers(len(key) + 1), extra)
        computes(strided_slice(data, key, role), data.data[tuple(key)])


@pytest.mark.parametrize("dtype", [float32, int8, int32, bool_])
def test_strided_slice_of_each_type(dtype):
    data = quantized(x((3, 4, 5)), int8) if dtype == int8 else x((3, 4, 5), dtype)
    for key in KEYS[:7]:
        matches(strided_slice(data, key, constant), steps=0)


@EITHER
def test_strided_slice_whose_end_is_a_length(role):
    data = x((5, 6))
    model = single("STRIDED_SLICE", [data, role([1, 4]), role([3, -3]), [1, -1]], offset=True)
    computes(model, data.data[1:4, 4:1:-1])
    if role is constant:  # LiteRT takes no others.
        matches(model)


def test_one_plan_serves_every_start():
    model = single("SLICE", [x((9, 2)), given([0, 0]), [3, 2]])
    matches(model, [[model.main.feeds[0], np.array([start, 0], int32)] for start in (0, 6, 2)])


@EITHER
@pytest.mark.parametrize("dtype", [float32, int8, int32, bool_])
@pytest.mark.parametrize(
    ("update", "starts"),
    [((1, 4, 5), [2, 0, 0]), ((2, 2, 2), [1, 1, 3]), ((2, 3, 5), [-4, 9, 9]), ((3, 4, 5), [1, 1, 1])],
)
def test_dynamic_update_slice(role, dtype, update, starts):
    agree("DYNAMIC_UPDATE_SLICE", [x((3, 4, 5), dtype), x(update, dtype), role(starts)])
