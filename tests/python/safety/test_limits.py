"""Each limit refuses by name, and can be moved."""

import io
import pickle
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import dunnock
from onnx_import.graphs import BACKENDS, declare, ints, load, make_model, node, one_node
from safety.models import X, calling, chain, endless, nested_loops
from safety.stacks import on_a_small_stack
from tflite.writer import Graph, Model, given, single

MIB = 1 << 20


def refused(limit, model, **limits):
    with pytest.raises(dunnock.LimitError, match=f"{limit} limit"):
        dunnock.Session(model if isinstance(model, bytes) else model.SerializeToString(), limits=limits)


def tflite_calls(depth, calls):
    model = Model()
    graphs = [model.main, *(Graph(model) for _ in range(depth))]
    for graph in graphs:
        x = graph.add(given(X))
        for _ in range(calls):
            last = graph is graphs[-1]
            x = graph.op("NEG", [x]) if last else graph.op("CALL", [x], subgraph=graph.index + 1)
        graph.returns(x)
    return bytes(model)


def test_rank():
    deep = np.ones((1,) * 6, np.float32)
    grown, _ = one_node("Unsqueeze", [X, ints(0, 1, 2, 3, 4)])
    for model in (bytes(single("NEG", [given(deep)])), grown.SerializeToString()):
        refused("rank", model, rank=5)
        assert len(dunnock.Session(model, limits={"rank": 6}).outputs[0].shape) == 6
    refused("rank", bytes(single("NEG", [given(np.ones((1,) * 13, np.float32))])))


@pytest.mark.parametrize("make", [tflite_calls, lambda *shape: calling(*shape).SerializeToString()])
def test_operators_and_nesting(make):
    refused("operators", make(40, 2), operators=1000)
    refused("nesting", make(49, 1))
    refused("nesting", make(4, 1), nesting=3)
    assert dunnock.Session(make(4, 1), limits={"nesting": 4}).run([X]).popitem()[1].tolist() == [-1] * 4


def test_operators_are_counted_exactly():
    refused("operators", chain(10), operators=9)
    assert len(load(chain(10), limits={"operators": 10}).operators) == 10


def test_one_operator_cannot_expand_without_end():
    refused("operators", one_node("Det", [np.ones((3000, 3000), np.float32)])[0], operators=1)


def test_loops_within_loops_are_not_all_unrolled():
    (y,) = load(nested_loops(3, 32), limits={"operators": 15_000}).run([X]).values()
    assert y.tolist() == [1 + 32**3] * 4


def test_the_deepest_nesting_fits_a_small_stack():
    models = [calling(128, 1).SerializeToString(), nested_loops(30, 1).SerializeToString(), tflite_calls(128, 1)]

    def work():
        return [y[0] for model in models for y in dunnock.Session(model, limits={"nesting": 128}).run([X]).values()]

    assert on_a_small_stack(work, MIB) == [-1, 2, -1]


@pytest.mark.parametrize("shape", [(1 << 20, 1 << 20), (0, 1 << 40)])
def test_by_default_no_tensor_is_larger_than_the_machine(shape):
    refused("memory", one_node("ConstantOfShape", [ints(*shape)])[0])


def test_folded_constants_count_together():
    nodes = [node("Range", ["zero", f"n{i}", "one"], [f"r{i}"]) for i in range(8)]
    nodes += [node("Add", [f"r{i}", "x"], [f"y{i}"]) for i in range(8)]
    constants = {"zero": np.int64(0), "one": np.int64(1)} | {f"n{i}": np.int64(MIB // 8 + i) for i in range(8)}
    model = make_model(nodes, {"x": np.zeros(1, np.int64)}, [f"y{i}" for i in range(8)], constants)
    refused("memory", model, memory=6 * MIB)
    assert load(model, limits={"memory": 16 * MIB}).run([np.ones(1, np.int64)])["y7"][-1] == MIB // 8 + 7


def test_a_constant_that_many_share_is_not_made_again_for_each_path():
    nodes = []
    for i in range(45):
        nodes += [node("Abs", [f"c{i}"], [f"a{i}"]), node("Relu", [f"c{i}"], [f"b{i}"])]
        nodes.append(node("Max", [f"a{i}", f"b{i}"], [f"c{i + 1}"]))
    x = np.ones(100, np.float32)
    model = make_model([*nodes, node("Add", ["x", "c45"], ["y"])], {"x": x}, ["y"], {"c0": x})
    assert load(model).run([x])["y"].tolist() == [2] * 100


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_size_from_the_data_is_refused_and_the_session_goes_on(backend):
    session = load(one_node("ConstantOfShape", [np.array([1])])[0], backend, limits={"memory": MIB})
    with pytest.raises(dunnock.LimitError, match="memory limit"):
        session.run([np.array([MIB])])
    assert session.run([np.array([3])])["y0"].tolist() == [0, 0, 0]


def test_what_a_loop_piles_up_counts():
    session = load(endless(scans=True), limits={"memory": MIB // 8})
    with pytest.raises(dunnock.LimitError, match="memory limit"):
        session.run([np.float32(0)])
    assert session.run([np.float32(3)])["all"].tolist() == [-3, -6]


def test_a_plan_of_countless_copies_counts():
    model, _ = one_node("Pad", [np.ones(2, np.uint8), ints(0, MIB)], mode="reflect")
    refused("the plan.*memory", model, memory=4 * MIB)


def test_the_positions_of_resizing_count():
    x = np.ones((1, 1, 1, 3), np.uint8)
    nodes = [node("Resize", ["x", "", "", f"s{i}"], [f"y{i}"]) for i in range(16)]
    sizes = {f"s{i}": [1, 1, 1, MIB // 8 + i] for i in range(16)}
    many = make_model(nodes, {"x": x}, [f"y{i}" for i in range(16)], sizes)
    refused("the graph.*memory", many, memory=4 * MIB)
    refused("positions.*memory", one_node("Resize", [x, None, None, ints(1, 1, 1, 2 * MIB)])[0], memory=4 * MIB)
    tall = single("RESIZE_BILINEAR", [given(x), np.array([2 * MIB, 1], np.int32)])
    refused("positions.*memory", bytes(tall), memory=4 * MIB)


def test_unzipping_counts():
    with zipfile.ZipFile(package := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("metadata/MANIFEST", '{"models": ["model"]}')
        archive.writestr("model", bytes(single("NEG", [given(X)])) + bytes(8 * MIB))
    refused("unzipping.*memory", package.getvalue(), memory=4 * MIB)
    assert len(dunnock.Session(package.getvalue(), limits={"memory": 12 * MIB}).operators) == 1


@pytest.mark.parametrize("shared", ["tensors", "operators"])
def test_one_table_that_is_listed_many_times_counts_each_time(shared):
    class Once:
        def __init__(self, table):
            self.table, self.at = table, None

        def Pack(self, builder):
            self.at = self.at or self.table.Pack(builder)
            return self.at

    model = single("NEG", [given(X)])
    tables = {"tensors": schema.TensorT(name="n" * 20_000), "operators": schema.OperatorT(inputs=[0] * 5000)}
    getattr(model.main.table, shared).extend([Once(tables[shared])] * 1000)
    refused("reading the model.*memory", bytes(model), memory=4 * MIB)


def test_seconds_hold_for_loading_and_for_each_run():
    nodes = [
        node("ConstantOfShape", ["shape"], ["c"]),
        node("MatMul", ["c", "c"], ["p"]),
        node("Add", ["p", "x"], ["y"]),
    ]
    refused("seconds", make_model(nodes, [declare("x", shape=[1])], ["y"], {"shape": [2048, 2048]}), seconds=0.01)
    session = pickle.loads(pickle.dumps(load(endless(), limits={"seconds": 0.5})))
    with pytest.raises(dunnock.LimitError, match="seconds limit"):
        session.run([np.float32(0)])


@pytest.mark.parametrize(
    "limits", [{"rank": 13}, {"nesting": 129}, {"memory": -1}, {"seconds": np.nan}, {"memory": "1G"}, {"size": 1}, [1]]
)
def test_a_wrong_limit_is_refused(limits):
    with pytest.raises(dunnock.InputError, match="limit"):
        load(chain(1), limits=limits)
