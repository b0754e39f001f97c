"""Sessions and their state, carried elsewhere."""

import copy
import pickle
import shutil

import numpy as np
import onnx
import pytest

import dunnock
from contract import assert_close
from onnx_import.graphs import make_model, node, normal
from tflite.writer import Model, given, variable


def copied(thing):
    return pickle.loads(pickle.dumps(thing))


@pytest.fixture
def recurrent():
    """Each run adds its input to a running total."""
    model = Model()
    identity, zeros = np.eye(2, dtype=np.float32), np.zeros((1, 2), np.float32)
    model.main.returns(model.main.op("RNN", [given(zeros), identity, identity, zeros[0], variable(zeros)]))
    return dunnock.Session(bytes(model))


def step(stream):
    (total,) = stream.run(np.ones((1, 2), np.float32)).values()
    return total[0, 0]


def test_a_pickle_has_the_model_and_the_options(root, tmp_path):
    path = shutil.copy(root / "demo" / "fashion.tflite", tmp_path / "model")
    session = dunnock.Session(path, backends="CpuRef", shapes={"image": (2, 28, 28, 1)}, outputs=[13])
    path.unlink()
    twin, image = copied(session), np.random.default_rng(0).integers(0, 256, (2, 28, 28, 1), np.uint8)
    assert (twin.inputs, twin.outputs) == (session.inputs, session.outputs)
    assert {step["backend"] for step in twin.plan()["steps"]} == {"reference"}
    assert_close(*twin.run(image).values(), *session.run(image).values())


def test_external_data_goes_by_its_path(tmp_path, monkeypatch):
    x, weights = normal(2, 64), normal(64, 8)
    model = make_model([node("MatMul", ["x", "w"], ["y"])], {"x": x}, ["y"], {"w": weights})
    monkeypatch.chdir(tmp_path)
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights")
    saved = pickle.dumps(dunnock.Session("model.onnx"))
    monkeypatch.chdir(tmp_path.parent)
    assert len(saved) < weights.nbytes
    assert_close(pickle.loads(saved).run(x)["y"], x @ weights)


@pytest.mark.parametrize("duplicate", [copied, copy.deepcopy])
def test_state_goes_along(recurrent, duplicate):
    stream = recurrent.stream()
    assert [step(recurrent), step(stream), step(stream)] == [1, 1, 2]
    session_twin, stream_twin = duplicate((recurrent, stream))
    assert [step(session_twin), step(stream_twin), step(recurrent)] == [2, 3, 2]


def test_state_can_be_put_back(recurrent):
    step(recurrent)
    saved = recurrent.state()
    for _ in range(2):
        recurrent.set_state(saved)
        assert [step(recurrent), step(recurrent)] == [2, 3]
    recurrent.set_state({name: values.astype(np.int32) for name, values in saved.items()})
    with pytest.raises(dunnock.InputError, match=r"state must be .*, not int32"):
        step(recurrent)


def test_a_built_session_says_why_it_has_no_pickle():
    builder = dunnock.Builder()
    builder.output("y", builder.input("x", "float32", (1,)))
    with pytest.raises(dunnock.InputError, match="no file to pickle"):
        pickle.dumps(dunnock.Session(builder))
