"""A drop-in for ONNX Runtime's Python package.

import dunnock.onnxruntime as ort
"""

import sys

from dunnock._dropin import redirect
from dunnock.onnxruntime import errors
from dunnock.onnxruntime.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from dunnock.onnxruntime.session import PROVIDER, InferenceSession, ModelMetadata, NodeArg
from dunnock.onnxruntime.values import IOBinding, OrtValue

__version__ = "1.32.0"
"""The release of ONNX Runtime whose interface this follows, for programs that check it."""

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "errors",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "install",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]


def install() -> None:
    """Gives this to whatever imports `onnxruntime` from now on."""
    redirect(
        {
            "onnxruntime": sys.modules[__name__],
            "onnxruntime.capi": None,
            "onnxruntime.capi.onnxruntime_pybind11_state": errors,
            "onnxruntime.capi.onnxruntime_inference_collection": sys.modules[InferenceSession.__module__],
        }
    )


def get_available_providers() -> list[str]:
    """The CPU's alone, since inputs and outputs are always in the host's memory."""
    return [PROVIDER]


def get_device() -> str:
    """Where inputs and outputs are."""
    return "CPU"


def get_version_string() -> str:
    """The same as `__version__`."""
    return __version__


def _not_needed(*arguments: object, **keywords: object) -> None:
    """Dunnock has no log, no telemetry, no random operators and no libraries to load first."""


get_all_providers = get_available_providers
set_default_logger_severity = set_default_logger_verbosity = set_seed = preload_dlls = _not_needed
disable_telemetry_events = enable_telemetry_events = _not_needed
