"""Recurrent operators over several runs, against LiteRT's reference kernels."""

from dataclasses import replace

import numpy as np
import pytest
from numpy import float32, int8, int16, int32, uint8

import dunnock

from .oracle import LiteRT, bias_of, gives, matches, quantized, stored_as, symmetric, values, x
from .writer import RELU, RELU6, TANH, constant, given, result, single, variable

BATCH, INPUTS, UNITS, PROJECTED = 2, 6, 8, 5


def weights(*shape):
    return constant(values(shape, low=-0.6, high=0.6))


def state(size, dtype=float32, *quantization):
    return variable(np.zeros((BATCH, size), dtype), *quantization)


def sequence(time_major, steps=4, size=INPUTS):
    return x((steps, BATCH, size) if time_major else (BATCH, steps, size), low=-2, high=2)


def some_runs(model, count=3):
    def like(feed):
        low, high = (-2, 2) if feed.dtype == float32 else (np.iinfo(feed.dtype).min, np.iinfo(feed.dtype).max)
        return values(feed.shape, feed.dtype, low, high)

    return [[like(feed) for feed in model.main.feeds] for _ in range(count)]


def streams_alike(name, operands, out=float32, **options):
    model = single(name, operands, out, **options)
    matches(model, some_runs(model))


def streams_alike_in_dynamic_range(name, operands, **options):
    """With int8 matrices, no further from the float layer on the same weights than twice as far as LiteRT is."""

    def is_matrix(operand):
        return operand is not None and operand.role == "constant" and operand.data.ndim == 2

    stored = [symmetric(operand) if is_matrix(operand) else operand for operand in operands]
    model = single(name, stored, **options)
    exact = LiteRT(single(name, [o.real() if is_matrix(o) else o for o in stored], **options))
    runs, peer = some_runs(model), LiteRT(model)
    expected = [exact.run(inputs) for inputs in runs]
    errors = [np.linalg.norm(peer.run(i)[0] - e[0]) / np.linalg.norm(e[0]) for i, e in zip(runs, expected, strict=True)]
    assert max(errors) < 0.05
    gives(model, runs, expected, bound=2 * max(errors))


def rnn_weights(inputs=INPUTS):
    return [weights(UNITS, inputs), weights(UNITS, UNITS), weights(UNITS), state(UNITS)]


@pytest.mark.parametrize("check", [streams_alike, streams_alike_in_dynamic_range])
@pytest.mark.parametrize("activation", [0, RELU, TANH])
def test_rnn(check, activation):
    check("RNN", [x((BATCH, INPUTS)), *rnn_weights()], fusedActivationFunction=activation)
    for major in (False, True):
        operands = [sequence(major), *rnn_weights()]
        check("UNIDIRECTIONAL_SEQUENCE_RNN", operands, fusedActivationFunction=activation, timeMajor=major)


# With the batch first, LiteRT's RNN ignores a backward input, and its LSTM mixes up the states of merged outputs.
BOTH_WAYS = [(True, False, None), (False, False, None), (True, True, "joined"), (True, False, "backward")]


@pytest.mark.parametrize(("major", "merge", "auxiliary"), [*BOTH_WAYS, (False, True, "joined")])
def test_bidirectional_rnn(major, merge, auxiliary):
    more = [weights(UNITS, INPUTS) if auxiliary == "joined" else None for _ in range(2)]
    operands = [sequence(major), *rnn_weights(), *rnn_weights(), auxiliary and sequence(major), *more]
    options = {"fusedActivationFunction": TANH, "timeMajor": major, "mergeOutputs": merge}
    streams_alike("BIDIRECTIONAL_SEQUENCE_RNN", operands, [float32] * (2 - merge), **options)


def gates(variant, *shape):
    return [None if i == 0 and "coupled" in variant else weights(*shape) for i in range(4)]


def lstm_parts(variant):
    """(weights, state, norms) of one direction."""
    size = PROJECTED if "projection" in variant and "square" not in variant else UNITS
    peepholes = gates(variant, UNITS)[:3] if "peephole" in variant else [None] * 3
    projection = [weights(size, UNITS), weights(size)] if "projection" in variant else [None] * 2
    matrices = [*gates(variant, UNITS, INPUTS), *gates(variant, UNITS, size)]
    norms = gates(variant, UNITS) if "norm" in variant else [None] * 4
    return [*matrices, *peepholes, *gates(variant, UNITS), *projection], [state(size), state(UNITS)], norms


def lstm_operands(data, variant):
    return [data, *(operand for part in lstm_parts(variant) for operand in part)]


VARIANTS = ["plain", "coupled", "peephole", "projection", "norm", "coupled peephole projection norm"]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    "options",
    [{"fusedActivationFunction": TANH}, {"fusedActivationFunction": RELU6, "cellClip": 0.4, "projClip": 0.1}],
    ids=["tanh", "clipped"],
)
def test_lstm(variant, options):
    streams_alike("LSTM", lstm_operands(x((BATCH, INPUTS)), variant), **options)
    for major in (False, True):
        streams_alike(
            "UNIDIRECTIONAL_SEQUENCE_LSTM", lstm_operands(sequence(major), variant), timeMajor=major, **options
        )


def test_lstm_in_its_older_form_without_norms():
    streams_alike("LSTM", lstm_operands(x((BATCH, INPUTS)), "plain")[:20], fusedActivationFunction=TANH)


def test_lstm_with_diagonal_recurrent_weights():
    operands = lstm_operands(sequence(True), "plain")
    operands[5:9] = gates("plain", UNITS)
    options = {"fusedActivationFunction": TANH, "timeMajor": True, "diagonalRecurrentTensors": True}
    streams_alike("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, **options)


def test_a_sequence_too_long_to_unroll():
    operands = lstm_operands(sequence(False, 300), "peephole")
    streams_alike("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, fusedActivationFunction=TANH)


@pytest.mark.parametrize("variant", ["plain", "coupled projection", "norm"])
def test_lstm_in_dynamic_range(variant):
    operands = lstm_operands(sequence(False), variant)
    streams_alike_in_dynamic_range("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, fusedActivationFunction=TANH)


@pytest.mark.parametrize(("major", "merge", "auxiliary"), [*BOTH_WAYS, (False, False, "backward")])
@pytest.mark.parametrize("variant", ["plain", "coupled peephole projection"])
def test_bidirectional_lstm(major, merge, auxiliary, variant):
    (forward, forward_state, _), (backward, backward_state, _) = lstm_parts(variant), lstm_parts(variant)
    more = [*gates(variant, UNITS, INPUTS), *gates(variant, UNITS, INPUTS)] if auxiliary == "joined" else [None] * 8
    operands = [sequence(major), *forward, *backward, *forward_state, *backward_state]
    operands += [auxiliary and sequence(major), *more]
    options = {"fusedActivationFunction": TANH, "timeMajor": major, "mergeOutputs": merge, "cellClip": 2.0}
    streams_alike("BIDIRECTIONAL_SEQUENCE_LSTM", operands, [float32] * (2 - merge), **options)


# LiteRT's integer peepholes take the projection's size for the cell's, and so are only right where those are equal.
@pytest.mark.parametrize("variant", [*VARIANTS[:-1], "coupled projection norm", "peephole square projection norm"])
@pytest.mark.parametrize("name", ["LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"])
@pytest.mark.parametrize(("cell_bits", "clips"), [(4, (0, 0)), (0, (0, 0)), (3, (0.4, 0.3)), (6, (100, 0))])
def test_integer_lstm_gives_the_same_bits(variant, name, cell_bits, clips):
    operands = lstm_operands(x((BATCH, INPUTS), low=-2, high=2) if name == "LSTM" else sequence(False), variant)
    unprojected, hidden = result(int8, 1 / 150, -9), result(int8, 1 / 100, 5)

    def store(indices, convert):
        for i in indices:
            operands[i] = operands[i] and convert(operands[i], i)

    operands[0] = quantized(operands[0], int8)
    store([*range(1, 9), 16], lambda tensor, _: symmetric(tensor))
    store([9, 10, 11, *range(20, 24)], lambda tensor, _: symmetric(tensor, dtype=int16))
    if "norm" in variant:
        store(range(12, 16), lambda tensor, i: stored_as(tensor, result(int32, operands[i + 8].scale / 1024)))
    else:
        store(range(12, 16), lambda tensor, i: bias_of(tensor, operands[0], operands[i - 11]))
    store([17], lambda tensor, _: bias_of(tensor, unprojected, operands[16]))
    operands[18:20] = (
        state(operands[18].data.shape[1], int8, hidden.scale, 5),
        state(UNITS, int16, 2.0 ** (cell_bits - 15)),
    )
    intermediates = [
        *(result(int16, scale) for scale in (2**-12, 3e-4, 0.01, 0.2)),
        unprojected if "projection" in variant else hidden,
    ]
    options = {"fusedActivationFunction": TANH, "cellClip": clips[0], "projClip": clips[1]}
    model = single(name, operands, hidden, intermediates=intermediates, **options)
    matches(model, some_runs(model, 50), steps=0)


@pytest.mark.parametrize("dtype", [float32, uint8])
def test_basic_lstm(dtype):
    operands = [x((BATCH, size), low=-1, high=1) for size in (INPUTS, UNITS, UNITS)]
    operands[2:2] = weights(4 * UNITS, INPUTS + UNITS), weights(4 * UNITS)
    out = [result(float32)] * 4
    if dtype == uint8:
        hidden, cell = result(uint8, 1 / 128, 128), result(int16, 2**-11)
        matrix = quantized(operands[2], uint8)
        elements = [hidden, hidden, matrix, result(int32, matrix.scale / 128), cell]
        operands = [stored_as(operand, element) for operand, element in zip(operands, elements, strict=True)]
        out = [hidden, cell, hidden, result(int16, 2**-12)]
    model = single("LSTM", operands, out, kernelType=1, fusedActivationFunction=TANH)
    del model.main.table.outputs[1 if dtype == uint8 else 2 :]  # LiteRT's int16 results are of coarse fixed-point sums.
    matches(model)


def svdf_operands(rank, memory=5):
    filters = UNITS * rank
    data = x((BATCH, INPUTS), low=-2, high=2)
    return [data, weights(filters, INPUTS), weights(filters, memory), weights(UNITS), state(filters * memory)]


@pytest.mark.parametrize("check", [streams_alike, streams_alike_in_dynamic_range])
@pytest.mark.parametrize(("rank", "activation"), [(1, 0), (2, RELU)])
def test_svdf(check, rank, activation):
    check("SVDF", svdf_operands(rank), rank=rank, fusedActivationFunction=activation)


@pytest.mark.parametrize("rank", [1, 2])
def test_integer_svdf(rank):
    data, features, times, bias, memory = svdf_operands(rank)
    memory, times = state(memory.data.shape[1], int16, 2**-11), symmetric(times, dtype=int16, greatest=512)
    bias = stored_as(bias, result(int32, memory.scale * times.scale))
    operands = [quantized(data, int8), symmetric(features), times, bias, memory]
    streams_alike("SVDF", operands, result(int8, 0.02, -128), rank=rank, fusedActivationFunction=RELU)


def test_reset_and_streams_start_afresh():
    model = single("RNN", [x((BATCH, INPUTS)), *rnn_weights()], fusedActivationFunction=TANH)
    session = dunnock.Session(bytes(model))
    first, second = (next(iter(session.run(model.main.feeds).values())) for _ in range(2))
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(*session.stream().run(model.main.feeds).values(), first)
    session.reset()
    np.testing.assert_array_equal(*session.run(model.main.feeds).values(), first)


def test_the_state_follows_the_batch_size():
    data, *rest = lstm_operands(sequence(False), "plain")
    data = given(data.data, shapeSignature=[-1, -1, INPUTS])
    wide = given(values((5, 3, INPUTS)))
    resized = [replace(o, data=np.zeros((5, UNITS), float32)) if o and o.role == "variable" else o for o in rest]
    model, saved_wide = (
        single("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, fusedActivationFunction=TANH)
        for operands in ([data, *rest], [wide, *resized])
    )
    peer = LiteRT(saved_wide)
    gives(model, [[wide.data]] * 2, [peer.run([wide.data]) for _ in range(2)])
