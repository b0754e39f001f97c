"""dunnock.Builder against NumPy."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import dunnock
from contract import assert_close, assert_within_steps
from dunnock import Quantization

LAYOUTS = ["channels_last", "channels_first"]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def run(function, x, quantization=None):
    """`function(builder, input)` on x, after checking what the model declares of its result."""
    b = dunnock.Builder()
    b.output("y", function(b, b.input("x", x.dtype, x.shape, quantization)))
    session = dunnock.Session(b)
    y = session.run(x)["y"]
    assert (session.outputs[0].shape, session.outputs[0].dtype) == (y.shape, y.dtype)
    return y


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


X, W = noise(2, 4, 6), noise(6, 3, seed=1)

SAME_IN_NUMPY = [
    lambda x: (2 - x) * 3 / (abs(x) + 1) + -x,
    lambda x: X[0] + x**2 + 1 / x,
    lambda x: x // 0.3 + x % 0.7,
    lambda x: (x > 0) & (x <= 1) | (x < -1) ^ (x >= -2),
    lambda x: (X > 0) & (x < 1) | ((X > 1) ^ (x < -1)) & (True | (x > 0)),
    lambda x: (x // 1 == 0) | (x // 1 != X // 2),
    lambda x: x @ W,
    lambda x: W[:4].T @ x,
    lambda x: x[1],
    lambda x: x[:, -1, 1::2],
    lambda x: x[..., None, ::-2],
    lambda x: x[None, 0, ..., 2:100],
]

OPERATIONS = {
    "sigmoid": (lambda b, x: b.sigmoid(x), 1 / (1 + np.exp(-X))),
    "elu": (lambda b, x: b.elu(x), np.where(X > 0, X, np.exp(X) - 1)),
    "relu": (lambda b, x: b.relu(x), np.maximum(X, 0)),
    "clamp": (lambda b, x: b.clamp(x, high=0.5), np.minimum(X, 0.5)),
    "select": (lambda b, x: b.select(x > 0, x, 7), np.where(X > 0, X, 7)),
    "cast": (lambda b, x: b.cast(x * 4, "int32") + 1, (X * 4).astype(np.int32) + 1),
    "mean": (lambda b, x: b.reduce("mean", x, (0, -1), keep_dims=True), X.mean((0, -1), keepdims=True)),
    "argmax": (lambda b, x: b.reduce("argmax", x, 1), X.argmax(1)),
    "cumsum": (lambda b, x: b.cumsum(x, 1), X.cumsum(1)),
    "linear": (lambda b, x: b.linear(x, W.T, [1, 2, 3]), X @ W + np.float32([1, 2, 3])),
    "softmax": (lambda b, x: b.softmax(x, 1), softmax(X, 1)),
    "log_softmax": (lambda b, x: b.softmax(x, log=True), np.log(softmax(X, -1))),
    "normalize": (lambda b, x: b.normalize(x), (X - X.mean(-1)[..., None]) / np.sqrt(X.var(-1) + 1e-5)[..., None]),
    "reshape": (lambda b, x: b.reshape(x, (0, -1, 3)), X.reshape(2, 8, 3)),
    "squeeze": (lambda b, x: b.squeeze(b.unsqueeze(x, (0, 2)), 0), X[:, None]),
    "transpose": (lambda b, x: b.transpose(x, (2, 0, 1)), X.transpose(2, 0, 1)),
    "split": (lambda b, x: b.concat(b.split(x, [1, -1], 2)[::-1], 2), np.roll(X, -1, 2)),
    "split_evenly": (lambda b, x: b.split(x, 3, -1)[1], X[..., 2:4]),
    "unstack": (lambda b, x: b.stack(b.unstack(x, -2), 0), X.transpose(1, 0, 2)),
    "broadcast_to": (lambda b, x: b.broadcast_to(x, (3, 2, 4, 6)), np.broadcast_to(X, (3, 2, 4, 6))),
    "tile": (lambda b, x: b.tile(x, (1, 2, 3)), np.tile(X, (1, 2, 3))),
    "gather": (lambda b, x: b.gather(x, [[3, -1]], 1), X.take([[3, -1]], 1)),
    "top_values": (lambda b, x: b.top_k(x, 2)[0], -np.sort(-X)[..., :2]),
    "top_indices": (lambda b, x: b.top_k(x, 2, 1, largest=False)[1], np.argsort(X, 1)[:, :2]),
}


@pytest.mark.parametrize("function", SAME_IN_NUMPY)
def test_operators_and_indexing_are_numpys(function):
    assert_close(run(lambda _, x: function(x), X), function(X))


@pytest.mark.parametrize(("function", "expected"), OPERATIONS.values(), ids=OPERATIONS)
def test_operations(function, expected):
    assert_close(run(function, X), expected)


def arranged(array, layout):
    """A channels-last array, in `layout`."""
    return np.moveaxis(array, -1, 1) if layout == "channels_first" else array


def run_spatial(layout, function, x):
    """As `run`, for a function that works in `layout`. Both x and the result are channels-last."""
    y = run(function, arranged(x, layout))
    return np.moveaxis(y, 1, -1) if layout == "channels_first" else y


def patches(x, size, stride, padding, fill=0.0, dilation=1):
    """[batch, outputs..., channels, window...]"""
    axes = tuple(range(1, x.ndim - 1))
    padded = np.pad(x, [(0, 0), *padding, (0, 0)], constant_values=fill)
    view = sliding_window_view(padded, [(size - 1) * dilation + 1] * len(axes), axes)
    return view[(slice(None), *[np.s_[::stride]] * len(axes), slice(None), *[np.s_[::dilation]] * len(axes))]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("axes", "options", "padding"),
    [
        (1, {"padding": 2, "dilation": 2}, [(2, 2)]),
        (2, {"padding": "same", "stride": 2}, [(0, 1), (0, 1)]),
        (2, {"padding": [(1, 0), 2], "groups": 2}, [(1, 0), (2, 2)]),
        (3, {}, [(0, 0)] * 3),
    ],
)
def test_convolution(layout, axes, options, padding):
    groups = options.get("groups", 1)
    x, w, bias = noise(2, *[6] * axes, 4), noise(6, *[3] * axes, 4 // groups, seed=1), noise(6, seed=2)
    windows = patches(x, 3, options.get("stride", 1), padding, dilation=options.get("dilation", 1))
    parts = zip(np.split(windows, groups, axes + 1), np.split(np.moveaxis(w, -1, 1), groups), strict=True)
    expected = np.concatenate([np.tensordot(part, np.moveaxis(v, 0, -1), axes + 1) for part, v in parts], -1) + bias
    y = run_spatial(layout, lambda b, x: b.conv(x, arranged(w, layout), bias, layout=layout, **options), x)
    assert_close(y, expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("size", "padding", "kept"), [(3, "valid", np.s_[:11]), (4, "same", np.s_[1:11]), (1, "same", np.s_[:10])]
)
def test_transposed_convolution(layout, size, padding, kept):
    x, w = noise(1, 5, 5, 3), noise(2, size, size, 3, seed=1)
    full = np.zeros((1, 12, 12, 2), np.float32)
    for i, j in itertools.product(range(size), repeat=2):
        full[:, i : i + 10 : 2, j : j + 10 : 2] += x @ w[:, i, j].T
    options = {"stride": 2, "padding": padding, "layout": layout, "transposed": True}
    assert_close(run_spatial(layout, lambda b, x: b.conv(x, arranged(w, layout), **options), x), full[:, kept, kept])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("method", "options", "fill", "reduction"),
    [
        ("max_pool", {}, np.nan, np.nanmax),
        ("average_pool", {}, np.nan, np.nanmean),
        ("average_pool", {"count_padding": True}, 0, np.mean),
    ],
)
def test_pools(layout, method, options, fill, reduction):
    x = noise(2, 7, 8, 3)
    y = run_spatial(layout, lambda b, x: getattr(b, method)(x, 3, padding=1, layout=layout, **options), x)
    assert_close(y, reduction(patches(x, 3, 3, [(1, 1)] * 2, fill), (-1, -2)))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, [0, 3, 9, 12]), ({"align_corners": True}, [0, 4, 8, 12]), ({"nearest": True}, [0, 0, 12, 12])],
)
def test_resize(layout, options, expected):
    x = np.float32([0, 12]).reshape(1, 1, 2, 1)
    y = run_spatial(layout, lambda b, x: b.resize(x, 2, 4, layout=layout, **options), x)
    assert_close(y, np.float32([expected] * 2).reshape(1, 2, 4, 1))


def test_pixel_shuffles_follow_their_layouts_custom():
    x = noise(1, 8, 8, 8)
    last = x.reshape(1, 8, 8, 2, 2, 2).transpose(0, 1, 3, 2, 4, 5).reshape(1, 16, 16, 2)
    first = x.reshape(1, 2, 2, 2, 8, 8).transpose(0, 1, 4, 2, 5, 3).reshape(1, 2, 16, 16)
    for layout, shuffled in (("NHWC", last), ("NCHW", first)):
        assert_close(run(lambda b, x, layout=layout: b.depth_to_space(x, 2, layout=layout), x), shuffled)
        assert_close(run(lambda b, x, layout=layout: b.space_to_depth(x, 2, layout=layout), shuffled), x)


@pytest.mark.parametrize("mode", ["reflect", "symmetric", "edge", "wrap"])
def test_pad_modes(mode):
    assert_close(run(lambda b, x: b.pad(x, [0, (1, 2), 3], mode), X), np.pad(X, [(0, 0), (1, 2), (3, 3)], mode))


@pytest.mark.parametrize(
    ("dtype", "value", "stored"), [("uint8", 0, 10), ("int8", -2.5, 5), ("int16", 200, 410), ("uint8", 200, 255)]
)
def test_a_pad_value_is_quantized_as_the_tensor_is(dtype, value, stored):
    y = run(lambda b, x: b.pad(x, [1], value=value), np.array([1, 2], dtype), Quantization(0.5, 10))
    assert_close(y, np.array([stored, 1, 2, stored], dtype))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_quantized_convolution(layout):
    random = np.random.default_rng(0)
    x, w = random.integers(0, 256, (1, 6, 6, 8), np.uint8), random.integers(-127, 128, (4, 3, 3, 8), np.int8)
    scales, bias = np.float32([1, 2, 3, 4]) / 1000, np.int32([100, -2000, 0, 5000])
    b = dunnock.Builder()
    weights = b.constant(arranged(w, layout), Quantization(scales))
    image = b.input("x", "uint8", arranged(x, layout).shape, Quantization(0.02, 120))
    y = b.conv(image, weights, b.constant(bias, Quantization(scales * 0.02)), padding=1, layout=layout)
    b.output("y", b.quantize(y, "int8", Quantization(0.05, -3)))
    session = dunnock.Session(b)
    sums = np.tensordot(patches(x - 120.0, 3, 1, [(1, 1)] * 2), w.transpose(3, 1, 2, 0), 3) + bias
    assert session.outputs[0].quantization == Quantization(0.05, -3)
    expected = session.outputs[0].quantize(sums * scales * 0.02)
    assert_within_steps(session.run(arranged(x, layout))["y"], arranged(expected, layout))


def test_open_dimensions_follow_the_input():
    b = dunnock.Builder()
    x = b.input("x", "float32", ("batch", None, -1, 3))
    pooled = b.max_pool(x, 2, padding="same")
    b.output("y", b.reshape(b.reduce("max", pooled, (1, 2)), (0, 1, -1)))
    assert (x.shape, pooled.shape) == (("batch", None, None, 3), (None, None, None, 3))
    session = dunnock.Session(b)
    assert session.outputs[0].shape == (None, 1, 3)
    for shape in ((1, 5, 8, 3), (4, 2, 1, 3)):
        assert_close(session.run(noise(*shape))["y"], noise(*shape).max((1, 2))[:, None])


def test_an_example_shape_serves_operations_that_need_one():
    b = dunnock.Builder()
    b.output("y", b.reshape(b.input("x", "float32", (None,), example=(14,)), (-1, 7)))
    session = dunnock.Session(b)
    assert session.run(noise(21))["y"].shape == (3, 7)
    with pytest.raises(dunnock.Error, match="reshape"):
        session.run(noise(20))


def test_a_session_is_not_changed_by_what_happens_later():
    b, weights = dunnock.Builder(), W.copy()
    y = b.input("x", "float32", X.shape) @ weights
    b.output("y", y)
    session = dunnock.Session(b)
    weights[...] = 0
    b.output("z", y + 1)
    assert list(session.run(X)) == ["y"]
    assert_close(dunnock.Session(b).run(X)["z"], X @ W + 1)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b, x: x + noise(5), "add"),
        (lambda b, x: x @ noise(5, 2), "matmul"),
        (lambda b, x: b.cast(x, "int32") * 0.5, "0.5 is not of type int32"),
        (lambda b, x: b.cast(x, "text"), "unknown type"),
        (lambda b, x: b.apply("frobnicate", x), "no function 'frobnicate'"),
        (lambda b, x: b.sigmoid(x, x), "1 operands, not 2"),
        (lambda b, x: b.softmax(x, 3), "softmax"),
        (lambda b, x: b.softmax(x, "last"), "wrong type"),
        (lambda b, x: b.relu(None), "missing"),
        (lambda b, x: b.select(x > 0, x, None), "missing"),
        (lambda b, x: b.concat([]), "concat"),
        (lambda b, x: b.pad(x, [1]), "pad"),
        (lambda b, x: b.pad(x, [1] * 3, "mirror"), "mirror"),
        (lambda b, x: b.conv(x, noise(1, 3, 6), stride=0), "stride"),
        (lambda b, x: b.conv(x, noise(1, 3, 6), stride=(1, 1)), "1 spatial axes"),
        (lambda b, x: b.conv(x, noise(1, 3, 5)), "conv"),
        (lambda b, x: b.conv(x, noise(1, 3, 6), groups=0), "conv"),
        (lambda b, x: b.max_pool(x, 2, layout="sideways"), "sideways"),
        (lambda b, x: b.resize(x, 2, 2), "resize"),
        (lambda b, x: b.quantize(x, "int8", Quantization(0)), "scale"),
        (lambda b, x: b.constant(np.int8([1, 2, 3]), Quantization([1, 2])), "constant"),
        (lambda b, x: x[0, 0, 0, 0], "does not index"),
        (lambda b, x: x[5], "index"),
        (lambda b, x: x[::0], "slice"),
        (lambda b, x: bool(x > 0), "no value"),
        (lambda b, x: b.input("x", "float32", (1,)), "already an input 'x'"),
        (lambda b, x: b.input("z", "float32", (-2,)), "input 'z'"),
        (lambda b, x: b.input("z", "float32", (2, None), example=(3, 3)), "example"),
        (lambda b, x: dunnock.Builder().relu(x), "another builder"),
        (lambda b, x: dunnock.Session(b), "no outputs"),
    ],
)
def test_a_mistake_is_refused_at_once_and_does_no_harm(mistake, message):
    def function(b, x):
        with pytest.raises(dunnock.Error, match=message):
            mistake(b, x)
        return x + 1

    assert_close(run(function, X), X + 1)
