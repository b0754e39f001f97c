"""Runs a model that uses an operator of its own, com.example.Swish.

python custom_operator.py swish.onnx
"""

import sys

import numpy as np
from numpy.typing import NDArray

import dunnock


def swish(x: NDArray[np.float32], beta: float = 1.0) -> NDArray[np.float32]:
    return np.asarray(x / (1 + np.exp(-beta * x)))


dunnock.register_operator("com.example.Swish", swish)
(y,) = dunnock.Session(sys.argv[1]).run(np.array([-1, 0, 1, 2], np.float32)).values()
print(*y)
