"""Writes small ONNX models, and compares Dunnock with ONNX Runtime on them."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import dunnock
from contract import assert_close, assert_within_steps

BACKENDS = ("reference", "cpu")
MICROSOFT = "com.microsoft"
node = helper.make_node


class Stored:
    """An operand that is an initializer, and not an input."""

    def __init__(self, values, dtype=None):
        self.values = np.asarray(values, dtype)


def ints(*values):
    return Stored(values, np.int64)


def floats(*values):
    return Stored(values, np.float32)


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def integers(dtype, *shape, seed=0, low=None, high=None):
    """Uniform from `low` to `high` inclusive, which are by default the limits of the type."""
    limits = np.iinfo(dtype)
    low, high = limits.min if low is None else low, limits.max if high is None else high
    return np.asarray(np.random.default_rng([seed, *shape]).integers(low, high, shape, dtype, endpoint=True))


def declare(name, dtype=np.float32, shape=None):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def make_graph(nodes, inputs, outputs, constants=None):
    """`inputs` has example arrays by name, or is a list of declarations. An output that is only a name has no type."""
    if isinstance(inputs, dict):
        inputs = [declare(name, x.dtype, x.shape) for name, x in inputs.items()]
    outputs = [helper.make_empty_tensor_value_info(y) if isinstance(y, str) else y for y in outputs]
    initializers = [numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()]
    return helper.make_graph(nodes, "test", inputs, outputs, initializers)


def make_model(nodes, inputs, outputs, constants=None, *, opset=21, functions=()):
    domains = [("", opset), (MICROSOFT, 1), *((domain, 1) for domain in {f.domain for f in functions})]
    return helper.make_model(
        make_graph(nodes, inputs, outputs, constants),
        opset_imports=[helper.make_opsetid(*domain) for domain in domains],
        functions=functions,
        ir_version=10,
    )


def one_node(op, operands, *, opset=21, outputs=1, **attributes):
    """(model, feeds) for one operator. An operand is an array, a `Stored`, or None if it is left out."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
    named = [(name, x) for name, x in zip(names, operands, strict=True) if name]
    feeds = {name: np.asarray(x) for name, x in named if not isinstance(x, Stored)}
    constants = {name: x.values for name, x in named if isinstance(x, Stored)}
    results = [f"y{i}" for i in range(outputs)]
    return make_model([node(op, names, results, **attributes)], feeds, results, constants, opset=opset), feeds


def load(model, backend="cpu", **options):
    return dunnock.Session(model.SerializeToString(), backends=[backend], **options)


def run(model, feeds, backend="cpu"):
    return list(load(model, backend).run(feeds).values())


def open_peer(model, optimize=False):
    """ONNX Runtime on a model or a path. By default it runs each operator as it is written."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString() if hasattr(model, "graph") else model, options)


def assert_outputs(actual, expected, steps=None, **bound):
    for i, (got, want) in enumerate(zip(actual, expected, strict=True)):
        if steps is None:
            assert_close(got, want, name=f"output {i}", **bound)
        else:
            assert_within_steps(got, want, steps, name=f"output {i}")


def assert_agrees(model, *feeds, oracle=None, **tolerance):
    """On each backend, one session gives ONNX Runtime's outputs for each of `feeds` in turn."""
    peer = oracle or open_peer(model)
    expected = [peer.run(None, feed) for feed in feeds]
    for backend in BACKENDS:
        session = load(model, backend)
        for feed, wanted in zip(feeds, expected, strict=True):
            assert_outputs(session.run(feed).values(), wanted, **tolerance)


def check(op, *operands, steps=None, **attributes):
    """One operator gives what it does in ONNX Runtime, or with `steps`, integers that are that near."""
    assert_agrees(*one_node(op, operands, **attributes), steps=steps)


def check_with_the_standard(op, *operands, **attributes):
    """The same against ONNX's own evaluator, for what ONNX Runtime does not have."""
    model, feeds = one_node(op, operands, **attributes)
    assert_agrees(model, feeds, oracle=ReferenceEvaluator(model))


def fallbacks(session):
    return [step for step in session.plan()["steps"] if step["backend"] != "cpu"]


def float_products(session):
    """The convolutions and matrix products of the plan that are not computed in integers."""
    products = [step for step in session.plan()["steps"] if step["kind"] in ("conv", "matmul")]
    assert products
    return [step for step in products if "int" not in step["output"]]
