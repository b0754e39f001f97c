"""Weights that are packed, sparse, quantized in blocks, or stored after the flatbuffer."""

import ml_dtypes
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from circle_schema import circle
from numpy import float16, float32, int8, int32, uint8

import dunnock

from .oracle import XNNPACK, LiteRT, bias_of, computes, covering, matches, quantized, symmetric, values, x
from .products import agree_in_dynamic_range
from .writer import SAME, Model, constant, packed, result, single, table

TYPES, CIRCLE_TYPES = schema.TensorType, circle.TensorType.TensorType


@pytest.mark.parametrize("axis", [None, 0])
def test_int4_weights_in_dynamic_range(axis):
    data, weights = x((3, 32)), symmetric(constant(values((8, 32))), axis, greatest=7)
    operands = [data, packed(weights, TYPES.INT4), None]
    agree_in_dynamic_range("FULLY_CONNECTED", operands, [data, weights.real(), None])


def test_int4_weights_of_an_integer_convolution():
    data, weights = quantized(x((1, 4, 4, 3)), int8), symmetric(constant(values((5, 3, 3, 3))), 0, greatest=7)
    operands = [data, packed(weights, TYPES.INT4), bias_of(constant(values(5)), data, weights)]
    matches(single("CONV_2D", operands, covering([-70, 70], int8), padding=SAME, strideH=1, strideW=1))


@pytest.mark.parametrize(
    ("storage", "bits", "dtype", "is_circle"),
    [
        (TYPES.INT4, 4, int8, False),
        (TYPES.INT2, 2, int8, False),
        (TYPES.UINT4, 4, uint8, False),
        (CIRCLE_TYPES.UINT4, 4, uint8, True),
    ],
)
def test_narrow_embeddings(storage, bits, dtype, is_circle):
    low = -(2 ** (bits - 1)) if dtype == int8 else 0
    rows = constant(values((5, 7), dtype, low, low + 2**bits), values(5, low=0.1), 1)
    indices = x(9, int32, 0, 5)
    computes(single("GATHER", [packed(rows, storage, bits), indices], circle=is_circle), rows.real()[indices.data])


def in_blocks(is_circle, tag, with_zero_points=False):
    """A product with int4 weights in blocks of 32, and what it should give."""
    model, data, steps = Model(is_circle), x((3, 64)), values((8, 64), int8, -8, 8)
    scales, zero_points = values((8, 2), float16, 0.1, 1), values((8, 2), int32, -2, 3) * with_zero_points
    blocks = table(
        schema.BlockwiseQuantizationT,
        scales=model.main.add(scales),
        zeroPoints=model.main.add(zero_points if with_zero_points else None),
        blockSize=32,
    )
    scheme = table(schema.QuantizationParametersT, detailsType=tag, details=blocks)
    weights = packed(constant(steps, quantization=scheme), TYPES.INT4)
    model.main.returns(model.main.op("FULLY_CONNECTED", [data, weights, None], result(float32, shape=[3, 8])))
    return model, data.data @ ((steps - zero_points.repeat(32, 1)) * scales.repeat(32, 1)).astype(float32).T


def test_blocks_are_as_near_the_truth_as_litert_is():
    model, exact = in_blocks(False, 2)
    distance = np.linalg.norm(LiteRT(model, XNNPACK).run(model.main.feeds)[0] - exact) / np.linalg.norm(exact)
    assert distance < 0.02
    computes(model, exact, bound=2 * distance)


@pytest.mark.parametrize(("is_circle", "tag"), [(False, 2), (True, 3)])
def test_each_format_has_its_own_tag_for_blocks(is_circle, tag):
    computes(*in_blocks(is_circle, tag, with_zero_points=True), bound=0.01)
    with pytest.raises(dunnock.UnsupportedError, match="quantization scheme"):
        dunnock.Session(bytes(in_blocks(not is_circle, tag)[0]))


@pytest.mark.parametrize("kind", ["Q4_0", "Q4_1", "Q8_0"])
@pytest.mark.parametrize("least_scale", [-1, 0])
def test_ggml_blocks(kind, least_scale):
    scales, offsets = values((12, 1), float16, least_scale, 1), values((12, 1), float16)
    scales[3] = 0
    if kind == "Q8_0":
        steps = values((12, 32), int8, -127, 128)
        steps[:, 0] = -128
        parts, reals = [scales, steps], scales.astype(float32) * steps
    else:
        steps = values((12, 32), uint8, 0, 16)
        parts = [scales, *([offsets] if kind == "Q4_1" else []), steps[:, :16] | steps[:, 16:] << 4]
        reals = scales.astype(float32) * (steps - 8.0 * (kind == "Q4_0")) + offsets * (kind == "Q4_1")
    blocks = np.concatenate([part.view(uint8) for part in parts], 1)
    weights = constant(blocks, type=getattr(CIRCLE_TYPES, f"GGML_{kind}"), shape=[6, 64])
    reals, data, rows = reals.astype(float32).reshape(6, 64), x((2, 64)), x(4, int32, 0, 6)
    computes(single("GATHER", [weights, rows], circle=True), reals[rows.data])
    computes(single("FULLY_CONNECTED", [data, weights, None], circle=True), data.data @ reals.T, bound=0.01)


def sparse(matrix, block, index_type):
    """A matrix as compressed rows of blocks."""
    rows, columns = matrix.shape[0] // block[0], matrix.shape[1] // block[1]
    tiles = matrix.reshape(rows, block[0], columns, block[1]).swapaxes(1, 2)
    kept = tiles.any((2, 3))
    kind = {int32: schema.Int32VectorT, np.uint16: schema.Uint16VectorT, uint8: schema.Uint8VectorT}[index_type]
    tag = getattr(schema.SparseIndexVector, kind.__name__[:-1])
    compressed = table(
        schema.DimensionMetadataT,
        format=1,
        arraySegmentsType=tag,
        arraySegments=table(kind, values=np.append(0, kept.sum(1).cumsum()).astype(index_type)),
        arrayIndicesType=tag,
        arrayIndices=table(kind, values=kept.nonzero()[1].astype(index_type)),
    )
    blocked = [axis for axis in (0, 1) if block[axis] > 1]
    dense = [table(schema.DimensionMetadataT, denseSize=size) for size in (rows, *(block[axis] for axis in blocked))]
    layout = table(
        schema.SparsityParametersT,
        traversalOrder=list(range(2 + len(blocked))),
        blockMap=blocked,
        dimMetadata=[dense[0], compressed, *dense[1:]],
    )
    return constant(tiles[kept].ravel(), shape=matrix.shape, sparsity=layout)


def mostly_zeros(dtype, block):
    return values((6, 8), dtype) * np.kron(values((6 // block[0], 8 // block[1]), bool), np.ones(block, dtype))


@pytest.mark.parametrize("dtype", [float32, float16, int8])
@pytest.mark.parametrize(("block", "index_type"), [((1, 1), int32), ((1, 4), uint8), ((2, 2), np.uint16)])
def test_densify(dtype, block, index_type):
    matrix = mostly_zeros(dtype, block)
    model = single("DENSIFY", [sparse(matrix, block, index_type)], dtype)
    computes(model, matrix)
    matches(model)


def test_fully_connected_takes_sparse_weights_directly():
    data, matrix = x((2, 8)), mostly_zeros(float32, (1, 4))
    computes(single("FULLY_CONNECTED", [data, sparse(matrix, (1, 4), int32), None]), data.data @ matrix.T)


def test_sparse_indices_out_of_range_are_refused():
    weights = sparse(mostly_zeros(float32, (1, 1)), (1, 1), int32)
    weights.fields["sparsity"].dimMetadata[1].arrayIndices.values[0] = 8
    with pytest.raises(dunnock.ModelError, match="sparse indices"):
        dunnock.Session(bytes(single("DENSIFY", [weights])))


def test_bfloat16_weights():
    weights = values(9, ml_dtypes.bfloat16)
    computes(single("CAST", [weights], float32), weights.astype(float32))


def test_a_channel_may_have_a_scale_of_zero():
    weights = constant(np.array([[1, 2], [0, 0]], int8), [0.5, 0])
    computes(single("DEQUANTIZE", [weights]), np.array([[0.5, 1], [0, 0]], float32))


@pytest.mark.parametrize("position", [4096, 4097])
def test_buffers_after_the_flatbuffer(position):
    data, weights = x(300), values(300)
    model = single("ADD", [data, weights])
    model.root.buffers[1] = table(schema.BufferT, offset=position, size=weights.nbytes)
    whole = bytes(model).ljust(position, b"\0") + weights.tobytes()
    (actual,) = dunnock.Session(whole).run([data.data]).values()
    np.testing.assert_array_equal(actual, data.data + weights)
    with pytest.raises(dunnock.ModelError, match="cut short"):
        dunnock.Session(whole[:-1])
