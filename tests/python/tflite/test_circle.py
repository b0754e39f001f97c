"""Circle's own operators against NumPy, and the numbers that mean other things there than in TFLite."""

import numpy as np
import pytest
from numpy import float32, int64

import dunnock

from .oracle import computes, gives, values, x
from .writer import RELU, constant, given, single, variable


def circle(name, operands, **options):
    return single(name, operands, circle=True, **options)


def sigmoid(v):
    return 1 / (1 + np.exp(-v))


def rotated(v, cos, sin):
    first, second = np.split(v, 2, -1)
    return v * cos + np.concatenate([-second, first], -1) * sin


@pytest.mark.parametrize(("shape", "axes", "along"), [((2, 4, 5, 3), (1, 2), (3,)), ((2, 3, 9), (2,), (3, 1))])
def test_instance_norm(shape, axes, along):
    data, scale, shift = x(shape), values(3), values(3)
    centred = data.data - data.data.mean(axes, keepdims=True)
    expected = centred / np.sqrt(data.data.var(axes, keepdims=True) + 0.1) * scale.reshape(along) + shift.reshape(along)
    computes(circle("INSTANCE_NORM", [data, scale, shift], epsilon=0.1, fusedActivationFunction=RELU), expected.clip(0))


def test_rms_norm():
    data, scale = x((2, 3, 8)), values(8)
    expected = data.data / np.sqrt((data.data**2).mean(-1, keepdims=True) + 0.1) * scale
    computes(circle("RMS_NORM", [data, scale], epsilon=0.1), expected)


def test_rope_pairs_halves_or_neighbours():
    data, sin, cos = x((2, 3, 4, 6)), values((1, 1, 4, 6)), values((1, 1, 4, 6))
    computes(circle("ROPE", [data, sin, cos], mode=0), rotated(data.data, cos, sin))
    partners = np.stack([-data.data[..., 1::2], data.data[..., ::2]], -1).reshape(data.data.shape)
    computes(circle("ROPE", [data, sin, cos], mode=1), data.data * cos + partners * sin)


@pytest.mark.parametrize("return_sequences", [False, True])
def test_gru(return_sequences):
    data, hidden = x((5, 1, 3)), values((1, 4), low=-1, high=1)
    parameters = [values(shape, low=-1, high=1) for shape in ((12, 4), 12, (12, 3), 12)]
    model = circle("GRU", [data, *parameters, hidden], returnSequences=return_sequences)
    outputs = []
    for step in data.data:
        recurrent = np.split(hidden @ parameters[0].T + parameters[1], 3, 1)
        direct = np.split(step @ parameters[2].T + parameters[3], 3, 1)
        update, reset = sigmoid(recurrent[0] + direct[0]), sigmoid(recurrent[1] + direct[1])
        hidden = update * hidden + (1 - update) * np.tanh(reset * recurrent[2] + direct[2])
        outputs.append(hidden)
    computes(model, np.stack(outputs if return_sequences else outputs[-1:]))


@pytest.mark.parametrize("cache_role", [variable, given])
def test_attention_decodes_one_token_after_another(cache_role):
    """Caches that are variables fill up by themselves. Those that are inputs can be asked for as outputs."""
    heads, depth, positions = 2, 4, 6
    weights = [values((8, 8), low=-0.5, high=0.5) for _ in range(4)]
    keys, stored = np.zeros((2, 1, positions, heads, depth), float32)
    tables = [x((1, 1, depth)), x((1, 1, depth)), x((1, 1, 1, positions))]
    caches = [cache_role(keys, name="keys"), cache_role(stored, name="values")]
    model = circle("ATTENTION", [x((1, 1, 8)), *weights, *tables, *caches, given(np.zeros(1, int64))])

    runs, expected = [], []
    for position in range(4):
        token, (cos, sin) = values((1, 1, 8)), values((2, 1, 1, depth), low=-1, high=1)
        mask = np.where(np.arange(positions) > position, -np.inf, 0).astype(float32).reshape(1, 1, 1, -1)
        before = [keys.copy(), stored.copy()] if cache_role is given else []
        runs.append([token, cos, sin, mask, *before, np.array([position], int64)])
        query, key, stored[0, position] = ((token @ matrix.T).reshape(heads, depth) for matrix in weights[:3])
        keys[0, position] = rotated(key, cos[0], sin[0])
        powers = np.exp(np.einsum("hd,phd->hp", rotated(query, cos[0], sin[0]), keys[0]) / 2 + mask[0, 0])
        mixed = np.einsum("hp,phd->hd", powers / powers.sum(1, keepdims=True), stored[0])
        expected.append([mixed.reshape(1, 1, 8) @ weights[3].T, keys.copy(), stored.copy()])
    gives(model, runs, expected, outputs=[int(model.main.table.outputs[0]), "keys", "values"])


def test_weights_in_tiles_of_16_rows():
    data, weights = x((2, 5)), values((32, 5))
    tiles = weights.reshape(2, 16, 5).swapaxes(1, 2).reshape(32, 5)
    computes(circle("FULLY_CONNECTED", [data, tiles, None], weightsFormat=127), data.data @ weights.T)


def test_a_negative_code_counts_even_where_the_wide_field_is_zero():
    data = x((2, 4))
    model = circle("RMS_NORM", [data, [1.0]], epsilon=0.0)
    model.root.operatorCodes[0].builtinCode = 0
    assert dunnock.Session(bytes(model)).format == "circle"
    computes(model, data.data / np.sqrt((data.data**2).mean(-1, keepdims=True)))


def test_codes_above_127_are_in_the_wide_field():
    data = x(5)
    computes(circle("CUMSUM", [data, 0]), data.data.cumsum())


def test_circle_operators_do_not_exist_in_tflite():
    model = circle("RMS_NORM", [x(4), [1.0]])
    model.circle = False
    with pytest.raises(dunnock.UnsupportedError, match="builtin operator -6"):
        dunnock.Session(bytes(model))


@pytest.mark.parametrize("name", ["RUN_MODEL", "BCQ_GATHER", "BCQ_FULLY_CONNECTED"])
def test_refused_operators(name):
    with pytest.raises(dunnock.UnsupportedError, match=name):
        dunnock.Session(bytes(circle(name, [x(4)])))


def test_field_10_of_a_tensor_is_its_compression():
    with pytest.raises(dunnock.UnsupportedError, match="compressed"):
        dunnock.Session(bytes(circle("ADD", [x(4), constant(values(4), externalBuffer=1)])))


def test_field_5_of_a_subgraph_is_a_data_format_only_in_circle():
    data = x(4)
    model = single("NEG", [data])
    model.main.table.debugMetadataIndex = 1
    computes(model, -data.data)
    model.circle = True
    with pytest.raises(dunnock.UnsupportedError, match="channels-first"):
        dunnock.Session(bytes(model))
