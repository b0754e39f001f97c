"""Branches, loops, calls and resource variables."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from numpy import bool_, float32, int8, int32

import dunnock

from .oracle import computes, gives, matches, quantized, values, x
from .writer import Graph, Model, constant, given, result

RESOURCE = schema.TensorType.RESOURCE


def subgraph(model, inputs, build):
    """Adds a subgraph that returns `build(graph, *inputs)`, and gives its number."""
    graph = Graph(model)
    return graph.returns(*build(graph, *(graph.add(tensor) for tensor in inputs))).index


def handle(graph, name="total"):
    return graph.op("VAR_HANDLE", [], result(RESOURCE), sharedName=name, container="")


def with_variable(first):
    """A model whose variable starts as `first`."""
    model = Model()
    setup = subgraph(model, [], lambda g: g.op("ASSIGN_VARIABLE", [handle(g), first], []))
    model.main.op("CALL_ONCE", [], [], initSubgraphIndex=setup)
    return model


def accumulate(graph, amount, resource=None):
    resource = handle(graph) if resource is None else resource
    total = graph.op("ADD", [graph.op("READ_VARIABLE", [resource], result(float32, shape=[3])), amount])
    graph.op("ASSIGN_VARIABLE", [resource, total], [])
    return total


def count_up(model, limit, carried, step):
    """`limit` passes of `step(graph, counter, *carried)`, where `carried` are (number in the main graph, example)."""
    examples = [given(0), given(0), *(example for _, example in carried)]
    condition = subgraph(model, examples, lambda g, i, n, *_: [g.op("LESS", [i, n], bool_)])
    body = subgraph(model, examples, lambda g, i, n, *rest: [g.op("ADD", [i, 1], int32), n, *step(g, i, *rest)])
    operands = [0, limit, *(operand for operand, _ in carried)]
    types = [example.like() for example in examples]
    return model.main.op("WHILE", operands, types, condSubgraphIndex=condition, bodySubgraphIndex=body)[2:]


def test_if_takes_either_branch_with_its_own_shape():
    model = Model()
    then = subgraph(model, [x(3)], lambda g, a: [g.op("MUL", [a, a])])
    otherwise = subgraph(model, [x(3)], lambda g, a: [g.op("CONCATENATION", [a, a], axis=0)])
    model.main.returns(model.main.op("IF", [given([True]), x(3)], thenSubgraphIndex=then, elseSubgraphIndex=otherwise))
    matches(model, [[np.array([taken]), values(3)] for taken in (True, False, False, True)])


@pytest.mark.parametrize("limit", [constant(0), constant(3), constant(200), given(0)])
def test_while_carries_values_and_hands_others_on(limit):
    model = Model()

    def step(g, i, vector, matrix, rows):
        return [g.op("TANH", [g.op("FULLY_CONNECTED", [vector, matrix, g.op("GATHER", [rows, i])])]), matrix, rows]

    carried = [(x((1, 4)), x((1, 4))), (values((4, 4), low=-0.4, high=0.4), x((4, 4))), (x((200, 4)), x((200, 4)))]
    model.main.returns(count_up(model, limit, carried, step)[0])
    counts = [[np.array(count, int32)] for count in (2, 0, 150)] if limit.role == "input" else [[]]
    matches(model, [[*count, *model.main.feeds[-2:]] for count in counts])


def test_a_carried_value_may_grow():
    model = Model()
    grown = count_up(model, given(0), [(x(2), x(2))], lambda g, _, a: [g.op("CONCATENATION", [a, [7.0]], axis=0)])
    model.main.returns(*grown)
    matches(model, [[np.array(count, int32), values(2)] for count in (3, 1, 5)])


def test_nested_loops_with_a_branch():
    model = Model()
    halve = subgraph(model, [x(3)], lambda g, a: [g.op("MUL", [a, 0.5])])
    shift = subgraph(model, [x(3)], lambda g, a: [g.op("ADD", [a, 1.0])])
    examples = [given(0), x(3)]
    positive = subgraph(model, examples, lambda g, n, _: [g.op("GREATER", [n, 0], bool_)])

    def inner(g, n, a):
        even = g.op("EQUAL", [g.op("FLOOR_MOD", [n, 2], int32), 0], bool_)
        return [g.op("SUB", [n, 1], int32), g.op("IF", [even, a], thenSubgraphIndex=halve, elseSubgraphIndex=shift)]

    indices = {"condSubgraphIndex": positive, "bodySubgraphIndex": subgraph(model, examples, inner)}
    outer = count_up(
        model, given(0), [(x(3), x(3))], lambda g, i, a: g.op("WHILE", [i, a], [int32, float32], **indices)[1:]
    )
    model.main.returns(*outer)
    matches(model, [[np.array(count, int32), values(3)] for count in (5, 2)])


@pytest.mark.parametrize(
    ("name", "field"), [("CALL", "subgraph"), ("STABLEHLO_COMPOSITE", "decompositionSubgraphIndex")]
)
def test_calls_run_their_subgraph(name, field):
    model, a, b = Model(), x(3), x(3)
    called = subgraph(model, [a, b], lambda g, p, q: [g.op("SUB", [p, q]), p])
    model.main.returns(*model.main.op(name, [a, b], [float32, float32], **{field: called}))
    computes(model, a.data - b.data, a.data)


def test_a_variable_keeps_its_value_between_runs():
    model = with_variable(values(3))
    model.main.returns(accumulate(model.main, x(3)))
    matches(model, [[values(3)] for _ in range(4)])


def test_a_quantized_variable_is_a_sliding_window():
    first = quantized(constant(values(5)), int8)
    model = with_variable(first)
    main, sample = model.main, given(values(2, int8), first.scale, first.zero_point)
    window = main.op("CONCATENATION", [main.op("READ_VARIABLE", [handle(main)], first.like()), sample], first.like())
    main.op("ASSIGN_VARIABLE", [handle(main), main.op("SLICE", [window, [2], [5]], first.like())], [])
    main.returns(window)
    matches(model, [[values(2, int8, -128, 128)] for _ in range(4)], steps=0)


def test_a_variable_changes_only_on_the_branch_that_assigns_it():
    model = with_variable(values(3))
    then = subgraph(model, [x(3)], lambda g, a: [accumulate(g, a)])
    otherwise = subgraph(model, [x(3)], lambda g, _: [g.op("READ_VARIABLE", [handle(g)], result(float32, shape=[3]))])
    model.main.returns(model.main.op("IF", [given(True), x(3)], thenSubgraphIndex=then, elseSubgraphIndex=otherwise))
    matches(model, [[np.array(taken), values(3)] for taken in (False, True, False, True, True, False)])


@pytest.mark.parametrize("passed", [False, True], ids=["named", "passed"])
def test_a_loop_updates_a_variable(passed):
    first = values(3)
    model = with_variable(first)

    def step(g, _, amount, *resource):
        accumulate(g, amount, *resource)
        return [amount, *resource]

    resource = [(handle(model.main), given(0, type=RESOURCE))] if passed else []
    count_up(model, given(0), [(x(3), x(3)), *resource], step)
    model.main.returns(model.main.op("READ_VARIABLE", [handle(model.main)], result(float32, shape=[3])))
    runs = [[np.array(count, int32), values(3)] for count in (2, 0, 3)]
    gives(model, runs, [[total] for total in first + np.cumsum([int(count) * amount for count, amount in runs], 0)])


def test_a_failed_run_leaves_variables_as_they_were():
    model = with_variable(np.zeros(3, float32))
    model.main.returns(model.main.op("GATHER", [accumulate(model.main, x(3)), given(0)]))
    session, ones = dunnock.Session(bytes(model)), np.ones(3, float32)
    with pytest.raises(dunnock.Error, match="out of range"):
        session.run([ones, np.array(9, int32)])
    assert list(session.run([ones, np.array(0, int32)]).values()) == [1]


def test_a_subgraph_that_calls_itself_is_refused():
    model = Model()
    model.main.returns(model.main.op("CALL", [x(3)], subgraph=0))
    with pytest.raises(dunnock.Error, match="call themselves"):
        dunnock.Session(bytes(model))
