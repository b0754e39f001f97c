"""Operators that take positions from data or give them, against LiteRT's reference kernels."""

import numpy as np
import pytest
from numpy import bool_, float32, int8, int16, int32, int64, uint8

import dunnock

from .oracle import agree, matches, quantized, symmetric, values, x
from .writer import constant, given, single


@pytest.mark.parametrize("dtype", [float32, int8, uint8, int16, int32, int64, bool_])
@pytest.mark.parametrize("index", [int16, int32, int64])
def test_gathers_of_each_type(dtype, index):
    agree("GATHER", [x((3, 4, 5), dtype), x((2, 3), index, 0, 4)], axis=1)
    agree("GATHER_ND", [x((3, 4, 5), dtype), x((2, 3, 2), index, 0, 3)])


@pytest.mark.parametrize("role", [constant, given])
@pytest.mark.parametrize(
    ("indices", "axis", "batch_dims"),
    [((), 0, 0), ((), -1, 0), ((1,), 1, 0), ((3, 2), 1, 1), ((3,), 2, 1), ((3, 4, 2), 2, 2), ((3, 4, 2), -1, -1)],
)
def test_gather(role, indices, axis, batch_dims):
    agree(
        "GATHER", [quantized(x((3, 4, 5)), int8), role(values(indices, int32, 0, 3))], axis=axis, batchDims=batch_dims
    )


@pytest.mark.parametrize("indices", [(1,), (3,), (4, 1), (2, 2, 3)])
def test_gather_nd(indices):
    agree("GATHER_ND", [x((3, 4, 5)), x(indices, int32, 0, 3)])


@pytest.mark.parametrize("name", ["GATHER", "GATHER_ND"])
@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_an_index_out_of_range_fails_the_run(name, backend):
    model = single(name, [x((3, 2)), given([[3]])])
    with pytest.raises(dunnock.Error, match="out of range"):
        dunnock.Session(bytes(model), backends=[backend]).run(model.main.feeds)


@pytest.mark.parametrize("store", [lambda w: w, symmetric, lambda w: symmetric(w, 0)], ids=["float", "int8", "by row"])
def test_embedding_lookup(store):
    agree("EMBEDDING_LOOKUP", [x(7, int32, 0, 50), store(constant(values((50, 12))))], float32)


@pytest.mark.parametrize("dtype", [float32, int8, uint8, int32, int64, bool_])
def test_scatter_nd_adds_repeats(dtype):
    agree("SCATTER_ND", [given([[1], [3], [1]]), x((3, 2), dtype), [4, 2]], dtype)
    agree("SCATTER_ND", [x((2, 3, 2), int32, 0, 3), x((2, 3), dtype), given([3, 4])], dtype)


@pytest.mark.parametrize("dtype", [float32, int8, int32, int64])
def test_sparse_to_dense(dtype):
    default = np.array(7, dtype)
    agree("SPARSE_TO_DENSE", [given(2), [5], x((), dtype), default], dtype)
    agree("SPARSE_TO_DENSE", [given([0, 2, 3]), [5], x((), dtype), default], dtype)
    agree("SPARSE_TO_DENSE", [given([[0, 1], [2, 0]]), given([3, 2]), x(2, dtype), default], dtype)


@pytest.mark.parametrize("dtype", [float32, int32])
def test_segment_sum(dtype):
    agree("SEGMENT_SUM", [x((5, 3), dtype), given([0, 0, 1, 2, 2])])


@pytest.mark.parametrize("kind", ["SUM", "PROD", "MAX", "MIN"])
@pytest.mark.parametrize("dtype", [float32, int32])
def test_unsorted_segments(kind, dtype):
    agree(f"UNSORTED_SEGMENT_{kind}", [x((6, 3), dtype), given([2, 0, -1, 2, 1, 0]), 3])
    agree(f"UNSORTED_SEGMENT_{kind}", [x((2, 2, 3), dtype), given([[0, 3], [3, 0]]), given([5])])


@pytest.mark.parametrize("dtype", [float32, int8, uint8, int32, int64])
@pytest.mark.parametrize("k", [1, 4, 9])
def test_top_k_gives_ties_to_the_lower_index(dtype, k):
    agree("TOPK_V2", [x((2, 3, 9), dtype), k], [dtype, int32])


def test_quantized_top_k_with_k_from_the_run():
    data = quantized(x(40), int8)
    agree("TOPK_V2", [data, given(3)], [data.like(), int16])


@pytest.mark.parametrize("dtype", [float32, int8, int32, int64])
@pytest.mark.parametrize(("index", "code"), [(int32, 2), (int64, 4)])
def test_unique(dtype, index, code):
    runs = [[values(12, int32, -high, high).astype(dtype)] for high in (4, 1, 100, 4)] + [[np.ones(12, dtype)]]
    matches(single("UNIQUE", [x(12, dtype)], [dtype, index], idxOutType=code), runs)


@pytest.mark.parametrize("dtype", [bool_, float32, int32, int8])
@pytest.mark.parametrize("shape", [(7,), (2, 3, 4)])
def test_where(dtype, shape):
    runs = [[(values(shape, bool_) * values(shape, dtype)).astype(dtype)] for _ in range(3)] + [
        [np.zeros(shape, dtype)]
    ]
    matches(single("WHERE", [x(shape, dtype)], int64), runs)


@pytest.mark.parametrize("dtype", [float32, int32, int64, int8, bool_])
@pytest.mark.parametrize("axis", [-1, 0, 1])
def test_one_hot(dtype, axis):
    agree("ONE_HOT", [x((3, 5), int32, -1, 6), 4, np.array(5, dtype), np.array(0, dtype)], dtype, axis=axis)


@pytest.mark.parametrize("dtype", [float32, int32, int8])
def test_diagonals(dtype):
    agree("MATRIX_DIAG", [x((2, 3), dtype)])
    for shape in [(2, 3, 3), (2, 3, 5), (2, 5, 3)]:
        agree("MATRIX_SET_DIAG", [x(shape, dtype), x((2, 3), dtype)])
