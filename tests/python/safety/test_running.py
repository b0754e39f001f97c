"""Stopping a run, data that no model expects, and a file that changes under its session."""

import contextlib
import os
import signal
import threading

import numpy as np
import pytest

import dunnock
from onnx_import.graphs import BACKENDS, Stored, declare, load, make_model, node, normal, one_node
from safety.models import endless
from tflite.writer import given, single

ZERO = np.float32(0)


def test_a_timeout_stops_an_endless_loop():
    session = load(endless())
    with pytest.raises(dunnock.CancelledError, match="timeout"):
        session.run([ZERO], timeout=0.02)
    assert session.run([np.float32(3)], timeout=600)["y"] == 12
    for wrong in (0, -1, np.nan):
        with pytest.raises(dunnock.InputError, match="timeout"):
            session.run([ZERO], timeout=wrong)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_timeout_stops_one_long_operator(backend):
    x = np.zeros((1, 1, 2048, 2048), np.float32)
    model, feeds = one_node("Conv", [x, Stored(normal(1, 1, 301, 301))])
    with pytest.raises(dunnock.CancelledError):
        load(model, backend).run(feeds, timeout=0.01)


def test_another_thread_cancels():
    session, done = load(endless()), threading.Event()

    def keep_cancelling():
        while not done.wait(0.01):
            session.cancel()

    (thread := threading.Thread(target=keep_cancelling)).start()
    with pytest.raises(dunnock.CancelledError, match="cancelled"):
        session.run([ZERO])
    done.set()
    thread.join()
    assert session.run([np.float32(3)])["y"] == 12


def test_a_function_stops_a_run():
    session = load(endless())
    with pytest.raises(dunnock.CancelledError):
        session.run([ZERO], cancelled=iter([False, True]).__next__)
    with pytest.raises(ZeroDivisionError):
        session.run([ZERO], cancelled=lambda: 1 / 0)
    with pytest.raises(dunnock.InputError, match="cancelled"):
        session.run([ZERO], cancelled=True)
    assert session.run([np.float32(3)], cancelled=lambda: False)["y"] == 12


def test_ctrl_c_interrupts():
    session = load(endless())
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
        session.run([ZERO])
    signal.signal(signal.SIGINT, before)
    assert session.run([np.float32(3)])["y"] == 12


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("op", "shape", "updates"),
    [
        ("Gather", (1,), None),
        ("GatherElements", (1, 1), None),
        ("GatherND", (1, 1), None),
        ("ScatterElements", (1, 1), (1, 1)),
        ("ScatterND", (1, 1), (1, 2)),
    ],
)
def test_an_index_from_the_data_is_checked(backend, dtype, op, shape, updates):
    model, feeds = one_node(op, [normal(3, 2), np.zeros(shape, dtype), *([normal(*updates)] if updates else [])])
    session = load(model, backend)
    expected = session.run(feeds)["y0"]
    for index in (3, -4, np.iinfo(dtype).max, np.iinfo(dtype).min, np.iinfo(dtype).max // 2 + 1):
        with pytest.raises(dunnock.RunError, match="out of range"):
            session.run(feeds | {"x1": np.full(shape, index, dtype)})
    np.testing.assert_array_equal(session.run(feeds | {"x1": np.full(shape, -3, dtype)})["y0"], expected)


@pytest.mark.parametrize("place", [0, 63, 64, 199])
def test_one_bad_index_among_many_is_found(place):
    table, indices = normal(50), np.arange(200, dtype=np.int32) % 100 - 50
    model, feeds = one_node("Gather", [table, indices])
    session = load(model)
    np.testing.assert_array_equal(session.run(feeds)["y0"], table[indices])
    for indices[place] in (50, -51, 2**31 - 1, -(2**31)):
        with pytest.raises(dunnock.RunError, match=f"index {indices[place]} is out of range"):
            session.run([table, indices])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
@pytest.mark.parametrize(("op", "attributes"), [("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})])
def test_integer_division_never_traps(backend, dtype, op, attributes):
    least = np.iinfo(dtype).min
    model, feeds = one_node(op, [np.array([7, least, least], dtype), np.array([0, 0, -1], dtype)], **attributes)
    assert load(model, backend).run(feeds)["y0"].tolist() == [0, 0, least if op == "Div" else 0]


@pytest.mark.parametrize("change", ["cut", "overwritten", "cut while planning", "replaced"])
def test_a_changed_file_gives_the_same_results_or_an_error(tmp_path, change):
    path, weights = tmp_path / "model.onnx", normal(64, 4096)

    def same_shape(shape):
        if shape[0] == 2 and change == "cut while planning":
            os.truncate(path, 0)
        return [shape]

    dunnock.register_operator("test.Same", lambda x: x, shapes=same_shape)
    # Only the longer input needs the second row, so planning for it must go back to the file.
    nodes = [node("Shape", ["x"], ["rows"], end=1), node("Slice", ["w", "zero", "rows"], ["part"])]
    nodes += [node("Same", ["x"], ["same"], domain="test"), node("Mul", ["same", "part"], ["y"])]
    model = make_model(nodes, [declare("x", shape=["n", 1])], ["y"], {"w": weights, "zero": [0]})
    path.write_bytes(model.SerializeToString())
    os.utime(path, (0, 0))
    session = dunnock.Session(path, shapes={"x": (1, 1)})
    dunnock.register_operator("test.Same", None)
    if change == "replaced":
        path.unlink()
    if change != "cut while planning":
        path.write_bytes(b"" if change == "cut" else bytes(model.ByteSize()))
    if change == "replaced":
        np.testing.assert_array_equal(session.run([np.ones((2, 1), np.float32)])["y"], weights[:2])
    else:
        with pytest.raises(dunnock.ModelError, match="overwritten"):
            session.run([np.ones((2, 1), np.float32)])
    np.testing.assert_array_equal(session.run([np.ones((1, 1), np.float32)])["y"], weights[:1])


def test_a_file_that_is_cut_while_it_is_loaded_gives_an_error(tmp_path):
    def cut(shape):
        os.truncate(path, 0)
        return [shape]

    path, weights = tmp_path / "model.onnx", normal(64, 4096)
    nodes = [node("Cut", ["x"], ["same"], domain="test"), node("MatMul", ["same", "w"], ["y"])]
    path.write_bytes(make_model(nodes, [declare("x", shape=[1, 64])], ["y"], {"w": weights}).SerializeToString())
    dunnock.register_operator("test.Cut", lambda x: x, shapes=cut)
    with pytest.raises(dunnock.ModelError, match="overwritten"):
        dunnock.Session(path)
    dunnock.register_operator("test.Cut", None)


@pytest.mark.parametrize("form", ["onnx", "tflite"])
def test_a_file_that_keeps_changing_gives_the_same_results_or_an_error(tmp_path, form):
    x, weights = normal(1, 256), normal(256, 256, seed=1)
    whole = bytes(single("FULLY_CONNECTED", [given(x), weights]))
    if form == "onnx":
        whole = one_node("MatMul", [x, Stored(weights)])[0].SerializeToString()
    (path := tmp_path / "model").write_bytes(whole)
    (expected,) = dunnock.Session(whole).run([x]).values()
    done = threading.Event()

    def keep_writing():
        while not done.wait(0.0002):
            path.write_bytes(whole)

    (thread := threading.Thread(target=keep_writing)).start()
    try:
        for _ in range(500):
            with contextlib.suppress(dunnock.ModelError):
                np.testing.assert_array_equal(*dunnock.Session(path).run([x]).values(), expected)
    finally:
        done.set()
        thread.join()
    np.testing.assert_array_equal(*dunnock.Session(path).run([x]).values(), expected)
