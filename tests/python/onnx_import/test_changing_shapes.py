"""One session at many shapes, and shapes that depend on data."""

import numpy as np
import pytest

import dunnock
from contract import assert_close
from onnx_import.graphs import assert_agrees, declare, load, make_model, node, normal, one_node, open_peer


def image_model(shape):
    """Halves an image, grows it back to the size that it had, and flattens it."""
    nodes = [
        node("Conv", ["x", "w"], ["small"], strides=[2, 2], auto_pad="SAME_UPPER"),
        node("Shape", ["x"], ["size"], start=2),
        node("Resize", ["small", "", "", "size"], ["large"], axes=[2, 3], mode="linear"),
        node("Add", ["large", "x"], ["sum"]),
        node("Reshape", ["sum", "rows"], ["y"]),
    ]
    return make_model(
        nodes, [declare("x", shape=shape)], ["y"], {"w": normal(3, 3, 3, 3), "rows": np.int64([0, 3, -1])}
    )


def test_dynamic_dimensions_take_any_size():
    shapes = [(1, 3, 8, 8), (2, 3, 5, 11), (1, 3, 1, 1), (1, 3, 8, 8)]
    assert_agrees(image_model(["batch", 3, "height", "width"]), *({"x": normal(*shape)} for shape in shapes))


def test_a_fixed_dimension_changes_only_on_request():
    model, x = image_model([1, 3, 8, 8]), normal(2, 3, 6, 7)
    with pytest.raises(dunnock.InputError, match="'x'"):
        load(model).run([x])
    expected = open_peer(image_model(None)).run(None, {"x": x})[0]
    assert_close(load(model, shapes={"x": x.shape}).run([x])["y"], expected)


def test_an_input_with_no_rank_takes_any_and_may_be_empty():
    model = make_model([node("Softplus", ["x"], ["y"])], [declare("x")], ["y"])
    assert_agrees(model, *({"x": normal(*shape)} for shape in [(3,), (), (2, 0, 4), (2, 3)]))


def test_an_input_that_is_the_output():
    model = make_model([], [declare("x", shape=["n"])], [declare("x", shape=["n"])])
    assert_agrees(model, {"x": normal(3)}, {"x": normal(7)})


def test_a_shape_that_is_an_input():
    model, feeds = one_node("Reshape", [normal(24), np.int64([4, 6])])
    assert_agrees(model, *(feeds | {"x1": np.int64(shape)} for shape in ([4, 6], [2, -1], [4, 6], [24, 1])))


def test_work_goes_on_after_a_result_whose_size_depends_on_data():
    nodes = [
        node("Greater", ["x", "threshold"], ["mask"]),
        node("NonZero", ["mask"], ["found"]),
        node("Transpose", ["found"], ["places"]),
        node("GatherND", ["x", "places"], ["picked"]),
        node("Exp", ["picked"], ["y"]),
    ]
    feeds = [{"x": normal(4, 5), "threshold": np.array(t, np.float32)} for t in (0, 9, -9, 0.5, 0)]
    assert_agrees(make_model(nodes, feeds[0], ["y", "places"]), *feeds)


def test_a_window_that_moves_with_the_data_keeps_its_plan():
    model, feeds = one_node("Slice", [normal(50, 3), np.int64([0]), np.int64([4])])
    windows = [feeds | {"x1": np.int64([start]), "x2": np.int64([start + 4])} for start in (0, 17, -9, 48, 60, 3)]
    assert_agrees(model, *windows)
    session = load(model)
    session.run(windows[1])
    assert "gather" in [step["kind"] for step in session.plan()["steps"]]
