"""Dunnock runs TFLite, Circle and ONNX models.

session = dunnock.Session("model.tflite")
outputs = session.run({"image": pixels})
"""

from dunnock import _core
from dunnock._core import Gemm, gemm
from dunnock.builder import Builder, Expr
from dunnock.errors import Error, InputError, ModelError, RunError, UnsupportedError
from dunnock.info import DeviceInfo, OperatorInfo, Quantization, TensorInfo
from dunnock.session import Session, Stream, devices

__version__ = _core.version()

__all__ = [
    "Builder",
    "DeviceInfo",
    "Error",
    "Expr",
    "Gemm",
    "InputError",
    "ModelError",
    "OperatorInfo",
    "Quantization",
    "RunError",
    "Session",
    "Stream",
    "TensorInfo",
    "UnsupportedError",
    "devices",
    "gemm",
]
