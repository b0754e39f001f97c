"""Models that are small as files, and cost far more than that."""

import numpy as np
from onnx import helper

from onnx_import.graphs import declare, make_graph, make_model, node
from tflite.writer import Model, given

X = np.ones(4, np.float32)


def endless(scans=False):
    """Doubles x until it is 10 or more, which from zero is never."""
    steps = [node("Add", ["v", "v"], ["next"]), node("Less", ["next", "ten"], ["more"]), node("Neg", ["v"], ["step"])]
    carried = [declare("i", np.int64, []), declare("go", bool, []), declare("v", shape=[])]
    body = make_graph(steps, carried, ["more", "next", "step"][: 2 + scans])
    nodes = [
        node("Less", ["x", "ten"], ["start"]),
        node("Loop", ["", "start", "x"], ["y", "all"][: 1 + scans], body=body),
    ]
    return make_model(nodes, [declare("x", shape=[])], ["all" if scans else "y"], {"ten": np.float32(10)})


def chain(count, kinds=("Neg",), shape=(4,)):
    """Operators one after another. Those with two operands also read a constant of their own."""
    nodes, constants = [], {}
    for i in range(count):
        kind = kinds[i % len(kinds)]
        if kind in ("Add", "MatMul"):
            constants[f"c{i}"] = np.eye(4, dtype=np.float32) if kind == "MatMul" else np.full(4, i % 3, np.float32)
        nodes.append(node(kind, [f"t{i}", *([f"c{i}"] if f"c{i}" in constants else [])], [f"t{i + 1}"]))
    return make_model(nodes, [declare("t0", shape=shape)], [f"t{count}"], constants)


def tflite_chain(count):
    """Residual blocks, which all share one matrix."""
    model = Model()
    graph = model.main
    x, weights = graph.add(given(X[None])), graph.add(np.eye(4, dtype=np.float32))
    for _ in range(count // 4):
        y = graph.op("LOGISTIC", [graph.op("FULLY_CONNECTED", [x, weights])])
        x = graph.op("SOFTMAX", [graph.op("ADD", [x, y])], beta=1.0)
    graph.returns(x)
    return bytes(model)


def calling(depth, calls):
    """Functions that each call the one before, several times."""
    functions = []
    for level in range(depth):
        kind, domain = (f"f{level - 1}", "local") if level else ("Neg", "")
        nodes = [node(kind, [f"t{i}"], [f"t{i + 1}"], domain=domain) for i in range(calls)]
        functions.append(helper.make_function("local", f"f{level}", ["t0"], [f"t{calls}"], nodes, []))
    return make_model([node(f"f{depth - 1}", ["x"], ["y"], domain="local")], {"x": X}, ["y"], functions=functions)


def nested_loops(depth, trips):
    """Each adds one to what it carries, in the innermost."""
    step = node("Add", ["v0", "one"], ["w0"])
    for level in range(depth):
        go = f"go{level}"
        ports = [declare(f"i{level}", np.int64, []), declare(go, bool, []), declare(f"v{level}")]
        body = make_graph([step], ports, [go, f"w{level}"])
        step = node("Loop", ["trips", "", f"v{level + 1}"], [f"w{level + 1}"], body=body)
    return make_model([step], {f"v{depth}": X}, [f"w{depth}"], {"one": np.float32(1), "trips": np.int64(trips)})
