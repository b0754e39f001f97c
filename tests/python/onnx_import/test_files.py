"""What a file may hold, what a session tells about it, and files that are not valid."""

import contextlib
import os

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import dunnock
from contract import assert_close
from onnx_import.graphs import (
    Stored,
    assert_agrees,
    declare,
    load,
    make_graph,
    make_model,
    node,
    normal,
    one_node,
    open_peer,
    run,
)

X = normal(2, 40)
W = normal(40, 3)


def layer(inputs=None):
    nodes = [node("MatMul", ["x", "w"], ["product"], name="dense"), node("Relu", ["product"], ["y"])]
    return make_model(nodes, inputs or {"x": X}, [declare("y", shape=["rows", 3])], {"w": W})


def test_it_describes_the_model():
    model = layer([declare("x", shape=["rows", None])])
    model.producer_name = "a test"
    helper.set_model_props(model, {"author": "nobody"})
    session = load(model)
    assert session.metadata == {"producer_name": "a test", "author": "nobody"}
    assert [(x.name, x.dtype, x.shape) for x in (*session.inputs, *session.outputs)] == [
        ("x", np.float32, ("rows", None)),
        ("y", np.float32, ("rows", 3)),
    ]
    assert [(op.type, op.name) for op in session.operators] == [("MatMul", "dense"), ("Relu", "y")]


def test_weights_that_are_listed_as_inputs_are_not_inputs():
    assert [x.name for x in load(layer({"x": X, "w": W})).inputs] == ["x"]


def test_any_tensor_can_be_an_output():
    outputs = load(layer(), outputs=["product", "w", "x", "y"]).run([X])
    for actual, expected in zip(outputs.values(), [X @ W, W, X, np.maximum(X @ W, 0)], strict=True):
        assert_close(actual, expected)


def test_an_inner_tensor_has_its_true_type_though_the_file_gives_none():
    nodes = [node("ArgMax", ["x"], ["index"]), node("Cast", ["index"], ["half"], to=TensorProto.FLOAT16)]
    nodes += [node("Equal", ["half", "half"], ["same"]), node("Not", ["same"], ["y"])]
    session = load(make_model(nodes, {"x": X}, ["y"]), outputs=["index", "half", "same"])
    assert [y.dtype for y in session.outputs] == [np.int64, np.float16, bool]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"outputs": ["z"]}, "'z'"), ({"outputs": [1]}, "name"), ({"signature": "s"}, "signatures")],
)
def test_asking_for_what_the_model_lacks(options, message):
    with pytest.raises(dunnock.InputError, match=message):
        load(layer(), **options)


def with_unsupported_tail():
    model = layer()
    inner = make_graph([node("RandomNormalLike", ["y"], ["noise"])], [], ["noise"])
    model.graph.node.extend(
        [
            node("If", ["y"], ["a"], then_branch=inner, else_branch=inner),
            node("Scaler", ["a"], ["b"], domain="ai.onnx.ml"),
            node("Cast", ["b"], ["c"], to=TensorProto.STRING),
            node("StringConcat", ["c", "c"], ["d"]),
        ]
    )
    model.graph.output.append(helper.make_empty_tensor_value_info("d"))
    return model


def test_one_error_lists_all_that_is_unsupported():
    listed = "operators: RandomNormalLike, StringConcat, ai.onnx.ml.Scaler; unsupported tensor types: string"
    with pytest.raises(dunnock.UnsupportedError, match=listed):
        load(with_unsupported_tail())


def test_operators_that_the_outputs_do_not_need_may_be_unsupported():
    assert_close(load(with_unsupported_tail(), outputs=["product"]).run([X])["product"], X @ W)


def test_an_opset_from_the_future_is_refused():
    with pytest.raises(dunnock.UnsupportedError, match="opset 1000"):
        load(make_model([node("Neg", ["x"], ["y"])], {"x": X}, ["y"], opset=1000))


def test_nodes_may_be_out_of_order():
    model = layer()
    model.graph.node.reverse()
    assert_close(run(model, [X])[0], np.maximum(X @ W, 0))


def test_a_long_chain_does_not_overflow_the_stack():
    count = 20_000
    nodes = [node("Identity", [f"t{i}"], [f"t{i + 1}"]) for i in reversed(range(count))]
    assert_close(run(make_model(nodes, {"t0": X}, [f"t{count}"]), [X])[0], X)


def returning(tensor):
    model = make_model([node("Identity", [tensor.name], ["y"])], {}, ["y"])
    model.graph.initializer.append(tensor)
    return model


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", [*map(np.dtype, "?bBhHiIlLefdF"), np.dtype(ml_dtypes.bfloat16)], ids=str)
def test_tensors_in_every_encoding(dtype, raw):
    values = (np.arange(300) - 100).astype(dtype).reshape(3, 100)
    code = helper.np_dtype_to_tensor_dtype(values.dtype)
    (y,) = run(returning(helper.make_tensor("w", code, values.shape, values.tobytes() if raw else values, raw)), [])
    assert (y.dtype, y.shape, y.tobytes()) == (values.dtype, values.shape, values.tobytes())


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]], ids=["flat", "coordinates"])
def test_sparse_weights(indices):
    parts = numpy_helper.from_array(np.float32([7, 8]), "w"), numpy_helper.from_array(np.int64(indices))
    model = make_model([node("Neg", ["w"], ["y"])], {}, ["y"])
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    assert_close(run(model, [])[0], -np.float32([[0, 7, 0], [0, 0, 8]]))
    model.graph.sparse_initializer[0].dims[1] = 2
    with pytest.raises(dunnock.ModelError, match="outside a sparse tensor"):
        run(model, [])


@pytest.mark.parametrize(
    "attribute", [{"value_int": 0}, {"value_ints": [1, 2]}, {"value_float": 0.0}, {"value_floats": [1.5]}], ids=str
)
def test_constants_as_plain_attributes(attribute):
    assert_agrees(make_model([node("Constant", [], ["y"], **attribute)], {}, ["y"]), {})


@pytest.fixture
def folder(tmp_path):
    """A model's folder, with weights inside it and a copy of them outside."""
    inside = tmp_path / "model"
    (inside / "data").mkdir(parents=True)
    for path in (inside / "data" / "w.bin", tmp_path / "outside.bin"):
        path.write_bytes(b"abc" + W.tobytes())
    return inside


def with_external_weights(folder, location, **entries):
    model = layer()
    weights = model.graph.initializer[0]
    weights.ClearField("raw_data")
    weights.data_location = TensorProto.EXTERNAL
    for key, value in ({"location": location, "offset": 3} | entries).items():
        weights.external_data.add(key=key, value=str(value))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


@pytest.mark.parametrize("location", ["data/w.bin", "./data/../data/w.bin", "link.bin"])
def test_external_data_at_any_offset(folder, location, monkeypatch):
    (folder / "link.bin").symlink_to("data/w.bin")
    monkeypatch.chdir(folder)
    path = with_external_weights(folder, location, length=W.nbytes)
    for spelling in (path, path.name):
        assert_close(dunnock.Session(spelling).run([X])["y"], np.maximum(X @ W, 0))


@pytest.mark.parametrize(
    "location",
    ["../outside.bin", "data/../../outside.bin", "{}/outside.bin", "link.bin", "up/outside.bin", "", "data/w.bin\0x"],
)
def test_external_data_cannot_leave_the_folder(folder, location):
    (folder / "link.bin").symlink_to("../outside.bin")
    (folder / "up").symlink_to("..")
    with pytest.raises(dunnock.ModelError, match="external data"):
        dunnock.Session(with_external_weights(folder, location.format(folder.parent)))


@pytest.mark.parametrize(
    ("location", "entries", "message"),
    [
        ("missing.bin", {}, "missing.bin.*No such file"),
        ("data", {}, "not a regular file"),
        ("pipe", {}, "not a regular file"),
        ("data/w.bin", {"offset": 4}, "too few"),
        ("data/w.bin", {"offset": 2**64 - 1}, "too few"),
        ("data/w.bin", {"offset": -1}, "not a size"),
        ("data/w.bin", {"length": 8}, "8 bytes of data"),
    ],
)
def test_external_data_that_is_not_there(folder, location, entries, message):
    os.mkfifo(folder / "pipe")
    with pytest.raises(dunnock.ModelError, match=message):
        dunnock.Session(with_external_weights(folder, location, **entries))


def test_a_model_in_memory_cannot_have_external_data(folder):
    with pytest.raises(dunnock.ModelError, match="from memory"):
        dunnock.Session(with_external_weights(folder, "data/w.bin").read_bytes())


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("Neg", ["nothing"], ["y"])], "'nothing' is not defined"),
        ([node("Neg", ["t"], ["y"]), node("Neg", ["y"], ["t"])], "depends on itself"),
        ([node("Neg", ["x"], ["y"]), node("Abs", ["x"], ["y"])], "'y' is defined twice"),
        ([node("Add", ["x"], ["y"], name="sum")], "Add 'sum': input 1 is missing"),
        ([node("Neg", ["x"], ["t", "y"])], "no output 1"),
        ([node("Softmax", ["x"], ["y"], axis=2)], "Softmax 'y'.*axis 2"),
        ([node("Softmax", ["x"], ["y"], axis="last")], "'axis' has the wrong type"),
        ([node("Gelu", ["x"], ["y"], approximate="fast")], "'fast', and not one of: none, tanh"),
        ([node("Shape", ["x"], ["y"])], "declared as float32"),
    ],
)
def test_a_wrong_graph_gets_a_message_with_the_cause(nodes, message):
    with pytest.raises(dunnock.ModelError, match=message):
        run(make_model(nodes, {"x": X}, [declare("y")]), [X])


@pytest.mark.parametrize("dims", [[40, 4], [-40, -3], [2**62, 2**62], [1] * 13])
def test_weights_must_fit_their_shape(dims):
    model = layer()
    model.graph.initializer[0].dims[:] = dims
    with pytest.raises(dunnock.Error, match="tensor 'w'"):
        load(model)


def varied_model():
    """A few operators of most kinds, in a small file."""
    steps = [node("Mul", ["state", "row"], ["next"]), node("Add", ["next", "scale"], ["seen"])]
    body = make_graph(steps, [declare("state"), declare("row")], [declare("next"), declare("seen")])
    nodes = [
        node("Conv", ["x", "w"], ["conv"], pads=[1, 1, 1, 1], strides=[2, 1]),
        node("QuantizeLinear", ["conv", "scale"], ["q"]),
        node("DequantizeLinear", ["q", "scale"], ["real"]),
        node("Resize", ["real", "", "zoom"], ["large"], mode="linear"),
        node("MaxPool", ["large"], ["pooled", "where"], kernel_shape=[2, 2], ceil_mode=1),
        node("Reshape", ["pooled", "shape"], ["flat"]),
        node("Scan", ["scale", "flat"], ["last", "power"], body=body, num_scan_inputs=1),
        node("Einsum", ["power", "flat"], ["y"], equation="ij,kj"),
    ]
    constants = {"w": normal(2, 1, 2, 2), "scale": np.float32(0.1), "zoom": np.float32([1, 1, 2, 1.5])}
    feeds = {"x": normal(1, 1, 4, 4)}
    model = make_model(nodes, feeds, ["y", "where"], constants | {"shape": np.int64([2, -1])})
    model.opset_import.pop()
    return model, feeds


def test_a_file_that_is_cut_anywhere_is_refused():
    whole = varied_model()[0].SerializeToString()
    for length in range(len(whole)):
        with pytest.raises(dunnock.ModelError):
            dunnock.Session(whole[:length])


def test_a_file_with_any_byte_changed_runs_or_is_refused():
    model, feeds = varied_model()
    whole = model.SerializeToString()
    rng = np.random.default_rng(0)
    ran = 0
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << rng.integers(8)
        with contextlib.suppress(dunnock.Error):
            dunnock.Session(bytes(damaged)).run(list(feeds.values()))
            ran += 1
    assert 0 < ran < len(whole)


def test_a_session_outlives_its_file(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(layer(), path)
    session = dunnock.Session(path)
    expected = open_peer(path).run(None, {"x": X})[0]
    path.write_bytes(b"")
    assert_close(session.run([X])["y"], expected)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("op", "data", "weights", "attributes"),
    [
        ("Gemm", (3, 500), (211, 500), {"transB": 1}),
        ("MatMul", (3, 500), (500, 211), {}),
        ("MatMul", (2, 3, 300), (2, 300, 211), {}),
        ("Conv", (1, 900, 2, 2), (3 * 83, 300, 1, 1), {"group": 3}),
    ],
)
def test_weights_read_in_parts_give_the_same_as_from_memory(tmp_path, threads, op, data, weights, attributes):
    model, feeds = one_node(op, [normal(*data), Stored(normal(*weights))], **attributes)
    onnx.save(model, tmp_path / "model.onnx")
    from_file = dunnock.Session(tmp_path / "model.onnx", threads=threads).run(feeds)["y0"]
    np.testing.assert_array_equal(from_file, load(model, threads=threads).run(feeds)["y0"])
