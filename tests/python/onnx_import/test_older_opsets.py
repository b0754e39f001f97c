"""Operators as earlier opsets spell them. The standard's node tests only have the newest spelling."""

import numpy as np
import onnx
import pytest

from contract import assert_close
from onnx_import.graphs import Stored, check, floats, integers, ints, normal, one_node, run

X = normal(2, 3, 4, 5)
CHANNELS = [Stored(normal(3, seed=seed)) for seed in range(3)]


@pytest.mark.parametrize(
    ("op", "opset", "attributes"),
    [
        ("Clip", 7, {"min": -0.5, "max": 0.25}),
        ("Clip", 7, {"max": 0.25}),
        ("Pad", 7, {"pads": [0, 0, 1, 2, 0, 1, 0, -1], "value": 1.5}),
        ("Pad", 7, {"pads": [0, 0, 1, 2, 0, 0, 2, 1], "mode": "reflect"}),
        ("Slice", 9, {"starts": [1, -4], "ends": [100, -1], "axes": [1, 3]}),
        ("Slice", 9, {"starts": [0, 1], "ends": [1, 3]}),
        ("Split", 11, {"axis": 3, "split": [2, 3], "outputs": 2}),
        ("Split", 13, {"axis": 2, "outputs": 2}),
        ("TopK", 9, {"k": 2, "axis": 2, "outputs": 2}),
        ("Unsqueeze", 11, {"axes": [0, -1]}),
        ("Flatten", 9, {"axis": 4}),
        ("Dropout", 10, {"ratio": 0.3}),
        ("Upsample", 7, {"scales": [1.0, 1.0, 2.0, 1.5]}),
        ("Upsample", 7, {"scales": [1.0, 1.0, 2.0, 3.0], "mode": "linear"}),
    ],
)
def test_attributes_that_became_inputs(op, opset, attributes):
    check(op, X, opset=opset, **attributes)


@pytest.mark.parametrize("attributes", [{}, {"axes": [-2]}])
def test_squeeze_by_attribute(attributes):
    check("Squeeze", normal(1, 3, 1, 2), opset=11, **attributes)


@pytest.mark.parametrize("kind", ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"])
@pytest.mark.parametrize("attributes", [{}, {"axes": [1, -1], "keepdims": 0}])
def test_reductions_by_attribute(kind, attributes):
    check(f"Reduce{kind}", np.abs(X) + np.float32(0.3), opset=11, **attributes)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("attributes", [{}, {"axis": 0}, {"axis": 2}, {"axis": -1}])
def test_softmax_flattens_before_opset_13(op, attributes):
    check(op, X, opset=11, **attributes)


@pytest.mark.parametrize(("op", "opset", "scale"), [("Upsample", 9, 2.5), ("Resize", 10, 2.5), ("Resize", 10, 0.6)])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_without_coordinate_modes(op, opset, scale, mode):
    check(op, X, floats(1, 1, scale, scale), opset=opset, mode=mode)


def test_resize_with_empty_placeholders():
    check("Resize", X, floats(), floats(), ints(2, 3, 7, 4), opset=11, mode="linear")
    check("Resize", X, floats(), floats(1, 1, 2, 2), opset=11, coordinate_transformation_mode="tf_half_pixel_for_nn")


def test_batch_norm_with_statistics_for_each_position():
    parameters = [Stored(np.abs(normal(3, 4, 5, seed=seed))) for seed in range(4)]
    check("BatchNormalization", X, *parameters, opset=7, spatial=0)


def test_group_norm_with_a_scale_for_each_group():
    x = normal(2, 6, 5)
    (y,) = run(*one_node("GroupNormalization", [x, *CHANNELS[:2]], opset=18, num_groups=3))
    groups = x.reshape(2, 3, 10)
    unit = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + np.float32(1e-5))
    assert_close(y, (unit * CHANNELS[0].values[:, None] + CHANNELS[1].values[:, None]).reshape(x.shape))


def test_scatter_by_its_old_name():
    check("Scatter", normal(3, 4), np.array([[1, 0], [3, 2]]), normal(2, 2), opset=9, axis=1)


def test_roi_align_has_no_half_pixel_before_opset_16():
    regions = np.array([[0.5, 0.2, 4, 3], [1, 1, 1.2, 1.4]], np.float32)
    check("RoiAlign", X, regions, np.array([1, 0]), opset=10, output_height=2, output_width=3)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_grid_sample_modes_by_their_old_names(mode):
    check("GridSample", X, normal(2, 3, 2, 2), opset=16, mode=mode)


def test_quantization_before_axes():
    check("QuantizeLinear", X, Stored(0.02, np.float32), Stored(100, np.uint8), opset=10)
    check("DequantizeLinear", integers(np.int8, 3, 4), Stored(0.02, np.float32), opset=10)


def test_a_file_with_no_opset_broadcasts_at_an_axis():
    model, feeds = one_node("Add", [X, CHANNELS[0]], broadcast=1, axis=1)
    model.ClearField("opset_import")
    model.ir_version = onnx.IR_VERSION_2017_10_10
    assert_close(run(model, feeds)[0], X + CHANNELS[0].values[:, None, None])
