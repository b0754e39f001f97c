"""The comparisons that the other tests rely on must be able to fail."""

import numpy as np
import pytest

from contract import assert_among_peers, assert_close, assert_within_steps

X = np.float32([3, 4, np.inf, np.nan])


def test_close_floats_pass():
    assert_close(X + np.float32([4e-4, 0, 0, 0]), X)
    assert_close(X + 1e-2, X, peer=X - 1e-2)
    assert_close(np.zeros(2), np.zeros(2))


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (X + np.float32([6e-4, 0, 0, 0]), X),
        (np.float32([3, np.nan, np.inf, np.nan]), X),
        (np.float32([3, 4, -np.inf, np.nan]), X),
        (X.astype(np.float64), X),
        (X[None], X),
        (np.float32([1e-30]), np.float32([0])),
        (np.int64([2**60 + 1]), np.int64([2**60])),
    ],
)
def test_anything_else_fails(actual, expected):
    with pytest.raises(AssertionError):
        assert_close(actual, expected)


def test_steps_do_not_wrap():
    assert_within_steps(np.uint8([0, 255]), np.uint8([1, 254]))
    with pytest.raises(AssertionError):
        assert_within_steps(np.uint8([0]), np.uint8([255]))


@pytest.mark.parametrize(("spread", "passes", "fails"), [(0, 2, 3), (4, 8, 9)])
def test_a_quantized_model_gets_twice_the_peers_distance_or_two_steps(spread, passes, fails):
    def runs(first, second):
        return [np.int8([first, 0]), np.int8([second, 0])]

    peers = [runs(0, 0), runs(spread, 0)]
    assert_among_peers(runs(0, passes), peers)
    with pytest.raises(AssertionError):
        assert_among_peers(runs(0, fails), peers)
