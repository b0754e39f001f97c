"""The compute library, against NumPy."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product
from math import erf

import numpy as np
import pytest
from numpy import float16, float32, int8, int16, int32, uint8

import dunnock
from contract import FLOAT16_BOUND, assert_close, assert_within_steps

BACKENDS = ["cpu", "opencl", "reference"]
ACTIVATIONS = {
    None: lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "tanh": np.tanh,
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
    "hard_swish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "gelu": lambda x: x * (1 + np.vectorize(erf)(x / np.sqrt(2))) / 2,
}
GAP = 77


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


def numbers(rng, shape, dtype=float32):
    if np.dtype(dtype).kind == "f":
        return rng.uniform(-1, 1, shape).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(max(limits.min, -2000), min(limits.max, 2000), shape, dtype, endpoint=True)


def with_gaps(array, gaps):
    """The same numbers as a view of a larger array, and that array."""
    whole = np.full(np.add(array.shape, gaps), GAP, array.dtype)
    view = whole[tuple(map(slice, array.shape))]
    view[...] = array
    return view, whole


def assert_gaps_untouched(view, whole):
    view[...] = GAP
    assert (whole == GAP).all()


class Problem:
    """A random product, with any options and any layout."""

    def __init__(self, seed, a_type, b_type, dtype):
        self.rng = rng = np.random.default_rng(seed)
        planes, rows, k, n = (int(rng.choice(x)) for x in ([1, 2, 3, 6], [1, 2, 5, 12], [1, 4, 7, 33], [1, 3, 16, 70]))
        m, raw, self.dtype = planes * rows, dtype == int32, dtype
        batch = [(), (), (2,), (2, 3)][rng.integers(4)]
        a_batch, b_batch = (tuple(x if self.chance(0.7) else 1 for x in batch) for _ in range(2))
        a, b = numbers(rng, (*a_batch, m, k), a_type), numbers(rng, (*b_batch[rng.integers(3) :], k, n), b_type)
        self.options = options = {
            "alpha": rng.choice([1, 1, -2 if raw else 0.5]),
            "activation": rng.choice(list(ACTIVATIONS)[: 3 if raw else None]),
            "transpose_a": self.chance(0.3),
            "transpose_b": self.chance(),
            "input_3d": self.chance(),
            "output_planes": int(rng.choice([x for x in range(1, m + 1) if m % x == 0])) * self.chance(),
            "dtype": dtype,
        }
        real_a, a_scale = self.quantize("a", a, ())
        real_b, b_scale = self.quantize("b", b, n if self.chance() else ())
        y = options["alpha"] * (real_a @ real_b)
        if options["output_planes"]:
            y = y.reshape(*y.shape[:-2], options["output_planes"], -1, n)
        self.bias = self.c = None
        if self.chance():
            self.bias = self.spread(numbers(rng, n, float32 if a_type == float32 else int32))
            y = y + self.bias * (1 if a_type == float32 else a_scale * b_scale)
        if self.quantized:
            options |= {"out_scale": 40 / np.iinfo(dtype).max, "out_zero_point": 5}
        if self.chance():
            self.c = self.spread(numbers(rng, y.shape[rng.integers(2) :], dtype))
            options["beta"] = rng.choice([1, 3])
            y = y + options["beta"] * (self.c - float(options.get("out_zero_point", 0))) * options.get("out_scale", 1)
        self.real = ACTIVATIONS[options["activation"]](y)

        a = a.swapaxes(-1, -2) if options["transpose_a"] else a
        if options["input_3d"]:
            a = a.reshape(*a_batch, *((k, planes, rows) if options["transpose_a"] else (planes, rows, k)))
        self.a, self.b = self.spread(a), self.spread(b.swapaxes(-1, -2) if options["transpose_b"] else b)

    @property
    def quantized(self):
        return self.dtype not in (float32, int32)

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def spread(self, array):
        return with_gaps(array, self.rng.integers(0, 3, array.ndim) * self.chance(0.7))[0]

    def quantize(self, name, stored, channels):
        if stored.dtype == float32:
            return stored.astype(np.float64), 1
        zero_point = self.options[f"{name}_zero_point"] = self.rng.integers(0, 100, channels)[()]
        scale = 1
        if self.dtype != int32:
            reach = 2000 if stored.dtype == int16 else 128
            scale = self.options[f"{name}_scale"] = (self.rng.uniform(0.5, 1, channels) / reach).astype(float32)[()]
        return (stored.astype(np.float64) - zero_point) * scale, scale

    def check(self, result):
        if not self.quantized:
            return assert_close(result, self.real.astype(self.dtype))
        steps = np.rint(self.real / self.options["out_scale"]) + self.options["out_zero_point"]
        limits = np.iinfo(self.dtype)
        return assert_within_steps(result, steps.clip(limits.min, limits.max).astype(self.dtype))


FORMATS = [
    (float32, float32, float32),
    (float32, int8, float32),
    (int8, int8, int32),
    (uint8, uint8, int32),
    (uint8, int8, float32),
    (int8, int8, int8),
    (uint8, uint8, uint8),
    (int16, int8, int16),
]


@pytest.mark.parametrize("types", FORMATS, ids=lambda types: "-".join(x.__name__ for x in types))
def test_any_options_and_layouts(backend, types):
    for seed in range(2 if backend == "opencl" else 60):  # there, each is a build
        p = Problem(seed, *types)
        options = p.options | {"backend": backend, "threads": 1 + seed % 2}
        p.check(dunnock.gemm(p.a, p.b, p.bias, p.c, **options))
        out, whole = with_gaps(np.zeros(p.real.shape, p.dtype), p.rng.integers(0, 3, p.real.ndim))
        assert dunnock.Gemm(p.b, p.bias, **options).run(p.a, c=p.c, out=out) is out
        p.check(out)
        assert_gaps_untouched(out, whole)


@pytest.mark.parametrize("dtype", [float32, uint8])
@pytest.mark.parametrize(("a_rows", "out_rows"), list(product([(60,), (4, 15), (6, 10)], repeat=2)))
@pytest.mark.parametrize("batch", [(), (2,)])
def test_planes_with_gaps_are_not_copied(dtype, a_rows, out_rows, batch):
    rng = np.random.default_rng(0)
    a, b = numbers(rng, (*batch, *a_rows, 32), dtype), numbers(rng, (32, 24), dtype)
    expected = (a.astype(np.float64) @ b).reshape(*batch, *out_rows, 24).astype(float32 if dtype == float32 else int32)
    out, whole = with_gaps(np.zeros_like(expected), 3)
    gemm = dunnock.Gemm(b, input_3d=len(a_rows) == 2, output_planes=out_rows[0] if len(out_rows) == 2 else None)
    assert_close(gemm.run(with_gaps(a, 4)[0], out=out), expected)
    assert_gaps_untouched(out, whole)
    assert not [step for step in gemm.plan()["steps"] if step["kind"] in ("copy", "pack") or step["backend"] != "cpu"]


def test_the_output_stage_is_one_multiplication_and_one_rounding(backend):
    rng = np.random.default_rng(0)
    a, b, bias = numbers(rng, (37, 100), int8), numbers(rng, (100, 21), int8), numbers(rng, 21, int32)
    scales = rng.uniform(0.01, 0.02, 21).astype(float32)
    sums = (a.astype(int32) + 3) @ b + bias
    steps = np.rint(sums.astype(float32) * (scales.astype(np.float64) * 0.25 / 4).astype(float32))
    stage = {"a_scale": 0.25, "b_scale": scales, "out_scale": 4, "out_zero_point": -7, "activation": "relu"}
    result = dunnock.gemm(a, b, bias, a_zero_point=-3, dtype=int8, backend=backend, **stage)
    assert_close(result, (steps - 7).clip(-7, 127).astype(int8))


def test_the_result_may_replace_an_operand(backend):
    a, b, c = numbers(np.random.default_rng(0), (3, 40, 40))
    expected = 2 * a @ b - c
    assert_close(dunnock.gemm(a, b, c=c, out=c, alpha=2, beta=-1, backend=backend), expected)
    expected = a @ b
    assert_close(dunnock.gemm(a, b, out=a, backend=backend), expected)


def test_c_is_not_read_when_beta_is_zero():
    ones = np.ones((2, 2), float32)
    assert_close(dunnock.gemm(ones, ones, c=ones * np.nan, beta=0), 2 * ones)


def test_float16(backend):
    a, b = numbers(np.random.default_rng(0), (2, 50, 50), float16)
    assert_close(dunnock.gemm(a, b, backend=backend), a @ b, bound=FLOAT16_BOUND)


@pytest.mark.parametrize(("m", "k", "n"), [(0, 3, 4), (2, 0, 4), (2, 3, 0)])
def test_empty_dimensions(m, k, n):
    a, b, bias = np.ones((m, k), float32), np.ones((k, n), float32), np.ones(n, float32)
    assert_close(dunnock.gemm(a, b, bias), a @ b + bias)


def test_arrays_that_are_reversed_repeated_or_column_major():
    a, b, out = numbers(np.random.default_rng(0), (3, 20, 20))
    for x, y in product([a[::-1], a.T, np.broadcast_to(a[0], a.shape)], [b[:, ::-1], b.T, b.astype(">f4")]):
        for place in (out.T, out[::-1]):
            assert_close(dunnock.gemm(x, y, out=place), x @ y)
    assert_close(dunnock.gemm([[1, 2]], [[3], [4]]), float32([[11]]))


def test_a_packed_b_is_a_copy_that_serves_any_rows_and_threads():
    rng = np.random.default_rng(0)
    b = numbers(rng, (48, 40))
    gemm, inputs = dunnock.Gemm(b), [numbers(rng, (1 + i % 40, 48)) for i in range(200)]
    expected = [a @ b for a in inputs]
    b[...] = 0
    with ThreadPoolExecutor(4) as pool:
        for result, wanted in zip(pool.map(gemm.run, inputs), expected, strict=True):
            assert_close(result, wanted)
    with pytest.raises(dunnock.InputError, match="b was given when"):
        gemm.run(inputs[0], b)


F, Q = np.ones((4, 4), float32), np.ones((4, 4), int8)


@pytest.mark.parametrize(
    ("a", "b", "arguments", "message"),
    [
        (F, None, {}, "b is missing"),
        (F[0], F, {}, "a must have at least 2 dimensions"),
        (F, F, {"input_3d": True}, "a must have at least 3 dimensions"),
        (F, F[:3], {}, "K is 4 in a, .* but 3 in b"),
        ([F] * 2, [F] * 3, {}, r"the batches \[2\] of a and \[3\] of b"),
        (F, F, {"output_planes": 3}, "4 rows cannot be 3 output planes"),
        (F, F, {"bias": F}, r"bias must have the shape \[4\]"),
        (Q, Q, {"bias": F[0]}, "bias must be int32, not float32"),
        (F, F, {"c": F[:3]}, "c has the shape .* does not broadcast"),
        (F, F, {"beta": 2}, "beta is 2, but c is missing"),
        (F, F, {"out": F[:3].copy()}, r"out must have the shape \[4, 4\]"),
        (F, F, {"out": np.broadcast_to(F, F.shape)}, "'out' is read-only"),
        (F, F, {"out": np.lib.stride_tricks.as_strided(F.copy(), (4, 4), (8, 4))}, "overlap itself"),
        (F, F, {"dtype": int32}, "a product of float32 cannot give int32"),
        (Q, F, {}, "cannot multiply int8 by float32"),
        (F, F, {"a_zero_point": 1}, "a is float32, which takes no scale"),
        (Q, Q, {"out_scale": 2}, "the result is int32, which takes no scale"),
        (Q, Q, {"a_scale": 2}, "raw int32 sums take no scales"),
        (Q, Q, {"alpha": 0.5}, "raw int32 sums take only whole numbers"),
        (Q, Q, {"b_zero_point": [1, 2]}, "b has 4 channels, so it cannot have 2"),
        (Q, Q, {"a_zero_point": 200}, "zero point"),
        (Q, Q, {"dtype": int8, "out_scale": 0}, "scale"),
        (F, F, {"activation": "swish"}, "activation must be one of .*'relu'"),
        (F, F, {"alpha": "one"}, "alpha must be a number"),
        (F, F, {"backend": "abacus"}, "there is no backend 'abacus'"),
    ],
)
def test_refusals_name_the_cause(a, b, arguments, message):
    with pytest.raises(dunnock.InputError, match=f"gemm: .*{message}"):
        dunnock.gemm(a, b, **arguments)


def test_an_unknown_option_is_a_type_error():
    with pytest.raises(TypeError, match="no option 'gamma'"):
        dunnock.gemm(F, F, gamma=1)
