"""Attributes and shapes that are valid, and far from any that a real model has."""

import itertools

import numpy as np
import pytest

from onnx_import.graphs import Stored, assert_outputs, normal, one_node, run

FAR = 1 << 30


def assert_backends_agree(op, operands, **attributes):
    model, feeds = one_node(op, operands, **attributes)
    assert_outputs(run(model, feeds, "cpu"), run(model, feeds, "reference"))


@pytest.mark.parametrize(
    "window",
    [
        {"strides": [FAR, FAR]},
        {"strides": [FAR, FAR], "pads": [FAR] * 4},
        {"dilations": [FAR // 2, FAR // 2], "pads": [FAR // 2] * 4},
        {"dilations": [FAR // 2, 1], "pads": [FAR, 0, 0, 0]},
        {"strides": [1, FAR], "pads": [0, FAR, 0, 0]},
    ],
)
@pytest.mark.parametrize("kind", ["dense", "depthwise", "AveragePool"])
def test_windows_that_reach_far(kind, window):
    x = normal(1, 8, 5, 5)
    if kind == "AveragePool":
        assert_backends_agree(kind, [x], kernel_shape=[3, 3], **window)
    else:
        groups = 8 if kind == "depthwise" else 1
        assert_backends_agree("Conv", [x, Stored(normal(8, 8 // groups, 3, 3))], group=groups, **window)


@pytest.mark.parametrize("empty", range(4))
def test_operands_with_no_elements(empty):
    x = np.ones([0 if axis == empty else 2 for axis in range(4)], np.float32)
    padded = {"kernel_shape": [1, 1], "pads": [1] * 4}
    assert_backends_agree("Conv", [x, Stored(np.ones((3, x.shape[1], 1, 1), np.float32))], **padded)
    assert_backends_agree("AveragePool", [x], **padded)
    assert_backends_agree("MatMul", [x, x.swapaxes(2, 3)])
    assert_backends_agree("Pad", [x, Stored([1] * 8)])
    assert_backends_agree("Concat", [x, x], axis=empty)
    for op, axis in itertools.product(["ReduceSum", "ReduceProd"], range(4)):
        assert_backends_agree(op, [x, Stored([axis])])
