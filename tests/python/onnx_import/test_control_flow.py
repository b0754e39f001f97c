"""If, Loop, Scan and local functions."""

import numpy as np
import pytest
from onnx import AttributeProto, helper

import dunnock
from contract import assert_close
from onnx_import.graphs import assert_agrees, check, declare, load, make_graph, make_model, node, normal, run

X = normal(2, 3)
STEP, GO = declare("step", np.int64, []), declare("go", bool, [])


def branch(op, *operands):
    return make_graph([node(op, operands, [f"{op}_result"])], [], [declare(f"{op}_result")])


def test_nested_branches_see_inputs_constants_and_results_from_outside():
    inner = node("If", ["second"], ["inner"], then_branch=branch("Mul", "e", "w"), else_branch=branch("Shrink", "x"))
    outer = node(
        "If",
        ["first"],
        ["y"],
        then_branch=make_graph([inner], [], [declare("inner")]),
        else_branch=branch("Transpose", "e"),
    )
    feeds = [{"x": X, "first": np.array(a), "second": np.array([b])} for a in (True, False) for b in (True, False)]
    assert_agrees(make_model([node("Exp", ["x"], ["e"]), outer], feeds[0], ["y"], {"w": normal(3)}), *feeds, *feeds)


def accumulating_loop(inputs, trips, condition, constants=None):
    """Adds row `step % 2` of x to a total until that exceeds 40, and collects the totals."""
    body = [
        node("Mod", ["step", "two"], ["row"]),
        node("Gather", ["x", "row"], ["term"]),
        node("Add", ["total", "term"], ["next"]),
        node("ReduceMax", ["next"], ["greatest"], keepdims=0),
        node("Less", ["greatest", "limit"], ["again"]) if condition else node("Identity", ["go"], ["again"]),
        node("Neg", ["next"], ["seen"]),
    ]
    outputs = [declare("again", bool, []), declare("next", shape=[3]), declare("seen", shape=[3])]
    loop = node(
        "Loop", [trips, condition, "zeros"], ["y", "ys"], body=make_graph(body, [STEP, GO, declare("total")], outputs)
    )
    stored = {"two": np.int64(2), "limit": np.float32(40), "zeros": np.zeros(3, np.float32), "yes": True}
    return make_model([loop], inputs, ["y", "ys"], stored | (constants or {}))


@pytest.mark.parametrize("trips", [0, 1, 5, 300])
def test_a_loop_with_a_fixed_count(trips):
    assert_agrees(accumulating_loop({"x": X}, "trips", "", {"trips": np.int64(trips)}), {"x": X})


@pytest.mark.parametrize("condition", ["", "yes"])
def test_a_loop_whose_count_is_an_input(condition):
    feeds = [{"x": np.abs(X), "trips": np.array(trips)} for trips in (3, 0, 200, 1)]
    assert_agrees(accumulating_loop(feeds[0], "trips", condition), *feeds)


def test_a_loop_that_the_data_ends():
    assert_agrees(accumulating_loop({"x": X}, "", "yes"), *({"x": np.abs(X) * factor} for factor in (1, 7, 100)))


def test_a_carried_value_may_grow():
    body = [node("Concat", ["list", "x"], ["longer"], axis=0), node("Identity", ["go"], ["again"])]
    graph = make_graph(body, [STEP, GO, declare("list")], [declare("again", bool), declare("longer")])
    feeds = [{"x": X, "trips": np.array(trips)} for trips in (4, 2)]
    assert_agrees(make_model([node("Loop", ["trips", "", "x"], ["y"], body=graph)], feeds[0], ["y"]), *feeds)


def test_a_loop_with_no_way_to_end_is_refused():
    with pytest.raises(dunnock.ModelError, match="never ends"):
        run(accumulating_loop({"x": X}, "", ""), [X])


SCAN_BODY = make_graph(
    [node("Mul", ["a", "b"], ["product"]), node("Add", ["sum", "product"], ["next"]), node("Tanh", ["next"], ["seen"])],
    [declare(name, shape=[2]) for name in ("sum", "a", "b")],
    [declare(name, shape=[2]) for name in ("next", "seen")],
)


@pytest.mark.parametrize("steps", [4, 200])
def test_scan_along_other_axes_and_backwards(steps):
    axes = {"scan_input_axes": [0, -1], "scan_output_axes": [1]}
    directions = {"scan_input_directions": [1, 0], "scan_output_directions": [1]}
    operands = [normal(2), normal(steps, 2), normal(2, steps)]
    check("Scan", *operands, body=SCAN_BODY, num_scan_inputs=2, outputs=2, **axes, **directions)


def test_scan_with_a_batch_axis_and_lengths_in_opset_8():
    operands = [np.array([4, 2, 3]), normal(3, 2), normal(3, 4, 2), normal(3, 4, 2, seed=1)]
    check("Scan", *operands, body=SCAN_BODY, num_scan_inputs=2, directions=[0, 1], outputs=2, opset=8)


def function(name, inputs, outputs, nodes, **options):
    imports = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs, outputs, nodes, imports, **options)


def referring(plain, name, reference):
    plain.attribute.append(AttributeProto(name=name, ref_attr_name=reference, type=AttributeProto.FLOAT))
    return plain


def call(name, inputs, outputs, **options):
    return node(name, inputs, outputs, domain="local", **options)


def test_functions_take_attributes_with_defaults_and_call_each_other():
    leak = function(
        "Leak",
        ["x"],
        ["y"],
        [referring(node("LeakyRelu", ["x"], ["t"]), "alpha", "slope"), node("Neg", ["t"], ["y"])],
        attribute_protos=[helper.make_attribute("slope", 0.25)],
    )
    body = [
        referring(node("Constant", [], ["k"]), "value_float", "gain"),
        referring(call("Leak", ["x"], ["t"]), "slope", "gain"),
        node("Mul", ["t", "k"], ["u"]),
        call("Leak", ["u"], ["y"]),
    ]
    twice = function("Twice", ["x"], ["y"], body, attributes=["gain"])
    nodes = [call("Twice", ["x"], ["t"], gain=2.0), call("Twice", ["t"], ["y"], gain=-3.0)]
    assert_agrees(make_model(nodes, {"x": X}, ["y"], functions=[leak, twice]), {"x": X})


def test_a_function_may_lack_an_input_and_return_an_input_or_one_result_twice():
    limit = function("Limit", ["x", "low", "high"], ["y", "y", "x"], [node("Clip", ["x", "low", "high"], ["y"])])
    nodes = [call("Limit", ["x", "", "top"], ["a", "b", "c"])]
    a, b, c = run(make_model(nodes, {"x": X}, ["a", "b", "c"], {"top": np.float32(0.1)}, functions=[limit]), [X])
    assert_close(np.stack([a, b, c]), np.stack([np.minimum(X, np.float32(0.1))] * 2 + [X]))


def test_overloads_and_branches_inside_functions():
    choice = node("If", ["c"], ["y"], then_branch=branch("Abs", "x"), else_branch=branch("Neg", "x"))
    overloads = [
        function("F", ["x", "c"], ["y"], nodes, overload=name)
        for name, nodes in {"if": [choice], "exp": [node("Exp", ["x"], ["y"])]}.items()
    ]
    nodes = [call("F", ["x", "c"], ["t"], overload="if"), call("F", ["t", "c"], ["y"], overload="exp")]
    feeds = {"x": X, "c": np.array(False)}
    assert_close(run(make_model(nodes, feeds, ["y"], functions=overloads), feeds)[0], np.exp(-X))


def test_a_function_that_calls_itself_is_refused():
    forever = function("F", ["x"], ["y"], [call("F", ["x"], ["y"])])
    with pytest.raises(dunnock.LimitError, match="call themselves"):
        load(make_model([call("F", ["x"], ["y"])], {"x": X}, ["y"], functions=[forever]))


def test_functions_that_multiply_without_bound_are_refused():
    levels = [
        function(f"F{i}", ["x"], ["y"], [call(f"F{i + 1}", ["x"], ["t"]), call(f"F{i + 1}", ["t"], ["y"])])
        for i in range(40)
    ]
    levels.append(function("F40", ["x"], ["y"], [node("Neg", ["x"], ["y"])]))
    with pytest.raises(dunnock.LimitError, match="operators limit"):
        load(make_model([call("F0", ["x"], ["y"])], {"x": X}, ["y"], functions=levels), limits={"operators": 10_000})
