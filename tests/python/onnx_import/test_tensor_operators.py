"""Products, recurrent layers, packing and indexing, over more options than the standard's tests have."""

import numpy as np
import pytest

import dunnock
from contract import assert_close
from onnx_import.graphs import Stored, check, check_with_the_standard, integers, ints, normal, one_node, run


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("iji,jB", [(3, 4, 3), (4, 2)]),
        ("iii->i", [(3, 3, 3)]),
        ("a...b,c->c...", [(2, 3, 4, 5), (6,)]),
        ("ij,ij,ij->", [(2, 3), (2, 3), (2, 1)]),
        (",i->i", [(), (3,)]),
    ],
)
def test_einsum(equation, shapes):
    operands = [normal(*shape, seed=i) for i, shape in enumerate(shapes)]
    expected = np.einsum(equation, *operands)
    assert_close(run(*one_node("Einsum", operands, equation=equation))[0], expected)


@pytest.mark.parametrize("equation", ["ij,jk->iq", "ij->i", "ijk,jk", "i1,jk", "ij,jk->ii", "ii,jk"])
def test_a_wrong_einsum_is_refused(equation):
    with pytest.raises(dunnock.ModelError, match="Einsum"):
        run(*one_node("Einsum", [normal(2, 3), normal(3, 4)], equation=equation))


def test_determinants_that_need_pivoting_or_are_zero():
    x = normal(4, 5, 5)
    x[0, 0, 0] = 0
    x[1, :, 0] = 0
    check("Det", x)


GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [None, np.array([6, 2, 4], np.int32)], ids=["full", "ragged"])
@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("RNN", {}),
        ("RNN", {"activations": ["Relu"], "clip": 0.7}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.7}),
        ("GRU", {"activations": ["HardSigmoid", "Softsign"], "activation_alpha": [0.3], "activation_beta": [0.4]}),
        ("LSTM", {}),
        ("LSTM", {"input_forget": 1, "clip": 0.7}),
        ("LSTM", {"activations": ["Sigmoid", "LeakyRelu", "Elu"], "activation_alpha": [0.1, 0.5]}),
    ],
    ids=str,
)
def test_recurrent_layers(op, options, lengths, direction):
    count = 2 if direction == "bidirectional" else 1
    rows = GATES[op] * 5
    weights = [Stored(normal(count, *shape) / 2) for shape in [(rows, 4), (rows, 5), (2 * rows,)]]
    state = [normal(count, 3, 5)] + [normal(count, 3, 5, seed=1), Stored(normal(count, 15))] * (op == "LSTM")
    options = {name: value * count if isinstance(value, list) else value for name, value in options.items()}
    outputs = 3 if op == "LSTM" else 2
    check(
        op, normal(6, 3, 4), *weights, lengths, *state, hidden_size=5, direction=direction, outputs=outputs, **options
    )


def test_an_lstm_too_long_to_unroll():
    weights = [Stored(normal(2, 20, size) / 2) for size in (4, 5)]
    check("LSTM", normal(300, 2, 4), *weights, hidden_size=5, direction="bidirectional", outputs=3)


# The weights and bytes of a block, and where it keeps its float16 factors.
GGML_BLOCKS = {
    "q1_0": (128, 18, [0]),
    "q2_0": (64, 18, [0]),
    "q4_0": (32, 18, [0]),
    "q4_1": (32, 20, [0, 2]),
    "q5_0": (32, 22, [0]),
    "q5_1": (32, 24, [0, 2]),
    "q8_0": (32, 34, [0]),
    "q8_1": (32, 36, [0]),
    "q2_k": (256, 84, [80, 82]),
    "q3_k": (256, 110, [108]),
    "q4_k": (256, 144, [0, 2]),
    "q5_k": (256, 176, [0, 2]),
    "q6_k": (256, 210, [208]),
    "q8_k": (256, 292, [0, 2]),
    "iq4_nl": (32, 18, [0]),
    "iq4_xs": (256, 136, [0]),
    "tq1_0": (256, 54, [52]),
    "tq2_0": (256, 66, [64]),
    "mxfp4": (32, 17, [0]),
    "nvfp4": (64, 36, []),
}


@pytest.mark.parametrize("name", GGML_BLOCKS)
@pytest.mark.parametrize("wrap", [np.asarray, Stored], ids=["input", "stored"])
def test_ggml_blocks(name, wrap):
    weights, size, factors = GGML_BLOCKS[name]
    blocks = integers(np.uint8, 6, size)
    for at in factors:
        blocks[:, at : at + 2] = normal(6, 1, seed=at, dtype=np.float16).view(np.uint8)
        blocks[3, at : at + 2] = 0
    if name == "mxfp4":
        blocks[:, 0] = np.arange(125, 131)
    check_with_the_standard(
        "DequantizePacked", wrap(blocks.ravel()), opset=29, format=f"gguf:{name}", shape=[3, 2 * weights]
    )


def test_a_ggml_format_with_a_codebook_is_refused():
    with pytest.raises(dunnock.UnsupportedError, match="iq2_xxs"):
        run(*one_node("DequantizePacked", [np.zeros(66, np.uint8)], opset=29, format="gguf:iq2_xxs", shape=[256]))


@pytest.mark.parametrize("code", [*({"bits": bits} for bits in range(1, 9)), {"radix": 5, "group_size": 27}], ids=str)
@pytest.mark.parametrize("output_type", [2, 12], ids=["uint8", "uint32"])
def test_unpack_undoes_pack(code, output_type):
    codes = integers(np.uint8, 37, 3, high=code.get("radix", 2 ** code.get("bits", 0)) - 1)
    check_with_the_standard("Pack", codes, opset=29, axis=0, output_type=output_type, **code)
    (words,) = run(*one_node("Pack", [codes], opset=29, axis=0, output_type=output_type, **code))
    assert_close(run(*one_node("Unpack", [words, Stored(37, np.int64)], opset=29, axis=0, **code))[0], codes)


@pytest.mark.parametrize(
    ("start", "end", "step"), [(-100, -200, -1), (2**63 - 1, -(2**63), -2), (-(2**63), 2**63 - 1, 2**63 - 1), (3, 1, 1)]
)
@pytest.mark.parametrize("wrap", [np.asarray, Stored], ids=["input", "stored"])
def test_slices_with_extreme_bounds(start, end, step, wrap):
    check("Slice", normal(2, 7), wrap([start]), wrap([end]), ints(1), ints(step))


@pytest.mark.parametrize("center_point_box", [0, 1])
def test_non_max_suppression_with_batches_and_classes(center_point_box):
    boxes, scores = np.abs(normal(2, 40, 4)), normal(2, 3, 40)
    limits = [ints(2**62), np.array([0.3], np.float32), np.array([0.1], np.float32)]
    check("NonMaxSuppression", boxes, scores, *limits, center_point_box=center_point_box)


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_n_gram_counts(mode):
    pool = {"pool_int64s": [1, 3, 0, 1, 2, 2, 1, 0, 2], "ngram_counts": [0, 2, 6], "ngram_indexes": [4, 0, 1, 3, 2]}
    lengths = {"min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 2}
    x = integers(np.int64, 2, 30, low=0, high=3)
    check("TfIdfVectorizer", x, mode=mode, weights=[0.5, 1.5, 2.0, 3.0, 4.0], **pool, **lengths)


@pytest.mark.parametrize("op", ["Gather", "GatherElements"])
def test_an_index_out_of_range_fails_the_run(op):
    with pytest.raises(dunnock.RunError, match="5"):
        run(*one_node(op, [normal(3), np.array([0, 5])]))
