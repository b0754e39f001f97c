"""A drop-in for the Python interpreter of LiteRT and of `tflite_runtime`.

from dunnock.litert import Interpreter, load_delegate
"""

from dunnock._dropin import redirect
from dunnock.litert import interpreter
from dunnock.litert.delegates import Delegate, load_delegate
from dunnock.litert.interpreter import Interpreter, OpResolverType, SignatureRunner

__all__ = ["Delegate", "Interpreter", "OpResolverType", "SignatureRunner", "install", "load_delegate"]


def install() -> None:
    """Gives this to whatever imports `tflite_runtime.interpreter` or `ai_edge_litert.interpreter` from now on."""
    for package in ("tflite_runtime", "ai_edge_litert"):
        redirect({package: None, f"{package}.interpreter": interpreter})
