"""Memory over long lives, and in proportion to the model."""

import ctypes
import os

import numpy as np
import pytest
from onnx import TensorProto

import dunnock
from contract import assert_close
from onnx_import.graphs import declare, load, make_graph, make_model, node, normal
from safety.models import X, chain
from safety.stacks import on_a_small_stack

pytestmark = pytest.mark.full
SLACK = 64 << 10


class Heap(ctypes.Structure):
    """glibc's mallinfo2."""

    _fields_ = (("before", ctypes.c_size_t * 4), ("mapped", ctypes.c_size_t), ("between", ctypes.c_size_t * 2),
                ("used", ctypes.c_size_t), ("after", ctypes.c_size_t * 2))  # fmt: skip


def heap_bytes():
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Heap
    heap = mallinfo2()
    return heap.used + heap.mapped


def assert_flat(step, count, record_property):
    """After the first tenth, which fills the caches."""
    for i in range(count // 10):
        step(i)
    before, files = heap_bytes(), len(os.listdir("/proc/self/fd"))
    for i in range(count // 10, count + count // 10):
        step(i)
    record_property("growth", growth := heap_bytes() - before)
    assert growth < SLACK
    assert len(os.listdir("/proc/self/fd")) == files


def test_a_million_runs(record_property):
    session, x = load(chain(6, ("MatMul", "Add", "Tanh"), (1, 4))), X[None]
    assert_flat(lambda _: session.run([x]), 1_000_000, record_property)


def test_ten_thousand_loads(tmp_path, root, record_property):
    (tmp_path / "chain.onnx").write_bytes(chain(6, ("MatMul", "Add", "Tanh"), (1, 4)).SerializeToString())
    models = [tmp_path / "chain.onnx"] * 9 + [root / "demo" / "fashion.tflite"]
    assert_flat(lambda i: dunnock.Session(models[i % 10]), 10_000, record_property)


def test_five_thousand_shapes(record_property):
    nodes = [node("Conv", ["x", "w"], ["c"], pads=[1] * 4), node("Relu", ["c"], ["r"]), node("Softmax", ["r"], ["y"])]
    session = load(make_model(nodes, [declare("x", shape=[1, 2, "h", "w"])], ["y"], {"w": normal(4, 2, 3, 3)}))
    session.run([np.zeros((1, 2, 80, 80), np.float32)])  # the arena keeps the size of the largest run
    shapes = np.random.default_rng(0).permutation([(1, 2, h, w) for h in range(1, 76) for w in range(1, 76)])
    assert_flat(lambda i: session.run([np.zeros(shapes[i], np.float32)]), 5000, record_property)


def test_memory_is_in_proportion_to_the_operators(record_property):
    def held(count):
        model = chain(count, ("MatMul", "Add", "Tanh", "Softmax"), (1, 4)).SerializeToString()
        before = heap_bytes()
        session = dunnock.Session(model)
        assert session.run([X[None]]).popitem()[1].sum() == pytest.approx(1)
        return heap_bytes() - before

    sizes = [on_a_small_stack(lambda count=count: held(count)) for count in (5000, 50_000)]
    record_property("bytes", sizes)
    assert sizes[1] < 12 * sizes[0]


def test_a_long_path_of_branches_needs_no_deep_stack():
    nodes, count = [], 3000
    for i in range(count):
        branch = make_graph([node("Not", [f"t{i}"], [f"b{i}"])], [], [f"b{i}"])
        nodes.append(node("If", [f"t{i}"], [f"t{i + 1}"], then_branch=branch, else_branch=branch))
    model = make_model(nodes, [declare("t0", bool, [])], [f"t{count}"])
    assert on_a_small_stack(lambda: load(model).run([np.array(True)]))[f"t{count}"]


@pytest.mark.parametrize("link", [("Mul", "t", "factor"), ("Where", "keep", "t", "huge")])
def test_a_long_chain_inside_attention_needs_no_deep_stack(link):
    count, x = 5000, normal(1, 4, 4)
    nodes = [node("MatMul", ["x", "x"], ["t0"])]
    nodes += [
        node(link[0], [f"t{i}" if name == "t" else name for name in link[1:]], [f"t{i + 1}"]) for i in range(count)
    ]
    nodes += [node("Softmax", [f"t{count}"], ["weights"]), node("MatMul", ["weights", "x"], ["y"])]
    feeds = {"x": x, "keep": np.tri(4, dtype=bool)}
    model = make_model(nodes, feeds, ["y"], {"factor": np.float32(-1), "huge": np.float32(-1e38)})
    scores = x @ x if link[0] == "Mul" else np.where(feeds["keep"], x @ x, -np.inf)
    expected = np.exp(scores) / np.exp(scores).sum(-1, keepdims=True) @ x
    assert_close(on_a_small_stack(lambda: load(model).run(feeds))["y"], expected)


@pytest.mark.parametrize("link", [["Clip", "low", "high"], ["Concat", "x"]])
def test_a_step_names_only_so_many_operators_of_a_long_chain(link):
    count, options = 2000, {"axis": 0} if link[0] == "Concat" else {}
    nodes = [node("Tanh", ["x"], ["t0"])]
    nodes += [node(link[0], [f"t{i}", *link[1:]], [f"t{i + 1}"], **options) for i in range(count)]
    session = load(make_model(nodes, {"x": X}, [f"t{count}"], {"low": np.float32(0), "high": np.float32(0.5)}))
    assert session.run([X])[f"t{count}"][-1] == (0.5 if link[0] == "Clip" else 1)
    assert max(len(step["sources"]) for step in session.plan()["steps"]) < count / 10


def test_a_model_with_over_two_gigabytes_of_weights(tmp_path):
    rows, columns = 33_000, 16_384
    with (tmp_path / "weights").open("wb") as file:
        file.truncate(rows * columns * 4)  # all but two rows are a hole in the file
        for row in (0, rows - 1):
            file.seek(row * columns * 4)
            file.write(np.full(columns, row + 1, np.float32).tobytes())
    model = make_model([node("Gemm", ["x", "w"], ["y"], transB=1)], [declare("x", shape=[1, columns])], ["y"])
    weights = model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[rows, columns])
    weights.data_location = TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="weights")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    x = np.zeros((1, columns), np.float32)
    x[0, [0, -1]] = 1
    (y,) = dunnock.Session(tmp_path / "model.onnx").run([x])["y"]
    assert (y[0], y[-1], np.count_nonzero(y)) == (2, 2 * rows, 2)
