"""The com.microsoft operators of optimized BERT and GPT-2 models."""

import numpy as np
import pytest

from onnx_import.graphs import MICROSOFT, Stored, assert_agrees, check, integers, make_model, node, normal

X = normal(2, 5, 8)
SCALE, SHIFT = Stored(normal(8)), Stored(normal(8, seed=1))
TOKENS, SEGMENTS = integers(np.int32, 2, 5, low=0, high=9), integers(np.int32, 2, 5, low=0, high=1)
MASK = np.int32([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])
MASKS = {
    "none": None,
    "ends": np.int32([5, 3]),
    "ends and starts": np.int32([5, 3, 2, 0]),
    "keys": MASK,
    "queries and keys": (np.eye(5) + (normal(2, 5, 5) > 0) > 0).astype(np.int32),
}


@pytest.mark.parametrize(
    ("op", "operands"), [("Gelu", []), ("BiasGelu", [SHIFT]), ("FastGelu", []), ("FastGelu", [SHIFT])]
)
def test_gelus(op, operands):
    check(op, X, *operands, domain=MICROSOFT)


def test_skip_layer_norm_also_gives_its_sum():
    constants = {"scale": SCALE.values, "shift": SHIFT.values, "bias": normal(8, seed=2)}
    feeds = {"x": X, "skip": normal(5, 8)}
    fused = node("SkipLayerNormalization", [*feeds, *constants], ["y", "", "", "sum"], domain=MICROSOFT)
    assert_agrees(make_model([fused], feeds, ["y", "sum"], constants), feeds)


@pytest.mark.parametrize("with_options", [False, True])
def test_embeddings(with_options):
    words, positions, segments = (Stored(normal(rows, 8)) for rows in (10, 7, 2))
    if with_options:
        operands = [SEGMENTS, words, positions, segments, SCALE, SHIFT, MASK, TOKENS % 7]
    else:
        operands = [None, words, positions, None, SCALE, SHIFT]
    check("EmbedLayerNormalization", TOKENS, *operands, outputs=2, domain=MICROSOFT)


def test_quantized_embeddings():
    tables = [
        Stored(integers(np.uint8, *shape, seed=i)) for i, shape in enumerate([(10, 8), (7, 8), (2, 8), (8,), (8,)])
    ]
    scales = [Stored(0.01 * i, np.float32) for i in range(1, 6)]
    zeros = [Stored(120 + i, np.uint8) for i in range(5)]
    check("QEmbedLayerNormalization", TOKENS, SEGMENTS, *tables, MASK, *scales, *zeros, outputs=2, domain=MICROSOFT)


@pytest.mark.parametrize("mask", MASKS)
def test_attention(mask):
    operands = [X, Stored(normal(8, 22) / 3), Stored(normal(22)), MASKS[mask], None, normal(2, 2, 5, 5)]
    check("Attention", *operands, num_heads=2, qkv_hidden_sizes=[8, 8, 6], domain=MICROSOFT)


@pytest.mark.parametrize("columns", [(), (24,)], ids=["per tensor", "per column"])
def test_quantized_causal_attention_with_a_cache(columns):
    weights = Stored(integers(np.int8, 8, 24, low=-63, high=63))
    scales = [np.float32(0.02), Stored(np.abs(normal(*columns)) / 100)]
    zeros = [np.uint8(125), Stored(np.zeros(columns), np.int8)]
    operands = [integers(np.uint8, 2, 5, 8), weights, Stored(normal(24)), *scales, np.int32([8, 6]), *zeros]
    check("QAttention", *operands, normal(2, 2, 2, 3, 4), num_heads=2, unidirectional=1, outputs=2, domain=MICROSOFT)
