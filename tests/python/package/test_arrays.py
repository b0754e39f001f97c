"""Arrays on their way into and out of a run."""

import array
import gc
import sys
from types import MappingProxyType

import ml_dtypes
import numpy as np
import pytest

import dunnock
from contract import assert_close

X = np.arange(12, dtype=np.float32).reshape(3, 4)
Y = np.float32(10)


@pytest.fixture(scope="module")
def session():
    b = dunnock.Builder()
    x, y = b.input("x", "float32", ("rows", 4)), b.input("y", "float32", ())
    b.output("sum", x + y)
    b.output("same", x)
    return dunnock.Session(b)


def identity(dtype, shape):
    b = dunnock.Builder()
    b.output("y", b.input("x", dtype, shape))
    return dunnock.Session(b)


def misaligned(values):
    view = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    view[...] = values
    return view


def read_only(values):
    return np.frombuffer(values.tobytes(), values.dtype).reshape(values.shape)


class OnlyDLPack:
    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


LAYOUTS = {
    "dense": np.copy,
    "strided": lambda values: np.repeat(values, 2, axis=1)[:, ::2],
    "reversed": lambda values: values[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "byte_swapped": lambda values: values.astype(">f4"),
    "misaligned": misaligned,
}


@pytest.mark.parametrize("form", [*LAYOUTS.values(), read_only, np.ndarray.tolist, memoryview, OnlyDLPack])
def test_reads_any_layout(session, form):
    assert_close(session.run([form(X), Y])["sum"], X + 10)


@pytest.mark.parametrize("scalar", [Y, np.array(Y), 10.0, 10])
def test_reads_scalars(session, scalar):
    assert_close(session.run({"y": scalar, "x": X})["sum"], X + 10)


def test_reads_other_containers(session):
    assert_close(session.run((np.broadcast_to(X[0], (3, 4)), Y))["same"], np.tile(X[0], (3, 1)))
    assert_close(session.run(MappingProxyType({"x": X, "y": Y}))["same"], X)
    assert_close(identity("int16", (2,)).run([array.array("h", [1, 2])])["y"], np.int16([1, 2]))


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?", "c8", "q", ml_dtypes.bfloat16]
)
def test_every_type_goes_through(dtype):
    model = identity(dtype, (3, 4))
    assert model.inputs[0].dtype == dtype
    assert_close(model.run(X.astype(dtype))["y"], X.astype(dtype), bound=0)


def test_an_open_dimension_keeps_its_name_and_takes_any_size(session):
    assert [info.shape for info in session.inputs] == [("rows", 4), ()]
    for rows in (2, 0, 3):
        assert_close(session.run([X[:rows], Y])["sum"], X[:rows] + 10)


def test_results_are_the_callers(session):
    x = X.copy()
    first = session.run([x, Y])
    assert list(first) == ["sum", "same"]
    x[...] = 0
    session.run([x, Y])["sum"][...] = -1
    np.testing.assert_equal(first, {"sum": X + 10, "same": X})
    kept = identity("f4", (3, 4)).run(X)["y"]
    gc.collect()
    assert_close(kept, X)


@pytest.mark.parametrize("form", LAYOUTS.values(), ids=LAYOUTS)
def test_writes_into_any_layout(session, form):
    buffer = form(np.zeros_like(X))
    results = session.run([X, Y], outputs={"sum": buffer})
    assert results["sum"] is buffer
    np.testing.assert_equal(results, {"sum": X + 10, "same": X})


def test_a_buffer_may_overlap_an_input(session):
    memory = np.arange(16, dtype=np.float32).reshape(4, 4)
    np.testing.assert_equal(session.run([memory[:3], Y], [memory[1:], None]), {"sum": X + 10, "same": X})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([X.astype(np.float64), Y], "'x'.*float64"),
        ([X, np.float64(1)], "'y'.*float64"),
        ([X.T, Y], r"'x'.*\[4, 3\]"),
        ([X[0], Y], "'x'"),
        ([X], "got 1 input, but the model has 2"),
        (X, "got 1 input"),
        ({"x": X}, "'y' is missing"),
        ({"x": X, "y": Y, "z": Y}, "no input 'z'.*'x', 'y'"),
        ({"X": X, "y": Y}, "no input 'X'"),
        ([X, None], "'y' is None"),
        ([X, "ten"], "'y' has type <U3"),
        ([X.astype(object), Y], "'x' has type object"),
        ([[[1, 2], [3]], Y], "'x' cannot be read"),
        ([np.zeros([1] * 13, np.float32), Y], "13 dimensions"),
    ],
)
def test_refuses_wrong_inputs(session, inputs, message):
    with pytest.raises(dunnock.InputError, match=message):
        session.run(inputs)


@pytest.mark.parametrize("numbers", [[1.5], [300], [-1]])
def test_python_numbers_must_fit_an_integer_input(numbers):
    model = identity("uint8", (1,))
    assert_close(model.run([[255]])["y"], np.uint8([255]))
    with pytest.raises(dunnock.InputError, match="'x'"):
        model.run([numbers])


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"sum": read_only(X)}, "'sum' is read-only"),
        ({"sum": X.tolist()}, "'sum' must be a NumPy array or have DLPack"),
        ({"sum": X[:2].copy()}, "'sum'"),
        ({"sum": X.astype(np.int32)}, "'sum'"),
        ({"total": X.copy()}, "no output 'total'"),
        ([X.copy()], "got 1 output"),
    ],
)
def test_refuses_wrong_buffers(session, outputs, message):
    with pytest.raises(dunnock.InputError, match=message):
        session.run([X, Y], outputs)


def test_holds_no_references(session):
    x, buffer = X.copy(), X.copy()
    before = sys.getrefcount(x), sys.getrefcount(buffer)
    session.run([x, Y], {"sum": buffer})
    session.run({"x": x.T.copy().T, "y": 1})
    with pytest.raises(dunnock.InputError):
        session.run([x, x], {"sum": buffer})
    assert (sys.getrefcount(x), sys.getrefcount(buffer)) == before


@pytest.mark.parametrize("columns", [slice(4), slice(0, 8, 2)], ids=["dense", "strided"])
def test_writes_through_dlpack(session, columns):
    memory = np.zeros((3, columns.stop), np.float32)
    buffer = OnlyDLPack(memory[:, columns])
    assert session.run([X, Y], {"sum": buffer})["sum"] is buffer
    assert_close(memory[:, columns], X + Y)


def test_results_go_out_through_dlpack_without_a_copy(session):
    result = session.run([X, Y])["sum"]
    assert np.shares_memory(np.from_dlpack(OnlyDLPack(result)), result)
