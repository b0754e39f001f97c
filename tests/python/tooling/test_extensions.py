"""The examples of a plug-in and a custom operator, built against the installed package."""

import json

import numpy as np
import pytest

import dunnock
from contract import assert_close
from onnx_import.graphs import make_model, node, normal

X, W = normal(3, 4), normal(3, 4, seed=1)


@pytest.fixture
def toy(native):
    return native / "libtoy_backend.so"


@pytest.fixture
def model(tmp_path):
    nodes = [node("Mul", ["x", "w"], ["a"]), node("Add", ["a", "x"], ["b"]), node("Abs", ["b"], ["c"])]
    nodes += [node("Add", ["c", "a"], ["y"]), node("Identity", ["y"], ["again"])]
    made = make_model(nodes, {"x": X}, ["y", "again", "c", "w"], {"w": W})
    (tmp_path / "model.onnx").write_bytes(made.SerializeToString())
    return tmp_path / "model.onnx"


def test_a_custom_operator_in_cpp(native, output_of, swish):
    assert [float(y) for y in output_of(native / "custom_operator", swish[0]).split()] == swish[1]


def test_a_plug_in_runs_what_it_accepts_and_the_cpu_the_rest(toy, model):
    assert dunnock.load_plugin(toy) == dunnock.load_plugin(toy) == "toy"
    session = dunnock.Session(model, backends=["toy", "cpu"])
    c = abs(X * W + X)
    for actual, expected in zip(session.run(X).values(), [c + X * W, c + X * W, c, W], strict=True):
        assert_close(actual, expected)
    steps = session.plan()["steps"]
    assert [(x["backend"], x["kernel"]) for x in steps[::2]] == [("toy", "mul+add"), ("toy", "add")]
    assert (steps[1]["backend"], steps[1]["reason"]) == ("cpu", "toy: it only adds and multiplies")


def test_a_real_model_gives_its_result_with_a_plug_in(toy, data):
    path, image = data / "models" / "mlperf_resnet8_float.tflite", normal(1, 32, 32, 3) * 50
    session = dunnock.Session(path, backends=[dunnock.load_plugin(toy), "cpu"])
    assert_close(*session.run(image).values(), *dunnock.Session(path).run(image).values())
    assert "toy" in {step["backend"] for step in session.plan()["steps"]}


def test_the_command_loads_only_a_plug_in_that_is_named_by_its_path(prefix, output_of, toy, model):
    command, here = prefix / "bin" / "dunnock", toy.parent
    listed = json.loads(output_of(command, "devices", "--json", "--plugin", f"./{toy.name}", cwd=here))
    assert (listed[-1]["backend"], listed[-1]["details"]) == ("toy", {"plug-in": str(toy)})
    check = (command, "check", model, "--backend", "toy,cpu")
    assert "agree with reference" in output_of(*check, DUNNOCK_PLUGINS=str(toy))
    assert "no backend 'toy'" in output_of(*check, cwd=here, status=1)
    assert "give its path" in output_of(*check, "--plugin", toy.name, cwd=here, status=1, LD_LIBRARY_PATH=".")
    assert "absolute" in output_of(*check, cwd=here, status=1, DUNNOCK_PLUGINS=f"./{toy.name}")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("= DUNNOCK_PLUGIN_VERSION", "= 99", "built for version 99"),
        ('"toy"', '"CpuAcc"', "a backend 'CpuAcc' already"),
        (".run = run", ".run = NULL", "it lacks"),
        ("dunnock_plugin_entry", "other", "no dunnock_plugin_entry"),
        ("program ? NULL :", "0 ? NULL :", "'toy' could not compile its part: out of memory"),
    ],
)
def test_a_faulty_plug_in_is_reported(prefix, native, output_of, model, tmp_path, old, new, cause):
    (tmp_path / "faulty.c").write_text((native / "toy_backend.c").read_text().replace(old, new))
    output_of("cc", "-shared", "-fPIC", f"-I{prefix}/include", "faulty.c", "-o", "faulty.so", cwd=tmp_path)
    arguments = ("inspect", model, "--plugin", tmp_path / "faulty.so", "--backend", "toy")
    assert cause in output_of(prefix / "bin" / "dunnock", *arguments, status=1)


def test_what_is_no_library_is_reported(tmp_path):
    np.save(tmp_path / "x.npy", X)
    for name in ("x.npy", "absent.so"):
        with pytest.raises(dunnock.InputError, match=f"cannot load the plug-in .*{name}"):
            dunnock.load_plugin(tmp_path / name)
