"""Python functions as a model's operators."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from flatbuffers import flexbuffers
from onnx import numpy_helper

import dunnock
from contract import assert_close
from onnx_import.graphs import declare, make_model, node, normal
from tflite.writer import given, result, single

NAME = "com.example.Mine"
X = normal(2, 3)


@pytest.fixture(autouse=True)
def _unregister():
    yield
    dunnock.register_operator(NAME, None)


def onnx_model(outputs=("y",), dtype=np.float32, **attributes):
    nodes = [node("Neg", ["x"], ["n"]), node("Mine", ["n"], outputs, domain="com.example", **attributes)]
    nodes += [node("Abs", [name], [name + "_abs"]) for name in outputs]
    return make_model(nodes, [declare("x", dtype, ["rows", 3])], [x + "_abs" for x in outputs]).SerializeToString()


def test_it_runs_between_other_operators_at_any_shape():
    with pytest.raises(dunnock.UnsupportedError, match=NAME):
        dunnock.Session(onnx_model())
    dunnock.register_operator(NAME, lambda x, shift: x + shift)
    session = dunnock.Session(onnx_model(shift=0.5))
    dunnock.register_operator(NAME, None)
    inputs = [normal(rows, 3) for rows in range(1, 17)]
    with ThreadPoolExecutor(4) as pool:
        for x, outputs in zip(inputs, pool.map(session.run, inputs), strict=True):
            assert_close(outputs["y_abs"], abs(0.5 - x))
    assert [step["backend"] for step in session.plan()["steps"]] == ["cpu", "reference", "cpu"]
    assert session.plan()["steps"][1]["kernel"] == NAME


def test_outputs_may_have_other_shapes_and_types():
    dunnock.register_operator(
        NAME, lambda x: (x.max(1), x.argmax(1)), shapes=lambda x: [x[:1], x[:1]], dtypes=["float32", "int64"]
    )
    outputs = dunnock.Session(onnx_model(["value", "place"])).run(X)
    assert_close(outputs["value_abs"], abs(X.min(1)))
    assert_close(outputs["place_abs"], X.argmin(1))


def test_onnx_attributes_come_by_keyword():
    seen = {}
    dunnock.register_operator(NAME, lambda x, **attributes: seen.update(attributes) or x)
    plain = {"i": 3, "f": 0.5, "s": "café", "ints": [1], "floats": [1.5, 2.0], "strings": ["a", "b"]}
    dunnock.Session(onnx_model(t=numpy_helper.from_array(X), **plain)).run(X)
    assert_close(seen.pop("t"), X)
    assert seen == plain


def test_float16_comes_as_float32():
    dunnock.register_operator(NAME, lambda x: x * (x.dtype == np.float32))
    half = X.astype(np.float16)
    assert_close(dunnock.Session(onnx_model(dtype=np.float16)).run(half)["y_abs"], abs(half))


def test_tflite_gives_real_numbers_and_its_options():
    seen = {}
    dunnock.register_operator(NAME, lambda x, **options: seen.update(options) or x * options["gain"])
    options = {"gain": 3.0, "mode": "fast", "sizes": [1, 2], "on": True}
    stored = np.array([-4, 0, 6], np.int8)
    model = single(NAME, [given(stored, 0.5, 2)], result(np.int8, 0.25, -1), custom=bytes(flexbuffers.Dumps(options)))
    (output,) = dunnock.Session(bytes(model)).run(stored).values()
    assert (output.tolist(), seen) == ([-37, -13, 23], options)


def test_tflite_options_that_share_a_string_are_held_to_the_memory_limit():
    dunnock.register_operator(NAME, lambda x, names: x)
    options = flexbuffers.Builder(share_strings=True)
    options.Add({"names": ["a" * 4000] * 1000})
    model = bytes(single(NAME, [given(X)], custom=bytes(options.Finish())))
    assert len(model) < 8000
    with pytest.raises(dunnock.LimitError, match="options"):
        dunnock.Session(model, limits={"memory": 1 << 20})


def test_tflite_options_in_another_form_come_as_bytes():
    dunnock.register_operator(NAME, lambda x, options: x + options.view(np.float32))
    model = single(NAME, [given(X)], custom=np.float32(2).tobytes())
    assert_close(*dunnock.Session(bytes(model)).run(X).values(), X + 2)


@pytest.mark.parametrize(
    ("function", "shapes", "error", "message"),
    [
        (lambda x: 1 // 0, None, dunnock.RunError, "Mine' failed: ZeroDivisionError"),
        (lambda x: x[0], None, dunnock.RunError, r"shapes \[\(3,\)\] where \[\(2, 3\)\] are expected"),
        (lambda x: x * 1j, None, dunnock.RunError, "Cannot cast"),
        (abs, lambda x: x, dunnock.ModelError, "shapes of the custom operator"),
        (abs, lambda x: [x, x], dunnock.ModelError, r"has 1 output\(s\), but its function gives 2"),
        (abs, lambda x: [(-1,)], dunnock.Error, "negative"),
    ],
)
def test_a_mistake_is_named(function, shapes, error, message):
    dunnock.register_operator(NAME, function, shapes=shapes)
    with pytest.raises(error, match=message):
        dunnock.Session(onnx_model()).run(X)


def test_the_session_works_after_its_operator_fails():
    dunnock.register_operator(NAME, lambda x: x / (1 // int(x.any())))
    session = dunnock.Session(onnx_model())
    with pytest.raises(dunnock.RunError) as raised:
        session.run(X * 0)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    assert_close(session.run(X)["y_abs"], abs(X))
