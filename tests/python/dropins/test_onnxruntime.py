"""dunnock.onnxruntime, beside ONNX Runtime itself. A test that takes `api` runs on both."""

import pickle
import queue
import subprocess
import sys
import threading

import numpy as np
import onnxruntime
import pytest
from onnx import helper

import dunnock.onnxruntime
from contract import assert_close
from onnx_import.graphs import declare, make_model, node, normal
from safety.models import endless

X = normal(2, 3)


@pytest.fixture(params=[onnxruntime, dunnock.onnxruntime], ids=["onnxruntime", "dunnock"])
def api(request):
    return request.param


def model():
    nodes = [node("Neg", ["x"], ["minus"]), node("Greater", ["x", "minus"], ["positive"])]
    outputs = [declare("minus", shape=["batch", 3]), declare("positive", bool, ["batch", 3])]
    made = make_model(nodes, [declare("x", shape=["batch", 3])], outputs)
    made.producer_name, made.doc_string, made.domain, made.model_version = "maker", "the field", "org.example", 7
    helper.set_model_props(made, {"description": "the entry", "names": "é\nü"})
    return made.SerializeToString()


def description(session):
    meta = session.get_modelmeta()
    fields = {name: getattr(meta, name) for name in dir(meta) if not name.startswith("_")}
    return (
        fields,
        [(x.name, x.type, x.shape) for x in session.get_inputs()],
        [(x.name, x.type) for x in session.get_outputs()],
    )


def test_descriptions_are_onnx_runtime_s(data):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for source in [model(), *(path for path in data.glob("models/*.onnx") if path.stem != "super_resolution")]:
        ours, theirs = dunnock.onnxruntime.InferenceSession(source), onnxruntime.InferenceSession(source, options)
        assert description(ours) == description(theirs)


def test_a_usual_program(api):
    api.set_default_logger_severity(3)
    options = api.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = api.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = api.ExecutionMode.ORT_SEQUENTIAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = api.InferenceSession(model(), sess_options=options, providers=[("CPUExecutionProvider", {})])
    assert (api.get_device(), session.get_providers()) == ("CPU", ["CPUExecutionProvider"])
    assert "CPUExecutionProvider" in api.get_available_providers()
    assert session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert [x.shape for x in session.get_outputs()] == [["batch", 3]] * 2
    minus, positive = session.run(None, {"x": X})
    assert_close(minus, -X)
    assert_close(positive, X > 0)
    positive, minus = session.run(["positive", "minus"], {"x": X[:1].tolist()})
    assert_close(minus, -X[:1])


def test_a_named_dimension_can_be_given_a_size(api):
    options = api.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 2)
    assert api.InferenceSession(model(), options).get_inputs()[0].shape == [2, 3]


def test_values_and_bindings(api):
    session, value = api.InferenceSession(model()), api.OrtValue.ortvalue_from_numpy(X.copy())
    assert (value.shape(), value.data_type(), value.device_name()) == ([2, 3], "tensor(float)", "cpu")
    assert_close(session.run(["minus"], {"x": value})[0], -X)
    assert_close(session.run_with_ort_values(["minus"], {"x": value})[0].numpy(), -X)
    binding, minus = session.io_binding(), np.empty_like(X)
    binding.bind_ortvalue_input("x", value)
    binding.bind_output("positive")
    binding.bind_output("minus", "cpu", 0, np.float32, minus.shape, minus.ctypes.data)
    value.update_inplace(X + 1)
    session.run_with_iobinding(binding)
    assert_close(minus, -(X + 1))
    assert_close(binding.copy_outputs_to_cpu()[0], X + 1 > 0)


def test_a_run_in_the_background():
    done = queue.Queue()
    session = dunnock.onnxruntime.InferenceSession(model())
    session.run_async(["minus"], {"x": X}, lambda *arguments: done.put(arguments), "mine")
    (minus,), data, error = done.get()
    assert (data, error) == ("mine", "")
    assert_close(minus, -X)


def terminated(api):
    options = api.RunOptions()
    options.terminate = True
    return options


MISTAKES = {
    "no file": ("NoSuchFile", lambda api, _: api.InferenceSession("no such file.onnx")),
    "not a model": ("InvalidProtobuf", lambda api, _: api.InferenceSession(b"junk")),
    "not a path": ("TypeError", lambda api, _: api.InferenceSession(3)),
    "missing input": ("ValueError", lambda _, session: session.run(None, {"z": X})),
    "extra input": ("InvalidArgument", lambda _, session: session.run(None, {"x": X, "z": X})),
    "wrong type": ("InvalidArgument", lambda _, session: session.run(None, {"x": X.astype(np.float64)})),
    "wrong shape": ("InvalidArgument", lambda _, session: session.run(None, {"x": X.T})),
    "wrong output": ("InvalidArgument", lambda _, session: session.run(["z"], {"x": X})),
    "terminated": ("Fail", lambda api, session: session.run(None, {"x": X}, terminated(api))),
    "wrong option": ("AttributeError", lambda api, _: setattr(api.SessionOptions(), "threads", 1)),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_exception_types(api, mistake):
    name, make = MISTAKES[mistake]
    session = api.InferenceSession(model())
    with pytest.raises(Exception, match=r"\w") as raised:
        make(api, session)
    assert raised.type.__name__ == name


def test_terminate_stops_a_run_that_has_begun():
    api = dunnock.onnxruntime
    session, options = api.InferenceSession(endless().SerializeToString()), api.RunOptions()
    threading.Timer(0.1, setattr, [options, "terminate", True]).start()
    with pytest.raises(api.errors.Fail, match="terminate"):
        session.run(None, {"x": np.float32(0)}, options)


def test_an_absent_provider_gets_a_warning(api):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = api.InferenceSession(model(), providers=["CUDAExecutionProvider", "CPUExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_it_can_be_pickled():
    session = pickle.loads(pickle.dumps(dunnock.onnxruntime.InferenceSession(model())))
    assert_close(session.run(["minus"], {"x": X})[0], -X)


def test_the_environment_configures_it(monkeypatch):
    monkeypatch.setenv("DUNNOCK_BACKENDS", "CpuAc")
    with pytest.raises(dunnock.onnxruntime.errors.InvalidArgument, match="did you mean 'CpuAcc'"):
        dunnock.onnxruntime.InferenceSession(model())


def test_imports_can_be_redirected():
    script = """
import dunnock, importlib.util
dunnock.onnxruntime.install()
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
assert onnxruntime is dunnock.onnxruntime and issubclass(InvalidArgument, dunnock.Error)
assert importlib.util.find_spec("onnxruntime")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
