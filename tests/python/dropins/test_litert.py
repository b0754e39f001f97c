"""dunnock.litert, beside LiteRT itself. A test that takes `api` runs on both."""

import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

import dunnock.litert
from contract import assert_close
from tflite.writer import Graph, Model, given, result, schema, single, variable

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2
WEIGHTS = np.array([1, 2, 3], np.float32)


@pytest.fixture(params=[litert, dunnock.litert], ids=["litert", "dunnock"])
def api(request):
    return request.param


def chain():
    """Tensor 0 is the input, 1 the weights, 2 their product, and 3 the output."""
    model = Model()
    product = model.main.op("MUL", [given(X, shapeSignature=[-1, 3]), WEIGHTS], result(np.float32, shape=[2, 3]))
    model.main.returns(model.main.op("ABS", [product], result(np.float32, shape=[2, 3])))
    model.signature("main", model.main, {"x": 0}, {"y": 3})
    return bytes(model)


def ready(api, model=None, **options):
    interpreter = api.Interpreter(model_content=model or chain(), **options)
    interpreter.allocate_tensors()
    return interpreter


def infer(interpreter, x):
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def plain(value):
    """With arrays spelled out, so that == compares their types too."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return (value.dtype, value.tolist()) if isinstance(value, np.ndarray) else value


def test_details_are_litert_s_for_every_public_model(data):
    refused = ("person_detect_int8", "selfie_segmentation_fp16")  # by LiteRT
    paths = [path for path in sorted(data.glob("models/*.tflite")) if path.stem not in refused]
    assert paths
    for path in paths:
        ours = dunnock.litert.Interpreter(path)
        theirs = litert.Interpreter(str(path), experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF)
        for method in ("get_tensor_details", "_get_ops_details", "_get_full_signature_list", "get_signature_list"):
            assert plain(getattr(ours, method)()) == plain(getattr(theirs, method)()), (path.name, method)
        ours.allocate_tensors()
        theirs.allocate_tensors()
        for method in ("get_input_details", "get_output_details", "num_subgraphs"):
            assert plain(getattr(ours, method)()) == plain(getattr(theirs, method)()), (path.name, method)


def test_set_and_get_copy(api):
    interpreter, x = ready(api), X.copy()
    interpreter.set_tensor(np.int64(0), x)
    x[...] = 0
    interpreter.invoke()
    interpreter.get_tensor(3)[...] = 0
    assert_close(interpreter.get_tensor(3), abs(X * WEIGHTS))
    assert_close(interpreter.get_tensor(0), X)
    assert_close(interpreter.get_tensor(1), WEIGHTS)


def test_views_read_and_write_in_place_and_cannot_be_held(api):
    interpreter = ready(api)
    source, target = interpreter.tensor(0), interpreter.tensor(3)
    for x in (X, X + 1):
        source()[...] = x
        interpreter.invoke()
        assert_close(target(), abs(x * WEIGHTS))
    row = target()[0]
    for call in (interpreter.invoke, interpreter.allocate_tensors):
        with pytest.raises(RuntimeError, match="reference to internal data"):
            call()
    del row
    interpreter.invoke()


def test_resizing(api):
    interpreter = ready(api)
    for shape, strict in [((5, 3), True), ((2, 4, 3), False), ((1, 1), False)]:
        interpreter.resize_tensor_input(0, shape, strict)
        with pytest.raises(RuntimeError):
            interpreter.invoke()
        interpreter.allocate_tensors()
        x = np.ones(shape, np.float32)
        assert tuple(interpreter.get_output_details()[0]["shape"]) == (x * WEIGHTS).shape
        assert_close(infer(interpreter, x), x * WEIGHTS)


def test_inner_shapes_follow_a_resize():
    interpreter = ready(dunnock.litert)
    interpreter.resize_tensor_input(0, [7, 3])
    interpreter.allocate_tensors()
    assert [x["shape"].tolist() for x in interpreter.get_tensor_details()] == [[7, 3], [3], [7, 3], [7, 3]]


def test_an_output_s_shape_may_follow_the_data(api):
    interpreter = ready(api, bytes(single("WHERE", [given(X > 0)], np.int64)))
    for mask in (X > 0, X > 2):
        assert_close(infer(interpreter, mask), np.argwhere(mask))
        assert interpreter.get_output_details()[0]["shape"].tolist() == [mask.sum(), 2]


@pytest.mark.filterwarnings("ignore:.*preserve_all_tensors")
def test_inner_tensors_can_be_preserved(api):
    interpreter = ready(api, experimental_preserve_all_tensors=True)
    for x in (X, X + 1):
        infer(interpreter, x)
        assert_close(interpreter.get_tensor(2), x * WEIGHTS)


def test_no_tensor_is_ever_stale():
    interpreter = ready(dunnock.litert)
    infer(interpreter, X)
    with pytest.raises(ValueError, match="experimental_preserve_all_tensors"):
        interpreter.get_tensor(2)
    lookup = ready(dunnock.litert, bytes(single("GATHER", [WEIGHTS, given([1])])))
    assert infer(lookup, np.array([1], np.int32)) == [2]
    with pytest.raises(RuntimeError, match="out of range"):
        infer(lookup, np.array([9], np.int32))
    with pytest.raises(ValueError, match="no invoke"):
        lookup.get_tensor(2)


def test_a_signature_runner_takes_any_shape(api):
    interpreter = api.Interpreter(model_content=chain())
    runner = interpreter.get_signature_runner()
    assert (runner.get_input_details()["x"]["index"], runner.get_output_details()["y"]["index"]) == (0, 3)
    for x in (X, X[:1], X):
        assert_close(runner(x=x)["y"], abs(x * WEIGHTS))


def test_signatures_share_their_variables(api):
    model = Model()
    for key, graph in [("write", model.main), ("read", Graph(model))]:
        handle = graph.op("VAR_HANDLE", [], result(schema.TensorType.RESOURCE), sharedName="v", container="")
        x = graph.add(given(X))
        if key == "write":
            graph.op("ASSIGN_VARIABLE", [handle, x], [])
        y = graph.op("ADD", [graph.op("READ_VARIABLE", [handle], result(np.float32, shape=[2, 3])), x])
        model.signature(key, graph.returns(y), {"x": x}, {"y": y})
    interpreter = api.Interpreter(model_content=bytes(model))
    write, read = map(interpreter.get_signature_runner, ("write", "read"))
    for x in (X, X + 5):
        assert_close(write(x=x)["y"], 2 * x)
        assert_close(read(x=X)["y"], x + X)


def test_variables_are_kept_until_they_are_reset(api):
    identity, ones = np.eye(2, dtype=np.float32), np.ones((1, 2), np.float32)
    interpreter = ready(api, bytes(single("RNN", [given(ones), identity, identity, ones[0] * 0, variable(ones * 0)])))
    assert [infer(interpreter, ones)[0, 0] for _ in range(3)] == [1, 2, 3]
    interpreter.reset_all_variables()
    assert infer(interpreter, ones)[0, 0] == 1


MISTAKES = {
    "no model": (ValueError, lambda api: api.Interpreter()),
    "no file": (ValueError, lambda api: api.Interpreter("no such file.tflite")),
    "not a model": (ValueError, lambda api: api.Interpreter(model_content=b"not a model at all")),
    "no threads": (ValueError, lambda api: ready(api, num_threads=0)),
    "unknown operator": (RuntimeError, lambda api: infer(ready(api, bytes(single("No", [given(X)], custom=b""))), X)),
    "early invoke": (RuntimeError, lambda api: api.Interpreter(model_content=chain()).invoke()),
    "early set": (ValueError, lambda api: api.Interpreter(model_content=chain()).set_tensor(0, X)),
    "early get": (ValueError, lambda api: api.Interpreter(model_content=chain()).get_tensor(3)),
    "wrong type": (ValueError, lambda api: ready(api).set_tensor(0, X.astype(np.float64))),
    "wrong shape": (ValueError, lambda api: ready(api).set_tensor(0, X[0])),
    "wrong index": (ValueError, lambda api: ready(api).get_tensor(-1)),
    "strict resize": (RuntimeError, lambda api: ready(api).resize_tensor_input(0, [2, 4], strict=True)),
    "wrong signature": (ValueError, lambda api: ready(api).get_signature_runner("other")),
    "wrong argument": (ValueError, lambda api: ready(api).get_signature_runner()(z=X)),
    "wrong argument type": (ValueError, lambda api: ready(api).get_signature_runner()(x=X.astype(np.int32))),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_exception_types(api, mistake):
    kind, make = MISTAKES[mistake]
    with pytest.raises(kind):
        make(api)


def test_arm_nn_s_delegate_becomes_options(tmp_path):
    options = {"backends": "CpuAcc, CpuRef", "number-of-threads": 2, "reduce-fp32-to-fp16": True}
    delegate = dunnock.litert.load_delegate("/usr/lib/libarmnnDelegate.so.29", options | {"logging-severity": "info"})
    assert delegate.options == {"backends": "CpuAcc, CpuRef", "threads": 2, "precision": "fp16"}
    assert_close(infer(ready(dunnock.litert, experimental_delegates=[delegate]), X), abs(X * WEIGHTS))
    caching = dunnock.litert.load_delegate("libarmnnDelegate.so", {"cached-network-filepath": tmp_path / "network.bin"})
    assert caching.options == {"cache_dir": str(tmp_path / "dunnock-cache")}
    with pytest.warns(UserWarning, match="dunnock tune"):
        dunnock.litert.load_delegate("libarmnnDelegate.so", {"gpu-tuning-level": 2})


@pytest.mark.parametrize(
    ("library", "options", "cause"),
    [
        ("libedgetpu.so.1", {}, "only Arm NN's"),
        ("libarmnnDelegate.so", {"backend": "CpuAcc"}, "no option 'backend'"),
        ("libarmnnDelegate.so", {"number-of-threads": "many"}, "whole number"),
    ],
)
def test_other_delegates_and_options_are_refused(library, options, cause):
    with pytest.raises(ValueError, match=cause):
        dunnock.litert.load_delegate(library, options)


@pytest.mark.parametrize(("name", "cause"), [("BACKENDS", "no backend 'wrong'"), ("PRECISION", "not 'wrong'")])
def test_the_environment_configures_it(monkeypatch, name, cause):
    monkeypatch.setenv(f"DUNNOCK_{name}", "wrong")
    with pytest.raises(RuntimeError, match=cause):
        ready(dunnock.litert)


def test_imports_can_be_redirected():
    script = """
import dunnock
dunnock.litert.install()
import tflite_runtime.interpreter as tflite
from ai_edge_litert.interpreter import Interpreter, load_delegate
assert tflite.Interpreter is Interpreter is dunnock.litert.Interpreter
"""
    subprocess.run([sys.executable, "-c", script], check=True)
