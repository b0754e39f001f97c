"""Dunnock runs TFLite, Circle and ONNX models.

session = dunnock.Session("model.tflite")
outputs = session.run({"image": pixels})
"""

import importlib
from types import ModuleType

from dunnock import _core
from dunnock._core import Gemm, gemm
from dunnock.builder import Builder, Expr
from dunnock.errors import CancelledError, Error, InputError, LimitError, ModelError, RunError, UnsupportedError
from dunnock.extend import load_plugin, register_operator
from dunnock.info import DeviceInfo, OperatorInfo, Quantization, TensorInfo
from dunnock.session import Session, Stream, devices

__version__ = _core.version()

__all__ = [
    "Builder",
    "CancelledError",
    "DeviceInfo",
    "Error",
    "Expr",
    "Gemm",
    "InputError",
    "LimitError",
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
    "load_plugin",
    "register_operator",
]


def __getattr__(name: str) -> ModuleType:
    """The drop-ins are imported when they are first used."""
    if name not in ("litert", "onnxruntime"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
