"""The numerical contract, as comparisons. The tests and the benchmark share them."""

from itertools import combinations

import numpy as np

FLOAT32_BOUND = 1e-4
FLOAT16_BOUND = 1e-2
QUANTIZED_INPUTS = 20
"""How many inputs a whole quantized model is judged on."""
INT16_INPUT_REACH = 512
"""How large the inputs of a whole int16 model are. Its second peer is OpenVINO, which does not saturate between layers:
on louder noise it is far from LiteRT, and would let any result pass."""


def _wide(values):
    values = np.asarray(values)
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def relative_l2(actual, expected):
    """|actual - expected| / |expected|. Infinite if infinities or NaNs differ, or if only `expected` is all zero."""
    actual, expected = _wide(actual), _wide(expected)
    assert actual.shape == expected.shape, f"shape {actual.shape}, expected {expected.shape}"
    finite = np.isfinite(expected)
    if not (np.isfinite(actual[finite]).all() and np.array_equal(actual[~finite], expected[~finite], equal_nan=True)):
        return np.inf
    error, size = np.linalg.norm(actual[finite] - expected[finite]), np.linalg.norm(expected[finite])
    return 0.0 if error == 0 else float(error / size) if size else np.inf


def largest_difference(actual, expected):
    """The largest difference between two elements. For quantized values, it is in steps."""
    actual, expected = _wide(actual), _wide(expected)
    assert actual.shape == expected.shape, f"shape {actual.shape}, expected {expected.shape}"
    return float(np.abs(actual - expected).max(initial=0))


def _assert_same_type(actual, expected, name):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
        f"{name} is {actual.dtype}{list(actual.shape)}, expected {expected.dtype}{list(expected.shape)}"
    )


def assert_close(actual, expected, *, bound=FLOAT32_BOUND, peer=None, name="output"):
    """Floats agree within `bound` relative L2 error, and anything else exactly. So do dtype and shape.

    For an ill-conditioned model, give a second peer's result as `peer`: twice its distance from `expected` passes too.
    """
    _assert_same_type(actual, expected, name)
    if np.asarray(expected).dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected, err_msg=name)
        return
    allowed = bound if peer is None else max(bound, 2 * relative_l2(peer, expected))
    error = relative_l2(actual, expected)
    assert error <= allowed < np.inf, f"{name} has relative L2 error {error:.3g}, allowed {allowed:.3g}"


def assert_within_steps(actual, expected, steps=1, *, name="output"):
    """One quantized operator: no stored integer is more than `steps` from the reference kernel's."""
    _assert_same_type(actual, expected, name)
    difference = largest_difference(actual, expected)
    assert difference <= steps, f"{name} is {difference:g} steps off, allowed {steps}"


def assert_among_peers(actual, peers, *, step=1.0, name="output"):
    """One output of a whole quantized or dynamic-range model.

    `actual` lists that output for each input, and `peers` has one such list for each peer (or kernel set), the
    reference first. On each input, the result passes if its L2 distance from the reference is within twice the largest
    between two peers on any input, or if no element is more than two steps off. `step` is 1 for stored integers, the
    scale for an output that the model dequantizes, and 0 for one that was never quantized.
    """

    def distance(a, b):
        return float(np.linalg.norm(_wide(a) - _wide(b)))

    spread = max(
        (distance(a, b) for one, other in combinations(peers, 2) for a, b in zip(one, other, strict=True)), default=0
    )
    for i, (ours, expected) in enumerate(zip(actual, peers[0], strict=True)):
        _assert_same_type(ours, expected, name)
        near = largest_difference(ours, expected) <= 2 * step * (1 + FLOAT32_BOUND)
        same = np.asarray(expected).dtype.kind == "f" and relative_l2(ours, expected) <= FLOAT32_BOUND
        assert near or same or distance(ours, expected) <= 2 * spread, (
            f"{name} is {distance(ours, expected):.4g} from the reference on input {i}; peers are within {spread:.4g}"
        )
