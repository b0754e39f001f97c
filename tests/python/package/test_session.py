"""Loading a model from Python, and what a session tells about it."""

import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

import contract
import dunnock


@pytest.fixture(scope="module")
def model(root):
    return root / "demo" / "fashion.tflite"


@pytest.fixture(scope="module")
def sneaker(root):
    return np.asarray(Image.open(root / "demo" / "sneaker.png")).reshape(1, 28, 28, 1)


@pytest.mark.parametrize(
    "form",
    [
        str,
        lambda path: path,
        lambda path: path.read_bytes(),
        lambda path: bytearray(path.read_bytes()),
        lambda path: memoryview(path.read_bytes()),
    ],
)
def test_loads_from_a_path_or_bytes(model, sneaker, form):
    (scores,) = dunnock.Session(form(model)).run([sneaker]).values()
    assert scores.argmax() == 7


def test_describes_its_edges_as_litert_does(model):
    session, peer = dunnock.Session(model), Interpreter(str(model))
    details = peer.get_input_details() + peer.get_output_details()
    for ours, theirs in zip(session.inputs + session.outputs, details, strict=True):
        assert (ours.shape, ours.dtype, ours.index) == (tuple(theirs["shape"]), theirs["dtype"], theirs["index"])
        quantization = (ours.quantization.scale, ours.quantization.zero_point) if ours.quantization else (0, 0)
        assert quantization == theirs["quantization"]
    assert (session.format, session.signatures) == ("tflite", ["serving_default"])
    assert "CONV_2D" in [operator.type for operator in session.operators]
    assert "uint8[1, 28, 28, 1]" in repr(session)
    assert "Quantization(scale=0.00392157, zero_point=0)" in repr(session.inputs[0])


def test_returns_inner_tensors_by_name_or_index(model, sneaker):
    inner = dunnock.Session(model).operators[1].outputs[0]
    by_name = dunnock.Session(model, outputs=[inner])
    result = by_name.run(sneaker)[inner]
    assert result.shape == (1, 28, 28, 16)
    contract.assert_close(dunnock.Session(model, outputs=[by_name.outputs[0].index]).run(sneaker)[inner], result)


def test_plan_and_profile_have_the_same_steps(model, sneaker):
    session = dunnock.Session(model, backends=["reference"])
    plan, profile = session.plan(), session.profile(sneaker)
    assert plan["arena_bytes"] >= 0
    assert {step["backend"] for step in plan["steps"]} == {"reference"}
    assert any(source.startswith("CONV_2D") for step in plan["steps"] for source in step["sources"])
    assert all(step["kind"] and step["kernel"] and "reason" not in step for step in plan["steps"])
    assert sum(step.pop("seconds") for step in profile["steps"]) > 0
    assert profile == plan
    assert session.plan_dot().startswith("digraph")


def test_lists_devices():
    assert {"cpu", "reference"} <= {device.backend for device in dunnock.devices() if device.available}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backends": ["abacus"]}, "abacus"),
        ({"backends": [1]}, "backends must be"),
        ({"threads": "two"}, "threads must be"),
        ({"threads": 2**40}, "threads must be"),
        ({"precision": "int3"}, "precision must be"),
        ({"shapes": {"nothing": (1, 2)}}, "nothing"),
        ({"shapes": (1, 2)}, "shapes must be"),
        ({"outputs": "scores"}, "outputs must be"),
        ({"outputs": ["nothing"]}, "nothing"),
        ({"signature": "nothing"}, "nothing"),
    ],
)
def test_refuses_wrong_options(model, options, message):
    with pytest.raises(dunnock.Error, match=message):
        dunnock.Session(model, **options)


def test_refuses_what_is_no_model(model, tmp_path):
    (tmp_path / "cut.tflite").write_bytes(model.read_bytes()[:3000])
    (tmp_path / "empty.tflite").touch()
    (tmp_path / "text.tflite").write_text("not a model at all")
    for name in ("cut.tflite", "empty.tflite", "text.tflite", "missing.tflite"):
        with pytest.raises(dunnock.ModelError, match=name):
            dunnock.Session(tmp_path / name)
    for source in (b"", None, 3, "a\0b", tmp_path / "\udcff.tflite"):
        with pytest.raises(dunnock.Error):
            dunnock.Session(source)


def test_threads_share_a_session(model):
    session = dunnock.Session(model)
    pictures = np.random.default_rng(0).integers(0, 256, (16, 1, 28, 28, 1), np.uint8)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(session.run, pictures)), list(map(session.run, pictures)))


def test_other_threads_go_on_during_a_run(model, sneaker):
    session, other_ran, gate = dunnock.Session(model), threading.Event(), threading.Lock()
    gate.acquire()
    other = threading.Thread(target=lambda: gate.acquire() and other_ran.set())
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # the other thread now gets the GIL only if a run lets go of it
    try:
        gate.release()
        assert any(session.run(sneaker) and other_ran.is_set() for _ in range(100_000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_streams_keep_their_own_state(data):
    session = dunnock.Session(data / "models" / "dtln_lstm_int8.tflite")
    frame = np.random.default_rng(0).integers(-128, 128, (1, 1, 257), np.int8)
    stream = session.stream()
    first, second = session.run(frame), session.run(frame)
    assert not np.array_equal(*first.values(), *second.values())
    del session
    gc.collect()
    np.testing.assert_equal(stream.run(frame), first)
    with pytest.raises(dunnock.InputError):
        stream.run(frame[0])
    np.testing.assert_equal(stream.run(frame), second)
    stream.reset()
    np.testing.assert_equal(stream.run(frame), first)


@pytest.mark.parametrize(
    ("quantization", "stored"),
    [
        (dunnock.Quantization(0.5, 1), [[3, 5, 7, 9], [-127, -128, 127, 1]]),
        (dunnock.Quantization([1, 2], [0, 10], axis=0), [[1, 2, 3, 4], [-22, -128, 127, 10]]),
        (dunnock.Quantization([1, 0.5, 2, 100], axis=1, block=2), [[1, 2, 6, 8], [-32, -128, 5, 0]]),
    ],
)
def test_quantizes_as_a_tensor_is_stored(quantization, stored):
    info = dunnock.TensorInfo("x", (2, 4), np.dtype(np.int8), quantization)
    contract.assert_close(info.quantize([[1, 2, 3, 4], [-64, -500, 500, 0.25]]), np.int8(stored))
    np.testing.assert_array_equal(info.dequantize(np.int8(stored))[0], [1, 2, 3, 4])
